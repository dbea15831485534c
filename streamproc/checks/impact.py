"""From a downstream trace to the tables and the readers that depend on its root."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from streamproc.checks.findings import Dependant, Reader
from streamproc.model.datasets import WHOLE_TABLE, Dataset, Job, columns_overlap
from streamproc.model.edges import Edge
from streamproc.model.times import format_time
from streamproc.queries.graph.edge_jobs import EdgeJob
from streamproc.queries.graph.trace import Hop, Node, Trace
from streamproc.queries.graph.view import RecentView
from streamproc.stages.graph.usage import ReadRecord

_DOUBTS_LISTED = 10


class Impact:
    def __init__(self, graph: RecentView, trace: Trace, since_ms: int | None) -> None:
        self._graph = graph
        self._trace = trace
        self._since_ms = since_ms
        self._doubts: dict[str, None] = {}
        self.left_out: set[Job] = set()
        self._runs = {hop: self._runs_of(hop) for hop in trace.hops}
        self._certain_hops = self._find_certain()
        self._certain = {trace.root, *(hop.end for hop in self._certain_hops)}

    def doubts(self) -> list[str]:
        """Call it last."""
        listed = list(islice(self._doubts, _DOUBTS_LISTED))
        more = len(self._doubts) - len(listed)
        return [*listed, f"and {more:,} more such reasons"] if more else listed

    def dependants(self) -> list[Dependant]:
        found: dict[Dataset, Dependant] = {}
        for hop in self._trace.hops:
            dataset, depth = hop.end.dataset, self._trace.depths[hop.start] + 1
            if (dependant := found.get(dataset)) is None:
                dependant = found[dataset] = Dependant(dataset, depth)
                dependant.marks = self._trace.marks(dataset)
            dependant.certain |= hop in self._certain_hops
            dependant.whole |= hop.end.column == WHOLE_TABLE
            dependant.columns.update([hop.end.column] if hop.end.column else [])
            dependant.via.add(hop.start.dataset)
            for job, time_ms in self._runs[hop][0].items():
                dependant.jobs[job] = _later(time_ms, dependant.jobs.get(job))
        return sorted(found.values(), key=lambda each: (not each.certain, each.depth, each.dataset))

    def readers(self, limit: int) -> tuple[list[Reader], bool]:
        """Those of the root first, and whether there are more than the limit."""
        by_dataset: dict[Dataset, list[Node]] = defaultdict(list)
        for node in self._trace.depths:
            by_dataset[node.dataset].append(node)
        every = (each for item in by_dataset.items() for each in self._readers_of(*item))
        found = list(islice(every, limit + 1))
        return sorted(found[:limit], key=lambda each: not each.certain), len(found) > limit

    def _readers_of(self, dataset: Dataset, nodes: list[Node]) -> Iterator[Reader]:
        for reading in self._graph.readings(dataset):
            uses = [use for node in nodes for use in self._uses(reading, node)]
            recent = [use for use in uses if self._is_recent(use[1])]
            if uses and not recent and reading.ongoing:
                self._doubt(
                    f"{_label(reading.reader)} streams from {dataset.name}, and may still run"
                )
                recent = [(column, time_ms, False) for column, time_ms, _ in uses]
            if not recent:
                self.left_out.update([reading.reader] if uses else [])
                continue
            certain = any(sure for _, _, sure in recent)
            if not certain and self._trace.root.column and dataset == self._trace.root.dataset:
                self._doubt(f"{_label(reading.reader)} reads {dataset.name} and names no columns")
            columns = sorted({column for column, _, _ in recent if column})
            last_ms = max(time_ms for _, time_ms, _ in recent)
            yield Reader(reading.reader, dataset, columns, last_ms, certain)

    def _uses(self, reading: ReadRecord, node: Node) -> Iterator[tuple[str | None, int, bool]]:
        """Each with its column, its time, and whether it is certain."""
        sure = node in self._certain
        if not node.column:
            yield None, reading.last_ms, sure
            return
        for column, time_ms in reading.columns.items():
            if columns_overlap(column, node.column):
                yield column, time_ms, sure
        if reading.unlisted_ms is not None and not self._has_lineage(reading, node.dataset):
            yield None, reading.unlisted_ms, False

    def _has_lineage(self, reading: ReadRecord, dataset: Dataset) -> bool:
        """Then its run only seemed to have no output, until another of its events arrived."""
        edges = (edge for edge in self._graph.edges_out_of(dataset) if reading.reader in edge.jobs)
        return any(
            part.job == reading.reader and part.run_info.run_id == reading.only_run != ""
            for edge in edges
            for part in self._graph.parts(edge)
        )

    def _find_certain(self) -> set[Hop]:
        """Those that some path reaches with no guess on the way."""
        hops_from: dict[Node, list[Hop]] = defaultdict(list)
        for hop in self._trace.hops:
            hops_from[hop.start].append(hop)
        certain, waiting = set(), [self._trace.root]
        while waiting:
            for hop in hops_from.pop(waiting.pop(), ()):
                if doubt := self._doubt_of(hop):
                    self._doubt(doubt)
                else:
                    certain.add(hop)
                    waiting.append(hop.end)
        return certain

    def _doubt_of(self, hop: Hop) -> str | None:
        source, target = hop.start.dataset.name, hop.end.dataset.name
        job, (times, is_recent) = hop.jobs[0], self._runs[hop]
        if hop.inferred:
            return f"the pattern {source} may stand for {target}"
        if hop.loses_column:
            return f"{_label(job)} makes {target} from {source}, with table-level lineage only"
        if not is_recent:
            heard = format_time(times[job])
            return f"{_label(job)} streams into {target} and may still run; last heard at {heard}"
        return None

    def _runs_of(self, hop: Hop) -> tuple[dict[Job, int | None], bool]:
        """Each job's last run, and whether any is recent."""
        parts: list[EdgeJob] = self._graph.parts(Edge(hop.start.dataset, hop.end.dataset, 0))
        times: dict[Job, int | None] = dict.fromkeys(hop.jobs)
        own = [part for part in parts if part.job in times]
        for part in own:
            times[part.job] = _later(part.last_run_ms, times[part.job])
        return times, not own or any(part.ran_since(self._since_ms) for part in own)

    def _is_recent(self, time_ms: int) -> bool:
        return self._since_ms is None or time_ms >= self._since_ms

    def _doubt(self, reason: str) -> None:
        self._doubts[reason] = None


def _later(one: int | None, other: int | None) -> int | None:
    return max((ms for ms in (one, other) if ms is not None), default=None)


def _label(job: Job) -> str:
    return f"{job.engine} {job.name}".strip()
