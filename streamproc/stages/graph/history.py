"""What changed in the graph, in order, for as long as `limits.history`."""

from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.datasets import Dataset, Job, Link
from streamproc.model.edges import Op
from streamproc.state.keys import number_key
from streamproc.state.tables import State, Table


class EdgeDelta(Struct, frozen=True, array_like=True):
    source: Dataset
    op: Op
    version: int
    links_added: tuple[Link, ...]
    links_removed: tuple[Link, ...]


class TargetChange(Struct, frozen=True, array_like=True):
    time_ms: int
    """By the clock of the graph's owner."""
    target: Dataset
    edges: tuple[EdgeDelta, ...]
    jobs: tuple[Job, ...]
    """Those whose own part changed. Another job may say the same, and then no edge changes."""


class Span(Struct, array_like=True):
    """The sequence numbers that are kept: from `first` up to, but not including, `end`."""

    first: int = 0
    end: int = 0
    last_ms: int = 0
    lost_ms: int | None = None
    """The time of the latest change that was dropped."""


CHANGES = Table("change", TargetChange, large=True, on_rebuild="keep")
SPAN = Table("change-span", Span, on_rebuild="keep")


def span(state: State) -> Span:
    return state[SPAN].get(b"") or Span()


def append(state: State, change: TargetChange) -> None:
    kept = span(state)
    # The next owner's clock may be behind, and times are searched by halving.
    kept.last_ms = max(kept.last_ms, change.time_ms)
    state[CHANGES].put(number_key(kept.end), replace(change, time_ms=kept.last_ms))
    kept.end += 1
    state[SPAN].put(b"", kept)


def trim(state: State, before_ms: int, limit: int) -> bool:
    """Drop the oldest changes. True if more may be due."""
    kept = span(state)
    for _ in range(limit):
        oldest = state[CHANGES].get(number_key(kept.first))
        if oldest is None or oldest.time_ms >= before_ms:
            return False
        state[CHANGES].delete(number_key(kept.first))
        kept.first, kept.lost_ms = kept.first + 1, oldest.time_ms
        state[SPAN].put(b"", kept)
    return True
