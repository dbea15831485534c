"""Wider and narrower views of the graph: with the datasets that have no edge, and as of late."""

from collections.abc import Iterator
from heapq import merge
from itertools import groupby

from msgspec.structs import replace

from streamproc.model.datasets import Dataset, Job, merge_links
from streamproc.model.edges import Edge
from streamproc.queries.graph import GraphView
from streamproc.queries.parts import Part
from streamproc.stages.graph import usage
from streamproc.stages.graph.claim_index import Placed, Placement
from streamproc.stages.graph.observed_span import Watch, watch_of
from streamproc.stages.graph.resolver import Resolver
from streamproc.stages.graph.tables import NODES
from streamproc.state.keys import text_key
from streamproc.state.store import Store
from streamproc.state.tables import State


class KnownView(GraphView):
    """Every dataset and column that a run has named, also one that is only read or written."""

    def datasets(self, start: bytes = b"") -> Iterator[Dataset]:
        """In the order of `node_key`."""
        return self._datasets(b"", start)

    def datasets_named(self, name: str) -> Iterator[Dataset]:
        return self._datasets(text_key(name.casefold()), b"")

    def _datasets(self, prefix: bytes, start: bytes) -> Iterator[Dataset]:
        state = State(self._store)
        named = ((key, node) for key, (node, _) in state[usage.KNOWN].scan(prefix, start=start))
        rows = merge(state[NODES].scan(prefix, start=start), named)
        return (node for node, _ in groupby(node for _, node in rows))

    def columns(self, dataset: Dataset) -> set[str]:
        return super().columns(dataset) | usage.columns_named(State(self._store), dataset)

    def readings(self, dataset: Dataset) -> list[usage.Reading]:
        return usage.readings_of(State(self._store), dataset)

    def is_view(self, dataset: Dataset) -> bool:
        jobs = (job for edge in self.edges_into(dataset) for job in edge.jobs)
        by_spark = any("create_view_command" in job.name for job in jobs)
        return by_spark or usage.is_view(State(self._store), dataset)

    def last_word(self, dataset: Dataset) -> Placed | None:
        state = State(self._store)
        return Placement(state, Resolver(state)).last_word(dataset)

    def watch(self) -> Watch | None:
        return watch_of(State(self._store))


class RecentView(KnownView):
    """Downstream, only the jobs that have run since a time, or that may still be running."""

    def __init__(self, graph_lane: Store, since_ms: int | None) -> None:
        super().__init__(graph_lane)
        self._since_ms = since_ms
        self.left_out: set[Job] = set()

    def edges_out_of(self, source: Dataset) -> Iterator[Edge]:
        for edge in super().edges_out_of(source):
            every = super().parts(edge) if self._since_ms is not None else []
            if all(map(self._is_recent, every)):
                yield edge
                continue
            self.left_out.update(part.job for part in every if not self._is_recent(part))
            if parts := self.parts(edge):
                links = merge_links(link for part in parts for link in part.links)
                yield replace(edge, columns=links, jobs=tuple(sorted({p.job for p in parts})))

    def parts(self, edge: Edge) -> list[Part]:
        return list(filter(self._is_recent, super().parts(edge)))

    def _is_recent(self, part: Part) -> bool:
        return part.ran_since(self._since_ms) or part.stamp.ongoing
