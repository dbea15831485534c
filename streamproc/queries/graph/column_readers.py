"""Who reads a column: jobs that write something, and jobs and queries that write nothing."""

from collections.abc import Iterable

from streamproc.model.datasets import WHOLE_TABLE, Dataset, Job, columns_overlap
from streamproc.queries.graph.other_uses import other_uses
from streamproc.queries.graph.view import GraphView


class ColumnReaders:
    """The readers of one dataset, read once for all of its columns."""

    def __init__(self, graph: GraphView, dataset: Dataset) -> None:
        self._graph = graph
        self._dataset = dataset
        self._uses: list[tuple[Job, set[str], bool]] = []
        """Each reader, the columns that it names, and whether it may use others."""
        for edge in graph.edges_out_of(dataset):
            for share in graph.edge_jobs(edge):
                is_open = share.may_use_any_column or share.selected_only or bool(share.unexplained)
                self._uses.append((share.job, {link.source for link in share.links}, is_open))
        for read in graph.reads(dataset):
            self._uses.append((read.reader, set(read.columns), read.unlisted_ms is not None))

    def of(self, column: str | None) -> dict[Job, bool]:
        """Each reader, with whether it is known to read this column."""
        others = other_uses(self._graph, self._dataset, column or None, since_ms=None)
        uses = [*self._uses, *((u.job, set(u.columns or ()), u.columns is None) for u in others)]
        jobs: dict[tuple[str, str], Job] = {}
        certain: set[tuple[str, str]] = set()
        for job, named, is_open in uses:
            is_named = not column or _covers(named, column)
            if is_named or is_open:
                key = job.namespace, job.name  # not every event of a run tells its engine
                jobs[key] = max(job, jobs.get(key, job))
                certain.update([key] if is_named else [])
        return {job: key in certain for key, job in sorted(jobs.items())}


def _covers(named: Iterable[str], column: str) -> bool:
    return any(
        each == "*" or (each != WHOLE_TABLE and columns_overlap(each, column)) for each in named
    )
