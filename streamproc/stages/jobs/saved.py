"""What a jobs lane had before a rebuild, and how to tell whether its events were read again.

Each kind has `needs`: the fingerprints that together show that the input has said it all again.
Any one fingerprint of a need meets it.
"""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.model.claims import Claim, Target
from streamproc.model.messages import Admitted, RunInfo
from streamproc.model.outcomes import Outcome
from streamproc.model.records import FILE_PARTITION, Origin
from streamproc.model.reports import Facts, Mention, Partition, Report, RunPhase, Symlink
from streamproc.naming.local_names import is_local
from streamproc.stages import fingerprints
from streamproc.stages.jobs.past_runs import Failure
from streamproc.stages.jobs.ranking import NO_TIME, stated_in
from streamproc.stages.jobs.runs import Run, stored_facts
from streamproc.stages.jobs.slots import EventTimes
from streamproc.state.keys import text_parts
from streamproc.state.tables import State

Need = tuple[bytes, ...]

_NOWHERE = Origin("", FILE_PARTITION, 0)


def _time_of(events: EventTimes, digest: bytes) -> int | None:
    return None if events[digest] == NO_TIME else events[digest]


def _facts_of(failure: Failure | None) -> Facts:
    if failure is None:
        return Facts()
    written = (Mention(each.target.dataset, written=True) for each in failure.targets)
    return Facts(failure.engine, tuple(written))


def _event_need(run_id: str, claimant: bytes, events: EventTimes, digest: bytes) -> Need:
    """The same event or, if no other shares its time, whatever the run now says for then."""
    time_us = _time_of(events, digest)
    same = fingerprints.of_event(run_id, time_us, digest)
    if list(events.values()).count(events[digest]) > 1:
        return (same,)
    return same, fingerprints.of_time(run_id or claimant, time_us)


class SavedClaim(Struct, frozen=True, array_like=True, tag=1):
    """A slot's final candidate."""

    claimant: bytes
    target: Target
    run_info: RunInfo
    claim: Claim
    events: EventTimes = field(default_factory=dict)
    """Those of its run. Empty for a single event, and in state of formats 1 and 2."""

    def needs(self) -> list[Need]:
        """The first is for the latest event."""
        info = self.run_info
        if text_parts(self.claimant)[0] != "job":
            return [(fingerprints.of_upsert(self.claimant, info.rank),)]
        run = info.run_id or self.claimant
        time_us, facts_digest = stated_in(info)
        same_time = fingerprints.of_time(run, time_us)
        if facts_digest:
            # A single event. It is the same one, or the run now says otherwise of this target.
            same = fingerprints.of_event(info.run_id, time_us, facts_digest)
            return [(same, same_time), (same, fingerprints.of_name(run, self.target.dataset))]

        counts = tuple(
            fingerprints.of_phase(info.run_id, p) for p in ("complete", "streaming", "unstated")
        )
        if self.events:
            events = (_event_need(info.run_id, self.claimant, self.events, d) for d in self.events)
            return [(same_time,), counts, *events]

        # The earlier events are unknown, so those that were read must name all that the claim does.
        refs = [self.claim.target, *(each.source for each in self.claim.inputs)]
        named = {name for ref in refs for name in (ref.dataset, *ref.tables) if not is_local(name)}
        needs = [(same_time,), counts, *((fingerprints.of_name(run, name),) for name in named)]
        if any(each.links for each in self.claim.inputs):
            needs.append((fingerprints.of_links(run, self.target.dataset),))
        return needs


class SavedRun(Struct, frozen=True, array_like=True, tag=2):
    """A remembered run. The facts of its events are saved apart, since reruns share them."""

    run_id: str
    run: Run

    def needs(self) -> list[Need]:
        run = self.run
        phases = {
            "complete": run.completed,
            "failed": run.failed,
            "streaming": run.streaming,
            "unstated": run.has_unstated_phase,
        }
        return [
            *map(self._need_of, run.events),
            *((fingerprints.of_phase(self.run_id, phase),) for phase, had in phases.items() if had),
        ]

    def events(
        self, facts_of: Callable[[bytes], Facts], is_skipped: Callable[[Need], bool]
    ) -> Iterator[Admitted]:
        """Events that make the run again, less those that an operator has skipped."""
        run = self.run

        def stands(phase: str) -> bool:
            return not is_skipped((fingerprints.of_phase(self.run_id, phase),))

        phase: RunPhase = "unstated" if run.has_unstated_phase else "running"
        if run.completed and stands("complete"):
            phase = "complete"
        # The outcome of a run whose failure is skipped would still have its error.
        outcome = None if run.failed else run.outcome
        for digest in run.oldest_first:
            if not is_skipped(self._need_of(digest)):
                yield self._event(phase, _time_of(run.events, digest), facts_of(digest), outcome)
        if run.failed and stands("failed"):
            last = run.failure or run.latest
            time_us = last.time_us if last else None
            yield self._event("failed", time_us, _facts_of(run.failure), run.outcome)

    def _need_of(self, digest: bytes) -> Need:
        return _event_need(self.run_id, self.run.claimant, self.run.events, digest)

    def _event(
        self, phase: RunPhase, time_us: int | None, facts: Facts, outcome: Outcome | None
    ) -> Admitted:
        run, latest = self.run, self.run.latest
        clearings = run.writes.clearings
        report = Report(
            run.job_namespace,
            run.job_name,
            self.run_id,
            time_us,
            phase,
            facts,
            streaming=run.streaming,
            partitions=tuple(run.partitions),
            run_context=latest.run_context if latest else None,
            schedule_window=run.schedule_window,
            parent=latest.parent if latest else "",
            pipeline=latest.pipeline if latest else "",
            modes=tuple(run.modes),
            outcome=outcome,
            overwritten=tuple(c.dataset for c in clearings if c.overwrites and c.partition is None),
            removed=tuple(
                Partition(c.dataset, c.partition)
                for c in clearings
                if c.partition is not None and not c.overwrites
            ),
        )
        if latest is None:
            return Admitted(run.claimant, report, _NOWHERE, "")
        return Admitted(run.claimant, report, latest.origin, latest.source)


def events_of_run(state: State, key: bytes, run: Run) -> list[Admitted]:
    """Events that make a remembered run again, even once it is forgotten."""
    whole = replace(run, partitions=run.partitions + run.writes.other_partitions(state, key))
    saved = SavedRun(text_parts(key)[-1], whole)
    return list(saved.events(partial(stored_facts, state, run), is_skipped=lambda _: False))


class SavedSymlink(Struct, frozen=True, array_like=True, tag=3):
    """A symlink of the graph lane. The first jobs lane has them all."""

    symlink: Symlink

    def needs(self) -> list[Need]:
        return [(fingerprints.of_symlink(self.symlink),)]


Saved = SavedClaim | SavedRun | SavedSymlink
