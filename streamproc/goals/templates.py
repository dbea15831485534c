"""The `${name}` placeholders in a track's paths, commands and partition keys."""

import re
from collections.abc import Mapping
from datetime import datetime

# Either `$${`, which escapes a literal `${`, or `${name}`, or `${name:strftime format}`.
_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([^}:]*)(?::([^}]*))?\}")


def variables_in(template: str) -> set[str]:
    return {match[1] for match in _PLACEHOLDER.finditer(template) if match[1] is not None}


def has_time_format(template: str) -> bool:
    """Whether some placeholder formats the window's start, as `${dt:%Y/%m}` does."""
    return re.search(r"\$\{[^}:]*:", template) is not None


def fill_template(template: str, values: Mapping[str, str], start: datetime | None) -> str:
    """`${dt}` becomes that value, and `${dt:%Y/%m}` becomes `start` in that format."""

    def value(placeholder: re.Match[str]) -> str:
        name, time_format = placeholder.groups()
        if name is None:
            return "${"
        if time_format and start:
            return start.strftime(time_format)
        return values[name]

    return _PLACEHOLDER.sub(value, template)
