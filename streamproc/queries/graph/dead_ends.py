"""The dropped tables that are no reason to keep their sources."""

from streamproc.model.datasets import Dataset
from streamproc.queries.graph.other_uses import current_reads, other_uses
from streamproc.queries.graph.own_tests import TableTests
from streamproc.queries.graph.trace import Node
from streamproc.queries.graph.traversal import HopReader
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph.claim_reader import ClaimReader
from streamproc.stages.graph.sightings import sightings_until

_MAX_BEYOND = 200
"""With more dropped tables than this beyond one, something is taken to be live."""


class DeadEnds:
    """Finds the tables that are gone for good, as is all beyond. `graph` must have every edge."""

    def __init__(self, graph: GraphView, since_ms: int | None) -> None:
        self._graph = graph.unscoped
        self._since_ms = since_ms
        self._known: dict[Dataset, bool] = {}

    def __contains__(self, node: object) -> bool:
        assert isinstance(node, Dataset)
        if node not in self._known:
            self._known[node] = self._graph.is_dropped(node) and self._all_are_gone(node)
        return self._known[node]

    def _all_are_gone(self, start: Dataset) -> bool:
        reader = HopReader(self._graph, "downstream")
        waiting, seen = [start], {start}
        while waiting:
            node = waiting.pop()
            if len(seen) > _MAX_BEYOND or not self._is_gone(node) or self._is_read(node):
                return False
            ends = {hop.end.dataset for hop in reader.hops_from([Node(node)])} - seen
            waiting += ends
            seen |= ends
        return True

    def _is_gone(self, node: Dataset) -> bool:
        """Whether it is dropped, and nothing suggests that a job will make it again."""
        if not self._graph.is_dropped(node):
            return False
        state = self._graph.state()
        claims = ClaimReader(state)
        writes = [indexed for indexed, _ in claims.live(node)]
        if any(w.run_info.time_us is None or w.run_info.ongoing for w in writes):
            return False
        if any(map(claims.is_staged, writes)):
            return False
        # One that was made again after an earlier drop is a staging table too, whoever drops it.
        written_us = max((each.run_info.time_us or 0 for each in writes), default=0)
        drops = (slot for slot, indexed in claims.slots_on(node) if indexed.dropped)
        return not any(any(sightings_until(state, slot, written_us)) for slot in drops)

    def _is_read(self, node: Dataset) -> bool:
        graph, since_ms = self._graph, self._since_ms
        jobs = [r.reader for r in current_reads(graph, node, since_ms) if r.is_since(since_ms)]
        jobs += (use.job for use in other_uses(graph, node, None, since_ms) if not use.feeds_itself)
        return not all(map(TableTests(graph, node).is_own, jobs))
