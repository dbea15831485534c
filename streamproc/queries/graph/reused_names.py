"""Tells apart the tables that have had one name in turn, as staging tables do.

They are one node, with the edges of all. A trace must not enter it with the data of one and leave
it with a reader of another. Only each job's newest run is known, so this needs evidence of both
tables: the one has a reader of its own, and the other a writer.
"""

from bisect import bisect_right
from collections import defaultdict
from itertools import islice

from streamproc.model.datasets import Dataset
from streamproc.model.messages import RunInfo
from streamproc.queries.graph.edge_jobs import edge_jobs_into
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph.claim_reader import LINEAGE_SLOTS, ClaimReader
from streamproc.state.keys import dataset_key

_MAX_READ = 200
"""With more claims or readers than this, a name counts as one table."""


class ReusedName:
    """The tables of one name, numbered in order of time. A drop ends one, a creation begins one."""

    def __init__(self, graph: GraphView, node: Dataset) -> None:
        self._written: dict[Dataset, set[int | None]] = defaultdict(set)
        self._read: dict[Dataset, set[int | None]] = defaultdict(set)
        state = graph.state_of(node)
        if len(list(islice(state[LINEAGE_SLOTS].scan(dataset_key(node)), 2))) < 2:
            return
        claims = list(islice(ClaimReader(state).writes_and_drops(node), _MAX_READ + 1))
        timed = [(each, time) for each in claims if (time := each.run_info.time_us) is not None]
        drops = {time + 1 for each, time in timed if each.dropped}
        creations = {time for each, time in timed if each.run_info.mode in ("creates", "replaces")}
        self._starts = sorted(drops | creations)
        if not self._starts or len(claims) > _MAX_READ:
            return
        edges = list(islice(graph.edges_out_of(node), _MAX_READ + 1))
        if not 2 <= len(edges) <= _MAX_READ:
            return
        self._created = {self._table_at(time) for time in creations}
        self._dropped = {self._table_at(time - 1) for time in drops}
        for source, shares in edge_jobs_into(graph.state_of(node), node).items():
            self._written[source] = {self._table_of(each.run_info) for each in shares}
        for edge in edges:
            if edge.target != node and not graph.is_view(edge.target):  # a view reads them all
                for each in graph.edge_jobs(edge):
                    self._read[edge.target].add(self._table_of(each.run_info, is_read=True))

    @property
    def may_separate(self) -> bool:
        return bool(self._read)

    def separates(self, source: Dataset, target: Dataset) -> bool:
        """Whether the source's data was gone, or not yet there, when the target's job read."""
        written, read = self._written.get(source), self._read.get(target)
        if not written or not read or written & read or None in written | read:
            return False
        has_own_reader = any(written & each for each in self._read.values())
        has_own_writer = all(any(table in own for own in self._written.values()) for table in read)
        # A run that is under way has moved some of its jobs past the last drop, and not the rest.
        both_created = read <= self._created and bool(written & self._created)
        is_whole = both_created or written | read <= self._dropped
        return has_own_reader and has_own_writer and is_whole

    def _table_at(self, time_us: int) -> int:
        return bisect_right(self._starts, time_us)

    def _table_of(self, run: RunInfo, *, is_read: bool = False) -> int | None:
        """None if the run may have used several."""
        if run.time_us is None or run.ongoing:
            return None
        table = self._table_at(run.time_us)
        began = self._table_at(run.started_us) if is_read and run.started_us else table
        return table if began == table else None
