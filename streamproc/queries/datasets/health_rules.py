"""The rules of health, as docs/health.md states them. They read nothing."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct, field

from streamproc.model.datasets import Dataset, Job
from streamproc.model.digests import digest_of
from streamproc.model.rhythms import Rhythm
from streamproc.model.times import DAY_MS, format_time
from streamproc.queries.datasets.health_queries import Writer, Writers
from streamproc.queries.datasets.health_responses import Cause, CauseKind
from streamproc.queries.responses import DatasetJson, JobJson
from streamproc.stages.jobs.job_status import JobStatus, TestResult

RECENT_MS = 26 * 3_600_000
_RETIRED_MS = 7 * DAY_MS

Neighbours = Mapping[Dataset, Sequence[Dataset]]


class Problem(Struct, frozen=True):
    """A cause, on its own dataset."""

    kind: CauseKind
    dataset: Dataset
    job: Job
    run_id: str
    time_ms: int
    error: str
    began_ms: int
    """The first failure, or when the missed run was due."""
    noticed_ms: int
    written_ms: int
    """When the job last wrote the dataset."""
    incident: str

    def as_cause(self, path: Sequence[Dataset], *, root: bool) -> Cause:
        return Cause(
            self.kind,
            DatasetJson.of(self.dataset),
            JobJson.of(self.job),
            self.run_id or None,
            format_time(self.time_ms),
            self.error or None,
            self.incident,
            path=[DatasetJson.of(each) for each in path],
            root=root,
        )

    @property
    def order(self) -> tuple[int, bool, Dataset, Job, str]:
        return (self.began_ms, self.kind != "failed", self.dataset, self.job, self.error)


class Condition(Struct):
    """How a dataset is, apart from what is upstream of it."""

    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    doubt: str = ""
    """Why it is not known to be ok."""
    may_hide_trouble: bool = False
    """It may be failed or late, so the doubt extends to all below it."""
    written_ms: int = 0
    rhythm: Rhythm | None = None


def condition_of(node: Writers, jobs: list[tuple[Writer, JobStatus]], now_ms: int) -> Condition:
    statuses = [status for _, status in jobs]
    if any(each.is_lost for each in statuses):
        return Condition(doubt="its runs of that time are no longer kept", may_hide_trouble=True)
    written_ms = max((each.written_ms for each in statuses), default=0)
    dropped_ms = max((each.dropped_ms for each in statuses), default=0)
    retired = [writer for writer, status in jobs if _is_retired(writer, status)]
    jobs = [(writer, status) for writer, status in jobs if writer not in retired]
    statuses = [status for _, status in jobs]
    failure = _failure(node.dataset, jobs, written_ms, dropped_ms)
    if dropped_ms > written_ms and not failure:
        return Condition(doubt=f"it was dropped at {format_time(dropped_ms)}")
    condition = Condition([failure] if failure else [], written_ms=written_ms)
    for test in _failed_tests(node.dataset, statuses, written_ms, now_ms):
        (condition.problems if test.kind == "test" else condition.warnings).append(test)

    current = [
        status
        for writer, status in jobs
        if writer.claimed_ms is not None and not _is_replaced(status, statuses, now_ms)
    ]
    rhythms = [each.rhythm for each in current if each.rhythm]
    condition.rhythm = min(rhythms, key=lambda each: (each.due_ms, each.text), default=None)
    for each in current:
        if not (failure and failure.job == each.job):
            condition.problems += _lateness(node.dataset, each, now_ms)

    if node.is_cut:
        condition.doubt, condition.may_hide_trouble = "it has too many writers to read", True
    elif unplaced := next((s for s in statuses if s.may_have_failed_ms > written_ms), None):
        when = format_time(unplaced.may_have_failed_ms)
        condition.doubt = f"{unplaced.job.name} failed at {when}, here or in another environment"
        condition.may_hide_trouble = True
    elif not current and (ended := [w.retired_ms for w in retired if w.claimed_ms is not None]):
        condition.doubt = f"the job that wrote it was retired at {format_time(max(ended))}"
    elif not written_ms and any(each.claimed_ms is not None for each in node.writers):
        condition.doubt, condition.may_hide_trouble = "no run of its writers is known", True
    elif not written_ms:
        condition.doubt = "no job is known to write it"
    elif any(each.ok_until_ms < now_ms for each in rhythms):
        condition.doubt = "a run has not come, and there are too few to tell whether it was due"
    elif not (rhythms or node.is_view) and now_ms - written_ms > RECENT_MS:
        condition.doubt = f"it has no rhythm, and was last written at {format_time(written_ms)}"
    return condition


def _is_retired(writer: Writer, status: JobStatus) -> bool:
    """Whether the job has not written or tested the dataset, or tried to, since it was retired."""
    times = [each.time_ms for each in (status.failure, *status.tests) if each]
    last_ms = max(status.written_ms, status.may_have_failed_ms, *times)
    return bool(writer.retired_ms) and last_ms <= writer.retired_ms


def _identity(job: Job) -> tuple[str, str]:
    """dbt's events and its artifacts tell of one job, in different namespaces."""
    return "" if job.engine == "dbt" else job.namespace, job.name


def _incident_id(*parts: object) -> str:
    """Made of the last time that its job or test did well, which failures do not change."""
    return digest_of(parts)[:8].hex()


def _failure(
    dataset: Dataset, jobs: list[tuple[Writer, JobStatus]], written_ms: int, dropped_ms: int
) -> Problem | None:
    failed = [(status.failure, status.job, writer) for writer, status in jobs if status.failure]
    sound_ms = max(written_ms, dropped_ms)
    failed = [each for each in failed if each[0].time_ms >= sound_ms]
    if not failed:
        return None
    failure, job, _ = max(failed, key=lambda each: (each[0].time_ms, each[0].run_id, each[1]))
    # Where several jobs fail in turn, the incident stays that of the first.
    began_ms, (first, first_job, writer) = min(
        ((next(ms for ms in each[0].times_ms if ms >= sound_ms), each) for each in failed),
        key=lambda each: (each[0], each[1][1]),
    )
    own = _identity(first_job)
    twins = [s.written_ms for _, s in jobs if s.job != first_job and _identity(s.job) == own]
    # The claim outlasts the row of its run.
    claimed_ms = writer.claimed_ms if (writer.claimed_ms or 0) < began_ms else 0
    good_ms = max([first.good_ms, *twins]) or claimed_ms or first.job_succeeded_ms
    incident = _incident_id(own, good_ms)
    run = (failure.run_id, failure.time_ms, failure.error)
    return Problem("failed", dataset, job, *run, began_ms, began_ms, written_ms, incident)


def _lateness(dataset: Dataset, status: JobStatus, now_ms: int) -> Iterator[Problem]:
    rhythm, job, written_ms = status.rhythm, status.job, status.written_ms
    if rhythm and rhythm.late_ms and rhythm.late_ms < now_ms:
        error = f"no run since {format_time(written_ms)}; its rhythm is {rhythm.text}"
        incident = _incident_id(_identity(job), written_ms)
        times = (rhythm.due_ms, rhythm.late_ms, written_ms)
        yield Problem("late", dataset, job, status.run_id, rhythm.due_ms, error, *times, incident)


def _is_replaced(status: JobStatus, others: list[JobStatus], now_ms: int) -> bool:
    if status.rhythm is None:
        return False
    own = _identity(status.job)
    is_retired = now_ms > status.rhythm.ok_until_ms + _RETIRED_MS
    return any(
        (is_retired or other.first_ms > status.written_ms or _identity(other.job) == own)
        and (other.rhythm or other.is_streaming or now_ms - other.written_ms <= RECENT_MS)
        for other in others
        if other.written_ms > status.written_ms
    )


def _failed_tests(
    dataset: Dataset, statuses: list[JobStatus], written_ms: int, now_ms: int
) -> Iterator[Problem]:
    results = [(test, each.job) for each in statuses for test in each.tests]
    results.sort(key=lambda each: (each[0].time_ms, each[0].assertion.result != "passed", each[1]))
    newest: dict[tuple[str, str], tuple[TestResult, Job]] = {}
    passed_ms: dict[tuple[str, str], int] = {}
    for test, job in results:
        key = (test.assertion.name, test.assertion.column)
        passed_ms[key] = max(passed_ms.get(key, 0), test.passed_ms)
        newest[key] = test, job
        if test.assertion.result == "passed" or test.time_ms < min(
            written_ms, now_ms - _RETIRED_MS
        ):
            del newest[key]
    failed = [(t.since_ms, key) for key, (t, _) in newest.items() if t.assertion.result == "failed"]
    incident = _incident_id(dataset, passed_ms[min(failed)[1]]) if failed else ""
    for (name, column), (test, job) in newest.items():
        kind: CauseKind = "test" if test.assertion.result == "failed" else "warning"
        error = f"{name} failed" + (f" on {column}" if column else "")
        times = (test.since_ms, test.since_ms, written_ms)
        yield Problem(kind, dataset, job, test.run_id, test.time_ms, error, *times, incident)


def reached_from(starts: Sequence[Dataset], neighbours: Neighbours) -> dict[Dataset, Dataset]:
    """Each dataset, the nearest first, with the one before it. A start has itself."""
    before = {each: each for each in starts}
    queue = deque(starts)
    while queue:
        dataset = queue.popleft()
        for each in neighbours.get(dataset, ()):
            if each not in before:
                before[each] = dataset
                queue.append(each)
    return before


def explanations_of(
    problem: Problem,
    conditions: Mapping[Dataset, Condition],
    upstream_of: Callable[[Dataset], Mapping[Dataset, Dataset]],
) -> Iterator[Problem]:
    """The problems upstream that explain it. In a cycle, only an earlier one can."""
    return (
        other
        for dataset in upstream_of(problem.dataset)
        if dataset != problem.dataset and dataset in conditions
        for other in conditions[dataset].problems
        if _explains(other, problem)
        and (other.order < problem.order or problem.dataset not in upstream_of(dataset))
    )


def _explains(upstream: Problem, problem: Problem) -> bool:
    """Trouble that a job has lived with explains nothing, or it would hide a new incident."""
    if problem.kind == "late":
        return upstream.kind != "late" or problem.written_ms <= upstream.began_ms
    if (upstream.kind, problem.kind) == ("test", "failed"):
        return False  # a failed test keeps a job from starting, and does not make it fail
    return 0 <= problem.began_ms - upstream.began_ms <= RECENT_MS


def is_skipped(problem: Problem, upstream: Sequence[Problem]) -> bool:
    """dbt sends no event for what it skips, so a model seems late, or keeps an old test result."""
    if problem.job.engine != "dbt" or problem.kind == "failed":
        return False
    failures = [each for each in upstream if each.kind != "late" and each.job.engine == "dbt"]
    if problem.kind == "test":
        return any(each.kind == "failed" and each.time_ms > problem.time_ms for each in failures)
    return any(each.time_ms > problem.written_ms for each in failures)
