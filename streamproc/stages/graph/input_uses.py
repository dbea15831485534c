"""The days on which each job has used each input, by any run, with or without an edge."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.dataset_facts import DAYS_KEPT, Used
from streamproc.model.datasets import Dataset, Job
from streamproc.model.digests import digest_of
from streamproc.model.times import DAY_MS, day_of
from streamproc.stages.graph.dataset_facts import FactHandler
from streamproc.stages.graph.raw_names import name_keys_of
from streamproc.state.keys import text_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue


class _UseRow(Struct, array_like=True):
    use: Used
    arrived_day: int


class _JobRow(Struct, array_like=True):
    last_day: int
    arrived_day: int


_USES = Table("input-use", _UseRow, large=True, on_rebuild="merge")
"""By name key, and a digest of the job, the kind and the columns: the latest days of that use."""

_JOBS = Table("input-user", _JobRow, on_rebuild="merge")
"""By job: the last day on which it used any input."""

_BY_AGE = TimerQueue("input-use-by-age", tuple[bool, bytes], on_rebuild="merge")
"""Whether a row is a job's, and its key, at a day no later than its `arrived_day`."""


class UsesHandler(FactHandler[Used]):
    """Keeps each use for `limits.reads` after it last arrived."""

    fact_type = Used

    def store(self, fact: Used) -> None:
        today = day_of(self.now_ms)
        name_key = self.names.keep_until(fact.dataset, (today + 1) * DAY_MS + self.limits.reads.ms)
        days = tuple(sorted({min(day, today) for day in fact.days})) or (today,)
        key = name_key + digest_of((fact.job, fact.kind, fact.columns, fact.feeds_itself))
        run_id = fact.run_id
        if known := self.state[_USES].get(key):
            days = tuple(sorted({*days, *known.use.days})[-DAYS_KEPT:])
            run_id = run_id if run_id == known.use.run_id else ""
        else:
            _BY_AGE.add(self.state, today, key, (False, key))
        row = _UseRow(replace(fact, days=days, run_id=run_id), today)
        if row != known:
            self.state[_USES].put(key, row)

        job_key = _job_key(fact.job)
        job = self.state[_JOBS].get(job_key)
        if job is None:
            _BY_AGE.add(self.state, today, job_key, (True, job_key))
        latest = _JobRow(max(days[-1], job.last_day) if job else days[-1], today)
        if latest != job:
            self.state[_JOBS].put(job_key, latest)

    def expire(self, limit: int) -> bool:
        until_day = day_of(self.now_ms - self.limits.reads.ms) - 1
        due = _BY_AGE.take(self.state, until_day, limit)
        for is_job, key in due:
            rows = self.state[_JOBS] if is_job else self.state[_USES]
            row = rows.get(key)
            if row and row.arrived_day > until_day:
                _BY_AGE.add(self.state, row.arrived_day, key, (is_job, key))
            else:
                rows.delete(key)
        return len(due) == limit


FACT_HANDLERS = (UsesHandler,)


def _job_key(job: Job) -> bytes:
    return text_key(job.namespace, job.name)


def uses_of(state: State, node: Dataset) -> Iterator[Used]:
    """Every use of a node, under any of its raw names."""
    for name_key in name_keys_of(state, node):
        yield from (row.use for _, row in state[_USES].scan(name_key))


def last_day_of(state: State, job: Job) -> int | None:
    """The last day on which a job used any input."""
    row = state[_JOBS].get(_job_key(job))
    return row.last_day if row else None
