"""Every edge of the graph, a page at a time."""

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.edges import Edge
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.view import GraphView, Unsettled
from streamproc.stages.graph.shares import with_all_jobs
from streamproc.stages.graph.tables import EDGES

_MAX_EDGES_PER_PAGE = 1_000
_MAX_LINKS_PER_PAGE = 100_000


class EdgePage(Struct):
    edges: list[Edge]
    next: bytes | None
    """Where the following page starts, or None if this is the last."""
    unsettled: Unsettled | None


class EdgesQuery(GraphQuery[EdgePage], frozen=True):
    """Lists a page of edges, by target and then source. Wide edges make a page end early."""

    start: bytes = b""
    limit: int = _MAX_EDGES_PER_PAGE

    def read(self, graph: GraphView, config: Config) -> EdgePage:
        page = EdgePage([], None, graph.unsettled())
        limit = min(self.limit, _MAX_EDGES_PER_PAGE)
        links = 0
        state = graph.state()
        for key, stored in state[EDGES].scan(start=self.start):
            if len(page.edges) >= limit or links >= _MAX_LINKS_PER_PAGE:
                page.next = key
                break
            edge = with_all_jobs(state, stored)
            page.edges.append(edge)
            links += len(edge.columns) + stored.more_jobs
        return page
