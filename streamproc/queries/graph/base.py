"""The base of the queries that the graph lane answers alone."""

from typing import ClassVar, TypeVar

from streamproc.config.settings import Config
from streamproc.model.lanes import GRAPH_LANE
from streamproc.queries.base import Query
from streamproc.queries.graph.as_of import PastView
from streamproc.queries.graph.view import GraphView
from streamproc.state.store import KeyValueStore

A = TypeVar("A")


class GraphQuery(Query[A], frozen=True):
    """A query of the graph lane. A subclass implements `read`, and is given a view."""

    view_type: ClassVar[type[GraphView]] = GraphView
    """Set this to `KnownView` to see also the datasets and columns that are on no edge."""

    def wants(self, lane: str) -> bool:
        return lane == GRAPH_LANE

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> A:
        return self.read(self.view_type(store), config)

    def read(self, graph: GraphView, config: Config) -> A:
        """Answer from the committed graph."""
        raise NotImplementedError


class TimedGraphQuery(GraphQuery[A], frozen=True, kw_only=True):
    """One that may be asked of the graph at a past event time."""

    at_ms: int | None = None

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> A:
        if self.at_ms is None:
            return super().answer(lane, store, config)
        return self.read(PastView(store, self.at_ms), config)
