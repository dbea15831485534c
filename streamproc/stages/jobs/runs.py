"""Runs: gathering their events, deciding whether they count, and forgetting them."""

from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.model.claims import Target
from streamproc.model.messages import Admitted, RunInfo
from streamproc.model.reports import Facts, Partition, ScheduleWindow, Symlink
from streamproc.stages.jobs.inference import ClaimCache, Claims, lasting_symlinks, merge_facts
from streamproc.stages.jobs.ranking import (
    MAX_PARTITIONS,
    NO_TIME,
    Written,
    run_info_of,
    with_partitions,
    written_by,
)
from streamproc.stages.jobs.slots import Candidate, Slots
from streamproc.stages.jobs.usage import Sightings
from streamproc.state.keys import text_key
from streamproc.state.refcounted import RefCounted
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

MAX_DISTINCT_EVENTS = 256
"""Past this, a run's older events are folded into one, so that an endless run stays cheap."""


class Run(Struct, array_like=True):
    claimant: bytes
    job_namespace: str
    job_name: str
    arrived_ms: int
    latest: RunInfo | None = None
    """Of its latest event that did not fail."""
    events: dict[bytes, int] = field(default_factory=dict)
    """The digest of each distinct event's facts, with the latest time that they were said."""
    completed: bool = False
    failed: bool = False
    streaming: bool = False
    has_mounts: bool = False
    partitions: list[Partition] = field(default_factory=list)
    offered: list[tuple[Target, Candidate]] = field(default_factory=list)
    slot: ScheduleWindow | None = None
    wrote: Written = field(default_factory=list)

    @property
    def counts(self) -> bool:
        # Spark sends FAIL and then COMPLETE for a write that failed.
        return self.streaming or (self.completed and not self.failed)

    @property
    def oldest_first(self) -> tuple[bytes, ...]:
        return tuple(sorted(self.events, key=lambda digest: (self.events[digest], digest)))


_RUNS = Table("run", Run, large=True, on_rebuild="clear", partition_by="claimant")
_FACTS = RefCounted("facts", Facts, on_rebuild="clear", partition_by="claimant")
_BY_ARRIVAL = TimerQueue("run-by-arrival", bytes, on_rebuild="clear", partition_by="claimant")


class Runs:
    """A lane's remembered runs during one batch."""

    def __init__(self, state: State, slots: Slots, now_ms: int) -> None:
        self._state = state
        self._slots = slots
        self._now_ms = now_ms
        self._runs = state[_RUNS]
        self._changing: dict[bytes, Run] = {}
        self.symlinks: set[Symlink] = set()

    def add(self, message: Admitted) -> None:
        report, run = message.report, self._run(message)
        run.arrived_ms = self._now_ms
        run.streaming |= report.streaming
        if report.phase == "failed":
            run.failed = True
            return
        run.slot = run.slot or report.slot
        run.completed |= report.phase == "complete"
        run_info = run_info_of(message)
        places = [each.run_context for each in (run_info, run.latest) if each and each.run_context]
        if run.latest is None or run_info.rank > run.latest.rank:
            run.latest = run_info
        if places:  # often only the first event has it
            run.latest = replace(run.latest, run_context=max(places))
        if report.partitions:
            run.partitions = sorted({*run.partitions, *report.partitions})[-MAX_PARTITIONS:]
        is_new = report.facts.digest not in run.events
        self._remember(run, report.facts, NO_TIME if report.time_us is None else report.time_us)
        run.has_mounts |= bool(report.facts.mounts)
        if is_new and run.has_mounts and len(run.events) > 1:
            self._link_mounted_paths(run)
        if len(run.events) > MAX_DISTINCT_EVENTS:
            self._fold_oldest(run)

    def flush(self, cache: ClaimCache, sightings: Sightings) -> None:
        """Store the runs that changed, and bring their slots up to date."""
        for key, run in self._changing.items():
            self._tell_writes(key, run, self._revise(run, cache, sightings), sightings)
            self._runs.put(key, run)

    def forget(self, arrived_until_ms: int, limit: int) -> bool:
        """Forget the runs that have been silent since then. True if more may be due."""
        due = _BY_ARRIVAL.take(self._state, arrived_until_ms, limit)
        for key in due:
            run = self._runs.get(key)
            assert run is not None
            if run.arrived_ms > arrived_until_ms:
                _BY_ARRIVAL.add(self._state, run.arrived_ms, key, key)
                continue
            for target, candidate in run.offered:
                self._slots.confirm(run.claimant, target, candidate)
            for digest in run.events:
                _FACTS.release(self._state, run.claimant + digest)
            self._runs.delete(key)
        return len(due) == limit

    def _run(self, message: Admitted) -> Run:
        report = message.report
        key = message.claimant + text_key(report.run_id)
        if (run := self._changing.get(key) or self._runs.get(key)) is None:
            run = Run(message.claimant, report.job_namespace, report.job_name, self._now_ms)
            _BY_ARRIVAL.add(self._state, self._now_ms, key, key)
        self._changing[key] = run
        return run

    def _remember(self, run: Run, facts: Facts, time_us: int) -> None:
        if facts.digest not in run.events:
            _FACTS.hold(self._state, run.claimant + facts.digest, facts)
        run.events[facts.digest] = max(time_us, run.events.get(facts.digest, time_us))

    def _merged(self, run: Run, digests: tuple[bytes, ...]) -> Facts:
        return merge_facts(_FACTS.get(self._state, run.claimant + digest) for digest in digests)

    def _fold_oldest(self, run: Run) -> None:
        oldest = run.oldest_first[: MAX_DISTINCT_EVENTS // 2]
        folded, time_us = self._merged(run, oldest), run.events[oldest[-1]]
        for digest in oldest:
            del run.events[digest]
            _FACTS.release(self._state, run.claimant + digest)
        self._remember(run, folded, time_us)

    def _link_mounted_paths(self, run: Run) -> None:
        """Any event may bring the mounts. Every pairing counts, so that order cannot matter."""
        events = [_FACTS.get(self._state, run.claimant + digest) for digest in run.events]
        for mounts in {facts.mounts for facts in events if facts.mounts}:
            self.symlinks.update(
                link for facts in events for link in lasting_symlinks(facts, mounts)
            )

    def _revise(self, run: Run, cache: ClaimCache, sightings: Sightings) -> Claims:
        before, run.offered, claims = dict(run.offered), [], Claims()
        if run.counts and run.latest:
            digests = run.oldest_first
            said, load = (
                (run.job_namespace, run.job_name, digests),
                partial(self._merged, run, digests),
            )
            claims = cache.claims(*said, load)
            sightings.note(said, load, claims, run.latest)
            for target, claim in claims.items():
                run_info = with_partitions(run.latest, target, run.partitions)
                candidate = Candidate(run_info, claim.digest)
                run.offered.append((target, candidate))
                if candidate == before.get(target):
                    self._slots.remind(run.claimant, target, before.pop(target))
                    continue
                if candidate.is_of(before.get(target)):  # only its partitions differ
                    self._slots.retract(run.claimant, target, before.pop(target))
                self._slots.offer(run.claimant, target, run_info, claim)
        for target, candidate in before.items():
            self._slots.retract(run.claimant, target, candidate)
        return claims

    def _tell_writes(self, key: bytes, run: Run, claims: Claims, sightings: Sightings) -> None:
        """A streaming run counts before it has completed, and its writes do not."""
        before, run.wrote = run.wrote, []
        if run.latest and run.completed and not run.failed:
            run.wrote = written_by(claims, run.latest, run.partitions, run.slot)
        if run.latest and (before or run.wrote):
            undone = [each for each in before if each not in run.wrote]
            sightings.note_writes(undone, key, None, undone=True)
            sightings.note_writes(run.wrote, key, run.latest.time_us)
