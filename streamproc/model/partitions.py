"""One spelling for a partition, so that `date=2026-03-01/hour=7` meets `dt=20260301,hour=07`."""

import re
from collections.abc import Iterable

Values = tuple[tuple[str, str], ...]

NOMINAL = "@nominal"
"""The key under which a write with no partition is filed by its schedule slot."""

_DATE = re.compile(r"(\d{4})-(\d\d)(?:-(\d\d)(?:T(\d\d))?)?")
_PADDED = {"month", "day", "hour", "minute"}


def canonical(values: Iterable[tuple[str, str]]) -> Values:
    spelled = {}
    for key, value in values:
        key = key.lower()
        if dated := _DATE.fullmatch(value):
            value = "".join(dated.groups("")[:3])
            if dated[4]:
                spelled["hour"] = dated[4]
            if key == "date" and not dated[3]:
                key = "month"
        elif key in _PADDED and value.isdigit():
            value = value.zfill(2)
        spelled["dt" if key == "date" else key] = value
    return tuple(sorted(spelled.items()))


def window_text(seconds: int) -> str:
    """It sorts like the time."""
    return f"{max(seconds, 0):012d}"


def nominal(start: int, end: int | None) -> Values:
    return (NOMINAL, window_text(start)), (
        f"{NOMINAL}-end",
        "" if end is None else window_text(end),
    )
