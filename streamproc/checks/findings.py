"""The answer to "what breaks if I drop this", and its JSON."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import UNSET, Struct, UnsetType, field

from streamproc.model.datasets import Dataset, Job
from streamproc.model.times import format_time
from streamproc.queries.responses import DatasetJson, JobJson, ScopedResponse

Verdict = Literal["safe", "breaks", "unknown"]

WORST_FIRST: tuple[Verdict, ...] = ("breaks", "unknown", "safe")


class CheckTarget(Struct, frozen=True):
    """What someone wants to drop, as they typed it."""

    dataset: str
    column: str | None = None
    namespace: str | None = None


class Dependant(Struct):
    """A dataset downstream of what is checked."""

    dataset: Dataset
    depth: int
    certain: bool = False
    """False if every path to it involves a guess, such as an edge with no column links."""
    columns: set[str] = field(default_factory=set)
    whole: bool = False
    """Whether every row of it may change, as when the checked column filters or joins."""
    via: set[Dataset] = field(default_factory=set)
    """Its direct sources on the paths to it."""
    jobs: dict[Job, int | None] = field(default_factory=dict)
    """The jobs that write it from those, each with the time of its last run."""
    labels: list[str] = field(default_factory=list)
    """As `Trace.labels` gives them."""
    owners: list[str] = field(default_factory=list)


class DependentRead(Struct):
    """A job or a user that reads what is checked, or a dependant of it, and writes nothing."""

    reader: Job
    dataset: Dataset
    columns: list[str]
    last_ms: int
    certain: bool
    owners: list[str] = field(default_factory=list)
    """The reader's."""


class Writer(Struct):
    """A job that writes the table that is checked."""

    job: Job
    last_run_ms: int | None
    certain: bool
    """False if a column is checked, and the job's lineage does not say that it writes that one."""


class Finding(Struct):
    """What depends on one table or column, and whether that is known for sure."""

    target: CheckTarget
    dataset: Dataset | None = None
    """With `column`, what the target resolved to. None if it was not found."""
    column: str | None = None
    reasons: list[str] = field(default_factory=list)
    """Why more may depend on it than is listed as certain."""
    dependants: list[Dependant] = field(default_factory=list)
    readers: list[DependentRead] = field(default_factory=list)
    left_out: int = 0
    """How many jobs and readers were passed over, as they have not run lately."""
    truncated: bool = False
    watching_since_ms: int | None = None
    writers: list[Writer] = field(default_factory=list)
    more_writers: int = 0
    outside_scope: int | None = None
    """How many datasets and readers outside the scope depend on it. None with no scope."""
    tests: list[DependentRead] = field(default_factory=list)
    """The table's own tests. They go with it, so they do not change the verdict."""
    dropped: list[Dataset] = field(default_factory=list)
    """The dropped tables that were passed over, as nothing live lies beyond them."""

    @property
    def verdict(self) -> Verdict:
        """Any doubt makes it "unknown": "safe" needs nothing found, and no reason to doubt that."""
        found: list[Dependant | DependentRead] = [*self.dependants, *self.readers]
        if any(each.certain for each in found):
            return "breaks"
        return "unknown" if found or self.reasons else "safe"

    @property
    def title(self) -> str:
        name = self.dataset.name if self.dataset else self.target.dataset
        column = self.column or self.target.column
        return f"{name}.{column}" if column else name


def worst_verdict(findings: Iterable[Finding]) -> Verdict:
    return min((finding.verdict for finding in findings), key=WORST_FIRST.index, default="safe")


def watching_since_ms(findings: Iterable[Finding]) -> int | None:
    """Return since when runs are known, from the first finding that the graph answered."""
    times = (finding.watching_since_ms for finding in findings)
    return next((time_ms for time_ms in times if time_ms is not None), None)


class DependantJobJson(JobJson):
    """A job that writes a dependant."""

    last_run: str | None


class DependantJson(DatasetJson, omit_defaults=True):
    """A dataset downstream of what is checked. `whole` means that every row may change."""

    depth: int
    certain: bool
    columns: list[str]
    whole: bool
    via: list[DatasetJson]
    jobs: list[DependantJobJson]
    dropped: bool = False
    pattern: bool = False
    owners: list[str] = field(default_factory=list)


class DependentReadJson(Struct, omit_defaults=True):
    """A job or a user that reads what is checked, or a dependant of it."""

    reader: JobJson
    dataset: DatasetJson
    columns: list[str]
    last_read: str | None
    certain: bool
    owners: list[str] = field(default_factory=list)


class WriterJson(DependantJobJson):
    """A job that writes the table. `certain` is false if it may not write the checked column."""

    certain: bool


class CheckedDatasetJson(Struct):
    """The dataset that was checked. If it was not found, this is what was asked for."""

    namespace: str | None
    name: str


class FindingJson(Struct):
    """What depends on one table or column. `reasons` says why there may be more."""

    dataset: CheckedDatasetJson
    column: str | None
    verdict: Verdict
    reasons: list[str]
    dependants: list[DependantJson]
    readers: list[DependentReadJson]
    left_out: int
    truncated: bool
    writers: list[WriterJson]
    more_writers: int
    tests: list[DependentReadJson]
    dropped: list[DatasetJson]
    outside_scope: int | UnsetType = UNSET

    def csv_cells(self) -> Iterator[dict[str, object]]:
        """What was checked, each thing that was found, and each doubt."""

        def row(
            kind: str, of: DatasetJson | CheckedDatasetJson, **more: object
        ) -> dict[str, object]:
            return {"kind": kind, "namespace": of.namespace, "name": of.name, **more}

        yield row("checked", self.dataset, columns=self.column)
        for each in self.dependants:
            yield row(
                "dependant",
                each,
                columns="; ".join(["(every row)"] * each.whole + each.columns),
                jobs="; ".join(job.name for job in each.jobs),
                owners="; ".join(each.owners),
                certain=each.certain,
            )
        for kind, reads in (("reader", self.readers), ("test", self.tests)):
            for read in reads:
                yield row(
                    kind,
                    read.dataset,
                    columns="; ".join(read.columns),
                    jobs=read.reader.name,
                    owners="; ".join(read.owners),
                    certain=read.certain,
                )
        for writer in self.writers:
            yield row("writer", self.dataset, jobs=writer.name, certain=writer.certain)
        yield from (row("dropped", dataset) for dataset in self.dropped)
        for reason in self.reasons:
            yield {"kind": "incomplete", "reason": reason}
        for count, what in (
            (self.more_writers, "more writers"),
            (self.left_out, "jobs and readers that have not run lately"),
            (self.outside_scope, "dependants outside the scope"),
        ):
            if count:
                yield {"kind": "left out", "reason": f"{what}: {count}"}


class CheckResponse(ScopedResponse):
    """A finding for each table or column, and the worst of their verdicts."""

    verdict: Verdict
    since: str | None
    watching_since: str | None
    findings: list[FindingJson]
    markdown: str | UnsetType = UNSET

    def csv_rows(self) -> Iterator[Sequence[object]]:
        headings = "kind", "namespace", "name", "columns", "jobs", "owners", "certain", "reason"
        yield "checked", "verdict", *headings
        for finding in self.findings:
            title = ".".join(filter(None, (finding.dataset.name, finding.column)))
            for cells in finding.csv_cells():
                yield title, finding.verdict, *map(cells.get, headings)


def check_response(findings: list[Finding], since_ms: int | None) -> CheckResponse:
    return CheckResponse(
        verdict=worst_verdict(findings),
        since=format_time(since_ms),
        watching_since=format_time(watching_since_ms(findings)),
        findings=[_finding_json(finding) for finding in findings],
    )


def _finding_json(finding: Finding) -> FindingJson:
    if finding.dataset:
        dataset = CheckedDatasetJson(finding.dataset.namespace, finding.dataset.name)
    else:
        dataset = CheckedDatasetJson(finding.target.namespace, finding.target.dataset)
    return FindingJson(
        dataset=dataset,
        column=finding.column or finding.target.column,
        verdict=finding.verdict,
        reasons=finding.reasons,
        dependants=[_dependant_json(dependant) for dependant in finding.dependants],
        readers=[_read_json(read) for read in finding.readers],
        left_out=finding.left_out,
        truncated=finding.truncated,
        writers=[_writer_json(writer) for writer in finding.writers],
        more_writers=finding.more_writers,
        tests=[_read_json(test) for test in finding.tests],
        dropped=[DatasetJson.of(dataset) for dataset in finding.dropped],
        outside_scope=UNSET if finding.outside_scope is None else finding.outside_scope,
    )


def _writer_json(writer: Writer) -> WriterJson:
    job = writer.job
    last_run = format_time(writer.last_run_ms)
    return WriterJson(job.namespace, job.name, job.engine, last_run, writer.certain)


def _dependant_json(dependant: Dependant) -> DependantJson:
    return DependantJson(
        namespace=dependant.dataset.namespace,
        name=dependant.dataset.name,
        depth=dependant.depth,
        certain=dependant.certain,
        columns=sorted(dependant.columns),
        whole=dependant.whole,
        via=[DatasetJson.of(source) for source in sorted(dependant.via)],
        jobs=[
            DependantJobJson(job.namespace, job.name, job.engine, format_time(last_run_ms))
            for job, last_run_ms in sorted(dependant.jobs.items())
        ],
        dropped="dropped" in dependant.labels,
        pattern="pattern" in dependant.labels,
        owners=dependant.owners,
    )


def _read_json(read: DependentRead) -> DependentReadJson:
    return DependentReadJson(
        reader=JobJson.of(read.reader),
        dataset=DatasetJson.of(read.dataset),
        columns=read.columns,
        last_read=format_time(read.last_ms),
        certain=read.certain,
        owners=read.owners,
    )
