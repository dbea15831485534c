"""Slots: each claimant's current claim on each target.

A slot is one claimant and one target, under the name that the run gave it. Runs put candidates in
the slot, and the candidate of the highest rank wins. So a job's newest run replaces its lineage of
that target, and leaves its other targets alone.

A candidate is provisional while its run is remembered, because a late event may still change the
claim or fail the run. Every provisional candidate is kept, so that the one before can win again. A
candidate is final once its run is forgotten, or if the run was a single event. Only the best final
one is kept, and those that may count with it: see `parent_runs`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from heapq import merge
from itertools import chain

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.config.rules import JobRules, matches
from streamproc.model.claims import Claim, Target
from streamproc.model.messages import Claimed, GraphMessage, RunInfo, Sighted, Touched, Withdrawn
from streamproc.stages.jobs.environments import environment_of_slot
from streamproc.stages.jobs.expiry import Expiry, ExpiryTimer
from streamproc.stages.jobs.markers import is_marker, markers_over
from streamproc.stages.jobs.parent_runs import (
    CandidateClaim,
    as_one,
    counting_writes,
    joined_claim,
    recent_writes,
)
from streamproc.stages.jobs.ranking import NO_TIME, is_ahead, ranked_after
from streamproc.stages.jobs.sightings import Sightings
from streamproc.state.keys import key_number, slot_key, text_parts
from streamproc.state.refcounted import RefCounted
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

EventTimes = dict[bytes, int]
"""The digest of each distinct event's facts in a run, with the latest event time that had them."""


class Slot(Struct, array_like=True, gc=False):
    """The best candidates of one claimant on one target, and what the graph was told of them."""

    claimant: bytes
    target: Target
    final: CandidateClaim | None = None
    """The best of the runs that can no longer fail."""
    provisional: CandidateClaim | None = None
    """The best of the remembered runs. None also if that has expired, or cannot beat `final`."""
    sent: CandidateClaim | None = None
    """What the graph stage has for this slot."""
    timer: ExpiryTimer | None = None
    """The slot's entry in `Expiry`, which may be earlier than `wanted_timer`."""
    untimed_ms: int = 0
    """When a claim with no event time last arrived, which is then what it expires by."""
    final_events: EventTimes = field(default_factory=dict)
    """Those of `final`'s run, so that a rebuild can tell whether it has read them all again."""
    earlier: list[CandidateClaim] = field(default_factory=list)
    """The final candidates below `final` that are among its `recent_writes`, the best first."""
    replacing_since_us: int | None = None
    """The time of the first final candidate that replaced the target."""
    sighted: list[bytes] = field(default_factory=list)
    """The digests of the claims that `sent` stands for. The graph keeps those with sightings."""

    @property
    def finals(self) -> list[CandidateClaim]:
        return [self.final, *self.earlier] if self.final else []

    def has_final(self, run_info: RunInfo) -> bool:
        return any(each.run_info.rank == run_info.rank for each in self.finals)

    def is_renewed_by(self, candidate: CandidateClaim) -> bool:
        """Whether it makes the same claim as the only final one, and just takes its place."""
        final, run_info = self.final, candidate.run_info
        if final is None or self.earlier or run_info.parent or run_info.mode == "replaces":
            return False
        return final.digest == candidate.digest and run_info.rank > final.run_info.rank

    @property
    def winner(self) -> CandidateClaim | None:
        if self.provisional is None:
            return self.final
        return self.provisional if _outranks(self.provisional, self.final) else self.final

    @property
    def wanted_timer(self) -> ExpiryTimer | None:
        """The winner's source and time."""
        winner = self.winner
        if winner is None:
            return None
        time_us = winner.run_info.time_us
        time_ms = self.untimed_ms if time_us is None else time_us // 1000
        return winner.run_info.source, time_ms


SLOTS = Table("slot", Slot, on_rebuild="clear", partition_by="claimant")
"""By `slot_key`: each slot that has a winner."""

_CANDIDATES = Table("candidate", CandidateClaim, on_rebuild="clear", partition_by="claimant")
"""By `slot_key` and `CandidateClaim.key`: the provisional candidates, in order of rank."""

_CLAIMS = RefCounted("claim", Claim, on_rebuild="clear", partition_by="claimant")
"""By claimant and digest: the claim of each candidate. A thousand reruns share one copy."""

_UNFINISHED = TimerQueue("unfinished-slot", bytes, on_rebuild="clear", partition_by="claimant")
"""The key of each slot in which an earlier parent run still counts, at the time when that ends."""


def final_claims(store: KeyValueStore) -> Iterator[tuple[Slot, RunInfo, Claim]]:
    """The slot, the run and the claim of each final candidate of a lane."""
    for _, slot in State(store)[SLOTS].scan():
        for final in slot.finals:
            claim = _CLAIMS.get(State(store), slot.claimant + final.digest)
            own = slot if final is slot.final else replace(slot, final_events={})
            yield own, final.run_info, claim


def replaces_whole(rules: JobRules, claimant: bytes) -> bool:
    """Whether `jobs.replace_whole` applies: the newest run then replaces all other targets."""
    if not rules.replace_whole:
        return False
    kind, namespace, name, *_ = text_parts(claimant)
    return kind == "job" and any(matches(each, namespace, name) for each in rules.replace_whole)


def _outranks(one: CandidateClaim | None, other: CandidateClaim | None) -> bool:
    return one is not None and (other is None or one.run_info.rank > other.run_info.rank)


def _withdraws(marker: Slot, slot: Slot) -> bool:
    """Whether a marker withdraws the slot's final candidate."""
    final = slot.final
    is_over = final is not None and marker.target in markers_over(slot.target, final.run_info)
    return is_over and _outranks(marker.final, final)


class Slots:
    """Collects one batch's changes to slots. `flush` stores them, and returns their net effect."""

    def __init__(self, state: State, expiry: Expiry, now_ms: int) -> None:
        self._state = state
        self._expiry = expiry
        self._now_ms = now_ms
        self._slots = state[SLOTS]
        self._candidates = state[_CANDIDATES]
        self._sightings = Sightings(now_ms)
        self._changed: dict[bytes, Slot] = {}
        self._markers: dict[bytes, Slot] = {}
        """The changed slots that are markers."""

    def add_final(
        self,
        claimant: bytes,
        target: Target,
        runs: Iterable[RunInfo],
        claim: Claim,
        events: EventTimes | None = None,
    ) -> None:
        """Add the claim of single-event runs, or of a forgotten one with these `events`."""
        key, slot = self._load(claimant, target)
        digest, events = claim.digest, events or {}
        sighted = []
        for run_info in runs:
            candidate = CandidateClaim(run_info, digest)
            if run_info.time_us is None:
                slot.untimed_ms = self._now_ms
            if slot.is_renewed_by(candidate):  # it takes over the reference to the claim
                sighted.append(run_info)
                slot.final, slot.final_events = candidate, events
                continue
            if not slot.has_final(run_info):
                sighted.append(run_info)
            _CLAIMS.retain(self._state, claimant + digest, claim)
            self._keep_best_final(slot, candidate, events)
        if sighted:
            self._sightings.add(key, sighted, claim)

    def claim_of(self, claimant: bytes, candidate: CandidateClaim) -> Claim:
        return _CLAIMS.get(self._state, claimant + candidate.digest)

    def remove_final(self, claimant: bytes, target: Target) -> None:
        key, slot = self._load(claimant, target)
        for each in slot.finals:
            self._sightings.retract(key, each)
        self._remove_final(slot)

    def revisit(self, _key: bytes, slot: Slot) -> bool:
        """A step of the pass over formats 1 and 2: have `flush` send the slot's first sightings."""
        self._load(slot.claimant, slot.target)
        return False  # there is nothing to erase

    def remove_all_final(self, claimant: bytes, upsert: RunInfo) -> None:
        """Remove the final candidate of every slot that a claimant had before this batch."""
        for _, stored in list(self._slots.scan(claimant)):
            key, slot = self._load(claimant, stored.target)
            self._sightings.end(key, upsert)
            self._remove_final(slot)

    def add_provisional(
        self,
        claimant: bytes,
        target: Target,
        candidate: CandidateClaim,
        claim: Claim,
        *,
        from_start: bool,
    ) -> None:
        """Add the claim of a remembered run. The run must later retract or finalize it."""
        _CLAIMS.retain(self._state, claimant + claim.digest, claim)
        key, slot = self._load(claimant, target)
        self._candidates.put(key + candidate.key, candidate)
        self._sightings.add(key, [candidate.run_info], claim, from_start=from_start)
        self._compete(slot, candidate)

    def reconsider(self, claimant: bytes, target: Target, candidate: CandidateClaim) -> None:
        """Let a stored provisional candidate compete. Expiry may have set it aside."""
        _, slot = self._load(claimant, target)
        self._compete(slot, candidate)

    def retract(self, claimant: bytes, target: Target, candidate: CandidateClaim) -> None:
        """Remove a provisional candidate. If it was the best, the next best takes its place."""
        key, slot = self._load(claimant, target)
        self._candidates.delete(key + candidate.key)
        _CLAIMS.release(self._state, claimant + candidate.digest)
        if not slot.has_final(candidate.run_info):
            self._sightings.retract(key, candidate)
        if candidate.has_key_of(slot.provisional):
            best_first = (each for _, each in self._candidates.scan(key, reverse=True))
            slot.provisional = next(best_first, None)

    def finalize(
        self, claimant: bytes, target: Target, candidate: CandidateClaim, events: EventTimes
    ) -> None:
        """Make a candidate final, as its run is being forgotten. None below it can win again."""
        key, slot = self._load(claimant, target)
        self._candidates.delete(key + candidate.key)
        if candidate.has_key_of(slot.provisional):
            slot.provisional = None
        self._keep_best_final(slot, candidate, events)

    def newest_us(self, claimant: bytes) -> int:
        """The time by which the claimant's best stored candidate ranks."""
        winners = (slot.winner.run_info for _, slot in self._slots.scan(claimant) if slot.winner)
        ranks = (each.rank for each in winners if not is_ahead(each.time_us, self._now_ms))
        return max(map(key_number, ranks), default=NO_TIME)

    def check_expiry(self, limit: int) -> bool:
        """Have `flush` check the slots whose timers are due. True if more may be due."""
        due = self._expiry.take_due(limit)
        for key in due:
            stored = self._slots.get(key)
            assert stored is not None, "a slot has a timer only while it is stored"
            _, slot = self._load(stored.claimant, stored.target)
            slot.timer = None
        finished = _UNFINISHED.take(self._state, self._now_ms, limit)
        for stored in filter(None, map(self._slots.get, finished)):
            self._load(stored.claimant, stored.target)
        return limit in (len(due), len(finished))

    def flush(self, rules: JobRules) -> list[GraphMessage]:
        """Store the slots that changed, and return a message for each whose winner changed."""
        by_claimant: dict[bytes, dict[bytes, Slot]] = defaultdict(dict)
        expired: set[bytes] = set()
        for key, slot in self._changed.items():
            by_claimant[slot.claimant][key] = slot
            timer = slot.wanted_timer if self._expiry.is_on else None
            if timer and self._expiry.has_expired(*timer):
                expired.add(key)
        for key, marker in self._markers.items():
            own_slots = by_claimant[marker.claimant]
            withdrawn = self._load_withdrawn(marker, own_slots, has_expired=key in expired)
            own_slots.update(withdrawn)
            if key in expired:  # like any claim, it takes with it those that it had replaced
                expired.update(key for key, slot in withdrawn.items() if slot.winner is slot.final)
                for slot in withdrawn.values():
                    self._remove_final(slot)
        for key in expired:
            self._remove_final(self._changed[key])
            self._changed[key].provisional = None

        superseded: set[bytes] = set()
        for claimant in filter(partial(replaces_whole, rules), by_claimant):
            by_environment: dict[str, dict[bytes, Slot]] = defaultdict(dict)
            for key, slot in (dict(self._slots.scan(claimant)) | by_claimant[claimant]).items():
                by_environment[environment_of_slot(slot.target)][key] = slot
            for own_slots in by_environment.values():
                superseded |= self._supersede(own_slots)

        messages: list[GraphMessage] = []
        for key, slot in self._changed.items():
            live = None if key in superseded else slot.winner
            if live and not live.run_info.run_id:
                # A rerun outranks every marker that the one before it did.
                last = slot.sent.run_info if slot.sent else None
                is_rerun = last and not last.run_id and last.facet == live.run_info.facet
                if (self._markers or not is_rerun) and self._is_held_back(slot):
                    live = None
            writes = self._counting_writes(key, slot, live) if live else []
            if live and len(writes) > 1:
                live = as_one(live, writes)
            if live and live.run_info.mode == "replaces":
                since_us = self._replacing_since(key, slot)
                live = replace(live, run_info=replace(live.run_info, replacing_since_us=since_us))
            message = self._message(slot, live, writes, expired=key in expired)
            messages += self._with_sightings(key, slot, writes, message)
            slot.sent = live
            slot.timer = self._expiry.set_timer(key, slot.timer, slot.wanted_timer)
            if slot.winner:
                self._slots.put(key, slot)
            else:
                self._slots.delete(key)
        return messages

    def _with_sightings(
        self, key: bytes, slot: Slot, writes: list[CandidateClaim], message: GraphMessage | None
    ) -> list[GraphMessage]:
        known, slot.sighted = slot.sighted, [each.digest for each in writes]
        if slot.sighted != known:  # the graph may lack what now counts, as after an upgrade
            for each in writes:
                if each.digest not in known and not self._sightings.has(key, each.digest):
                    self._sightings.add(key, [each.run_info], self.claim_of(slot.claimant, each))
        sightings, claims = self._sightings.take(key, known)
        if isinstance(message, Touched) and not claims:
            return [Touched(slot.claimant, slot.target, message.run_info, sightings)]
        sighted = Sighted(slot.claimant, slot.target, sightings, claims) if sightings else None
        return [each for each in (message, sighted) if each]

    def _counting_writes(
        self, key: bytes, slot: Slot, winner: CandidateClaim
    ) -> list[CandidateClaim]:
        if not winner.run_info.parent or slot.target.is_note:
            return [winner]
        provisional = (each for _, each in self._candidates.scan(key, reverse=True))
        ranked = merge(provisional, slot.finals, key=lambda each: each.key, reverse=True)
        below = (each for each in ranked if each.run_info.rank < winner.run_info.rank)
        writes, until_ms = counting_writes(recent_writes(chain([winner], below)), self._now_ms)
        if until_ms is not None:
            _UNFINISHED.add(self._state, until_ms, key, key)
        return writes

    def _replacing_since(self, key: bytes, slot: Slot) -> int | None:
        runs = (each.run_info for _, each in self._candidates.scan(key))
        first = next((run.time_us for run in runs if run.mode == "replaces"), None)
        return min(filter(None, (first, slot.replacing_since_us)), default=None)

    def _load_withdrawn(
        self, marker: Slot, changed: dict[bytes, Slot], *, has_expired: bool
    ) -> dict[bytes, Slot]:
        """The slots that a marker withdraws and that must change, given its claimant's changed."""
        slots = dict(self._slots.scan(marker.claimant)) | changed
        return dict(
            self._load(slot.claimant, slot.target)
            for slot in slots.values()
            if (slot.sent or has_expired) and _withdraws(marker, slot)
        )

    def _is_held_back(self, slot: Slot) -> bool:
        """Whether the graph is not to have the slot's winner, which has no run id."""
        final = slot.final
        if final is None or slot.winner is not final:
            return False
        for target in markers_over(slot.target, final.run_info):
            key = slot_key(slot.claimant, target)
            marker = self._changed.get(key) or self._slots.get(key)
            if marker and _withdraws(marker, slot):
                return True
        return is_marker(slot.target)

    def _message(
        self,
        slot: Slot,
        live: CandidateClaim | None,
        writes: list[CandidateClaim],
        *,
        expired: bool,
    ) -> GraphMessage | None:
        """What takes the graph from `slot.sent` to `live`, which stands for `writes`."""
        sent = slot.sent
        if live is None:
            return Withdrawn(slot.claimant, slot.target, expired) if sent else None
        if sent is None or live.digest != sent.digest:
            claims = [self.claim_of(slot.claimant, each) for each in writes]
            claim = joined_claim(claims) if len(claims) > 1 else claims[0]
            return Claimed(slot.claimant, slot.target, live.run_info, claim)
        # A rerun must still be sent. Where a job names one table in two ways, it has two slots,
        # and the graph needs their ranks to tell which claim is the newer.
        return Touched(slot.claimant, slot.target, live.run_info) if live != sent else None

    def _supersede(self, own_slots: dict[bytes, Slot]) -> set[bytes]:
        """Of one claimant's slots, the keys of those with lineage from before its newest run.

        Each slot that must now be withdrawn or sent again is added to the changed ones.
        """
        slots = {key: slot for key, slot in own_slots.items() if not slot.target.is_note}
        ranks = {key: slot.winner.run_info.rank for key, slot in slots.items() if slot.winner}
        top = max(ranks.values(), default=b"")
        final_ranks = [slot.final.run_info.rank for slot in slots.values() if slot.final]
        top_final = max(final_ranks, default=b"")
        for key, rank in ranks.items():
            slot = slots[key]
            is_sent = slot.sent is not None
            if slot.final and slot.final.run_info.rank < top_final:  # no FAIL can bring it back
                self._remove_final(self._changed.setdefault(key, slot))
            elif is_sent != (rank == top):
                self._changed.setdefault(key, slot)
        return {key for key, rank in ranks.items() if rank < top}

    def _load(self, claimant: bytes, target: Target) -> tuple[bytes, Slot]:
        """A slot's key, and the slot, which `flush` will store. It is created if need be."""
        key = slot_key(claimant, target)
        slot = self._changed.get(key)
        if slot is None:
            slot = self._slots.get(key) or Slot(claimant, target)
            self._changed[key] = slot
            if target.is_note and is_marker(target):
                self._markers[key] = slot
            # Formats 1 and 2 stored times that are ahead.
            if slot.final and is_ahead(slot.final.run_info.time_us, self._now_ms):
                run_info = ranked_after(slot.final.run_info, NO_TIME, self._now_ms)
                slot.final = CandidateClaim(run_info, slot.final.digest)
        return key, slot

    def _compete(self, slot: Slot, candidate: CandidateClaim) -> None:
        if candidate.run_info.time_us is None:
            slot.untimed_ms = self._now_ms
        if not _outranks(slot.provisional, candidate):
            slot.provisional = candidate

    def _remove_final(self, slot: Slot) -> None:
        for each in slot.finals:
            _CLAIMS.release(self._state, slot.claimant + each.digest)
        slot.final, slot.earlier, slot.final_events = None, [], {}

    def _keep_best_final(self, slot: Slot, candidate: CandidateClaim, events: EventTimes) -> None:
        """Add a final candidate, and release the claims of those that can no longer count."""
        if _outranks(candidate, slot.final):
            slot.final_events = events
        if candidate.run_info.mode == "replaces" and (time_us := candidate.run_info.time_us):
            slot.replacing_since_us = min(time_us, slot.replacing_since_us or time_us)
        if slot.has_final(candidate.run_info):
            _CLAIMS.release(self._state, slot.claimant + candidate.digest)
            return
        finals = sorted(
            [*slot.finals, candidate], key=lambda each: each.run_info.rank, reverse=True
        )
        kept = finals[:1] if slot.target.is_note else recent_writes(finals)
        ranks = {each.run_info.rank for each in kept}
        for each in finals:
            if each.run_info.rank not in ranks:
                _CLAIMS.release(self._state, slot.claimant + each.digest)
        slot.final = kept[0]
        slot.earlier = [  # without their large parts, so that the slot fits in one row
            CandidateClaim(replace(each.run_info, partitions=(), run_context=None), each.digest)
            for each in kept[1:]
        ]
