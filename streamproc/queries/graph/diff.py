"""The net change of the graph between two event times: the query, its JSON and its endpoint."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice, pairwise, takewhile
from typing import Annotated, Literal

from cachetools import LRUCache
from msgspec import Meta, Struct, field

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, Link
from streamproc.model.edges import Op
from streamproc.model.times import format_time, wall_clock_ms
from streamproc.queries.endpoint import (
    NO_GRAPH,
    ApiError,
    Deployment,
    Paged,
    Text,
    TimeText,
    ask_graph,
    endpoint,
    time_parameter,
)
from streamproc.queries.graph.as_of import PastView
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.lookup import (
    NO_MATCH,
    Lookup,
    NotFound,
    find_node,
    found_or_api_error,
)
from streamproc.queries.graph.view import GraphView
from streamproc.queries.responses import (
    Complete,
    DatasetJson,
    LinkJson,
    NextCursor,
    ScopedResponse,
    Unavailable,
    encode_cursor,
)
from streamproc.stages.graph.sighted_names import slots_naming
from streamproc.stages.graph.sightings import past_of, sightings_until
from streamproc.state.keys import dataset_key
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

_EDGES_PER_PAGE = 10_000
_MAX_LINKS_PER_PAGE = 200_000
_MAX_TARGETS_PER_PAGE = 1_000
_MAX_CHANGES_TRIED = 50
_VIEWS_CACHED = 64

_Links = frozenset[Link] | None
"""An edge's links, or None if there is no edge."""


class NetChange(Struct):
    """How one edge differs between two times."""

    op: Op
    source: Dataset
    target: Dataset
    time_ms: int
    """When it became what it is at the later time."""
    added: frozenset[Link]
    removed: frozenset[Link]


class DiffPage(Struct):
    changes: list[NetChange]
    next: bytes | None
    """Where the following page starts, or None if this is the last."""
    lost_until_ms: int | None
    """Set if the span begins before history does. Only the later changes are then listed."""


class DiffQuery(GraphQuery[Lookup[DiffPage]], frozen=True):
    """Lists a page of net changes, from one time up to, but not including, the other."""

    from_ms: int
    to_ms: int | None
    start: bytes = b""
    limit: int = _EDGES_PER_PAGE
    dataset: str = ""
    """If given, only the edges into and out of it."""
    namespace: str | None = None

    def read(self, graph: GraphView, config: Config) -> Lookup[DiffPage]:
        after_ms = wall_clock_ms() if self.to_ms is None else self.to_ms - 1
        before_ms = self.from_ms - 1
        lost_ms = past_of(graph.state(), max(self.from_ms, wall_clock_ms())).lost_until_ms
        page = DiffPage([], None, None)
        if lost_ms is not None and lost_ms >= before_ms:
            page.lost_until_ms, before_ms = lost_ms, lost_ms + 1
        span = _Span(graph.store, before_ms, max(before_ms, after_ms))
        targets, node = span.after.targets_from(self.start), None
        if self.dataset:
            found = find_node(span.after, self.dataset, self.namespace)
            if isinstance(found, NotFound):
                return Lookup(not_found=found, unsettled=graph.unsettled())
            node = found.dataset
            near = sorted({node, *span.after.targets_of(node)}, key=dataset_key)
            targets = (each for each in near if dataset_key(each) + b"\xff" > self.start)
        page.next = self._fill(page.changes, span, targets, node)
        return Lookup(found=page, unsettled=graph.unsettled())

    def _fill(
        self, page: list[NetChange], span: "_Span", targets: Iterator[Dataset], node: Dataset | None
    ) -> bytes | None:
        """Returns where the next page starts."""
        links = 0
        for visited, target in enumerate(targets):
            if visited == _MAX_TARGETS_PER_PAGE:
                return dataset_key(target)
            for source in span.changed_sources(target):
                key = dataset_key(target) + dataset_key(source)
                if key < self.start or node not in (None, source, target):
                    continue
                if len(page) >= self.limit or links > _MAX_LINKS_PER_PAGE:
                    return key
                page.append(change := span.change(source, target))
                links += len(change.added) + len(change.removed)
        return None


class _Span:
    """The graph at two times, and at any between them."""

    def __init__(self, store: KeyValueStore, before_ms: int, after_ms: int) -> None:
        self._store = store
        self._before_ms = before_ms
        self._after_ms = after_ms
        self._before = PastView(store, before_ms)
        self.after = PastView(store, after_ms)
        self._between: LRUCache[int, PastView] = LRUCache(_VIEWS_CACHED)

    def changed_sources(self, target: Dataset) -> list[Dataset]:
        views = (self._before, self.after)
        sources = {edge.source for view in views for edge in view.edges_into(target)}
        changed = (s for s in sources if len({_links(view, s, target) for view in views}) > 1)
        return sorted(changed, key=dataset_key)

    def change(self, source: Dataset, target: Dataset) -> NetChange:
        old, new = (_links(view, source, target) for view in (self._before, self.after))
        op: Op = "add" if old is None else "remove" if new is None else "update"
        time_ms = self._time_of_change(source, target)
        old, new = old or frozenset(), new or frozenset()
        return NetChange(op, source, target, time_ms, new - old, old - new)

    def _time_of_change(self, source: Dataset, target: Dataset) -> int:
        """Go back over the changes of claims. Between two of those, search for any other cause."""
        is_final = partial(self._is_final, source, target)
        differs_ms, final_ms = self._before_ms, self._after_ms
        for time_ms in self._claim_changes(target):
            if not is_final(time_ms):
                differs_ms = time_ms
                break
            if not is_final(time_ms - 1):
                return time_ms
            final_ms = time_ms - 1
        return bisect_left(range(final_ms), True, max(0, differs_ms + 1), key=is_final)

    def _is_final(self, source: Dataset, target: Dataset, time_ms: int) -> bool:
        if time_ms not in self._between:
            self._between[time_ms] = PastView(self._store, time_ms)
        return _links(self._between[time_ms], source, target) == _links(self.after, source, target)

    def _claim_changes(self, target: Dataset) -> list[int]:
        """The latest times in the span at which a slot of the target got another claim."""
        state = State(self._store)
        times: set[int] = set()
        for slot in slots_naming(state, target, "t"):
            sightings = sightings_until(state, slot, self._after_ms * 1000 + 999)
            made = ((each.at_us // 1000, each.digest) for each in sightings)
            pairs = pairwise(chain(made, [(0, b"")]))
            in_span = takewhile(lambda pair: pair[0][0] > self._before_ms, pairs)
            changes = (time_ms for (time_ms, new), (_, old) in in_span if new != old)
            times.update(islice(changes, _MAX_CHANGES_TRIED))
        return sorted(times, reverse=True)[:_MAX_CHANGES_TRIED]


def _links(graph: GraphView, source: Dataset, target: Dataset) -> _Links:
    edge = graph.edge(source, target)
    return frozenset(edge.columns) if edge else None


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


class DiffReport(ScopedResponse):
    """What `diff --json` prints: every page, after the span that they cover."""

    from_: str | None = field(name="from")
    to: str | None
    clock: Literal["event"]
    lost_until: str | None
    complete: bool
    changes: list[NetChangeJson]


class DiffParameters(Paged, kw_only=True):
    from_: Annotated[TimeText, Meta(min_length=1)] = field(name="from")
    to: TimeText = ""
    dataset: Annotated[Text, Meta(description="Only the edges into and out of this one.")] = ""
    namespace: Text = ""


class DiffResponse(ScopedResponse):
    """One page of net changes. It is not complete if the history up to `lost_until` is gone."""

    changes: list[NetChangeJson]
    next: NextCursor
    complete: Complete
    unavailable: Unavailable
    from_: str | None = field(name="from")
    to: str | None
    clock: Literal["event"]
    lost_until: str | None


@endpoint(
    "diff", "The edges and column links added or removed between two times", NO_MATCH | NO_GRAPH
)
async def get_diff(deployment: Deployment, parameters: DiffParameters) -> DiffResponse:
    """Use it to learn what changed in the lineage, of one dataset or of all."""
    from_ms = time_parameter("from", parameters.from_) or 0
    to_ms = time_parameter("to", parameters.to)
    if to_ms is not None and to_ms < from_ms:
        raise ApiError(400, "from: it must not be later than `to`")
    query = DiffQuery(
        from_ms,
        to_ms,
        parameters.start(bytes, b""),
        parameters.limit,
        parameters.dataset,
        parameters.namespace or None,
    )
    page = found_or_api_error(await ask_graph(deployment, query))
    return DiffResponse(
        changes=[NetChangeJson.of(change) for change in page.changes],
        next=encode_cursor(page.next),
        complete=page.lost_until_ms is None,
        unavailable={},
        from_=format_time(from_ms),
        to=format_time(to_ms),
        clock="event",
        lost_until=format_time(page.lost_until_ms),
    )
