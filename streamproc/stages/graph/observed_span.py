"""The span of event time that the graph has seen runs of.

"Nobody reads this dataset" is evidence only for that span. State of format 1 kept no reads, so its
span starts with the first event after the upgrade.
"""

from collections.abc import Iterable

from msgspec import Struct

from streamproc.model.dataset_facts import ColumnsSeen, Read
from streamproc.model.messages import Claimed, GraphMessage, Touched
from streamproc.state.tables import State, Table


class ObservedSpan(Struct, frozen=True, array_like=True):
    """The earliest and the latest event time, in milliseconds."""

    first_ms: int
    last_ms: int


_SPAN = Table("watch", ObservedSpan, on_rebuild="clear")
"""One row. A rebuild clears it together with the reads."""


def observed_span_of(state: State) -> ObservedSpan | None:
    return state[_SPAN].get(b"")


def widen_observed_span(state: State, batch: Iterable[GraphMessage], now_ms: int) -> None:
    """Make the span cover a batch. A run with no time counts as of its arrival."""
    times = []
    saw_columns = False
    for message in batch:
        if isinstance(message, Read):
            times.append(message.time_ms)
        elif isinstance(message, Claimed | Touched):
            time_us = message.run_info.time_us
            times.append(now_ms if time_us is None else time_us // 1000)
        elif isinstance(message, ColumnsSeen):
            saw_columns = True
    before = observed_span_of(state)
    if before:
        times += [before.first_ms, before.last_ms]
    elif saw_columns and not times:
        times = [now_ms]
    if times:
        after = ObservedSpan(min(times), max(times))
        if after != before:
            state[_SPAN].put(b"", after)
