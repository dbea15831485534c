"""Takes the claims and runs whose stored names have credentials out of a jobs lane.

Each comes back as a message with clean names, so the usual code ranks it against what that name
already has, and tells the graph. A job whose own name changes may then belong to another lane.
The same pass renames dbt's jobs, which were one for each command, and Airflow's numbered queries.
"""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from streamproc.model.claims import Claim
from streamproc.model.dataset_facts import DatasetFact
from streamproc.model.datasets import Dataset
from streamproc.model.messages import (
    Admitted,
    Claimed,
    GraphMessage,
    JobsMessage,
    Moved,
    Replaced,
    RunInfo,
    Scrubbed,
    Sighted,
)
from streamproc.model.reports import Facts, Report, RunPhase
from streamproc.naming.jobs import holds_dbt_failures, stored_job_name
from streamproc.naming.stored_names import is_scrubbed, scrubbed, scrubbed_job, scrubbed_partitions
from streamproc.stages import scrub
from streamproc.stages.jobs.expiry import Expiry
from streamproc.stages.jobs.inference import merge_facts
from streamproc.stages.jobs.ranking import NO_TIME
from streamproc.stages.jobs.runs import BY_ARRIVAL, RUNS, Run, Runs
from streamproc.stages.jobs.slots import SLOTS, Slot, Slots
from streamproc.state.keys import key_number, text_key, text_parts
from streamproc.state.tables import State

SCRUBBED_TABLES = (SLOTS, RUNS)

M = TypeVar("M", bound=JobsMessage)


def is_unscrubbed(state: State) -> bool:
    """Whether the lane's pass has still to start or to end."""
    return scrub.progress_of(state, SCRUBBED_TABLES, has_input=False).step is not None


class JobsScrub:
    """One batch's part of the pass."""

    def __init__(self, state: State, slots: Slots, runs: Runs, *, has_input: bool) -> None:
        self._state = state
        self._slots = slots
        self._runs = runs
        self._taken: list[Admitted | Moved] = []
        progress = scrub.progress_of(state, SCRUBBED_TABLES, has_input=has_input)
        self.is_under_way = progress.step is not None
        """No run may be forgotten meanwhile, or the pass could miss its claim."""
        self.has_ended = False
        """The pass ended in this batch."""

    def continue_pass(self, *more: scrub.Step) -> list[Admitted | Moved]:
        """Returns what it took out, under clean names."""
        # Final claims go first, or one would win its slot back from a run that is taken out.
        steps: list[scrub.Step] = [(SLOTS, self._take_final), (BY_ARRIVAL.table, self._take_run)]
        self.has_ended = scrub.continue_pass(self._state, [*steps, *more])
        return self._taken

    def finish(self, expiry: Expiry) -> list[Scrubbed]:
        """Once the slots are stored. The head of a queue may still have a removed timer's key."""
        BY_ARRIVAL.trim_head(self._state)
        expiry.trim_heads()
        return [Scrubbed()]

    def _take_final(self, _key: bytes, slot: Slot) -> bool:
        if slot.final is None:
            return False
        claim: Claim = self._slots.claim_of(slot.claimant, slot.final)
        stored = Moved(slot.claimant, slot.target, slot.final.run_info, claim)
        clean = replace(
            scrubbed(stored), claimant=_claimant(slot.claimant), run_info=_run_info(stored.run_info)
        )
        clean = _moved_to_todays_job(clean)
        is_lineage = not _is_dbt_audit(claim.job.engine, slot.target.dataset)
        if clean == stored and is_lineage:
            return False
        self._slots.remove_final(slot.claimant, slot.target)
        if is_lineage:
            self._taken.append(clean)
        return True

    def _take_run(self, timer: bytes, key: bytes) -> bool:
        run = self._state[RUNS].get(key)
        assert run is not None, "a run has a timer only while it is stored"
        events = self._runs.events_of(run)
        is_clean = _claimant(run.claimant) == run.claimant and is_scrubbed((events, run.partitions))
        if is_clean and not any(_is_outdated(run.job_name, facts) for _, facts in events):
            return False
        BY_ARRIVAL.remove(self._state, key_number(timer), key)
        self._runs.remove(key, run)
        self._taken += _of_todays_job(list(_events_again(run, events)))
        return True


def scrubbed_input(message: M) -> M:
    """A message that a worker of format 1 or 2 may have sent, under clean names."""
    if isinstance(message, Admitted):
        claimant = _claimant(message.claimant)
        return replace(message, claimant=claimant, report=_report(message.report))
    if isinstance(message, Replaced):
        return replace(message, reports=tuple(map(_report, message.reports)))
    return message


def scrubbed_output(messages: Sequence[GraphMessage]) -> list[GraphMessage]:
    """For a batch during the pass, in which a run that still has old names may have changed."""
    clean = [scrubbed(each) if isinstance(each, DatasetFact) else each for each in messages]
    clean = [_without_old_names(each) if isinstance(each, Sighted) else each for each in clean]
    if not all(is_scrubbed(each.claim) for each in messages if isinstance(each, Claimed)):
        clean.append(Scrubbed())  # the graph's pass may have ended
    return clean


def _without_old_names(sighted: Sighted) -> Sighted:
    """The graph stores no sighting whose claim it lacks."""
    return replace(sighted, claims=tuple(filter(is_scrubbed, sighted.claims)))


def _report(stored: Report) -> Report:
    namespace, name = scrubbed_job(stored.job_namespace, stored.job_name)
    clean = replace(scrubbed(stored), job_namespace=namespace, job_name=name)
    return stored if clean == stored else replace(clean, facts=merge_facts([clean.facts]))


def _events_again(run: Run, events: list[tuple[int, Facts]]) -> Iterator[Admitted]:
    """Events that make the same run under clean names."""
    latest = run.latest
    if latest is None:  # it has only failed, and has no claims
        return
    claimant = _claimant(run.claimant)
    last = Report(
        *scrubbed_job(run.job_namespace, run.job_name),
        run_id=latest.run_id,
        time_us=latest.time_us,
        phase="running",
        facts=Facts(),
        streaming=run.streaming,
        run_context=latest.run_context,
        schedule_window=run.schedule_window,
    )
    reports = [
        replace(
            last,
            time_us=None if time_us == NO_TIME else time_us,
            facts=merge_facts([scrubbed(facts)]),  # two mentions may now be of one dataset
        )
        for time_us, facts in events
    ]
    phase: RunPhase = "complete" if run.completed else "running"
    reports[-1] = replace(reports[-1], phase=phase, partitions=tuple(scrubbed(run.partitions)))
    if run.failed:
        reports.append(replace(reports[-1], phase="failed", partitions=()))
    for report in reports:
        yield Admitted(claimant, report, latest.origin, latest.source)


def _is_dbt_audit(engine: str, table: Dataset) -> bool:
    return engine == "dbt" and holds_dbt_failures(table.name)


def _is_outdated(job_name: str, facts: Facts) -> bool:
    written = [each.dataset for each in facts.mentions if each.written]
    is_test = any(_is_dbt_audit(facts.engine, table) for table in written)
    return is_test or (bool(written) and stored_job_name(facts.engine, job_name) != job_name)


def _moved_to_todays_job(moved: Moved) -> Moved:
    job = moved.claim.job
    if (name := stored_job_name(job.engine, job.name)) == job.name:
        return moved
    claim = replace(moved.claim, job=replace(job, name=name))
    return replace(moved, claimant=text_key("job", job.namespace, name), claim=claim)


def _of_todays_job(events: list[Admitted]) -> list[Admitted]:
    """One run's events under today's job. A test's run goes, with the edges that it made."""
    reports = [each.report for each in events]
    if not any(_is_outdated(each.job_name, each.facts) for each in reports):
        return events
    if any(holds_dbt_failures(m.dataset.name) for r in reports for m in r.facts.mentions):
        return []
    name = stored_job_name(max(each.facts.engine for each in reports), reports[0].job_name)
    claimant = text_key("job", reports[0].job_namespace, name)
    return [replace(e, claimant=claimant, report=replace(e.report, job_name=name)) for e in events]


def _claimant(stored: bytes) -> bytes:
    kind, namespace, name, *part = text_parts(stored)
    return text_key(kind, *scrubbed_job(namespace, name), *part) if kind == "job" else stored


def _run_info(stored: RunInfo) -> RunInfo:
    return replace(stored, partitions=scrubbed_partitions(stored.partitions))
