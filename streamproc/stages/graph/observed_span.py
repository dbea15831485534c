"""The span of event time that the graph has seen runs of, since reads have been kept."""

from collections.abc import Iterable

from msgspec import Struct

from streamproc.model.messages import Claimed, ColumnsSeen, GraphMessage, Read, Touched
from streamproc.state.tables import State, Table


class ObservedSpan(Struct, frozen=True, array_like=True):
    first_ms: int
    last_ms: int


_WATCH = Table("watch", ObservedSpan, on_rebuild="clear")


def observed_span_of(state: State) -> ObservedSpan | None:
    return state[_WATCH].get(b"")


def widen_observed_span(state: State, batch: Iterable[GraphMessage], now_ms: int) -> None:
    """A run with no time counts as of its arrival."""
    times, named = [], False
    for message in batch:
        if isinstance(message, Read):
            times.append(message.time_ms)
        elif isinstance(message, Claimed | Touched):
            time_us = message.run_info.time_us
            times.append(now_ms if time_us is None else time_us // 1000)
        named |= isinstance(message, ColumnsSeen)
    if before := observed_span_of(state):
        times += [before.first_ms, before.last_ms]
    elif named and not times:
        times = [now_ms]
    if times and (after := ObservedSpan(min(times), max(times))) != before:
        state[_WATCH].put(b"", after)
