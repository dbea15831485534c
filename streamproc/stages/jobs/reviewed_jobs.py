"""From when a job is in trouble, without reading its whole history again after each rerun."""

from array import array
from bisect import bisect_left
from itertools import pairwise

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.stages.jobs.job_status import JobStatus, add_rhythm, note_write, read_runs
from streamproc.stages.jobs.recent import Recent
from streamproc.stages.jobs.run_history import MAX_RUNS, ChangedRun, PastRun, history_of, run_key
from streamproc.state.keys import key_number
from streamproc.state.tables import State

_MIN_RUNS = 20  # fewer are quick to read
_CACHED_TIMES = 4_000_000  # of 8 bytes each


class _Reviewed(Struct):
    """What a job's history said, kept up to date for as long as its runs succeed in order."""

    statuses: dict[Dataset, JobStatus]
    times_ms: "dict[Dataset, array[int]]"
    """As `read_runs` gives them."""
    ends_us: "array[int]"
    """Of all its runs, the oldest first."""
    keys: "array[int]"
    """The hash of each one's `run_key`."""

    def add(self, rank: bytes, run: PastRun) -> bool:
        """False unless it is the newest run, and succeeds in writing what the job has before."""
        key, time_ms = hash(run_key(run)), run.time_us // 1000
        is_plain = run.status == "succeeded" and not (run.outcome and run.outcome.assertions)
        is_newest = key_number(rank) == run.time_us and time_ms > self.ends_us[-1] // 1000
        if not (is_plain and is_newest) or key in self.keys:
            return False
        for each in run.targets:
            status = self.statuses.get(each.target.dataset)
            if (
                not status
                or each.dropped
                or (status.ref, status.job.engine) != (each.ref, run.engine)
            ):
                return False
        for dataset in {each.target.dataset for each in run.targets}:
            note_write(self.statuses[dataset], run, time_ms, is_streaming=False)
            self.times_ms[dataset].append(time_ms)
        self.ends_us.append(run.time_us)
        self.keys.append(key)
        return True

    def trim(self, history_ms: int) -> bool:
        """Drop what `history_of` no longer gives. False if a status may have depended on it."""
        ends = self.ends_us
        start = max(len(ends) - MAX_RUNS, bisect_left(ends, ends[-1] - history_ms * 1000))
        del ends[:start], self.keys[:start]
        oldest_ms = ends[0] // 1000
        for times in self.times_ms.values():
            del times[: bisect_left(times, oldest_ms)]
        return not start or all(
            each.written_ms >= oldest_ms and not each.tests for each in self.statuses.values()
        )


class ReviewedJobs:
    """Remembers the jobs that run often. It must be told of every change to a history."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._jobs: Recent[bytes, _Reviewed] = Recent(_CACHED_TIMES)

    def note(self, change: ChangedRun) -> None:
        if job := self._jobs.get(change.claimant):
            is_new = change.before is None
            is_kept = is_new and change.after and job.add(change.rank, change.after)
            if not is_kept or len(job.ends_us) > 2 * MAX_RUNS:
                self.forget(change.claimant)

    def forget(self, claimant: bytes) -> None:
        self._jobs.remove(claimant)

    def trouble_ms(self, state: State, claimant: bytes) -> int | None:
        """The earliest `JobStatus.trouble_ms` of its datasets."""
        job = self._jobs.get(claimant)
        if job and job.trim(self._config.limits.history.ms):
            self._keep(claimant, job)
        else:
            job = self._read(state, claimant)
        for dataset, status in job.statuses.items():
            add_rhythm(status, job.times_ms[dataset].tolist(), self._config)
        return min(filter(None, (each.trouble_ms for each in job.statuses.values())), default=None)

    def _read(self, state: State, claimant: bytes) -> _Reviewed:
        rows = list(history_of(state, claimant, self._config.limits.history.ms))
        runs = [run for _, run in rows]
        statuses, times = read_runs(claimant, runs)
        job = _Reviewed(
            statuses,
            {dataset: array("q", sorted(times[dataset])) for dataset in statuses},
            array("q", [run.time_us for run in reversed(runs)]),
            array("q", [hash(run_key(run)) for run in reversed(runs)]),
        )
        self.forget(claimant)
        # Otherwise dropping its oldest row could change what a newer one means.
        if (
            len(rows) >= _MIN_RUNS
            and len(set(job.keys)) == len(rows)
            and all(key_number(rank) == run.time_us for rank, run in rows)
            and all(a // 1000 < b // 1000 for a, b in pairwise(job.ends_us))
            and (len(statuses) == 1 or not any(run.heir_reads for run in runs))
        ):
            self._keep(claimant, job)
        return job

    def _keep(self, claimant: bytes, job: _Reviewed) -> None:
        weight = sum(100 + len(each) for each in (job.ends_us, job.keys, *job.times_ms.values()))
        self._jobs.put(claimant, job, weight)
