"""Expanding `${NAME}` in the configuration's text."""

import json
import os
import re

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?")


class Environment:
    """Expands references, and remembers their values to keep them out of error messages."""

    def __init__(self) -> None:
        self._written_as: dict[str, str] = {}

    def expand(self, text: str) -> str:
        """Replace each reference by its variable's value. Raises ValueError if one is not set."""
        expanded = _REFERENCE.sub(self._look_up, text)
        if expanded != text:
            self._remember(expanded, text)
        return expanded

    def conceal(self, message: str) -> str:
        """Put each reference back where a message quotes its value."""
        if not self._written_as:
            return message
        values = "|".join(map(re.escape, sorted(self._written_as, key=len, reverse=True)))
        return re.sub(rf"(?<!\w)(?:{values})(?!\w)", lambda m: self._written_as[m[0]], message)

    def _look_up(self, reference: re.Match[str]) -> str:
        if reference[0] == "$${":
            return "${"
        name = reference[1]
        if not name:
            raise ValueError('expected ${NAME}; for the text "${" itself, write "$${"')
        if name not in os.environ:
            raise ValueError(f"the environment variable {name} is not set")
        self._remember(os.environ[name], reference[0])
        return os.environ[name]

    def _remember(self, value: str, written: str) -> None:
        """A message may quote the value as it is, or escaped as in Python or JSON."""
        if value:
            for form in (value, repr(value)[1:-1], json.dumps(value)[1:-1]):
                self._written_as[form] = written
