"""How a time is written, for people and by them."""

import time
from contextlib import suppress
from datetime import UTC, datetime

from streamproc.config.section import Duration


def wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000


def moment(ms: int | None) -> str | None:
    if ms is None:
        return None
    return datetime.fromtimestamp(ms // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def read_time(text: str, now_ms: int) -> int:
    """A time in ISO 8601, in UTC unless it says otherwise; a duration before now; or "now"."""
    if text == "now":
        return now_ms
    with suppress(ValueError):
        return max(now_ms - Duration(text).ms, 0)
    try:
        given = datetime.fromisoformat(text)
        return max(round(given.replace(tzinfo=given.tzinfo or UTC).timestamp() * 1000), 0)
    except (ValueError, OverflowError):
        raise ValueError(
            f'expected a duration such as 30d, or a time such as 2026-03-01T14:00Z, got "{text}"'
        ) from None
