"""Changes the claims that `claim_reader` describes, and keeps their indexes."""

from collections import Counter, defaultdict
from functools import cached_property
from itertools import islice

from streamproc.model.claims import Claim
from streamproc.model.datasets import Dataset
from streamproc.model.messages import Claimed, Retired, Touched, Withdrawn
from streamproc.stages.graph.claim_reader import (
    LINEAGE_SLOTS,
    NOTE_SLOTS,
    SLOTS_BY_PATH,
    ClaimReader,
    IndexedClaim,
)
from streamproc.stages.graph.definitions import (
    definitions_of,
    emptied_at,
)
from streamproc.stages.graph.removal_reasons import RemovalCause, RemovalReason, save_removal_reason
from streamproc.stages.graph.resolver import Resolver
from streamproc.stages.graph.retirements import (
    RETIREMENTS,
    add_retirement,
)
from streamproc.state.keys import dataset_key, slot_key
from streamproc.state.tables import Rows, State

_GATHERED_BYTES = 1_200


class ClaimIndex(ClaimReader):
    """Applies one batch's changes to the claims, and collects the targets that they affect."""

    def __init__(self, state: State, resolver: Resolver, now_ms: int) -> None:
        super().__init__(state, resolver)
        self._now_ms = now_ms
        self._slots_by_path = state[SLOTS_BY_PATH]
        self.dirty: dict[Dataset, set[bytes]] = defaultdict(set)
        """The nodes whose edges may have changed, each with the claimants that are the cause."""
        self.to_bind: dict[bytes, bool] = {}
        """The changed slots that have or had SQL, each with whether more than its run changed."""
        self.sightings: dict[bytes, list[bytes]] = defaultdict(list)
        """By slot: the encoded sightings that are now to be stored, in their order of arrival."""

    def take_sightings(self, slot: bytes) -> list[bytes]:
        """Move those that a slot has gathered to its list in `sightings`, and return that."""
        taken = self.sightings[slot]
        if (indexed := self._indexed.get(slot)) and indexed.sightings:
            taken += indexed.sightings
            indexed.sightings = []
            self._indexed.put(slot, indexed)
        return taken

    def mark_dirty(self, indexed: IndexedClaim) -> None:
        if not indexed.is_note:
            self.dirty[indexed.node].update(self._same_claimants(indexed.claimant))
        elif indexed.dropped and any(definitions_of(self._state, indexed.node)):  # `is_staged`
            for _, slot in self._state[LINEAGE_SLOTS].scan(dataset_key(indexed.node)):
                self.mark_dirty(self.indexed_at(slot))

    def claim(self, message: Claimed) -> None:
        """Put a claim in its slot, in place of any that was there."""
        slot = slot_key(message.claimant, message.target)
        claim = message.claim
        before = self._remove(slot, "replaced", message)
        indexed = IndexedClaim(
            claimant=message.claimant,
            node=self.resolver.node(claim.target),
            run_info=message.run_info,
            first_seen_ms=before.first_seen_ms if before else self._now_ms,
            is_note=message.target.is_note,
            dropped=claim.dropped,
            last_seen_ms=self._now_ms,
            has_sql=claim.sql is not None,
        )
        self._claims.insert(slot, claim)
        self._index(slot, indexed, claim)

    def touch(self, message: Touched) -> None:
        """Record that another run made the same claim, which changes the slot's rank."""
        slot = slot_key(message.claimant, message.target)
        indexed = self.indexed_at(slot)
        replaced = indexed.replaces
        crosses = False
        if not indexed.definition and b"#" in message.claimant:  # as in `is_lone_insert`
            earlier_us = min(indexed.run_info.time_us or 0, message.run_info.time_us or 0)
            crosses = earlier_us < emptied_at(definitions_of(self._state, indexed.node))
        if retired := self._last_retirement(indexed.claimant):
            crosses |= retired.ends(indexed.run_info.time_us) != retired.ends(
                message.run_info.time_us
            )
        indexed.run_info = message.run_info
        indexed.last_seen_ms = self._now_ms
        self._indexed.put(slot, indexed)
        if message.sightings:
            indexed.sightings.append(message.sightings)
            if slot in self.sightings or sum(map(len, indexed.sightings)) > _GATHERED_BYTES:
                self.take_sightings(slot)
        if indexed.replaces != replaced:
            self.to_bind[slot] = True
        elif replaced or indexed.has_sql:
            self.to_bind.setdefault(slot, False)
        # The rank can change an edge only if the claimant has another slot on this node, or
        # by way of `is_staged` or `_is_emptied`.
        may_be_staged = indexed.definition and self._has_notes(indexed.node)
        has_rival = not (indexed.is_alone or indexed.is_note)
        if indexed.dropped or may_be_staged or crosses or has_rival:
            self.mark_dirty(indexed)

    def withdraw(self, message: Withdrawn) -> None:
        cause: RemovalCause = "expired" if message.expired else "withdrawn"
        self._remove(slot_key(message.claimant, message.target), cause)

    def retire(self, message: Retired) -> None:
        """The job's claims stay, so that a rerun needs only to touch them."""
        add_retirement(self._state, message)
        self._has_retirements = True
        for slot, indexed in list(self._indexed.scan(message.claimant)):
            if not indexed.is_note and (retired := self.retirement_over(indexed)):
                claim = self.claim_in(slot)
                gone = {self.resolver.node(each.source) for each in claim.inputs}
                reason = RemovalReason("retired", claim.job, "", retired.time_us, retired.reason)
                save_removal_reason(self._state, indexed.node, gone, reason)
                self.mark_dirty(indexed)

    def resolve_again(self, slot: bytes) -> None:
        """Index a claim under the node that its target resolves to with today's rules."""
        indexed = self.indexed_at(slot)
        claim = self._claim_at(slot)
        self._unindex(slot, indexed)
        indexed.node = self.resolver.node(claim.target)
        self._index(slot, indexed, claim)

    def names_path(self, path: Dataset) -> bool:
        """Whether a new symlink at a path may move some claim."""
        return any(self._slots_by_path.scan(dataset_key(path)))

    def resolve_again_at(self, path: Dataset, start: bytes, limit: int) -> tuple[int, bytes | None]:
        """Resolve again up to `limit` claims that name a path.

        Returns the number of rows read, and the `start` for the next call if some are left.
        """
        rows = list(islice(self._slots_by_path.scan(dataset_key(path), start=start), limit + 1))
        for _, slot in rows[:limit]:
            self.resolve_again(slot)
        next_start = rows[limit][0] if len(rows) > limit else None
        return len(rows), next_start

    def _remove(
        self, slot: bytes, cause: RemovalCause, replacement: Claimed | None = None
    ) -> IndexedClaim | None:
        """Empty a slot, save why its inputs are gone, and return what it contained."""
        self.take_sightings(slot)
        indexed = self._indexed.get(slot)
        if indexed is None:
            return None
        claim = self._claim_at(slot)
        kept = {each.source for each in replacement.claim.inputs} if replacement else set()
        gone = {self.resolver.node(each.source) for each in claim.inputs if each.source not in kept}
        run_info = replacement.run_info if replacement else indexed.run_info
        reason = RemovalReason(cause, claim.job, run_info.run_id, run_info.time_us)
        save_removal_reason(self._state, indexed.node, gone, reason)
        for path in self._open_paths(claim):
            self._slots_by_path.delete(dataset_key(path) + slot)
        self._claims.delete(slot)
        self._unindex(slot, indexed)
        return indexed

    def _index(self, slot: bytes, indexed: IndexedClaim, claim: Claim) -> None:
        self._indexed.put(slot, indexed)
        self._slots_by_node(indexed).put(dataset_key(indexed.node) + slot, slot)
        for path in self._open_paths(claim):
            self._slots_by_path.put(dataset_key(path) + slot, slot)
        self._changed(slot, indexed)

    def _indexed_into(self, node: Dataset, claimant: bytes) -> dict[bytes, IndexedClaim]:
        """Also sets `is_alone`. A new slot makes its node dirty, so none is overlooked."""
        slots = super()._indexed_into(node, claimant)
        owners = [self._same_claimants(each.claimant) for each in slots.values()]
        counts = Counter(owners) if len(slots) > 1 else None
        for (slot, indexed), owner in zip(slots.items(), owners, strict=True):
            if indexed.is_alone != (counts is None or counts[owner] == 1):
                indexed.is_alone = not indexed.is_alone
                self._indexed.put(slot, indexed)
        return slots

    @cached_property
    def _has_retirements(self) -> bool:
        return any(self._state[RETIREMENTS].scan())

    def _last_retirement(self, claimant: bytes) -> Retired | None:
        return super()._last_retirement(claimant) if self._has_retirements else None

    def _unindex(self, slot: bytes, indexed: IndexedClaim) -> None:
        self._indexed.delete(slot)
        self._slots_by_node(indexed).delete(dataset_key(indexed.node) + slot)
        self._changed(slot, indexed)

    def _changed(self, slot: bytes, indexed: IndexedClaim) -> None:
        self.mark_dirty(indexed)
        if indexed.is_bound:
            self.to_bind[slot] = True

    def _slots_by_node(self, indexed: IndexedClaim) -> Rows[bytes]:
        return self._state[NOTE_SLOTS if indexed.is_note else LINEAGE_SLOTS]

    def _open_paths(self, claim: Claim) -> set[Dataset]:
        refs = (claim.target, *(each.source for each in claim.inputs))
        return {path for ref in refs if (path := self.resolver.resolve(ref).open_path)}
