"""Learns when a job's next run is due, from the times of its runs. All times are epoch ms.

No time zone is needed: a job is expected to wait as long as it did at the same point of earlier
weeks, which covers weekends and nights wherever it runs.
"""

from bisect import bisect_left, bisect_right
from calendar import monthrange
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from operator import sub
from statistics import fmean, median_high, median_low

from msgspec import Struct

from streamproc.model.times import DAY_MS, day_of

MIN_GRACE_MS = 15 * 60_000

_HOUR_MS = 3_600_000
_WEEK_MS = 7 * DAY_MS
_MAX_GRACE_MS = 3 * _HOUR_MS
_JITTER_MS = 2 * _HOUR_MS  # with room for a change to or from daylight saving time
_MIN_RUNS = 4
_MIN_SPAN_MS = 20 * _HOUR_MS  # anything shorter may be a backfill, or one working day
_MANY_RUNS = 900  # about all that a job keeps, so their span cannot grow
_WORKING_DAY_MS = 12 * _HOUR_MS
_CYCLES = 6
_SAMPLES_PER_DAY = 8


class Rhythm(Struct, frozen=True, array_like=True):
    """When the next run is expected."""

    text: str
    due_ms: int
    ok_until_ms: int
    late_ms: int | None
    """If it is after `ok_until_ms` or None, the runs so far cannot tell what silence means."""


def learn_rhythm(times: Sequence[int]) -> Rhythm | None:
    """`times` are distinct and ascending. None if they follow no rhythm."""
    if monthly := _monthly(times):
        return monthly
    if len(times) < _MIN_RUNS:
        return None
    newest = times[-_MIN_RUNS:]
    interval = _steady_interval(newest)
    if interval and interval > 2 * _usual_gap(times) and _recurring(times[: 1 - _MIN_RUNS]):
        times = newest  # it has been given a slower schedule
    last = times[-1]
    if last - times[0] < _MIN_SPAN_MS:
        if len(times) >= _MANY_RUNS:
            return _frequent(times)
        interval = _steady_interval(times)
        if interval is None or interval < 60_000:
            return None
        return Rhythm(_every(interval), last + interval, last + interval + _grace(interval), None)
    if recurring := _recurring(times):
        due, latest = _due_by_earlier_cycles(recurring, times)
        text, grace = _every(_usual_gap(recurring)), _grace(latest - last)
    elif interval := _steady_interval(times[-50:]):
        due = latest = last + interval
        text = _every(interval)
        grace = max(_grace(interval), min(interval // 4, DAY_MS))
    else:
        return None
    return Rhythm(text, due, latest + grace, _after_first_weekend(latest, times) + grace)


def _frequent(times: Sequence[int]) -> Rhythm:
    """If the runs span less than a working day, the job may only have stopped for the night."""
    last, wait = times[-1], max(b - a for a, b in pairwise(times))
    due, grace = last + wait, _grace(wait)
    latest = due if last - times[0] >= _WORKING_DAY_MS else last + DAY_MS
    late = _after_first_weekend(latest, times) + grace
    return Rhythm(_every(_usual_gap(times)), due, due + grace, late)


def _after_first_weekend(due: int, times: Sequence[int]) -> int:
    """In its first week, a job may be one of weekdays, in America, Europe or Asia."""
    latest = due
    for offset in (-8 * _HOUR_MS, 0, 9 * _HOUR_MS) if times[-1] - times[0] < _WEEK_MS else ():
        if not any(_is_weekend(time + offset) for time in times):
            days = next(n for n in range(3) if not _is_weekend(due + offset + n * DAY_MS))
            latest = max(latest, due + days * DAY_MS)
    return latest


def _grace(wait_ms: int) -> int:
    return min(max(wait_ms, MIN_GRACE_MS), _MAX_GRACE_MS)


def _is_weekend(ms: int) -> bool:
    return day_of(ms) % 7 in (2, 3)  # day 0 was a Thursday


def _every(gap_ms: int) -> str:
    for unit, size in (("d", DAY_MS), ("h", _HOUR_MS)):
        if gap_ms >= 0.85 * size:
            return f"about every {round(gap_ms / size)}{unit}"
    if gap_ms < 45_000:
        return f"about every {max(round(gap_ms / 1000), 1)}s"
    return f"about every {round(gap_ms / 60_000)}m"


def _usual_gap(times: Sequence[int]) -> int:
    """Each day has one vote, so that a backfill has little weight."""
    gaps: list[int] = list(map(sub, times[1:], times))
    return median_low([median_low(gaps[day]) for day in _days(times, 0, len(gaps))])


def _days(times: Sequence[int], start: int, stop: int) -> Iterator[slice]:
    """A slice for each day, of the times from `start` to `stop`."""
    while start < stop:
        end = bisect_left(times, (day_of(times[start]) + 1) * DAY_MS, start, stop)
        yield slice(start, end)
        start = end


def _steady_interval(times: Sequence[int]) -> int | None:
    gaps = [b - a for a, b in pairwise(times)]
    usual = median_high(gaps)
    if len(gaps) < 8:  # so few are often alike by chance
        within = min(usual / 16, _JITTER_MS)
        return usual if all(abs(gap - usual) <= within for gap in gaps) else None
    near = sum(gap for gap in gaps if abs(gap - usual) <= usual / 5)
    longer = sum(gap > 1.25 * usual for gap in gaps)
    return usual if near >= 0.75 * sum(gaps) and longer <= len(gaps) / 10 else None


def _recurring(times: Sequence[int]) -> list[int] | None:
    """The recent runs that have another a day or a week away, if too many do for it to be chance.

    A close match is less likely by chance, so fewer are needed. That finds a punctual job among as
    many runs by hand.
    """
    times = times[bisect_left(times, times[-1] - _CYCLES * _WEEK_MS - DAY_MS) :]
    if len(times) < _MIN_RUNS:
        return None
    loose = min(_JITTER_MS, _usual_gap(times) // 4)

    def has_run(time: int, within: int) -> bool:
        index = bisect_left(times, time - within)
        return index < len(times) and times[index] <= time + within

    for within, share, least in ((loose, 0.7, 3), (loose // 16, 0.3, 6)):
        for cycle in (DAY_MS, _WEEK_MS):
            days = []
            for day in _days(times, bisect_left(times, times[0] + cycle - within), len(times)):
                runs = times[day]
                sample = runs[:: len(runs) // _SAMPLES_PER_DAY + 1]
                days.append([has_run(time - cycle, within) for time in sample])
            if sum(map(sum, days)) >= least and fmean(map(fmean, days)) >= share:
                others = (cycle, -_WEEK_MS, _WEEK_MS)
                return [
                    time
                    for time in times
                    if has_run(time - cycle, within)
                    or any(has_run(time + shift, within) for shift in others)
                ]
    return None


def _due_by_earlier_cycles(recurring: list[int], times: Sequence[int]) -> tuple[int, int]:
    """The earlier and the later time, which differ if the cycles are split evenly between two."""
    last, usual = times[-1], _usual_gap(recurring)
    # An earlier cycle's run that is this near is the same one as the last, and not the next.
    same = usual // 2 if last - times[-2] > 0.6 * usual else min(usual // 2, _JITTER_MS)
    cycle = _WEEK_MS if last - _WEEK_MS + same >= recurring[0] else DAY_MS
    dues = []
    for shift in range(cycle, cycle * _CYCLES + 1, cycle):
        then = last - shift + same
        index = bisect_right(recurring, then)
        if 0 < index < len(recurring):
            # When the clocks change, a pause such as the night begins an hour sooner.
            end = bisect_right(recurring, then + _HOUR_MS)
            if end < len(recurring) and recurring[end] - recurring[end - 1] > 2 * usual + _HOUR_MS:
                index = end
            dues.append(recurring[index] + shift)
    if not dues:
        return last + usual, last + usual
    # The median leaves out holidays and outages. Those near it differ only by jitter.
    jitter = min(usual // 4, 2 * _JITTER_MS)
    earlier, later = (
        max(due for due in dues if due <= middle + jitter)
        for middle in (median_low(dues), median_high(dues))
    )
    return earlier, later


def _monthly(times: Sequence[int]) -> Rhythm | None:
    """Three runs a month apart, with few others. A burst of runs counts as one."""
    times = times[bisect_left(times, times[-1] - 200 * DAY_MS) :]
    starts = [*times[:1], *(b for a, b in pairwise(times) if b - a > DAY_MS // 2)]
    if len(starts) > 12:
        return None
    chains = []
    for newest in starts[-3:]:
        chain = [newest]
        for time in reversed(starts):
            if 26.5 * DAY_MS <= chain[-1] - time <= 35.5 * DAY_MS:
                chain.append(time)
        chains.append(chain)
    chain = max(reversed(chains), key=len)
    if len(chain) < 3 or len(chain) < 0.6 * len(starts):
        return None
    if len({day_of(time) % 7 for time in chain}) == 1:  # as on the first Monday
        due = chain[0] + 5 * _WEEK_MS
    elif max(early := [_next_month(time) - time for time in chain]) - min(early) < DAY_MS // 2:
        # As on a month's last day, in a zone where that begins on the day before.
        due = _next_month(_next_month(chain[0])) - min(early)
    else:
        dates = [datetime.fromtimestamp(time / 1000, UTC) for time in chain]
        due = max(
            _months_later(date, count)
            for count, date in enumerate(dates, 1)
            # A run as February ends may be that of any day from the 28th on.
            if not (2, 28) <= (date.month, date.day) <= (3, 1)
        )
    if due <= times[-1]:
        return None
    return Rhythm("monthly", due, due + 3 * DAY_MS, due + 3 * DAY_MS)


def _next_month(ms: int) -> int:
    """When it begins."""
    date = datetime.fromtimestamp(ms / 1000, UTC)
    return (day_of(ms) - date.day + 1 + monthrange(date.year, date.month)[1]) * DAY_MS


def _months_later(time: datetime, count: int) -> int:
    """The last day of a month stays the last."""
    year, month = divmod(time.year * 12 + time.month - 1 + count, 12)
    days = monthrange(year, month + 1)[1]
    is_last = time.day == monthrange(time.year, time.month)[1]
    day = days if is_last else min(time.day, days)
    return round(time.replace(year, month + 1, day).timestamp() * 1000)
