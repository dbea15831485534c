"""The committed graph, read a row at a time."""

from collections.abc import Iterator

from streamproc.model.datasets import Dataset
from streamproc.model.edges import Edge
from streamproc.stages.graph_tables import DOWNSTREAM, EDGES, NODES
from streamproc.stages.resolver import Resolver
from streamproc.state.keys import dataset_key, text_key
from streamproc.state.store import Store
from streamproc.state.tables import State


class GraphView:
    """Every read takes a new `State`, because one that is kept remembers each row it gave."""

    def __init__(self, graph_lane: Store) -> None:
        self._store = graph_lane

    def edges(self) -> Iterator[Edge]:
        """Sorted by target, then source."""
        return (edge for _, edge in State(self._store)[EDGES].scan())

    def edges_into(self, target: Dataset) -> Iterator[Edge]:
        return (edge for _, edge in State(self._store)[EDGES].scan(dataset_key(target)))

    def edges_out_of(self, source: Dataset) -> Iterator[Edge]:
        for _, target in State(self._store)[DOWNSTREAM].scan(dataset_key(source)):
            if edge := State(self._store)[EDGES].get(dataset_key(target) + dataset_key(source)):
                yield edge

    def datasets(self) -> Iterator[Dataset]:
        return (dataset for _, dataset in State(self._store)[NODES].scan())

    def tables_at(self, path: Dataset) -> tuple[Dataset, ...]:
        """The tables that engines have said a storage path holds."""
        return Resolver(State(self._store)).tables_at(path)

    def datasets_named(self, name: str) -> Iterator[Dataset]:
        """In any namespace and any case."""
        rows = State(self._store)[NODES].scan(text_key(name.casefold()))
        return (dataset for _, dataset in rows)
