"""A slot is an owner and a target. It holds the claim of its highest-ranked run that counts."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec import Struct

from streamproc.model.claims import Claim, Target
from streamproc.model.messages import Claimed, GraphMessage, RunInfo, Touched, Withdrawn
from streamproc.stages.jobs.expiry import Expiry, Place
from streamproc.state.keys import slot_key
from streamproc.state.refcounted import RefCounted
from streamproc.state.tables import State, Table


class Candidate(Struct, frozen=True, array_like=True):
    run_info: RunInfo
    digest: bytes

    def is_of(self, other: "Candidate | None") -> bool:
        """Whether both are one claim of one run."""
        return other is not None and self.key == other.key

    @property
    def key(self) -> bytes:
        # The digest lets a run offer its revised claim before it retracts the old one.
        return self.run_info.rank + self.digest


class Slot(Struct, array_like=True):
    claimant: bytes
    target: Target
    settled: Candidate | None = None
    """The best of the runs that can no longer fail: whole ones and forgotten ones."""
    leading: Candidate | None = None
    """The best of the remembered runs, if it may matter."""
    sent: Candidate | None = None
    place: Place | None = None
    untimed_ms: int = 0
    """When a claim with no event time last arrived, which is then what it expires by."""

    @property
    def winner(self) -> Candidate | None:
        return self.leading if _outranks(self.leading, self.settled) else self.settled

    @property
    def age(self) -> Place | None:
        if (winner := self.winner) is None:
            return None
        time_us = winner.run_info.time_us
        return winner.run_info.source, self.untimed_ms if time_us is None else time_us // 1000


_SLOTS = Table("slot", Slot, on_rebuild="clear", partition_by="claimant")

_CANDIDATES = Table("candidate", Candidate, on_rebuild="clear", partition_by="claimant")
"""The claims of remembered runs, by slot and rank: a late FAIL brings back the one before."""

_CLAIMS = RefCounted("claim", Claim, on_rebuild="clear", partition_by="claimant")
"""By owner and digest, so that a thousand reruns keep one copy."""


def _outranks(one: Candidate | None, other: Candidate | None) -> bool:
    return one is not None and (other is None or one.run_info.rank > other.run_info.rank)


class Slots:
    """A lane's slots during one batch."""

    def __init__(self, state: State, expiry: Expiry, now_ms: int) -> None:
        self._state = state
        self._expiry = expiry
        self._now_ms = now_ms
        self._slots = state[_SLOTS]
        self._candidates = state[_CANDIDATES]
        self._changing: dict[bytes, Slot] = {}

    def settle(self, claimant: bytes, target: Target, run_info: RunInfo, claim: Claim) -> None:
        """Take the claim of a run that is whole."""
        _, slot = self._slot(claimant, target)
        if run_info.time_us is None:
            slot.untimed_ms = self._now_ms
        _CLAIMS.hold(self._state, claimant + claim.digest, claim)
        self._keep_best(slot, Candidate(run_info, claim.digest))

    def unsettle_all(self, claimant: bytes) -> None:
        """Take back every claim of an owner that was settled before this batch."""
        for _, stored in list(self._slots.scan(claimant)):
            self._unsettle(self._slot(claimant, stored.target)[1])

    def offer(self, claimant: bytes, target: Target, run_info: RunInfo, claim: Claim) -> None:
        """Take the claim of a remembered run. It must later be retracted or confirmed."""
        key, candidate = slot_key(claimant, target), Candidate(run_info, claim.digest)
        _CLAIMS.hold(self._state, claimant + claim.digest, claim)
        self._candidates.put(key + candidate.key, candidate)
        self.remind(claimant, target, candidate)

    def remind(self, claimant: bytes, target: Target, candidate: Candidate) -> None:
        """Of a candidate that it holds, and may have set aside when expiry was on."""
        _, slot = self._slot(claimant, target)
        if not _outranks(slot.leading, candidate):
            slot.leading = candidate

    def retract(self, claimant: bytes, target: Target, candidate: Candidate) -> None:
        key, slot = self._slot(claimant, target)
        self._candidates.delete(key + candidate.key)
        _CLAIMS.release(self._state, claimant + candidate.digest)
        if candidate.is_of(slot.leading):
            slot.leading = next((c for _, c in self._candidates.scan(key, reverse=True)), None)

    def confirm(self, claimant: bytes, target: Target, candidate: Candidate) -> None:
        """Its run is being forgotten, so no candidate below it can win again."""
        key, slot = self._slot(claimant, target)
        self._candidates.delete(key + candidate.key)
        if candidate.is_of(slot.leading):
            slot.leading = None
        self._keep_best(slot, candidate)

    def look_at_due(self, limit: int) -> bool:
        """Have `flush` look at the slots that may have expired. True if more may be due."""
        due = self._expiry.take_due(limit)
        for key in due:
            stored = self._slots.get(key)
            assert stored is not None
            self._slot(stored.claimant, stored.target)[1].place = None
        return len(due) == limit

    def flush(self, replaces_whole: Callable[[bytes], bool]) -> Iterator[GraphMessage]:
        """Store the slots that changed, and tell the graph of each new winner."""
        by_owner: dict[bytes, dict[bytes, Slot]] = defaultdict(dict)
        expired: set[bytes] = set()
        for key, slot in self._changing.items():
            by_owner[slot.claimant][key] = slot
            if (age := slot.age) and self._expiry.has_expired(*age):
                self._unsettle(slot)
                slot.leading = None
                expired.add(key)
        outranked: set[bytes] = set()
        for claimant in filter(replaces_whole, by_owner):
            outranked |= self._behind(dict(self._slots.scan(claimant)) | by_owner[claimant])

        for key, slot in self._changing.items():
            if message := self._news(
                slot, None if key in outranked else slot.winner, key in expired
            ):
                yield message
            slot.place = self._expiry.move(key, slot.place, slot.age)
            if slot.winner:
                self._slots.put(key, slot)
            else:
                self._slots.delete(key)

    def _news(self, slot: Slot, live: Candidate | None, expired: bool) -> GraphMessage | None:
        sent, slot.sent = slot.sent, live
        if live is None:
            return Withdrawn(slot.claimant, slot.target, expired) if sent else None
        if sent is None or live.digest != sent.digest:
            claim = _CLAIMS.get(self._state, slot.claimant + live.digest)
            return Claimed(slot.claimant, slot.target, live.run_info, claim)
        return Touched(slot.claimant, slot.target, live.run_info) if live != sent else None

    def _behind(self, every: dict[bytes, Slot]) -> set[bytes]:
        """Of one owner's slots, those with lineage that its highest-ranked run did not claim."""
        slots = {key: slot for key, slot in every.items() if not slot.target.is_note}
        ranks = {key: slot.winner.run_info.rank for key, slot in slots.items() if slot.winner}
        settled = [slot.settled.run_info.rank for slot in slots.values() if slot.settled]
        top, floor = max(ranks.values(), default=b""), max(settled, default=b"")
        for key, rank in ranks.items():
            slot = slots[key]
            if slot.settled and slot.settled.run_info.rank < floor:  # no FAIL can bring it back
                self._unsettle(self._changing.setdefault(key, slot))
            elif (slot.sent is not None) != (rank == top):
                self._changing.setdefault(key, slot)
        return {key for key, rank in ranks.items() if rank < top}

    def _slot(self, claimant: bytes, target: Target) -> tuple[bytes, Slot]:
        key = slot_key(claimant, target)
        if (slot := self._changing.get(key)) is None:
            slot = self._changing[key] = self._slots.get(key) or Slot(claimant, target)
        return key, slot

    def _unsettle(self, slot: Slot) -> None:
        if slot.settled:
            _CLAIMS.release(self._state, slot.claimant + slot.settled.digest)
            slot.settled = None

    def _keep_best(self, slot: Slot, candidate: Candidate) -> None:
        """Of a held candidate and the settled one, release the lower."""
        if _outranks(candidate, slot.settled):
            self._unsettle(slot)
            slot.settled = candidate
        else:
            _CLAIMS.release(self._state, slot.claimant + candidate.digest)
