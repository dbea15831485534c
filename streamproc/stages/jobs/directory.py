"""Every job that does more than query, with the jobs that started it, and its owners.

Entries only add up, so a job that two pipelines start is a child of both. A rerun reads its entry,
and writes it only a few times within `limits.history`.
"""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.dataset_facts import Described
from streamproc.model.datasets import Job
from streamproc.model.digests import digest_of
from streamproc.model.messages import Admitted, JobsMessage
from streamproc.model.outcomes import DECLARED
from streamproc.model.reports import JobName, Report
from streamproc.model.times import DAY_MS
from streamproc.stages.jobs.descriptions import JOB_ITSELF
from streamproc.stages.jobs.run_history import has_history
from streamproc.stages.jobs.sightings import is_job
from streamproc.stages.jobs.slots import SLOTS
from streamproc.state.keys import text_key, text_parts
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

_RENEWALS = 4
_OWNERS = b"owners"


class JobEntry(Struct, frozen=True, array_like=True, gc=False):
    """One way in which a job has been started, or else its owners."""

    job: Job
    arrived_ms: int
    started_by: tuple[JobName, ...] = ()
    """As in `Report`."""
    owners: tuple[int, tuple[str, ...]] | None = None
    """The latest that were stated, after their event time."""


DIRECTORY = Table("job-entry", JobEntry, on_rebuild="merge", partition_by="claimant")
"""By job, and then `_OWNERS` or a digest of its engine and `started_by`."""

_BY_ARRIVAL = TimerQueue("job-entry-by-arrival", bytes, on_rebuild="merge", partition_by="claimant")


def declares_only(engine: str, name: str) -> bool:
    """Whether it only stands for what a dataset event or a dbt source says of a dataset."""
    return name.endswith("#declared") or (engine == "dbt" and name.startswith("source."))


def lacks_entries(state: State) -> bool:
    """Whether some job has lineage and no entry, as in state of formats 1 and 2."""
    last = b"\xff"
    for slot in state.keys(SLOTS, text_key("job")):
        if not slot.startswith(last):
            _, namespace, name, *_ = text_parts(slot)
            last = text_key("job", namespace, name)
            if not (declares_only("", name) or any(state.keys(DIRECTORY, last))):
                return True
    return False


def _is_query(report: Report) -> bool:
    """Its job is only a user, who is known from the reads. The graph bounds how many it names."""
    facts = report.facts
    if facts.changes_data or facts.declared:
        return False
    return not ((report.run_id and report.phase != "whole") or report.outcome == DECLARED)


class Directory:
    """Keeps the entries during one batch."""

    def __init__(self, state: State, history_ms: int, now_ms: int) -> None:
        self._state = state
        self._rows = state[DIRECTORY]
        self._history_ms = history_ms
        self._period_ms = history_ms // _RENEWALS
        self._now_ms = now_ms

    def add(self, batch: Iterable[JobsMessage]) -> None:
        distinct = {
            (each.claimant, r.job_namespace, r.job_name, r.facts.engine, r.started_by)
            for each in batch
            if isinstance(each, Admitted)
            if (r := each.report).started_by or not _is_query(r)
        }
        for claimant, namespace, name, engine, started_by in distinct:
            if not is_job(claimant):
                continue
            key = text_key("job", namespace, name) + digest_of((engine, started_by))
            known = self._rows.get(key)
            is_fresh = known and known.arrived_ms > self._now_ms - self._period_ms
            if not (is_fresh or declares_only(engine, name)):
                self._put(key, JobEntry(Job(namespace, name, engine), self._now_ms, started_by))

    def take_owners(self, facts: Iterable[Described]) -> list[Described]:
        """Store the facts that are about a job itself, and return the others."""
        others = []
        for fact in facts:
            if fact.dataset != JOB_ITSELF:
                others.append(fact)
                continue
            key = text_key("job", fact.job.namespace, fact.job.name) + _OWNERS
            known = self._rows.get(key)
            said = (max(fact.times_us), fact.description.job_owners or ())
            latest = max(said, (known and known.owners) or said)
            self._put(key, JobEntry(replace(fact.job, engine=""), self._now_ms, owners=latest))
        return others

    def forget(self, limit: int) -> bool:
        """Forget what no event has repeated for `limits.history`. True if more may be due."""
        until_ms = self._now_ms - self._history_ms
        due = _BY_ARRIVAL.take(self._state, until_ms, limit)
        for key in due:
            entry = self._rows.get(key)
            if entry and entry.arrived_ms > until_ms:
                _BY_ARRIVAL.add(self._state, entry.arrived_ms, key, key)
            elif entry and self._is_needed(entry):
                _BY_ARRIVAL.add(self._state, until_ms + DAY_MS, key, key)
            else:
                self._rows.delete(key)
        return len(due) == limit

    def _is_needed(self, entry: JobEntry) -> bool:
        """A job's last entries stay for as long as it has lineage or runs."""
        job = text_key("job", entry.job.namespace, entry.job.name)
        later_ms = entry.arrived_ms + self._period_ms
        others = (each for _, each in self._rows.scan(job) if not each.owners)
        if not entry.owners and any(each.arrived_ms > later_ms for each in others):
            return False
        return has_history(self._state, job) or any(self._state.keys(SLOTS, job))

    def _put(self, key: bytes, entry: JobEntry) -> None:
        if self._rows.get(key) is None:
            _BY_ARRIVAL.add(self._state, self._now_ms, key, key)
        self._rows.put(key, entry)
