"""Times and durations, as users read and write them."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime

EARLIEST_PLAUSIBLE_US = 1_104_537_600_000_000  # the start of 2005
_LAST_SECOND = 253_402_300_799  # the end of 9999

DAY_MS = 86_400_000
MAX_CLOCK_SKEW_MS = 300_000


def day_of(ms: int) -> int:
    """The number of a time's day, in UTC, counted from the epoch."""
    return ms // DAY_MS


def wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000


def is_plausible(ms: int) -> bool:
    """Whether an event can have this time. An earlier one is a placeholder, or in another unit."""
    return ms * 1000 >= EARLIEST_PLAUSIBLE_US


def format_time(ms: int | None) -> str | None:
    """ISO 8601 in UTC, to the second. A time outside 1970 to 9999 is shown as the nearer end."""
    if ms is None:
        return None
    seconds = min(max(ms // 1000, 0), _LAST_SECOND)
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_time(text: str, now_ms: int) -> int:
    """A time in ISO 8601, in UTC unless it says otherwise; a duration before now; or "now"."""
    if text == "now":
        return now_ms
    with suppress(ValueError):
        return max(now_ms - Duration(text).ms, 0)
    try:
        given = datetime.fromisoformat(text)
        seconds = given.replace(tzinfo=given.tzinfo or UTC).timestamp()
        return max(round(seconds * 1000), 0)
    except (ValueError, OverflowError):
        raise ValueError(
            f'expected a duration such as 30d, or a time such as 2026-03-01T14:00Z, got "{text}"'
        ) from None


_UNIT_MS = {"ms": 1, "s": 1_000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}


class Duration:
    """A length of time, written as "90s", "24h" or "7d"."""

    def __init__(self, text: str) -> None:
        match = re.fullmatch(r"([0-9]{1,6}) ?(ms|s|m|h|d|w)", text)
        if not match:
            raise ValueError(f'expected a duration such as "90s", "24h" or "7d", got "{text}"')
        self.text = text
        self.ms = int(match[1]) * _UNIT_MS[match[2]]

    def __str__(self) -> str:
        return self.text
