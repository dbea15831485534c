"""The questions that the graph's lane answers alone."""

from itertools import islice
from typing import Literal, TypeVar

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.edges import Edge
from streamproc.model.lanes import GRAPH_LANE
from streamproc.queries.base import Query
from streamproc.queries.graph.resolution import Resolved, resolve_name
from streamproc.queries.graph.search import (
    AmbiguousDataset,
    UnknownColumn,
    UnknownDataset,
    find_column,
    find_dataset,
)
from streamproc.queries.graph.trace import Direction, Node, Trace
from streamproc.queries.graph.traversal import Route, traverse
from streamproc.queries.graph.view import GraphView, KnownView
from streamproc.stages.graph.rebuild import is_held
from streamproc.stages.graph.tables import EDGES, NODES
from streamproc.state.store import Store
from streamproc.state.tables import State

A = TypeVar("A")

EDGES_PER_PAGE = 1_000
_LINKS_PER_PAGE = 100_000
_SEARCHED_PER_PAGE = 200_000

Unsettled = Literal["re-resolving", "rebuilding"]


def unsettled(store: Store) -> Unsettled | None:
    """Why the edges may not follow the claims just now."""
    if is_held(State(store)):
        return "rebuilding"
    return "re-resolving" if GraphView(store).is_re_resolving() else None


class GraphQuery(Query[A], frozen=True):
    def wants(self, lane: str) -> bool:
        return lane == GRAPH_LANE


class EdgePage(Struct):
    edges: list[Edge]
    next: bytes | None
    """Where the following page starts."""
    unsettled: Unsettled | None


class EdgesQuery(GraphQuery[EdgePage], frozen=True):
    start: bytes = b""
    limit: int = EDGES_PER_PAGE

    def answer(self, lane: str, store: Store, config: Config) -> EdgePage:
        page, links = EdgePage([], None, unsettled(store)), 0
        for key, edge in State(store)[EDGES].scan(start=self.start):
            if len(page.edges) >= min(self.limit, EDGES_PER_PAGE) or links >= _LINKS_PER_PAGE:
                page.next = key
                break
            page.edges.append(edge)
            links += len(edge.columns)
        return page


class DatasetPage(Struct):
    datasets: list[Dataset]
    next: bytes | None
    unsettled: Unsettled | None


class DatasetsQuery(GraphQuery[DatasetPage], frozen=True):
    """Those with each word of `text` in their namespace or name, in any case."""

    text: str
    start: bytes
    limit: int

    def answer(self, lane: str, store: Store, config: Config) -> DatasetPage:
        page, words = DatasetPage([], None, unsettled(store)), self.text.casefold().split()
        for searched, (key, dataset) in enumerate(State(store)[NODES].scan(start=self.start)):
            whole = f"{dataset.namespace}/{dataset.name.lstrip('/')} {dataset.name}".casefold()
            matches = all(word in whole for word in words)
            if searched >= _SEARCHED_PER_PAGE or (matches and len(page.datasets) >= self.limit):
                page.next = key
                break
            if matches:
                page.datasets.append(dataset)
        return page


class ResolveQuery(GraphQuery[tuple[Resolved, Unsettled | None]], frozen=True):
    namespace: str
    name: str

    def answer(self, lane: str, store: Store, config: Config) -> tuple[Resolved, Unsettled | None]:
        return resolve_name(self.namespace, self.name, None, store), unsettled(store)


class Choice(Struct, frozen=True):
    dataset: Dataset
    needs_namespace: bool


class NotFound(Struct):
    kind: Literal["ambiguous", "dataset", "column"]
    message: str
    datasets: list[Choice] = field(default_factory=list)
    near_columns: list[str] = field(default_factory=list)
    known_columns: list[str] = field(default_factory=list)


class Traced(Struct):
    """One of the first two is set."""

    trace: Trace | None
    not_found: NotFound | None
    unsettled: Unsettled | None


class TraceQuery(GraphQuery[Traced], frozen=True):
    direction: Direction
    dataset: str
    namespace: str | None = None
    column: str | None = None
    depth: int | None = None
    stop_at_masking: bool = False
    direct_only: bool = False

    def answer(self, lane: str, store: Store, config: Config) -> Traced:
        graph = GraphView(store)
        root = find_node(graph, self.dataset, self.namespace, self.column)
        if isinstance(root, NotFound) and root.kind == "column":  # a schema or a query may name it
            wider = find_node(KnownView(store), self.dataset, self.namespace, self.column)
            root = root if isinstance(wider, NotFound) else wider
        if isinstance(root, NotFound):
            return Traced(None, root, unsettled(store))
        route = Route(self.stop_at_masking, self.direct_only)
        limit = config.limits.traversal_nodes
        trace = traverse(graph, root, self.direction, limit, self.depth, route)
        return Traced(trace, None, unsettled(store))


def find_node(
    graph: GraphView, text: str, namespace: str | None, column: str | None = None
) -> Node | NotFound:
    try:
        dataset = find_dataset(graph, text, namespace)
        return Node(dataset, column and find_column(graph, dataset, column))
    except AmbiguousDataset as error:
        return NotFound("ambiguous", str(error), [Choice(each, True) for each in error.choices])
    except UnknownDataset as error:
        near = [Choice(each, _has_namesake(graph, each)) for each in error.near]
        return NotFound("dataset", str(error), near)
    except UnknownColumn as error:
        return NotFound("column", str(error), [], error.near, error.known)


def _has_namesake(graph: GraphView, dataset: Dataset) -> bool:
    return len(list(islice(graph.datasets_named(dataset.name), 2))) > 1
