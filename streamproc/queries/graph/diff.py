"""The net change of the graph between two times: the query, its JSON and its endpoint.

The times are processing times, by the clock of the graph's worker when it made each change.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct, field
from sortedcontainers import SortedDict

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, Link
from streamproc.model.edges import Op
from streamproc.model.times import format_time
from streamproc.queries.endpoint import (
    NO_GRAPH,
    ApiError,
    Deployment,
    Paged,
    TimeText,
    ask_graph,
    endpoint,
    time_parameter,
)
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.view import GraphView
from streamproc.queries.responses import (
    Complete,
    DatasetJson,
    LinkJson,
    NextCursor,
    Unavailable,
    encode_cursor,
)
from streamproc.stages.graph import history
from streamproc.state.keys import dataset_key, number_key

_EDGES_PER_PAGE = 10_000
_MAX_LINKS_PER_PAGE = 200_000


class NetChange(Struct):
    """The sum of one edge's changes over a span of time."""

    source: Dataset
    target: Dataset
    existed: bool
    """Whether the edge was there before the span."""
    exists: bool = True
    time_ms: int = 0
    """Of its last change."""
    added: set[Link] = field(default_factory=set)
    removed: set[Link] = field(default_factory=set)

    @property
    def op(self) -> Op | None:
        """None if the changes cancel out."""
        if self.existed != self.exists:
            return "add" if self.exists else "remove"
        return "update" if self.added or self.removed else None

    @property
    def link_count(self) -> int:
        return len(self.added) + len(self.removed)

    def apply(self, delta: history.EdgeDelta, time_ms: int) -> None:
        """Add a later change. An addition and a removal of the same link cancel out."""
        self.exists = delta.op != "remove"
        self.time_ms = time_ms
        added = set(delta.links_added)
        removed = set(delta.links_removed)
        net_added = (self.added - removed) | (added - self.removed)
        net_removed = (self.removed - added) | (removed - self.added)
        self.added = net_added
        self.removed = net_removed


class DiffPage(Struct):
    changes: list[NetChange]
    next: bytes | None
    """Where the following page starts, or None if this is the last."""
    lost_until_ms: int | None
    """Set if changes of the span were dropped, because they outlived `limits.history`."""


class DiffQuery(GraphQuery[DiffPage], frozen=True):
    """Lists a page of net changes, from one time up to, but not including, the other.

    The history is in time order and a page is in edge order, so each page reads the whole span.
    """

    from_ms: int
    to_ms: int | None
    start: bytes = b""
    limit: int = _EDGES_PER_PAGE

    def read(self, graph: GraphView, config: Config) -> DiffPage:
        changes, next_start = self._net_changes(graph)
        lost_until_ms = _lost_until_ms(graph)
        if lost_until_ms is not None and lost_until_ms < self.from_ms:
            lost_until_ms = None
        return DiffPage([change for change in changes if change.op], next_start, lost_until_ms)

    def _net_changes(self, graph: GraphView) -> tuple[list[NetChange], bytes | None]:
        """Sum the changes of the lowest keys that fit a page, and return where the next starts."""
        page: SortedDict[bytes, NetChange] = SortedDict()
        next_start = None
        links = 0
        for entry in _history_between(graph, self.from_ms, self.to_ms):
            for delta in entry.edges:
                key = dataset_key(entry.target) + dataset_key(delta.source)
                # An evicted edge must not come back, as its earlier changes are forgotten.
                if key < self.start or (next_start is not None and key >= next_start):
                    continue
                if key not in page:
                    page[key] = NetChange(delta.source, entry.target, existed=delta.op != "add")
                change = page[key]
                links -= change.link_count
                change.apply(delta, entry.time_ms)
                links += change.link_count
                while len(page) > 1 and (len(page) > self.limit or links > _MAX_LINKS_PER_PAGE):
                    next_start, evicted = page.popitem()
                    links -= evicted.link_count
        return list(page.values()), next_start


def _time_of_entry(graph: GraphView, number: int) -> int:
    entry = graph.state()[history.CHANGES].get(number_key(number))
    assert entry is not None, "the history has no gaps"
    return entry.time_ms


def _history_between(
    graph: GraphView, from_ms: int, to_ms: int | None
) -> Iterator[history.TargetChange]:
    span = history.span(graph.state())
    first = bisect_left(
        range(span.end), from_ms, span.first, key=lambda n: _time_of_entry(graph, n)
    )
    for _, entry in graph.state()[history.CHANGES].scan(start=number_key(first)):
        if to_ms is not None and entry.time_ms >= to_ms:
            return
        yield entry


def _lost_until_ms(graph: GraphView) -> int | None:
    """Return the time up to which history has been dropped, or None if none has."""
    span = history.span(graph.state())
    if span.lost_ms is not None or not span.first:
        return span.lost_ms
    # Format 1 did not record what it dropped, which was older than all that it kept.
    return _time_of_entry(graph, span.first) - 1 if span.first < span.end else None


class NetChangeJson(Struct):
    """The net change of one edge, with the time of its last change."""

    op: Op | None
    time: str | None
    source: DatasetJson
    target: DatasetJson
    columns_added: list[LinkJson]
    columns_removed: list[LinkJson]

    @staticmethod
    def of(change: NetChange) -> "NetChangeJson":
        return NetChangeJson(
            op=change.op,
            time=format_time(change.time_ms),
            source=DatasetJson.of(change.source),
            target=DatasetJson.of(change.target),
            columns_added=[LinkJson.of(link) for link in sorted(change.added)],
            columns_removed=[LinkJson.of(link) for link in sorted(change.removed)],
        )


class DiffReport(Struct):
    """What `diff --json` prints: every page, after the span that they cover."""

    from_: str | None = field(name="from")
    to: str | None
    clock: Literal["processing"]
    lost_until: str | None
    complete: bool
    changes: list[NetChangeJson]


class DiffParameters(Paged, kw_only=True):
    from_: Annotated[TimeText, Meta(min_length=1)] = field(name="from")
    to: TimeText = ""


class DiffResponse(Struct):
    """One page of net changes. It is not complete if the history up to `lost_until` is gone."""

    changes: list[NetChangeJson]
    next: NextCursor
    complete: Complete
    unavailable: Unavailable
    from_: str | None = field(name="from")
    to: str | None
    clock: Literal["processing"]
    lost_until: str | None


@endpoint("diff", "The edges and column links added or removed between two times", NO_GRAPH)
async def get_diff(deployment: Deployment, parameters: DiffParameters) -> DiffResponse:
    from_ms = time_parameter("from", parameters.from_) or 0
    to_ms = time_parameter("to", parameters.to)
    if to_ms is not None and to_ms < from_ms:
        raise ApiError(400, "from: it must not be later than `to`")
    query = DiffQuery(from_ms, to_ms, parameters.start(bytes, b""), parameters.limit)
    page = await ask_graph(deployment, query)
    return DiffResponse(
        changes=[NetChangeJson.of(change) for change in page.changes],
        next=encode_cursor(page.next),
        complete=page.lost_until_ms is None,
        unavailable={},
        from_=format_time(from_ms),
        to=format_time(to_ms),
        clock="processing",
        lost_until=format_time(page.lost_until_ms),
    )
