"""From a downstream trace to the tables and the readers that depend on its root."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from streamproc.checks.findings import Dependant, DependentRead
from streamproc.checks.recent_view import RecentView
from streamproc.checks.same_jobs import later
from streamproc.model.datasets import WHOLE_TABLE, Dataset, Job, columns_overlap
from streamproc.model.edges import Edge
from streamproc.model.times import DAY_MS, format_time
from streamproc.queries.graph.own_tests import TableTests
from streamproc.queries.graph.trace import Hop, Node, Trace
from streamproc.stages.graph.usage import MAX_STATEMENTS, ReadRecord

_MAX_DOUBTS_LISTED = 10
_UNRESOLVED = "by SQL whose columns are not all resolved; a schema may be missing"
_UNRESOLVED_READ = f"{_UNRESOLVED} or newer, or it has over {MAX_STATEMENTS} queries that need one"


class _HopRuns(NamedTuple):
    last_run_ms: dict[Job, int | None]
    any_is_recent: bool


class _Use(NamedTuple):
    """A reader's last use of one node. `column` is None if it is not known, or for a table."""

    column: str | None
    time_ms: int
    certain: bool


class Impact:
    """Sorts what a trace reached into certain and possible, and collects the reasons for doubt."""

    def __init__(self, graph: RecentView, trace: Trace, since_ms: int | None) -> None:
        self._graph = graph
        self._trace = trace
        self._since_ms = since_ms
        self._doubts: dict[str, None] = {}  # an ordered set
        self.left_out: set[Job] = set()
        """The readers that `readers` passed over, as they have not read lately."""
        self.tests: list[DependentRead] = []
        """The root's own tests, which `readers` also passed over."""
        self._tests = TableTests(graph.whole, trace.root.dataset)
        self._runs = {hop: self._runs_of(hop) for hop in trace.hops}
        self._certain_hops = self._find_certain_hops()
        self._certain_nodes = {trace.root, *(hop.end for hop in self._certain_hops)}

    def doubts(self) -> list[str]:
        """Say why some of the impact is not certain. Call `readers` first, which adds to this."""
        listed = list(islice(self._doubts, _MAX_DOUBTS_LISTED))
        more = len(self._doubts) - len(listed)
        return [*listed, f"and {more:,} more such reasons"] if more else listed

    def dependants(self) -> list[Dependant]:
        """Return the datasets that the trace reached: the certain first, then the nearest."""
        found: dict[Dataset, Dependant] = {}
        for hop in self._trace.hops:
            dataset = hop.end.dataset
            if dataset not in found:
                depth = self._trace.depths[hop.start] + 1
                found[dataset] = Dependant(dataset, depth, labels=self._trace.labels(dataset))
            dependant = found[dataset]
            if hop in self._certain_hops:
                dependant.certain = True
            if hop.end.column == WHOLE_TABLE:
                dependant.whole = True
            elif hop.end.column:
                dependant.columns.add(hop.end.column)
            dependant.via.add(hop.start.dataset)
            for job, time_ms in self._runs[hop].last_run_ms.items():
                dependant.jobs[job] = later(time_ms, dependant.jobs.get(job))
        return sorted(found.values(), key=lambda each: (not each.certain, each.depth, each.dataset))

    def readers(self, limit: int) -> tuple[list[DependentRead], bool]:
        """Return the reads, the certain and then the nearest first, and whether more exist."""
        nodes_by_dataset: dict[Dataset, list[Node]] = defaultdict(list)
        for node in self._trace.depths:
            nodes_by_dataset[node.dataset].append(node)
        reads = (
            read
            for dataset, nodes in nodes_by_dataset.items()
            for read in self._reads_of(dataset, nodes)
        )
        found = list(islice(reads, limit + 1))
        found += self._tests_of_other_tables({each.reader for each in found})
        return sorted(found[:limit], key=lambda each: not each.certain), len(found) > limit

    def _tests_of_other_tables(self, listed: set[Job]) -> Iterator[DependentRead]:
        """Those that dbt's events list only under the other table, and so give no read of this."""
        root = self._trace.root
        uses = () if root.column else self._tests.of_other_tables(self._since_ms)
        for use, certain in sorted(uses, key=lambda each: (-each[0].days[-1], each[0].job)):
            if use.job not in listed:
                listed.add(use.job)
                if not certain:
                    self._add_doubt(f"dbt {use.job.name} has a relationships test of that name")
                yield DependentRead(use.job, root.dataset, [], use.days[-1] * DAY_MS, certain)

    def _reads_of(self, dataset: Dataset, nodes: list[Node]) -> Iterator[DependentRead]:
        root = self._trace.root
        for read in self._graph.reads(dataset):
            uses = [use for node in nodes for use in self._uses(read, node)]
            if not uses:
                continue
            recent = [use for use in uses if self._is_recent(use.time_ms)]
            if not recent and not read.ongoing:
                self.left_out.add(read.reader)
                continue
            reader = _job_name(read.reader)
            if not recent:
                self._add_doubt(f"{reader} streams from {dataset.name}, and may still run")
                recent = [use._replace(certain=False) for use in uses]
            certain = any(use.certain for use in recent)
            found = DependentRead(
                read.reader,
                dataset,
                columns=sorted({use.column for use in recent if use.column}),
                last_ms=max(use.time_ms for use in recent),
                certain=certain,
            )
            if dataset == root.dataset and self._tests.is_own(read.reader):
                self.tests.append(found)
                continue
            if not certain and root.column and dataset == root.dataset:
                how = _UNRESOLVED_READ if read.from_sql else "and names no columns"
                self._add_doubt(f"{reader} reads {dataset.name} {how}")
            yield found

    def _uses(self, read: ReadRecord, node: Node) -> Iterator[_Use]:
        certain = node in self._certain_nodes
        if not node.column:
            yield _Use(None, read.last_ms, certain)
            return
        for column, time_ms in read.columns.items():
            if columns_overlap(column, node.column):
                yield _Use(column, time_ms, certain)
        if read.unlisted_ms is not None and not self._made_an_edge(read, node.dataset):
            yield _Use(None, read.unlisted_ms, certain=False)

    def _made_an_edge(self, read: ReadRecord, dataset: Dataset) -> bool:
        """Whether the read's run has an edge, which says better which columns it used.

        Such a run only seemed to have no output, until another of its events arrived. A query in
        its SQL is a read all the same.
        """
        return not read.from_sql and any(
            read.only_run and share.job == read.reader and share.run_info.run_id == read.only_run
            for edge in self._graph.edges_out_of(dataset)
            if read.reader in edge.jobs
            for share in self._graph.edge_jobs(edge)
        )

    def _find_certain_hops(self) -> set[Hop]:
        """Find the hops that some path reaches with no guess on the way."""
        hops_from = self._trace.hops_by_start()
        certain = set()
        waiting = [self._trace.root]
        while waiting:
            # Popping a node's hops means that it is expanded only once.
            for hop in hops_from.pop(waiting.pop(), ()):
                if doubt := self._doubt_about(hop):
                    self._add_doubt(doubt)
                else:
                    certain.add(hop)
                    waiting.append(hop.end)
        return certain

    def _doubt_about(self, hop: Hop) -> str | None:
        source = hop.start.dataset.name
        target = hop.end.dataset.name
        job = _job_name(hop.jobs[0])
        if hop.inferred:
            return f"the pattern {source} may stand for {target}"
        if hop.loses_column:
            shares = self._graph.edge_jobs(Edge(hop.start.dataset, hop.end.dataset, version=0))
            own = [share for share in shares if share.job in hop.jobs]
            if unresolved := next((share.job for share in own if share.unresolved), None):
                return f"{_job_name(unresolved)} makes {target} from {source}, {_UNRESOLVED}"
            return f"{job} makes {target} from {source}, with table-level lineage only"
        runs = self._runs[hop]
        if not runs.any_is_recent:
            # The view has left out the idle jobs, so this one is here because it streams.
            last_seen = format_time(runs.last_run_ms[hop.jobs[0]])
            return f"{job} streams into {target} and may still run; last heard at {last_seen}"
        return None

    def _runs_of(self, hop: Hop) -> _HopRuns:
        edge = Edge(hop.start.dataset, hop.end.dataset, version=0)
        last_run_ms: dict[Job, int | None] = dict.fromkeys(hop.jobs)
        shares = [share for share in self._graph.edge_jobs(edge) if share.job in last_run_ms]
        for share in shares:
            last_run_ms[share.job] = later(share.last_run_ms, last_run_ms[share.job])
        is_recent = not shares or any(share.ran_since(self._since_ms) for share in shares)
        return _HopRuns(last_run_ms, is_recent)

    def _is_recent(self, time_ms: int) -> bool:
        return self._since_ms is None or time_ms >= self._since_ms

    def _add_doubt(self, reason: str) -> None:
        self._doubts[reason] = None


def _job_name(job: Job) -> str:
    return f"{job.engine} {job.name}".strip()
