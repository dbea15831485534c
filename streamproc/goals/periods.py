"""Time cut into windows, by the clocks of a named zone. Times are epoch seconds."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

HOUR = 3600
DAY = 24 * HOUR
_MONTH = 30 * DAY
_UNITS = {"Y": 12 * _MONTH, "M": _MONTH, "W": 7 * DAY, "D": DAY, "TH": HOUR, "TM": 60, "TS": 1}


class Window(NamedTuple):
    start: int
    end: int


def period_seconds(text: str) -> int:
    """Its nominal length, in which a month has 30 days."""
    if found := re.fullmatch(r"P(T?)([1-9][0-9]?)([YMWDHS])", text):
        unit = _UNITS.get(found[1] + found[3], 0)
        seconds = unit * int(found[2])
        whole = (
            12 * _MONTH
            if unit >= _MONTH
            else unit
            if unit >= DAY
            else DAY
            if unit == HOUR
            else HOUR
        )
        if seconds and whole % seconds == 0:
            return seconds
    raise ValueError(
        f'expected a period that divides the next unit, such as "PT15M" or "P1D", got "{text}"'
    )


class Calendar:
    def __init__(self, seconds: int, zone: ZoneInfo) -> None:
        self.seconds = seconds
        self.zone = zone

    def at(self, time: int) -> Window:
        start = self._floor(time)
        return Window(start, self._after(start))

    def over(self, span: Window) -> Iterator[Window]:
        """Every window that overlaps the span."""
        start = self._floor(span.start)
        while start < span.end:
            yield Window(start, end := self._after(start))
            start = end

    def shifted(self, window: Window, steps: int) -> Window:
        for _ in range(abs(steps)):
            window = self.at(window.end if steps > 0 else window.start - 1)
        return window

    def _floor(self, time: int) -> int:
        local, size = datetime.fromtimestamp(time, self.zone), self.seconds
        into_day = local.hour * HOUR + local.minute * 60 + local.second
        if size < DAY:
            hour, rest = divmod(into_day - into_day % size, HOUR)
            # An hour that the clocks repeat is two windows. A longer one just gets longer.
            fold = local.fold if size <= HOUR else 0
            return int(
                local.replace(hour=hour, minute=rest // 60, second=rest % 60, fold=fold).timestamp()
            )
        day = local.replace(hour=0, minute=0, second=0, fold=0)
        if size >= _MONTH:
            day = day.replace(month=local.month - (local.month - 1) % (size // _MONTH), day=1)
        elif size > DAY:
            day -= timedelta(days=local.weekday())
        return int(day.timestamp())

    def _after(self, start: int) -> int:
        # A window may be longer than its period, and the next is never shorter than this step.
        time, step = start + self.seconds, min(max(self.seconds // 2, 1), DAY)
        if self.seconds > HOUR:
            time -= step if self.seconds < _MONTH else 3 * DAY
        while (following := self._floor(time)) <= start:
            time += step
        return following
