"""Time cut into windows, by the clocks of a named zone. Times are epoch seconds."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

# Nominal lengths, which identify a period. A real day or month may be longer or shorter.
MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
MONTH = 30 * DAY
YEAR = 12 * MONTH

FAR_FUTURE = 2**40

# For each unit of ISO 8601: its length, and the length that a period in that unit must divide.
_UNITS = {
    "Y": (YEAR, YEAR),
    "M": (MONTH, YEAR),
    "W": (WEEK, WEEK),
    "D": (DAY, DAY),
    "TH": (HOUR, DAY),
    "TM": (MINUTE, HOUR),
    "TS": (1, HOUR),
}


class TimeWindow(NamedTuple):
    """From `start` up to, but not including, `end`."""

    start: int
    end: int

    def overlaps(self, other: "TimeWindow") -> bool:
        return self.end > other.start and self.start < other.end


def period_seconds(text: str) -> int:
    """The nominal length of a period such as "PT15M". Raises ValueError."""
    match = re.fullmatch(r"P(T?)([1-9][0-9]?)([YMWDHS])", text)
    if match and match[1] + match[3] in _UNITS:
        unit, whole = _UNITS[match[1] + match[3]]
        seconds = unit * int(match[2])
        if whole % seconds == 0:
            return seconds
    raise ValueError(
        f'expected a period that divides the next unit, such as "PT15M" or "P1D", got "{text}"'
    )


class Calendar:
    """Divides time into consecutive windows of one period, aligned to a zone's wall clock."""

    def __init__(self, seconds: int, zone: ZoneInfo) -> None:
        self.seconds = seconds
        self.zone = zone

    def at(self, time: int) -> TimeWindow:
        """The window that contains the time."""
        start = self._start_at(time)
        return TimeWindow(start, self._start_after(start))

    def over(self, span: TimeWindow) -> Iterator[TimeWindow]:
        """Every window that overlaps the span."""
        start = self._start_at(span.start)
        while start < span.end:
            end = self._start_after(start)
            yield TimeWindow(start, end)
            start = end

    def shifted(self, window: TimeWindow, steps: int) -> TimeWindow:
        """The window that many windows later, or earlier if `steps` is negative."""
        for _ in range(abs(steps)):
            window = self.at(window.end if steps > 0 else window.start - 1)
        return window

    def _start_at(self, time: int) -> int:
        local = datetime.fromtimestamp(time, self.zone)
        size = self.seconds
        if size < DAY:
            into_day = local.hour * HOUR + local.minute * MINUTE + local.second
            hour, into_hour = divmod(into_day - into_day % size, HOUR)
            minute, second = divmod(into_hour, MINUTE)
            # An hour that the clocks repeat is two windows. A longer window just gets longer.
            fold = local.fold if size <= HOUR else 0
            start = local.replace(hour=hour, minute=minute, second=second, fold=fold)
            return int(start.timestamp())
        day = local.replace(hour=0, minute=0, second=0, fold=0)
        if size >= MONTH:
            day = day.replace(month=local.month - (local.month - 1) % (size // MONTH), day=1)
        elif size == WEEK:
            day -= timedelta(days=local.weekday())
        return int(day.timestamp())

    def _start_after(self, start: int) -> int:
        """Real windows differ in length, so probe forward from just before the nominal end."""
        step = min(max(self.seconds // 2, 1), DAY)  # never longer than the next window
        time = start + self.seconds
        if self.seconds >= MONTH:
            time -= 3 * DAY
        elif self.seconds > HOUR:
            time -= step
        while (following := self._start_at(time)) <= start:
            time += step
        return following
