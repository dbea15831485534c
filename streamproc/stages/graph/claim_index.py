"""The graph lane's claims, each filed under the node that its target resolves to."""

from collections.abc import Iterator
from itertools import chain, groupby, islice

from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.claims import Claim, ClaimedInput
from streamproc.model.datasets import Dataset, Job
from streamproc.model.messages import Claimed, RunInfo, Touched, Withdrawn
from streamproc.model.reports import Input, TablePattern
from streamproc.naming.canonical import folds_columns
from streamproc.stages.graph.removal_reasons import Cause, note_departure
from streamproc.stages.graph.resolver import Resolver
from streamproc.state.keys import dataset_key, slot_key
from streamproc.state.tables import State, Table


class IndexedClaim(Struct, array_like=True):
    """The small part of a claim, which every rerun rewrites."""

    claimant: bytes
    node: Dataset
    run_info: RunInfo
    first_seen_ms: int
    is_note: bool = False
    dropped: bool = False
    last_seen_ms: int | None = None


# These two are by slot.
INDEXED_CLAIMS = Table("placed", IndexedClaim, on_rebuild="clear")
_CLAIMS = Table("claim", Claim, large=True, on_rebuild="clear")

# These list slots: by the node of their lineage, by the node of their note, and by each path
# that a later symlink could resolve.
_INTO = Table("into", bytes, on_rebuild="clear")
_NOTED = Table("noted", bytes, on_rebuild="clear")
USES = Table("uses", bytes, on_rebuild="clear")


class ClaimIndex:
    """The claims during one batch. `dirty` gathers the nodes whose edges may have changed."""

    def __init__(self, state: State, resolver: Resolver, now_ms: int = 0) -> None:
        self._state = state
        self._resolver = resolver
        self._now_ms = now_ms
        self._placed = state[INDEXED_CLAIMS]
        self._claims = state[_CLAIMS]
        self._uses = state[USES]
        self.dirty: dict[Dataset, None] = {}

    def claim(self, message: Claimed) -> None:
        slot, claim = slot_key(message.claimant, message.target), message.claim
        before = self._remove(slot, "replaced", message)
        placed = IndexedClaim(
            message.claimant,
            self._resolver.node(claim.target),
            message.run_info,
            before.first_seen_ms if before else self._now_ms,
            message.target.is_note,
            claim.dropped,
            self._now_ms,
        )
        self._claims.put(slot, claim)
        self._file(slot, placed, claim)

    def touch(self, message: Touched) -> None:
        slot = slot_key(message.claimant, message.target)
        placed = self._get(slot)
        placed.run_info, placed.last_seen_ms = message.run_info, self._now_ms
        self._placed.put(slot, placed)
        # A rank matters only among one owner's several spellings of one node.
        rivals = self._state[_INTO].scan(dataset_key(placed.node) + message.claimant)
        if len(list(islice(rivals, 2))) > 1:
            self.dirty[placed.node] = None

    def withdraw(self, message: Withdrawn) -> None:
        cause: Cause = "expired" if message.expired else "withdrawn"
        self._remove(slot_key(message.claimant, message.target), cause)

    def resolve_again(self, slot: bytes) -> None:
        placed, claim = self._get(slot), self._claim(slot)
        self._unfile(slot, placed)
        placed.node = self._resolver.node(claim.target)
        self._file(slot, placed, claim)

    def move_users(self, path: Dataset, start: bytes, limit: int) -> tuple[int, bytes | None]:
        """Resolve again the claims that name a path. Returns how many, and where to go on."""
        rows = list(islice(self._uses.scan(dataset_key(path), start=start), limit + 1))
        for _, slot in rows[:limit]:
            self.resolve_again(slot)
        return len(rows), rows[limit][0] if len(rows) > limit else None

    def live_claims(self, node: Dataset) -> Iterator[Claim]:
        return (claim for _, claim in self.live(node))

    def live(self, node: Dataset) -> Iterator[tuple[IndexedClaim, Claim]]:
        """Each owner's top-ranked claims on a node. One run may spell it in several ways."""
        slots = [(slot, self._get(slot)) for _, slot in self._state[_INTO].scan(dataset_key(node))]
        for _, group in groupby(slots, key=lambda item: item[1].claimant):
            ranks = {slot: placed.run_info.rank for slot, placed in group}
            top = max(ranks.values())
            leading = (slot for slot, rank in ranks.items() if rank == top)
            yield from ((self._get(slot), self._claim(slot)) for slot in leading)

    def inputs(self, claim: Claim) -> Iterator[Input]:
        return (feed for _, feed in self.resolved_feeds(claim))

    def resolved_feeds(self, claim: Claim) -> Iterator[tuple[ClaimedInput, Input]]:
        """A claim's sources as nodes, less what the operator ignores or suppresses."""
        target = self._resolver.resolve(claim.target)
        for feed in () if target.ignored else claim.inputs:
            source, links = self._resolver.resolve(feed.source), feed.links
            if folds_columns(source.node):
                links = tuple(replace(link, source=link.source.lower()) for link in links)
            if folds_columns(target.node):
                links = tuple(replace(link, target=link.target.lower()) for link in links)
            kept = self._resolver.corrections.unsuppressed(source.node, target.node, links)
            if kept is not None and not source.ignored:
                yield feed, Input(source.node, kept)

    def words(self, node: Dataset) -> Iterator[IndexedClaim]:
        """Each job's latest write or drop of the node."""
        rows = chain(*(self._state[index].scan(dataset_key(node)) for index in (_INTO, _NOTED)))
        return (self._get(slot) for _, slot in rows)

    def last_word(self, node: Dataset) -> IndexedClaim | None:
        """The node's latest write or drop. At one and the same time, the write."""
        return max(
            self.words(node),
            key=lambda placed: (placed.run_info.time_us or 0, not placed.dropped),
            default=None,
        )

    def _get(self, slot: bytes) -> IndexedClaim:
        placed = self._placed.get(slot)
        assert placed is not None, "a slot is claimed before it is used"
        return placed

    def _claim(self, slot: bytes) -> Claim:
        claim = self._claims.get(slot)
        assert claim is not None, "a slot is claimed before it is used"
        return claim

    def _remove(self, slot: bytes, cause: Cause, by: Claimed | None = None) -> IndexedClaim | None:
        if (placed := self._placed.get(slot)) is not None:
            claim = self._claim(slot)
            staying = {feed.source for feed in by.claim.inputs} if by else set()
            left = {self._resolver.node(f.source) for f in claim.inputs if f.source not in staying}
            run_info = by.run_info if by else placed.run_info
            note_departure(self._state, placed.node, left, cause, claim.job, run_info)
            for path in self._open_paths(claim):
                self._uses.delete(dataset_key(path) + slot)
            self._claims.delete(slot)
            self._unfile(slot, placed)
        return placed

    def _file(self, slot: bytes, placed: IndexedClaim, claim: Claim) -> None:
        self._placed.put(slot, placed)
        self._state[_NOTED if placed.is_note else _INTO].put(dataset_key(placed.node) + slot, slot)
        for path in self._open_paths(claim):
            self._uses.put(dataset_key(path) + slot, slot)
        if not placed.is_note:
            self.dirty[placed.node] = None

    def _unfile(self, slot: bytes, placed: IndexedClaim) -> None:
        self._placed.delete(slot)
        self._state[_NOTED if placed.is_note else _INTO].delete(dataset_key(placed.node) + slot)
        if not placed.is_note:
            self.dirty[placed.node] = None

    def _open_paths(self, claim: Claim) -> set[Dataset]:
        refs = (claim.target, *(feed.source for feed in claim.inputs))
        return {path for ref in refs if (path := self._resolver.open_path(ref))}


def is_dropped(state: State, node: Dataset) -> bool:
    """A dropped dataset keeps its edges, so that paths through a staging table survive."""
    if not any(state[_NOTED].scan(dataset_key(node))):
        return False
    last = ClaimIndex(state, Resolver(state)).last_word(node)
    return last is not None and last.dropped


def patterns_of(state: State, node: Dataset) -> list[tuple[Job, TablePattern, tuple[Dataset, ...]]]:
    """Each job that writes tables by a rule under this name, with the rule and its sources."""
    if not node.name.endswith("*"):
        return []
    placement = ClaimIndex(state, Resolver(state))
    return [
        (claim.job, claim.pattern, tuple(feed.source for feed in placement.inputs(claim)))
        for claim in placement.live_claims(node)
        if claim.pattern
    ]
