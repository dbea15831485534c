"""What a job's history says of each dataset that it writes or tests, as of a time."""

from collections import defaultdict
from collections.abc import Container, Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.config.rules import rewritten
from streamproc.config.settings import Config
from streamproc.model.claims import Target
from streamproc.model.datasets import Dataset, Job, Ref
from streamproc.model.outcomes import NO_OUTCOME, Assertion
from streamproc.model.rhythms import Rhythm, learn_rhythm
from streamproc.stages.jobs.environments import Counterparts
from streamproc.stages.jobs.run_history import MAX_RUNS, PastRun, RunTarget, history_of, runs_of
from streamproc.state.keys import text_parts
from streamproc.state.tables import State

END_OF_TIME_MS = 2**52


class TestResult(Struct, array_like=True):
    """The newest result of one assertion."""

    assertion: Assertion
    run_id: str
    time_ms: int
    since_ms: int
    """From when it has had this result."""
    passed_ms: int


class Failure(Struct, array_like=True):
    """The newest of the runs that have failed since the last success."""

    run_id: str
    time_ms: int
    error: str
    times_ms: list[int]
    """Of them all, the oldest first."""
    job_succeeded_ms: int
    """When the job last succeeded before them, on any dataset."""
    good_ms: int = 0
    """The job's oldest last write among the datasets that failed together, so they share it."""


class JobStatus(Struct, array_like=True):
    """One job's runs on one dataset, as it names it. A time is 0 if there has been none."""

    job: Job
    ref: Ref
    first_ms: int = 0
    written_ms: int = 0
    run_id: str = ""
    """That of the run at `written_ms`."""
    dropped_ms: int = 0
    is_streaming: bool = False
    failure: Failure | None = None
    rhythm: Rhythm | None = None
    tests: list[TestResult] = field(default_factory=list)
    is_lost: bool = False
    """The runs that would tell are no longer kept."""
    may_have_failed_ms: int = 0
    """Since its last write, a run failed that may have been of this or of another environment."""

    @property
    def trouble_ms(self) -> int | None:
        """From when it may be a cause of trouble, unless more runs come."""
        times = [each.time_ms for each in self.tests if each.assertion.result == "failed"]
        if self.failure:
            times.append(self.failure.time_ms)
        if self.rhythm and self.rhythm.late_ms:
            times.append(self.rhythm.late_ms)
        return min(times, default=None)


def job_statuses(
    state: State,
    claimant: bytes,
    config: Config,
    until_ms: int = END_OF_TIME_MS,
    only: Container[Dataset] | None = None,
) -> dict[Dataset, JobStatus]:
    """By each dataset as the job names it. Runs after `until_ms` do not count."""
    rows = [run for _, run in history_of(state, claimant, config.limits.history.ms)]
    statuses, times = read_runs(claimant, rows, until_ms, only)
    for dataset, status in statuses.items():
        add_rhythm(status, sorted(times[dataset]), config)
    if len(rows) == MAX_RUNS and rows[0].time_us // 1000 > until_ms:
        for status in statuses.values():
            status.is_lost = not (status.rhythm or status.failure or status.is_streaming)
    return statuses


def read_runs(
    claimant: bytes,
    rows: Iterable[PastRun],
    until_ms: int = END_OF_TIME_MS,
    only: Container[Dataset] | None = None,
) -> tuple[dict[Dataset, JobStatus], dict[Dataset, set[int]]]:
    """The statuses with no rhythms yet, and when each dataset's batch runs ended, well or not."""
    namespace, name = [*text_parts(claimant), "", ""][1:3]
    reader = _Reader(namespace, name, only)
    for run in reversed(runs_of(rows)):
        reader.add(run, until_ms)
    return reader.statuses, reader.times


def note_write(status: JobStatus, run: PastRun, time_ms: int, *, is_streaming: bool) -> None:
    status.first_ms = status.first_ms or time_ms
    status.written_ms, status.run_id = time_ms, run.run_id
    status.is_streaming, status.failure = is_streaming, None
    status.may_have_failed_ms = 0


def add_rhythm(status: JobStatus, times: list[int], config: Config) -> None:
    if status.written_ms > status.dropped_ms and not status.is_streaming:
        status.rhythm = _rhythm(status, times, config)


def _rhythm(status: JobStatus, times: list[int], config: Config) -> Rhythm | None:
    if rules := config.health.rhythms:
        names = [status.ref.dataset, *status.ref.tables]
        names += [Dataset(*rewritten(config.naming.rewrites, n.namespace, n.name)) for n in names]
        for rule in rules:
            if rule.applies(status.job, names):
                return rule.after(status.written_ms)
    return learn_rhythm(times) if times else None


class _Reader:
    """Takes a job's runs, the oldest first."""

    def __init__(self, namespace: str, name: str, only: Container[Dataset] | None) -> None:
        self._job = Job(namespace, name, "")
        self._only = only
        self._succeeded_ms = 0
        self._counterparts = Counterparts()
        self._good_ms: dict[Dataset, int] = {}
        self._tests: dict[tuple[Dataset, str, str], TestResult] = {}
        self.statuses: dict[Dataset, JobStatus] = {}
        self.times: dict[Dataset, set[int]] = defaultdict(set)

    def add(self, run: PastRun, until_ms: int) -> None:
        time_ms = run.time_us // 1000
        started_ms = (run.started_us or run.time_us) // 1000
        if run.engine and run.engine != self._job.engine:
            self._job = Job(self._job.namespace, self._job.name, run.engine)
        if run.inherits_targets and time_ms <= until_ms:
            run = self._in_its_environment(run, time_ms)
        if time_ms <= until_ms:
            self._note_good(run, started_ms, time_ms)
        for each in run.targets:
            dataset = each.target.dataset
            status = self._status(dataset, each.ref)
            if status is None:
                continue
            # Only a streaming run has claims without having succeeded.
            if each.digest and run.status != "succeeded" and started_ms <= until_ms:
                is_live = run.status == "running" and time_ms <= until_ms
                note_write(status, run, time_ms if is_live else started_ms, is_streaming=True)
            if time_ms > until_ms:
                continue
            if run.has_failed:
                self._fail(status, run, time_ms, self._good_ms[dataset])
            elif run.status == "succeeded" and each.dropped:
                status.dropped_ms, status.failure = time_ms, None
            elif run.status == "succeeded":
                note_write(status, run, time_ms, is_streaming=False)
            if run.status != "running" and not each.dropped:
                self.times[dataset].add(time_ms)
        if time_ms <= until_ms:
            if run.status == "succeeded":
                self._succeeded_ms = time_ms
            for assertion in (run.outcome or NO_OUTCOME).assertions:
                self._test(assertion, run.run_id, time_ms)

    def _in_its_environment(self, run: PastRun, time_ms: int) -> PastRun:
        """What its job last wrote may be another environment's. If unclear, it is a doubt."""
        targets = []
        for each in run.targets:
            meant = self._counterparts.meant_by(each.target.dataset, run.heir_reads, time_ms)
            if meant == [each.target.dataset]:
                targets.append(each)
            elif len(meant) == 1:
                targets.append(RunTarget(Target(meant[0]), Ref(meant[0])))
            else:
                for status in filter(None, map(self.statuses.get, meant)):
                    status.may_have_failed_ms = time_ms
        return replace(run, targets=tuple(targets))

    def _note_good(self, run: PastRun, started_ms: int, time_ms: int) -> None:
        """For every dataset, so that the answer does not depend on which are asked about."""
        good = self._good_ms
        for each in run.targets:
            if run.status == "succeeded" and not each.dropped:
                self._counterparts.add(each.target.dataset, time_ms)
            if run.status == "succeeded" or each.digest:
                good[each.target.dataset] = time_ms if run.status == "succeeded" else started_ms
        if run.has_failed:
            datasets = [each.target.dataset for each in run.targets]
            oldest_ms = min(filter(None, map(good.get, datasets)), default=0)
            good.update(dict.fromkeys(datasets, oldest_ms))

    def _status(self, dataset: Dataset, ref: Ref) -> JobStatus | None:
        status = self.statuses.get(dataset)
        if status is None and (self._only is None or dataset in self._only):
            status = self.statuses[dataset] = JobStatus(self._job, ref)
        if status:
            status.job = self._job
            if ref.tables:
                status.ref = ref
        return status

    def _fail(self, status: JobStatus, run: PastRun, time_ms: int, good_ms: int) -> None:
        error = (run.outcome or NO_OUTCOME).error or ("aborted" if run.status == "aborted" else "")
        failure = status.failure or Failure("", 0, "", [], self._succeeded_ms)
        failure.times_ms.append(time_ms)
        failure.good_ms = good_ms
        failure.run_id, failure.time_ms, failure.error = run.run_id, time_ms, error
        status.failure, status.is_streaming = failure, False

    def _test(self, assertion: Assertion, run_id: str, time_ms: int) -> None:
        status = self._status(assertion.dataset, Ref(assertion.dataset))
        if status is None:
            return
        key = (assertion.dataset, assertion.name, assertion.column)
        test = self._tests.get(key)
        if test is None:
            test = self._tests[key] = TestResult(assertion, run_id, time_ms, time_ms, 0)
            status.tests.append(test)
        if test.assertion.result != assertion.result:
            test.since_ms = time_ms
        if assertion.result != "failed":
            test.passed_ms = time_ms
        test.assertion, test.run_id, test.time_ms = assertion, run_id, time_ms
