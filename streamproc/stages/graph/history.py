"""What changed in the graph, in order of arrival, for as long as `limits.history`.

Sinks read it to find the targets to deliver, and the page to list the latest.
"""

from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.datasets import Dataset, Job, Link
from streamproc.model.edges import Op
from streamproc.state.keys import key_number, number_key
from streamproc.state.tables import State, Table


class EdgeDelta(Struct, frozen=True, array_like=True):
    """How the edge from one source changed."""

    source: Dataset
    op: Op
    version: int
    links_added: tuple[Link, ...]
    links_removed: tuple[Link, ...]


class TargetChange(Struct, frozen=True, array_like=True):
    """All that changed when one target's edges were computed."""

    time_ms: int
    """By the clock of the worker that runs the graph lane. It never goes back."""
    target: Dataset
    edges: tuple[EdgeDelta, ...]
    jobs: tuple[Job, ...]
    """The jobs whose own inputs changed. If another job has the same, no edge may have changed."""


class HistoryRange(Struct, array_like=True):
    """The sequence numbers that are kept: from `first` up to, but not including, `end`."""

    first: int = 0
    end: int = 0
    last_ms: int = 0
    """The time of the latest change."""
    lost_ms: int | None = None
    """The time of the latest change that was dropped."""
    first_ms: int = 0
    """No kept change is earlier. It saves reading the oldest, which may be large, in each batch."""
    rewritten_end: int = 0
    """Changes before this one may have lost their names, so a sink cannot go by them."""


CHANGES = Table("change", TargetChange, large=True, on_rebuild="keep")
"""By `number_key` of a sequence number: each change.

A rebuild keeps it, because it tells what consumers were sent, and each sink has a position in it.
"""

_RANGE = Table("change-span", HistoryRange, on_rebuild="keep")
"""One row: which sequence numbers `CHANGES` has. A rebuild keeps it with them."""


def span(state: State) -> HistoryRange:
    return state[_RANGE].get(b"") or HistoryRange()


def append(state: State, change: TargetChange) -> None:
    kept = span(state)
    # Queries find a time by binary search, and the lane's next worker may have a slower clock.
    kept.last_ms = max(kept.last_ms, change.time_ms)
    state[CHANGES].insert(number_key(kept.end), replace(change, time_ms=kept.last_ms))
    kept.end += 1
    state[_RANGE].put(b"", kept)


def rewrite(state: State, key: bytes, change: TargetChange) -> None:
    state[CHANGES].put(key, change)
    kept = span(state)
    kept.rewritten_end = max(kept.rewritten_end, key_number(key) + 1)
    state[_RANGE].put(b"", kept)


def trim(state: State, before_ms: int, limit: int) -> bool:
    """Drop up to `limit` changes from before a time. True if more may be due."""
    kept = span(state)
    if kept.first_ms >= before_ms:
        return False
    for _ in range(limit):
        oldest = state[CHANGES].get(number_key(kept.first))
        if oldest is None:
            return False
        if oldest.time_ms >= before_ms:
            state[_RANGE].put(b"", replace(kept, first_ms=oldest.time_ms))
            return False
        state[CHANGES].delete(number_key(kept.first))
        kept.first += 1
        kept.lost_ms = oldest.time_ms
        state[_RANGE].put(b"", kept)
    return True
