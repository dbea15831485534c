"""Every edge of the graph, a page at a time."""

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.edges import MAX_JOBS_IN_CHANGE, Edge
from streamproc.queries.graph.base import TimedGraphQuery
from streamproc.queries.graph.view import GraphView, Unsettled

_MAX_EDGES_PER_PAGE = 1_000
_MAX_LINKS_PER_PAGE = 100_000
_MAX_STEPS_PER_PAGE = 5_000


class EdgePage(Struct):
    edges: list[Edge]
    next: bytes | None
    """Where the following page starts, or None if this is the last."""
    unsettled: Unsettled | None
    lost_until_ms: int | None = None
    """As in `GraphView`."""


class EdgesQuery(TimedGraphQuery[EdgePage], frozen=True):
    """Lists a page of edges, by target and then source. Wide edges make a page end early."""

    start: bytes = b""
    limit: int = _MAX_EDGES_PER_PAGE

    def read(self, graph: GraphView, config: Config) -> EdgePage:
        page = EdgePage([], None, graph.unsettled(), graph.lost_until_ms)
        limit = min(self.limit, _MAX_EDGES_PER_PAGE)
        links = 0
        for steps, (key, edge) in enumerate(graph.edges_from(self.start)):
            is_full = len(page.edges) >= limit or links >= _MAX_LINKS_PER_PAGE
            if (edge and is_full) or steps >= _MAX_STEPS_PER_PAGE:
                page.next = key
                break
            if edge:
                page.edges.append(edge)
                links += len(edge.columns) + max(0, len(edge.jobs) - MAX_JOBS_IN_CHANGE)
        return page
