"""The span of event time that the graph has seen runs of.

"Nobody reads this dataset" is evidence only for that span. It is worked out from the set of days
that have events, so it does not depend on how they were cut, ordered or batched.
"""

from itertools import pairwise, takewhile

from msgspec import Struct

from streamproc.config.settings import Limits
from streamproc.model.messages import Observed
from streamproc.model.times import day_of, is_plausible
from streamproc.stages.scrub import is_old
from streamproc.state.keys import number_key
from streamproc.state.tables import Rows, State, Table

MONTH_DAYS = 35
"""The longest pause of a monthly job, with some days to spare."""

_WEEKEND_DAYS = 3


class ObservedSpan(Struct, frozen=True, array_like=True):
    """The earliest and the latest event time, in milliseconds."""

    first_ms: int
    last_ms: int


class _Day(Struct, frozen=True, array_like=True):
    first_ms: int
    last_ms: int
    arrived_day: int = 0


_DAYS = Table("observed-day", _Day, on_rebuild="merge")
"""By `number_key(day)`: the events of that day. A rebuild clears it together with the reads."""

_UNTIMED_DAYS = Table("observed-untimed-day", _Day, on_rebuild="merge")
"""The same for events with no time, by their arrival. They count only while no event has a time."""

_FORMAT_2_SPAN = Table("watch", ObservedSpan, on_rebuild="merge")
"""One row, in state that format 2 wrote: its span, in which only edges and reads were kept."""


def add_observed(state: State, limits: Limits, now_ms: int, message: Observed) -> None:
    key = number_key(day_of(message.first_ms))
    days = state[_UNTIMED_DAYS if message.untimed else _DAYS]
    before = days.get(key)
    if before is None:
        _forget_days(days, min(day_of(now_ms - limits.reads.ms), day_of(now_ms) - 2 * MONTH_DAYS))
    known = before or message
    first_ms, last_ms = min(known.first_ms, message.first_ms), max(known.last_ms, message.last_ms)
    after = _Day(first_ms, last_ms, day_of(now_ms))
    if after != before:
        days.put(key, after)


def _forget_days(days: Rows[_Day], arrived_before: int) -> None:
    """Forget the first days, whose uses have expired. The last of them stays as the start."""
    expired = takewhile(
        lambda row: max(row[1].arrived_day, day_of(row[1].last_ms)) < arrived_before, days.scan()
    )
    for key, _ in list(expired)[:-1]:
        days.delete(key)


def observed_span_of(state: State) -> ObservedSpan | None:
    """The span to show. Until this release has seen an event, it is an earlier release's."""
    span = span_of_uses(state) or state[_FORMAT_2_SPAN].get(b"")
    if span and not is_plausible(span.first_ms):
        return ObservedSpan(span.last_ms, span.last_ms)
    return span


def span_of_uses(state: State) -> ObservedSpan | None:
    """The latest stretch of days with no pause of over a month, without a stray day at an end."""
    return _span_of(state[_DAYS]) or _span_of(state[_UNTIMED_DAYS])


def _span_of(days: Rows[_Day]) -> ObservedSpan | None:
    stretch: list[_Day] = []  # the latest day first
    latest = None
    for _, day in days.scan(reverse=True):
        latest = latest or day
        if stretch and _days_between(stretch[-1], day) > MONTH_DAYS:
            if len(stretch) > 1:
                break
            stretch.clear()
        stretch.append(day)
    if len(stretch) < 2:
        return ObservedSpan(latest.first_ms, latest.last_ms) if latest else None
    pauses = [_days_between(later, earlier) for later, earlier in pairwise(stretch)]
    inner = pauses[1:-1] or sorted(pauses)[:-1]
    usual = max(_WEEKEND_DAYS, 2 * max(inner, default=0))
    if pauses[-1] > usual:
        stretch.pop()
    if pauses[0] > usual and len(stretch) > 1:
        del stretch[0]
    return ObservedSpan(stretch[-1].first_ms, stretch[0].last_ms)


def has_runs_without_uses(state: State) -> bool:
    """Whether an earlier release processed runs, of which it kept only the newest one's inputs."""
    return is_old(state) or state[_FORMAT_2_SPAN].get(b"") is not None


def _days_between(later: _Day, earlier: _Day) -> int:
    return day_of(later.first_ms) - day_of(earlier.first_ms)
