"""A slot is an owner and a target. It holds the claim of its highest-ranked run that counts."""

from collections.abc import Iterator

from msgspec import Struct

from streamproc.model.claims import Claim
from streamproc.model.datasets import Dataset
from streamproc.model.messages import Claimed, GraphMessage, Stamp, Touched, Withdrawn
from streamproc.state.keys import dataset_key
from streamproc.state.shared import Shared
from streamproc.state.tables import State, Table


class Candidate(Struct, frozen=True, array_like=True):
    stamp: Stamp
    digest: bytes


class Slot(Struct, array_like=True):
    owner: bytes
    target: Dataset
    settled: Candidate | None = None
    """The best of the runs that can no longer fail: whole ones and forgotten ones."""
    leading: Candidate | None = None
    """The best of the remembered runs, if it may matter."""
    sent: Candidate | None = None

    @property
    def winner(self) -> Candidate | None:
        return self.leading if _outranks(self.leading, self.settled) else self.settled


_SLOTS = Table("slot", Slot)

_CANDIDATES = Table("candidate", Candidate)
"""The claims of remembered runs, by slot and rank: a late FAIL brings back the one before."""

_CLAIMS = Shared("claim", Claim)
"""By owner and digest, so that a thousand reruns keep one copy."""


def _outranks(one: Candidate | None, other: Candidate | None) -> bool:
    return one is not None and (other is None or one.stamp.rank > other.stamp.rank)


class Slots:
    """A lane's slots during one batch."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._slots = state[_SLOTS]
        self._candidates = state[_CANDIDATES]
        self._changing: dict[bytes, Slot] = {}

    def settle(self, owner: bytes, target: Dataset, stamp: Stamp, claim: Claim) -> None:
        """Take the claim of a run that is whole."""
        _, slot = self._slot(owner, target)
        _CLAIMS.hold(self._state, owner + claim.digest, claim)
        self._keep_best(slot, Candidate(stamp, claim.digest))

    def unsettle_all(self, owner: bytes) -> None:
        """Take back every settled claim of an owner that this batch has not yet changed."""
        for _, stored in list(self._slots.scan(owner)):
            _, slot = self._slot(owner, stored.target)
            if slot.settled:
                _CLAIMS.release(self._state, owner + slot.settled.digest)
                slot.settled = None

    def offer(self, owner: bytes, target: Dataset, stamp: Stamp, claim: Claim) -> None:
        """Take the claim of a remembered run. It must later be retracted or confirmed."""
        key, slot = self._slot(owner, target)
        candidate = Candidate(stamp, claim.digest)
        _CLAIMS.hold(self._state, owner + claim.digest, claim)
        self._candidates.put(_candidate_key(key, candidate), candidate)
        if not _outranks(slot.leading, candidate):
            slot.leading = candidate

    def retract(self, owner: bytes, target: Dataset, candidate: Candidate) -> None:
        key, slot = self._slot(owner, target)
        self._candidates.delete(_candidate_key(key, candidate))
        _CLAIMS.release(self._state, owner + candidate.digest)
        if _same(slot.leading, candidate):
            slot.leading = next((c for _, c in self._candidates.scan(key, reverse=True)), None)

    def confirm(self, owner: bytes, target: Dataset, candidate: Candidate) -> None:
        """Its run is being forgotten, so no candidate below it can win again."""
        key, slot = self._slot(owner, target)
        self._candidates.delete(_candidate_key(key, candidate))
        if _same(slot.leading, candidate):
            slot.leading = None
        self._keep_best(slot, candidate)

    def flush(self) -> Iterator[GraphMessage]:
        """Store the slots that changed, and tell the graph of each new winner."""
        for key, slot in self._changing.items():
            winner, sent = slot.winner, slot.sent
            if winner is None:
                self._slots.delete(key)
                if sent:
                    yield Withdrawn(slot.owner, slot.target)
                continue
            if sent is None or winner.digest != sent.digest:
                claim = _CLAIMS.get(self._state, slot.owner + winner.digest)
                yield Claimed(slot.owner, slot.target, winner.stamp, claim)
            elif winner.stamp.rank != sent.stamp.rank:
                yield Touched(slot.owner, slot.target, winner.stamp)
            slot.sent = winner
            self._slots.put(key, slot)

    def _slot(self, owner: bytes, target: Dataset) -> tuple[bytes, Slot]:
        key = owner + dataset_key(target)
        if (slot := self._changing.get(key)) is None:
            slot = self._changing[key] = self._slots.get(key) or Slot(owner, target)
        return key, slot

    def _keep_best(self, slot: Slot, candidate: Candidate) -> None:
        """Of a held candidate and the settled one, release the lower."""
        loser: Candidate | None = candidate
        if _outranks(candidate, slot.settled):
            loser, slot.settled = slot.settled, candidate
        if loser:
            _CLAIMS.release(self._state, slot.owner + loser.digest)


def _candidate_key(slot_key: bytes, candidate: Candidate) -> bytes:
    # The digest lets a run offer its revised claim before it retracts the old one.
    return slot_key + candidate.stamp.rank + candidate.digest


def _same(one: Candidate | None, other: Candidate) -> bool:
    return one is not None and (one.stamp.rank, one.digest) == (other.stamp.rank, other.digest)
