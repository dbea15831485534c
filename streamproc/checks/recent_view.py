"""The graph as `check --since` sees it."""

from collections.abc import Iterator

from msgspec.structs import replace

from streamproc.model.datasets import Dataset, Job, merge_links
from streamproc.model.edges import Edge
from streamproc.queries.graph.dead_ends import DeadEnds
from streamproc.queries.graph.edge_jobs import EdgeJob
from streamproc.queries.graph.other_uses import current_reads
from streamproc.queries.graph.view import KnownView
from streamproc.stages.graph.usage import ReadRecord
from streamproc.state.store import KeyValueStore


class RecentView(KnownView):
    """A view whose downstream edges have only the jobs that ran since a time, or may be running.

    An edge with no such job is left out. So is one to a dropped dead end, and a replaced read.
    """

    def __init__(self, graph_lane: KeyValueStore, since_ms: int | None) -> None:
        super().__init__(graph_lane)
        self._since_ms = since_ms
        self.whole = KnownView(graph_lane)
        """The same graph with every job."""
        self.left_out: set[Job] = set()
        """The idle jobs that have been passed over so far."""
        self.dead_ends = DeadEnds(self.whole, since_ms)
        self.dropped: set[Dataset] = set()
        """The dead ends that have been passed over so far."""

    def reads(self, dataset: Dataset) -> list[ReadRecord]:
        return current_reads(self.whole, dataset, self._since_ms)

    def edges_out_of(self, source: Dataset, *, needs_links: bool = True) -> Iterator[Edge]:
        for edge in super().edges_out_of(source):
            if edge.target in self.dead_ends:
                self.dropped.add(edge.target)
                continue
            idle = self._idle_jobs(edge)
            if not idle:
                yield edge
                continue
            self.left_out |= idle
            if active := self.edge_jobs(edge):
                links = merge_links(link for share in active for link in share.links)
                jobs = tuple(sorted({share.job for share in active}))
                yield replace(edge, columns=links, jobs=jobs)

    def edge_jobs(self, edge: Edge) -> list[EdgeJob]:
        return [share for share in super().edge_jobs(edge) if share.is_active_since(self._since_ms)]

    def _idle_jobs(self, edge: Edge) -> set[Job]:
        if self._since_ms is None:
            return set()  # and no claim is read
        shares = super().edge_jobs(edge)
        return {share.job for share in shares if not share.is_active_since(self._since_ms)}
