"""The JSON and the CSV rows of `jobs` and `job`."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from streamproc.model.outcomes import RunStatus
from streamproc.queries.datasets.runs import RunJson
from streamproc.queries.responses import JobJson, PagedResponse, PartialResponse


class JobNameJson(Struct):
    """A job, by its namespace and name."""

    namespace: str
    name: str


class LastRunJson(Struct):
    """A job's newest run. `running` means that no end has come."""

    run: str
    status: RunStatus
    time: str | None
    error: str | None
    in_any_scope: bool = False
    """It names no dataset, so it may be of an environment that the scope leaves out."""


class RetirementJson(Struct):
    """When and why a job was retired."""

    time: str | None
    reason: str


class JobSummary(Struct):
    """A job. `parents` is null where they are not known, as in an earlier release's state."""

    namespace: str
    name: str
    engine: str
    parents: list[JobNameJson] | None
    owners: list[str]
    last_run: LastRunJson | None
    retired: RetirementJson | None = None


class JobsResponse(PagedResponse):
    """Jobs, by name and then namespace."""

    jobs: list[JobSummary]

    def csv_rows(self) -> Iterator[Sequence[object]]:
        yield "namespace", "name", "engine", "parents", "owners", "last_run", "status", "retired"
        for job in self.jobs:
            names = ["(unknown)"] if job.parents is None else [each.name for each in job.parents]
            run = (job.last_run.time, job.last_run.status) if job.last_run else (None, None)
            lists = "; ".join(names), "; ".join(job.owners)
            retired = job.retired.time if job.retired else None
            yield job.namespace, job.name, job.engine, *lists, *run, retired


class TouchedJson(Struct):
    """A dataset, and the names of the jobs that read or write it. `jobs` has at most 20."""

    namespace: str
    name: str
    jobs: list[str]
    total_jobs: int
    dropped: bool


class ReachedJson(Struct):
    """A dataset, `depth` edges from what the job writes. Only a table pattern `inferred` it."""

    namespace: str
    name: str
    depth: int
    inferred: bool


class JobTotals(Struct):
    """The length of each list before `limit` cut it. `descendants` counts children at any depth."""

    reads: int
    writes: int
    drops: int
    children: int
    descendants: int
    downstream: int
    readers: int
    runs: int


class JobResponse(PartialResponse):
    """What a job and its children, at any depth, read and write.

    `downstream` has the other datasets that are made from `writes`. `readers` has the other jobs
    that read either and make no lineage of it, such as dashboards and tests. `runs` has the
    job's own latest 20.
    """

    job: JobSummary
    reads: list[TouchedJson]
    writes: list[TouchedJson]
    drops: list[TouchedJson]
    children: list[JobSummary]
    downstream: list[ReachedJson]
    readers: list[JobJson]
    runs: list[RunJson]
    totals: JobTotals

    def csv_rows(self) -> Iterator[Sequence[object]]:
        yield "relation", "namespace", "name", "jobs", "depth", "complete"
        relations = {"reads": self.reads, "writes": self.writes, "drops": self.drops}
        for relation, touched in relations.items():
            for each in touched:
                more = each.total_jobs - len(each.jobs)
                jobs = "; ".join(each.jobs + [f"and {more} more"] * bool(more))
                yield relation, each.namespace, each.name, jobs, None, self.complete
        for child in self.children:
            yield "children", child.namespace, child.name, None, None, self.complete
        for far in self.downstream:
            yield "downstream", far.namespace, far.name, None, far.depth, self.complete
        for reader in self.readers:
            yield "readers", reader.namespace, reader.name, None, None, self.complete
