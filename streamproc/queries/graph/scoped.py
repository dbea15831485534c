"""What a view of the graph shows under a scope."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cachetools import LRUCache
from msgspec.structs import replace

from streamproc.model.datasets import Dataset, merge_links
from streamproc.model.edges import Edge
from streamproc.queries.graph.edge_jobs import EdgeJob
from streamproc.stages.graph.usage import ReadRecord

if TYPE_CHECKING:
    from streamproc.queries.graph.view import GraphView as _View
else:
    _View = object

_MAX_SEARCHED = 10_000
_MAX_REMEMBERED = 50_000


class ScopedView(_View):
    """Mixed into any view whose store has a scope.

    Only the scope's datasets are listed and found by name. An edge needs both its ends in the
    scope, and one of the scope's jobs, unless it is on a path that leaves the scope and comes back.
    """

    _unscoped: _View
    _reaching: LRUCache[tuple[Dataset, bool], bool]

    def use_unscoped(self, view: _View) -> None:
        self._unscoped = view
        self._reaching = LRUCache(_MAX_REMEMBERED)

    @property
    def unscoped(self) -> _View:
        return self._unscoped

    def datasets(self, start: bytes = b"") -> Iterator[Dataset]:
        return filter(self.scope.has_dataset, super().datasets(start))

    def datasets_named(self, name: str) -> Iterator[Dataset]:
        return filter(self.scope.has_dataset, super().datasets_named(name))

    def datasets_starting(self, prefix: str) -> Iterator[Dataset]:
        return filter(self.scope.has_dataset, super().datasets_starting(prefix))

    def has(self, dataset: Dataset) -> bool:
        return self._unscoped.has(dataset) and self.scope.has_dataset(dataset)

    def columns(self, dataset: Dataset) -> set[str]:
        return self._unscoped.columns(dataset)

    def edges_from(self, start: bytes) -> Iterator[tuple[bytes, Edge | None]]:
        return ((key, self._kept(edge)) for key, edge in self._unscoped.edges_from(start))

    def edges_into(self, target: Dataset) -> Iterator[Edge]:
        return filter(None, map(self._kept, super().edges_into(target)))

    def edges_out_of(self, source: Dataset) -> Iterator[Edge]:
        return filter(None, map(self._kept, super().edges_out_of(source)))

    def edge(self, source: Dataset, target: Dataset) -> Edge | None:
        return self._kept(super().edge(source, target))

    def degrees(self, dataset: Dataset, limit: int) -> tuple[int, int]:
        def count(edges: Iterator[Edge]) -> int:
            return sum(1 for _ in zip(range(limit), edges, strict=False))

        return count(self.edges_into(dataset)), count(self.edges_out_of(dataset))

    def edge_jobs(self, edge: Edge) -> list[EdgeJob]:
        shares = super().edge_jobs(edge)
        if not (self._is_inside(edge.source) and self._is_inside(edge.target)):
            return shares
        return [share for share in shares if self.scope.has_job(share.job)]

    def reads(self, dataset: Dataset) -> list[ReadRecord]:
        return super().reads(dataset) if self._is_inside(dataset) else []

    def shows(self, dataset: Dataset) -> bool:
        if self._is_inside(dataset):
            return True
        is_between = self._reaches(dataset, downstream=True) and self._reaches(
            dataset, downstream=False
        )
        return is_between or self.scope.has_dataset(dataset)

    def _is_inside(self, dataset: Dataset) -> bool:
        return self.scope.rules.has_dataset(dataset.namespace, dataset.name)

    def _kept(self, edge: Edge | None) -> Edge | None:
        # Not `and`, so that each end that is left out is noted.
        if edge is None or not (self.shows(edge.source) & self.shows(edge.target)):
            return None
        if not (self._is_inside(edge.source) and self._is_inside(edge.target)):
            return edge
        jobs = tuple(filter(self.scope.has_job, edge.jobs))
        if len(jobs) == len(edge.jobs):
            return edge
        if not jobs:
            return None
        links = merge_links(link for share in self.edge_jobs(edge) for link in share.links)
        return replace(edge, columns=links, jobs=jobs)

    def _reaches(self, start: Dataset, *, downstream: bool) -> bool:
        """Whether a path leads from a dataset outside the scope into it. True if too far to see."""
        if (known := self._reaching.get((start, downstream))) is not None:
            return known
        graph, waiting, seen = self._unscoped, [start], {start}
        while waiting:
            node = waiting.pop()
            for edge in graph.edges_out_of(node) if downstream else graph.edges_into(node):
                end = edge.target if downstream else edge.source
                known = self._reaching.get((end, downstream))
                if known or self._is_inside(end) or len(seen) > _MAX_SEARCHED:
                    self._reaching[start, downstream] = True
                    return True
                if known is None and end not in seen:
                    seen.add(end)
                    waiting.append(end)
        self._reaching.update({(node, downstream): False for node in seen})
        return False
