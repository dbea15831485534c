"""Runs of several events: gathering the events, deciding whether they count, and forgetting them.

A run keeps the facts of each distinct event, and merges them by event time whenever it changes. So
the order in which its events arrive does not matter.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.model.claims import Claim, Target, in_part
from streamproc.model.datasets import Dataset
from streamproc.model.messages import Admitted, RunInfo
from streamproc.model.outcomes import Outcome, RunStatus, merge_outcomes
from streamproc.model.records import BadRecord, Origin
from streamproc.model.reports import (
    Facts,
    Partition,
    Report,
    RunPhase,
    ScheduleWindow,
    Symlink,
    WriteMode,
)
from streamproc.naming.mounts import lasting_symlinks
from streamproc.stages.jobs.cleared_partitions import Clearing, cleared_by, no_longer_cleared
from streamproc.stages.jobs.environments import some_reads
from streamproc.stages.jobs.inference import ClaimCache, Claims, FactsKey, merge_facts
from streamproc.stages.jobs.parent_runs import CandidateClaim
from streamproc.stages.jobs.past_runs import (
    Failure,
    distinct_targets,
    inherits_targets,
    intended_targets,
    with_failure,
)
from streamproc.stages.jobs.ranking import NO_TIME, is_ahead
from streamproc.stages.jobs.repeats import Repeats
from streamproc.stages.jobs.run_history import PastRun, RunHistory, RunTarget
from streamproc.stages.jobs.run_queries import with_queries_joined
from streamproc.stages.jobs.run_writes import RunWrites
from streamproc.stages.jobs.slots import EventTimes, Slots
from streamproc.stages.jobs.times_ahead import TimesAhead
from streamproc.stages.jobs.usage import UsageCollector
from streamproc.stages.jobs.written_partitions import Written, with_partitions, written_by
from streamproc.state.keys import key_number, text_key, text_parts
from streamproc.state.refcounted import RefCounted
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

MAX_DISTINCT_EVENTS = 256
"""Past this, a run's older events are merged into one, so that an endless run stays cheap."""


class Run(Struct, array_like=True, gc=False):
    """What the events of one run have said so far."""

    claimant: bytes
    job_namespace: str
    job_name: str
    arrived_ms: int
    """When its last event arrived. `Runs.forget` counts from then."""
    latest: RunInfo | None = None
    """Of its latest event that did not fail. This is what the run ranks by."""
    events: EventTimes = field(default_factory=dict)
    completed: bool = False
    failed: bool = False
    streaming: bool = False
    has_mounts: bool = False
    partitions: list[Partition] = field(default_factory=list)
    candidates: list[tuple[Target, CandidateClaim]] = field(default_factory=list)
    """Those that it has in slots, so that it can retract or finalize them."""
    schedule_window: ScheduleWindow | None = None
    wrote: Written = field(default_factory=list)
    """The writes that the graph was told of, so that a late FAIL can take them back."""
    writes: RunWrites = field(default_factory=RunWrites)
    has_unstated_phase: bool = False
    """Some event did not say how far the run had come, so none may ever say that it completed."""
    has_queries: bool = False
    modes: list[tuple[Dataset, WriteMode]] = field(default_factory=list)
    outcome: Outcome | None = None
    failure: Failure | None = None
    """Formats 1 and 2 stored only `failed`."""
    history_rank: bytes = b""
    """Where its row of `run_history` is, if it has one."""

    @property
    def counts(self) -> bool:
        """Whether the run makes claims."""
        # Spark sends FAIL and then COMPLETE for a write that failed.
        return self.streaming or ((self.completed or self.has_unstated_phase) and not self.failed)

    @property
    def status(self) -> RunStatus:
        if self.failed:
            stated = self.outcome.status if self.outcome else ""
            return stated or "failed"
        return "succeeded" if self.completed or self.has_unstated_phase else "running"

    @property
    def oldest_first(self) -> tuple[bytes, ...]:
        """The digests of its events, by event time."""
        if len(self.events) == 1:
            return tuple(self.events)
        return tuple(sorted(self.events, key=lambda digest: (self.events[digest], digest)))


RUNS = Table("run", Run, large=True, on_rebuild="clear", partition_by="claimant")
"""By claimant and run id: each remembered run."""

_FACTS = RefCounted("facts", Facts, on_rebuild="clear", partition_by="claimant")
"""By claimant and digest: the facts of the remembered events. Reruns share one copy."""

BY_ARRIVAL = TimerQueue("run-by-arrival", bytes, on_rebuild="clear", partition_by="claimant")
"""The key of each run, at least `limits.run_memory` before it is to be forgotten."""


def remembered_runs(store: KeyValueStore) -> Iterator[tuple[str, Run]]:
    """Each run of a lane, after its id."""
    return ((text_parts(key)[-1], run) for key, run in State(store)[RUNS].scan())


def stored_facts(state: State, run: Run, digest: bytes) -> Facts:
    return _FACTS.get(state, run.claimant + digest)


def unended_runs(state: State, job: bytes) -> Iterator[PastRun]:
    """A job's runs that have only started. They enter its history when they are forgotten."""
    for key, run in state[RUNS].scan(job):
        if run.status == "running" and (row := _history_row(state, key, run, {})):
            yield row[1]


def _history_row(
    state: State, key: bytes, run: Run, claims: Claims
) -> tuple[bytes, PastRun] | None:
    """A run's rank and row in its job's history. None if it has no time or no id."""
    latest, failure = run.latest, run.failure
    last = failure if failure and (not latest or failure.rank > latest.rank) else latest
    run_id = latest.run_id if latest else text_parts(key)[-1]
    if last is None or last.time_us is None or not run_id:
        return None
    engine, targets = "", []
    for (target, candidate), claim in zip(run.candidates, claims.values(), strict=False):
        engine, mode = claim.job.engine, candidate.run_info.mode
        targets.append(RunTarget(target, claim.target, candidate.digest, claim.dropped, mode))
    status = run.status
    reads: tuple[Dataset, ...] = ()
    inherits = False
    if status != "succeeded":
        events = (stored_facts(state, run, digest) for digest in run.oldest_first)
        facts = with_queries_joined(merge_facts(events))
        targets += intended_targets(run.job_namespace, run.job_name, facts)
        targets = list(distinct_targets([*targets, *(failure.targets if failure else ())]))
        inherits = inherits_targets(status, targets, run.outcome)
        reads = some_reads(facts) if inherits else ()
        engine = facts.engine or (failure.engine if failure else "")
    started_us = latest and (latest.started_us or latest.time_us)
    return last.rank, PastRun(
        run_id,
        status,
        last.time_us,
        started_us if started_us and (started_us < last.time_us or status == "running") else None,
        engine,
        tuple(targets),
        run.outcome,
        max(latest.parent, failure.parent) if latest and failure else last.parent,
        "events",
        inherits,
        reads,
    )


class _CountingRuns(Struct):
    """One batch's runs that count, of one job and with equal facts."""

    load_facts: Callable[[], Facts]
    claims: Claims = {}
    refusal: BadRecord | None = None
    run_infos: list[RunInfo] = []


class Runs:
    """Collects one batch's events into their runs. `flush` then updates the runs' slots."""

    def __init__(
        self,
        state: State,
        slots: Slots,
        cache: ClaimCache,
        usage: UsageCollector,
        history: RunHistory,
        now_ms: int,
    ) -> None:
        self._history = history
        self._state = state
        self._slots = slots
        self._cache = cache
        self._usage = usage
        self._now_ms = now_ms
        self._runs = state[RUNS]
        self._changed: dict[bytes, Run] = {}
        self._counting: dict[FactsKey, _CountingRuns] = {}
        self.symlinks: set[Symlink] = set()
        """Those that come of one event's symlinks under another event's mounts."""
        self.joined: list[Report] = []
        """For each changed run with `Facts.queries`: all its events as one, which has their SQL."""
        self.refused: dict[bytes, tuple[Run, BadRecord]] = {}
        """By key: each changed run that is over a limit."""

    def add(self, repeats: Repeats) -> None:
        """Add each event to its run."""
        removed, clearings = None, []
        for report, run_info in zip(repeats.reports, repeats.run_infos, strict=True):
            if report.removed != removed:
                removed, clearings = report.removed, self._usage.clearings_in(report)
            self._add(repeats.claimant, report, run_info, clearings)

    def _add(
        self, claimant: bytes, report: Report, run_info: RunInfo, clearings: list[Clearing]
    ) -> None:
        """A failure adds nothing to its run's facts."""
        key = claimant + text_key(report.run_id)
        run = self._changed.get(key) or self._load(key, claimant, report)
        run.arrived_ms = self._now_ms
        if report.streaming:
            run.streaming = True
        run.writes.add(clearings, run_info.time_us)
        run.schedule_window = run.schedule_window or report.schedule_window
        if report.partitions:
            named = {*run.partitions, *report.partitions}
            run.partitions = run.writes.keep_partitions(self._state, key, named)
        if report.outcome and report.run_id:
            run.outcome = merge_outcomes(run.outcome, report.outcome)
        if report.phase == "failed":
            run.failed = True
            if report.run_id:
                run.failure = with_failure(run.failure, report, run_info)
            return
        if report.phase == "complete":
            run.completed = True
        if report.phase == "unstated":
            run.has_unstated_phase = True
        run.latest = _later(run.latest, run_info) if run.latest else run_info
        if report.modes:
            run.modes = sorted({*run.modes, *report.modes})

        time_us = NO_TIME if report.time_us is None else report.time_us
        if not self._add_facts(run, report.facts, time_us):
            return
        if report.facts.mounts:
            run.has_mounts = True
        if report.facts.queries:
            run.has_queries = True
        if run.has_mounts and len(run.events) > 1:
            self._link_mounted_paths(run)
        if len(run.events) > MAX_DISTINCT_EVENTS:
            self._merge_oldest(run)

    def skip(self, message: Admitted) -> None:
        """Make a run's history again from only those of its events that were not skipped."""
        self._history.remove(message.claimant, message.report)
        key = message.claimant + text_key(message.report.run_id)
        if run := self._changed.get(key) or self._runs.get(key):
            self._changed[key] = run

    def flush(self) -> None:
        """Store the runs that changed, and bring their slots and their writes up to date."""
        for key, run in self._changed.items():
            claims = self._update_candidates(key, run)
            if run.partitions or run.schedule_window or run.writes.clearings or run.wrote:
                self._update_writes(key, run, claims)
            if run.counts or run.failed:
                self._update_history(key, run, claims)
            self._runs.put(key, run)
            if run.has_queries and run.latest and (run.completed or run.failed):
                self.joined.append(self._as_one_event(run, run.latest))
        for facts_key, alike in self._counting.items():
            self._usage.add_runs(facts_key, alike.load_facts, alike.claims, alike.run_infos)
        self._counting.clear()  # it refers to `self`, and the cycle would keep the batch in memory

    def forget(self, arrived_until_ms: int, limit: int, longer_ms: int) -> bool:
        """Forget the runs that have had no event since then. True if more may be due.

        One that withholds a claim is kept `longer_ms` more. Else a rebuild that could read its
        COMPLETE, but no longer its FAIL, would take it for a new run that counts.
        """
        due = BY_ARRIVAL.take(self._state, arrived_until_ms, limit)
        for key in due:
            run = self._runs.get(key)
            assert run is not None, "a run has a timer only while it is stored"
            time_ms = run.arrived_ms
            if time_ms <= arrived_until_ms and self._withholds_claim(run):
                time_ms += longer_ms
            if time_ms > arrived_until_ms:
                BY_ARRIVAL.add(self._state, time_ms, key, key)
                continue
            if not (run.counts or run.failed):
                self._update_history(key, run, {})
            for target, candidate in run.candidates:
                self._slots.finalize(run.claimant, target, candidate, run.events)
            for digest in run.events:
                _FACTS.release(self._state, run.claimant + digest)
            run.writes.forget(self._state, key)
            self._runs.delete(key)
        return len(due) == limit

    def _withholds_claim(self, run: Run) -> bool:
        """Whether some of its events, without the others, might claim what the run does not."""
        if not run.counts:
            return run.completed or run.has_unstated_phase
        if len(run.events) == 1:
            return False
        claimed = {target.dataset for target, _ in run.candidates if not target.is_note}
        return not claimed >= self._cache.possible_targets(
            frozenset(run.events), lambda: [facts for _, facts in self.events_of(run)]
        )

    def time_corrector(self, times: TimesAhead) -> Callable[[bytes, Run], bool]:
        """A step of the pass over formats 1 and 2: rank again a run that has a time ahead.

        The runs that it hid are still remembered, and so come back.
        """
        arrivals_of = cache(self._arrivals)

        def correct(key: bytes, run: Run) -> bool:
            if run.latest and is_ahead(run.latest.time_us, run.arrived_ms):
                own = (run.arrived_ms, run.latest.origin)
                before = (time for arrival, time in arrivals_of(run.claimant) if arrival < own)
                newest_us = max(before, default=NO_TIME)
                run.latest = times.place(key, run.latest, newest_us, run.arrived_ms)
                self._changed[key] = run
            return False  # there is nothing to erase

        return correct

    def _arrivals(self, claimant: bytes) -> list[tuple[tuple[int, Origin], int]]:
        """When and where each of a claimant's runs that is not ahead arrived, and its time."""
        return [
            ((run.arrived_ms, run.latest.origin), key_number(run.latest.rank))
            for _, run in self._runs.scan(claimant)
            if run.counts and run.latest and not is_ahead(run.latest.time_us, run.arrived_ms)
        ]

    def events_of(self, run: Run) -> list[tuple[int, Facts]]:
        """The time and the facts of each distinct event, the oldest first."""
        return [
            (run.events[digest], _FACTS.get(self._state, run.claimant + digest))
            for digest in run.oldest_first
        ]

    def remove(self, key: bytes, run: Run) -> None:
        """Delete a run and take back its claims. The caller removes its timer."""
        for target, candidate in run.candidates:
            self._slots.retract(run.claimant, target, candidate)
        for digest in run.events:
            _FACTS.release(self._state, run.claimant + digest)
        self._runs.delete(key)

    def _load(self, key: bytes, claimant: bytes, report: Report) -> Run:
        """The event's run, which `flush` will store. It is created if need be."""
        run = self._runs.get(key)
        if run is None:
            run = Run(claimant, report.job_namespace, report.job_name, self._now_ms)
            BY_ARRIVAL.add(self._state, self._now_ms, key, key)
        self._changed[key] = run
        return run

    def _add_facts(self, run: Run, facts: Facts, time_us: int) -> bool:
        """Returns whether they are new to the run."""
        known_us = run.events.get(facts.digest)
        if known_us is None:
            _FACTS.retain(self._state, run.claimant + facts.digest, facts)
        if known_us is None or time_us > known_us:
            run.events[facts.digest] = time_us
        return known_us is None

    def _merged(self, run: Run, digests: tuple[bytes, ...]) -> Facts:
        return merge_facts(_FACTS.get(self._state, run.claimant + digest) for digest in digests)

    def _joined(self, run: Run, digests: tuple[bytes, ...]) -> Facts:
        return with_queries_joined(self._merged(run, digests))

    def _as_one_event(self, run: Run, latest: RunInfo) -> Report:
        phase: RunPhase = "failed" if run.failed else "complete"
        facts = self._joined(run, run.oldest_first)
        return Report(run.job_namespace, run.job_name, latest.run_id, latest.time_us, phase, facts)

    def _merge_oldest(self, run: Run) -> None:
        """Replace the older half of the events by one. No late event can then come between them."""
        oldest = run.oldest_first[: MAX_DISTINCT_EVENTS // 2]
        merged = self._merged(run, oldest)
        time_us = run.events[oldest[-1]]
        for digest in oldest:
            del run.events[digest]
            _FACTS.release(self._state, run.claimant + digest)
        self._add_facts(run, merged, time_us)

    def _link_mounted_paths(self, run: Run) -> None:
        """Pair every event's symlinks with every event's mounts, so that order cannot matter."""
        events = [_FACTS.get(self._state, run.claimant + digest) for digest in run.events]
        for mounts in {facts.mounts for facts in events if facts.mounts}:
            for facts in events:
                self.symlinks.update(lasting_symlinks(facts, mounts))

    def _claims_of(self, key: bytes, run: Run, latest: RunInfo) -> Claims:
        digests = run.oldest_first
        facts_key = (run.job_namespace, run.job_name, digests)
        alike = self._counting.get(facts_key)
        if alike is None:
            alike = self._counting[facts_key] = _CountingRuns(partial(self._joined, run, digests))
            try:
                alike.claims = self._cache.claims(facts_key, alike.load_facts)
            except BadRecord as error:
                alike.refusal = error
        if alike.refusal:
            self.refused[key] = (run, alike.refusal)
        alike.run_infos.append(latest)
        return alike.claims

    def _update_candidates(self, key: bytes, run: Run) -> Claims:
        """Make the run's candidates match its events, and return its claims."""
        before = dict(run.candidates)
        run.candidates = []
        claims: Claims = {}
        if run.counts and (latest := run.latest):
            claims = self._claims_of(key, run, latest)
            modes, part = dict(run.modes), latest.part
            for named, claim in claims.items():
                target = in_part(named, part)
                run_info = with_partitions(latest, target, run.partitions)
                mode = modes.get(target.dataset) or ("defines" if claim.is_defined else "")
                if mode and _keeps_nothing(run, target, claim, mode):
                    run_info = replace(run_info, mode=mode)
                candidate = CandidateClaim(run_info, claim.digest)
                run.candidates.append((target, candidate))
                if before and candidate == before.get(target):
                    self._slots.reconsider(run.claimant, target, before.pop(target))
                    continue
                if before and candidate.has_key_of(before.get(target)):
                    # The old one must leave its row first.
                    self._slots.retract(run.claimant, target, before.pop(target))
                self._slots.add_provisional(
                    run.claimant,
                    target,
                    candidate,
                    claim,
                    from_start=run.streaming or run.has_unstated_phase,
                )
        for target, candidate in before.items():
            self._slots.retract(run.claimant, target, candidate)
        return claims

    def _update_history(self, key: bytes, run: Run, claims: Claims) -> None:
        if row := _history_row(self._state, key, run, claims):
            self._history.put(run.claimant, *row, run.history_rank)
            run.history_rank = row[0]

    def _update_writes(self, key: bytes, run: Run, claims: Claims) -> None:
        """Only a run that completed has written partitions, even if it is a streaming one."""
        writes = run.writes
        has_written = run.completed and not run.failed
        partitions = run.partitions
        if has_written or writes.clearings:
            partitions = partitions + writes.other_partitions(self._state, key)
        # A streaming run goes on reading, so what it writes is as new as its end.
        started_us = run.latest.started_us if run.latest and not run.streaming else None

        before = run.wrote
        run.wrote = []
        if run.latest and has_written:
            run.wrote = written_by(claims, partitions, run.schedule_window, writes.clearings)
        if run.latest and (before or run.wrote):
            kept = set(run.wrote)
            self._usage.add_writes([each for each in before if each not in kept], key, undone=True)
            self._usage.add_writes(run.wrote, key, run.latest.time_us, started_us)

        if writes.clearings:
            cleared = cleared_by(
                writes.clearings,
                partitions,
                run.schedule_window,
                completed=run.completed,
                failed=run.failed,
            )
            self._usage.add_clearings(no_longer_cleared(writes.cleared, cleared), key, undone=True)
            # If it has written, this must be the time of that write, which it would else cancel.
            time_us = run.latest.time_us if run.latest and has_written else writes.last_us
            began_us = run.latest and (run.latest.started_us or run.latest.time_us)
            self._usage.add_clearings(cleared, key, time_us, began_us or None)
            writes.cleared = cleared


def _keeps_nothing(run: Run, target: Target, claim: Claim, mode: WriteMode) -> bool:
    """An overwrite keeps the partitions that it does not name, and what it reads of its target."""
    if mode != "creates" and any(each.dataset == target.dataset for each in run.partitions):
        return False
    return not claim.reads_target


def _later(old: RunInfo, new: RunInfo) -> RunInfo:
    """The one of higher rank, with the earlier start, and the context and parent of either."""
    later = new if new.rank > old.rank else old
    started_us, other_us = old.started_us or old.time_us, new.started_us or new.time_us
    if not started_us or (other_us and other_us < started_us):
        started_us = other_us or None
    later = replace(later, started_us=None if started_us == later.time_us else started_us)
    if (old.run_context, old.parent, old.pipeline) == (new.run_context, new.parent, new.pipeline):
        return later
    return replace(
        later,
        run_context=max(filter(None, (old.run_context, new.run_context)), default=None),
        parent=max(old.parent, new.parent),
        pipeline=max(old.pipeline, new.pipeline),
    )
