"""Reading the times of a query log, as databases and spreadsheets write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:[eE]\+?\d+)?")
_ZONE = re.compile(r" ?(?:UTC|GMT|Z)$| ([+-]\d\d(?::?\d\d)?)$| ([A-Za-z]+/[\w/+-]+)$")
_DATE = re.compile(r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})[ ,T]*")
_NAMED_MONTHS = {
    "%d %b %Y": re.compile(r"(\d\d?)[ -]([A-Za-z]{3})[a-z]*[ -](\d{4})"),
    "%b %d %Y": re.compile(r"([A-Za-z]{3})[a-z]* (\d\d?),? (\d{4})"),
}
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([AP]M)?", re.IGNORECASE)
_SPREADSHEET_EPOCH_DAYS = 25_569
_ADVICE = "write times as 2026-03-01 14:00:00"


class AmbiguousDate(Exception):
    """A date could have its day or its month first."""


class TimeReader:
    """Reads one file's times as milliseconds. One without a zone is in UTC."""

    def __init__(self) -> None:
        self._day_first: bool | None = None

    def read(self, text: str) -> int:
        """Raises `AmbiguousDate`, or ValueError for what is no time."""
        try:
            if _NUMBER.fullmatch(text):
                return _from_number(float(text.replace(",", ".")))
            zone: tzinfo | None = UTC
            local = " ".join(text.split())
            if found := _ZONE.search(local):
                local = local[: found.start()]
                if found[1]:
                    zone = datetime.fromisoformat(f"2000-01-01T00:00{found[1]}").tzinfo
                elif found[2]:
                    zone = ZoneInfo(found[2])
            time = self._local(local)
            return round(time.replace(tzinfo=time.tzinfo or zone).timestamp() * 1000)
        except (ValueError, KeyError, OverflowError, OSError):
            raise ValueError(f'"{text[:40]}" is not a time; {_ADVICE}') from None

    def _local(self, text: str) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        for form, pattern in _NAMED_MONTHS.items():
            if named := pattern.match(text):
                day = datetime.strptime(" ".join(named.groups()), form)
                text = f"{day:%Y-%m-%d}{text[named.end() :]}"
        date = _DATE.match(text)
        clock = date and _CLOCK.fullmatch(text[date.end() :] or "0:00")
        if not date or not clock:
            raise ValueError(text)
        first, second, last = int(date[1]), int(date[3]), int(date[4])
        if first > 31:
            day = datetime(first, second, last)
        else:
            if date[2] == "." or max(first, second) > 12:
                self._day_first = date[2] == "." or first > 12
            elif self._day_first is None and first != second:
                raise AmbiguousDate(f'"{text}" could have the day or the month first; {_ADVICE}')
            month_and_day = (second, first) if self._day_first else (first, second)
            day = datetime(last if last > 99 else 2000 + last, *month_and_day)
        hours = int(clock[1])
        if clock[4]:
            hours = hours % 12 + 12 * (clock[4].upper() == "PM")
        seconds = float((clock[3] or "0").replace(",", "."))
        return day + timedelta(hours=hours, minutes=int(clock[2]), seconds=seconds)


def _from_number(number: float) -> int:
    """A spreadsheet's count of days, or a time since 1970 in the unit that makes it recent."""
    if 38_000 < number < 100_000:
        return round((number - _SPREADSHEET_EPOCH_DAYS) * 86_400_000)
    for units_per_ms in (0.001, 1, 1_000, 1_000_000):
        if 1e12 < number / units_per_ms < 1e13:
            return round(number / units_per_ms)
    raise ValueError(number)
