"""What changed between two times, by the clock of the graph's owner when it made each change."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec import Struct, field
from sortedcontainers import SortedDict

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, Job, Link
from streamproc.model.edges import Op, dataset_as_json, link_as_json
from streamproc.model.times import format_time
from streamproc.queries.base import MOST_PER_PAGE
from streamproc.queries.graph.queries import GraphQuery
from streamproc.stages.graph import history
from streamproc.state.keys import dataset_key, number_key
from streamproc.state.store import Store
from streamproc.state.tables import State

EDGES_PER_PAGE = 10_000

_LINKS_PER_PAGE = 200_000


class Difference(Struct):
    """The net change of one edge."""

    source: Dataset
    target: Dataset
    existed: bool
    exists: bool = True
    time_ms: int = 0
    added: set[Link] = field(default_factory=set)
    removed: set[Link] = field(default_factory=set)

    @property
    def op(self) -> Op | None:
        if self.existed != self.exists:
            return "add" if self.exists else "remove"
        return "update" if self.added or self.removed else None

    def apply(self, delta: history.EdgeDelta, time_ms: int) -> None:
        self.exists, self.time_ms = delta.op != "remove", time_ms
        added, removed = set(delta.links_added), set(delta.links_removed)
        self.added, self.removed = (
            (self.added - removed) | (added - self.removed),
            (self.removed - added) | (removed - self.added),
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "op": self.op,
            "time": format_time(self.time_ms),
            "source": dataset_as_json(self.source),
            "target": dataset_as_json(self.target),
            "columns_added": [link_as_json(link) for link in sorted(self.added)],
            "columns_removed": [link_as_json(link) for link in sorted(self.removed)],
        }


class DiffPage(Struct):
    differences: list[Difference]
    next: bytes | None
    lost_until_ms: int | None
    """Set where changes of the span were dropped, as they outlived `limits.history`."""


class DiffQuery(GraphQuery[DiffPage], frozen=True):
    """From one time up to, but not including, the other. Each page reads the whole span."""

    from_ms: int
    to_ms: int | None
    start: bytes = b""
    limit: int = EDGES_PER_PAGE

    def answer(self, lane: str, store: Store, config: Config) -> DiffPage:
        kept: SortedDict[bytes, Difference] = SortedDict()
        stop, links = None, 0
        for change in _changes(store, self.from_ms, self.to_ms):
            for delta in change.edges:
                key = dataset_key(change.target) + dataset_key(delta.source)
                if key < self.start or (stop is not None and key >= stop):
                    continue
                if (net := kept.get(key)) is None:
                    net = kept[key] = Difference(delta.source, change.target, delta.op != "add")
                links -= _weight(net)
                net.apply(delta, change.time_ms)
                links += _weight(net)
                while len(kept) > max(self.limit, 1) or (links > _LINKS_PER_PAGE and len(kept) > 1):
                    stop, last = kept.popitem()
                    links -= _weight(last)
        lost_ms = _lost_until_ms(store)
        is_lost = lost_ms is not None and lost_ms >= self.from_ms
        return DiffPage(
            [net for net in kept.values() if net.op], stop, lost_ms if is_lost else None
        )


def span_as_json(from_ms: int, to_ms: int | None, lost_until_ms: int | None) -> dict[str, Any]:
    return {
        "from": format_time(from_ms),
        "to": format_time(to_ms),
        "clock": "processing",
        "lost_until": format_time(lost_until_ms),
        "complete": lost_until_ms is None,
    }


def _weight(net: Difference) -> int:
    return len(net.added) + len(net.removed)


def _time_at(store: Store, number: int) -> int:
    change = State(store)[history.CHANGES].get(number_key(number))
    assert change is not None, "the history has no gaps"
    return change.time_ms


def _changes(store: Store, from_ms: int, to_ms: int | None) -> Iterator[history.TargetChange]:
    span = history.span(State(store))
    first = bisect_left(range(span.end), from_ms, span.first, key=lambda n: _time_at(store, n))
    for _, change in State(store)[history.CHANGES].scan(start=number_key(first)):
        if to_ms is not None and change.time_ms >= to_ms:
            return
        yield change


def _lost_until_ms(store: Store) -> int | None:
    span = history.span(State(store))
    if span.lost_ms is not None or not span.first:
        return span.lost_ms
    # Format 1 did not note what it dropped, which was older than all that it kept.
    return _time_at(store, span.first) - 1 if span.first < span.end else None


_MOST_ENTRIES = 10_000
"""An entry may change no edge, so the limit alone would not bound the search."""

_MOST_JOBS = 5


class Change(Struct):
    time_ms: int
    op: Op
    version: int
    source: Dataset
    target: Dataset
    links_added: int
    links_removed: int
    jobs: tuple[Job, ...]


class LatestChangesQuery(GraphQuery[list[Change]], frozen=True):
    limit: int

    def answer(self, lane: str, store: Store, config: Config) -> list[Change]:
        return list(islice(_newest_first(State(store)), max(0, min(self.limit, MOST_PER_PAGE))))


def _newest_first(state: State) -> Iterator[Change]:
    span = history.span(state)
    for number in reversed(range(max(span.first, span.end - _MOST_ENTRIES), span.end)):
        entry = state[history.CHANGES].get(number_key(number))
        assert entry is not None, "the history has no gaps"
        for edge in entry.edges:
            yield Change(
                entry.time_ms,
                edge.op,
                edge.version,
                edge.source,
                entry.target,
                len(edge.links_added),
                len(edge.links_removed),
                entry.jobs[:_MOST_JOBS],
            )
