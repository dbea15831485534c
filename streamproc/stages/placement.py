"""The graph lane's claims, each filed under the node that its target resolves to."""

from collections.abc import Iterator
from itertools import groupby, islice

from msgspec import Struct

from streamproc.model.claims import Claim
from streamproc.model.datasets import Dataset
from streamproc.model.messages import Claimed, Stamp, Touched, Withdrawn
from streamproc.naming import is_path
from streamproc.stages.resolver import Resolver
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State, Table


class Placed(Struct, array_like=True):
    """The small part of a claim, which every rerun rewrites."""

    owner: bytes
    node: Dataset
    stamp: Stamp
    first_seen_ms: int


# A slot's key is its owner, then its target as spelled.
_PLACED = Table("placed", Placed)
_CLAIMS = Table("claim", Claim, large=True)
_INTO = Table("into", bytes)  # node, slot: the slot
_USES = Table("uses", bytes)  # path, slot: the slot


class Placement:
    """The claims during one batch. `dirty` gathers the nodes whose edges may have changed."""

    def __init__(self, state: State, resolver: Resolver, now_ms: int) -> None:
        self._resolver = resolver
        self._now_ms = now_ms
        self._placed = state[_PLACED]
        self._claims = state[_CLAIMS]
        self._into = state[_INTO]
        self._uses = state[_USES]
        self.dirty: dict[Dataset, None] = {}

    def claim(self, message: Claimed) -> None:
        slot = message.owner + dataset_key(message.target)
        before = self._remove(slot)
        first_seen_ms = before.first_seen_ms if before else self._now_ms
        node = self._resolver.node(message.claim.target)
        self._claims.put(slot, message.claim)
        for path in _paths(message.claim):
            self._uses.put(dataset_key(path) + slot, slot)
        self._file(slot, Placed(message.owner, node, message.stamp, first_seen_ms))

    def touch(self, message: Touched) -> None:
        slot = message.owner + dataset_key(message.target)
        placed = self._get(slot)
        placed.stamp = message.stamp
        self._placed.put(slot, placed)
        # A rank matters only among one owner's several spellings of one node.
        rivals = self._into.scan(dataset_key(placed.node) + message.owner)
        if len(list(islice(rivals, 2))) > 1:
            self.dirty[placed.node] = None

    def withdraw(self, message: Withdrawn) -> None:
        self._remove(message.owner + dataset_key(message.target))

    def move_users(self, path: Dataset, start: bytes, limit: int) -> tuple[int, bytes | None]:
        """Resolve again the claims that name a path. Returns how many, and where to go on."""
        rows = list(islice(self._uses.scan(dataset_key(path), start=start), limit + 1))
        for _, slot in rows[:limit]:
            placed, claim = self._get(slot), self._claim(slot)
            self._unfile(slot, placed)
            placed.node = self._resolver.node(claim.target)
            self._file(slot, placed)
        return len(rows), rows[limit][0] if len(rows) > limit else None

    def live_claims(self, node: Dataset) -> Iterator[Claim]:
        """Each owner's top-ranked claims on a node. One run may spell it in several ways."""
        slots = [(slot, self._get(slot)) for _, slot in self._into.scan(dataset_key(node))]
        for _, group in groupby(slots, key=lambda item: item[1].owner):
            ranks = {slot: placed.stamp.rank for slot, placed in group}
            top = max(ranks.values())
            yield from (self._claim(slot) for slot, rank in ranks.items() if rank == top)

    def _get(self, slot: bytes) -> Placed:
        placed = self._placed.get(slot)
        assert placed is not None, "a slot is claimed before it is used"
        return placed

    def _claim(self, slot: bytes) -> Claim:
        claim = self._claims.get(slot)
        assert claim is not None, "a slot is claimed before it is used"
        return claim

    def _remove(self, slot: bytes) -> Placed | None:
        if (placed := self._placed.get(slot)) is not None:
            for path in _paths(self._claim(slot)):
                self._uses.delete(dataset_key(path) + slot)
            self._claims.delete(slot)
            self._unfile(slot, placed)
        return placed

    def _file(self, slot: bytes, placed: Placed) -> None:
        self._placed.put(slot, placed)
        self._into.put(dataset_key(placed.node) + slot, slot)
        self.dirty[placed.node] = None

    def _unfile(self, slot: bytes, placed: Placed) -> None:
        self._placed.delete(slot)
        self._into.delete(dataset_key(placed.node) + slot)
        self.dirty[placed.node] = None


def _paths(claim: Claim) -> set[Dataset]:
    """The names in a claim that a later symlink could resolve."""
    refs = (claim.target, *(feed.source for feed in claim.feeds))
    return {ref.dataset for ref in refs if len(ref.tables) != 1 and is_path(ref.dataset)}
