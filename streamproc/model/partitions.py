"""The canonical form of a partition, so that `date=2026-03-01/hour=7` is `dt=20260301,hour=07`."""

import re
from collections.abc import Iterable

PartitionValues = tuple[tuple[str, str], ...]
"""One partition of a dataset, as pairs of key and value that are sorted by key."""

NOMINAL = "@nominal"
"""The key under which a write with no partition is stored, by its run's schedule window."""

DYNAMIC = "@dynamic"
"""A key of a write that leaves the values of some partition keys to its rows. It has no value."""

_DATE = re.compile(r"(\d{4})-(\d\d)(?:-(\d\d)(?:T(\d\d))?)?")
_PADDED = {"month", "day", "hour", "minute"}


def canonical(values: Iterable[tuple[str, str]]) -> PartitionValues:
    """With lower-case keys, `dt` for `date`, no dashes in dates, and two digits in their parts."""
    result = {}
    for key, value in values:
        key = key.lower()
        if dated := _DATE.fullmatch(value):
            year, month, day, hour = dated.groups("")
            value = year + month + day
            if hour:
                result["hour"] = hour
            if key == "date" and not day:
                key = "month"
        elif key in _PADDED and value.isdigit():
            value = value.zfill(2)
        result["dt" if key == "date" else key] = value
    return tuple(sorted(result.items()))


def window_text(seconds: int) -> str:
    """One end of a schedule window as a partition value, which sorts like the time."""
    return f"{max(seconds, 0):012d}"


def nominal(start: int, end: int | None) -> PartitionValues:
    """A schedule window as a partition."""
    end_text = "" if end is None else window_text(end)
    return (NOMINAL, window_text(start)), (f"{NOMINAL}-end", end_text)
