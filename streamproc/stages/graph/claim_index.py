"""The graph lane's copy of every current claim, indexed by the node that its target resolves to.

A claim is stored under its slot, which uses the target's name as the run gave it. Only the index
entries use the resolved node. So when a symlink or a naming rule gives the name another node, the
index entry moves, and no event has to be read again.

`ClaimReader` is for queries and sinks. `ClaimIndex` adds the writes, for the graph stage.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.model.claims import IN_ENVIRONMENT, Claim, ClaimedInput
from streamproc.model.datasets import Dataset, Job
from streamproc.model.drops import is_soon_after
from streamproc.model.messages import Claimed, Retired, RunInfo, Touched, Withdrawn
from streamproc.model.reports import FROM_TEXT, Input, TablePattern
from streamproc.naming.servers import column_fold
from streamproc.stages.graph.definitions import (
    agrees,
    definitions_of,
    digests_that_count,
    emptied_at,
)
from streamproc.stages.graph.removal_reasons import RemovalCause, RemovalReason, save_removal_reason
from streamproc.stages.graph.resolver import Resolver
from streamproc.stages.graph.retirements import (
    RETIREMENTS,
    add_retirement,
    job_key,
    last_retirement,
)
from streamproc.stages.remembered_settings import DEFAULT_HIVE
from streamproc.state.keys import dataset_key, slot_key, text_key
from streamproc.state.tables import Rows, State, Table


class IndexedClaim(Struct, array_like=True):
    """The small part of a claim. Every rerun rewrites it, and leaves the large `Claim` alone."""

    claimant: bytes
    node: Dataset
    """The node that the claim's target resolves to."""
    run_info: RunInfo
    first_seen_ms: int
    """When the slot got its first claim, by the graph lane's clock."""
    is_note: bool = False
    """Copied from the slot's `Target`: the claim is a write or a drop with no lineage."""
    dropped: bool = False
    last_seen_ms: int | None = None
    """When the slot was last claimed or touched, by the same clock."""
    has_sql: bool = False
    definition: bytes = b""
    """If it defines the target, `Definition.digest`."""
    sightings: list[bytes] = field(default_factory=list)
    """Those of the latest reruns, encoded, until there are enough for a row in `sightings`."""
    is_alone: bool = False
    """Its claimant is known to have no other slot with lineage into the node."""

    @property
    def replaces(self) -> bool:
        return self.run_info.mode == "replaces" and not self.is_note

    @property
    def is_bound(self) -> bool:
        """Whether `binding` has work to do for it."""
        return self.has_sql or self.replaces


INDEXED_CLAIMS = Table("placed", IndexedClaim, on_rebuild="clear")
"""By `slot_key`: the node and the run of the slot's claim."""

CLAIMS = Table("claim", Claim, large=True, on_rebuild="clear")
"""By `slot_key`: the claim itself, with its names unresolved. `binding` keeps its SQL bound."""

_LINEAGE_SLOTS = Table("into", bytes, on_rebuild="clear")
"""By `dataset_key(node)` and slot key: the key of each slot with lineage into the node."""

_NOTE_SLOTS = Table("noted", bytes, on_rebuild="clear")
"""The same for the slots that only say that the node was written or dropped."""

SLOTS_BY_PATH = Table("uses", bytes, on_rebuild="clear")
"""By `dataset_key(path)` and slot key: the key of each slot that a new symlink there may move."""


_GATHERED_BYTES = 1_200

_IN_ENVIRONMENT = IN_ENVIRONMENT.encode()
_DEFAULT_HIVE_JOB = text_key("job", DEFAULT_HIVE)


def _follows(drop: RunInfo, write: RunInfo) -> bool:
    """Whether it is later in the same parent run or, if neither has one, soon after."""
    if drop.parent != write.parent or drop.rank <= write.rank:
        return False
    return bool(write.parent) or is_soon_after(drop.time_us, write.time_us)


def is_lone_insert(indexed: IndexedClaim, claim: Claim) -> bool:
    """Whether it is a Trino statement's, whose job is made up, so that no later run can end it."""
    is_timed = indexed.run_info.time_us is not None
    is_made_up = claim.job.engine == "trino" and "#" in claim.job.name
    return is_made_up and is_timed and not indexed.definition


def stored_claims(state: State) -> Iterator[Claim]:
    return (claim for _, claim in state[CLAIMS].scan())


class ClaimReader:
    """Reads the claims on a node, and resolves their inputs. It changes nothing."""

    def __init__(self, state: State, resolver: Resolver | None = None) -> None:
        """With no `resolver`, names are resolved by the rules that the state stores."""
        self._state = state
        self.resolver = resolver or Resolver(state)
        self._indexed = state[INDEXED_CLAIMS]
        self._claims = state[CLAIMS]

    def live(self, node: Dataset, claimant: bytes = b"") -> Iterator[tuple[IndexedClaim, Claim]]:
        """The claims that make a node's edges: for each claimant, those of the highest rank.

        A job that named the node in several ways, say by path and by table, has a slot for each
        name. The jobs stage cannot tell that they are one target, so they are ranked here. Slots
        of one run or one parent run all count. With a `claimant`, only its claims are read.

        A definition of the node does not count once any job has made a newer one that differs,
        unless it was of a staging table. Nor does a claim from before its job was retired.
        """
        by_claimant: dict[tuple[bytes, str], dict[bytes, IndexedClaim]] = defaultdict(dict)
        for _, slot in self._lineage_slots(node, claimant):
            indexed = self.indexed_at(slot)
            part = indexed.run_info.part
            environment = slot.partition(_IN_ENVIRONMENT)[2]
            own = self._same_claimants(indexed.claimant)[0] + environment
            by_claimant[own, part][slot] = indexed
        newest = {
            key: max((each.run_info for each in slots.values()), key=lambda run: run.rank)
            for key, slots in by_claimant.items()
        }
        unnamed = {own: run.rank for (own, part), run in newest.items() if not part}
        # A run that names no pipeline, as none does in formats 1 and 2, may be of any.
        for (own, part), run in list(newest.items()):
            if part == run.pipeline != FROM_TEXT and run.rank > newest.get((own, ""), run).rank:
                newest[own, ""] = run
        counting = None
        for key, slots in by_claimant.items():
            top = newest[key]
            for slot, indexed in slots.items():
                if self.retirement_over(indexed):
                    continue
                run = indexed.run_info
                yields = run.pipeline == FROM_TEXT or (run.pipeline and indexed.definition)
                if yields and unnamed.get(key[0], b"") > top.rank:
                    continue
                if _IN_ENVIRONMENT in slot and self._is_retracted(indexed):
                    continue
                if indexed.definition:
                    counting = counting or digests_that_count(self._state, node)
                    if not agrees(indexed.definition, counting) and not self.is_staged(indexed):
                        continue
                if run.rank == top.rank or (run.parent and run.parent == top.parent):
                    claim = self.claim_in(slot)
                    if not (is_lone_insert(indexed, claim) and self._is_emptied(indexed)):
                        yield indexed, claim

    def _is_retracted(self, indexed: IndexedClaim) -> bool:
        """Whether its job has since stated that it has no inputs, which is of no environment."""
        return any(
            self.indexed_at(slot).run_info.rank > indexed.run_info.rank
            and not self.claim_in(slot).inputs
            for _, slot in self._lineage_slots(indexed.node, indexed.claimant)
        )

    def retirement_over(self, indexed: IndexedClaim) -> Retired | None:
        """The retirement that has ended a claim, if one has."""
        retired = last_retirement(self._state, indexed.claimant)
        return retired if retired and retired.ends(indexed.run_info.time_us) else None

    def retired_claims(self) -> Iterator[tuple[IndexedClaim, Claim]]:
        """Every claim with lineage that a retirement has ended."""
        for job, _ in self._state[RETIREMENTS].scan():
            for slot, indexed in self._indexed.scan(job):
                if not indexed.is_note and self.retirement_over(indexed):
                    yield indexed, self.claim_in(slot)

    def has_claims_of(self, job: Job) -> bool:
        return any(islice(self._indexed.scan(job_key(job)), 1))

    def _is_emptied(self, insert: IndexedClaim) -> bool:
        is_older = (insert.run_info.time_us or 0) < emptied_at(self._state, insert.node)
        return is_older and not self.is_staged(insert)

    def is_staged(self, write: IndexedClaim) -> bool:
        """Whether the pipeline that wrote the table went on to drop it."""
        notes = self._state[_NOTE_SLOTS].scan(dataset_key(write.node))
        return any(
            note.dropped and _follows(note.run_info, write.run_info)
            for note in (self.indexed_at(slot) for _, slot in notes)
        )

    def _has_notes(self, node: Dataset) -> bool:
        return any(self._state[_NOTE_SLOTS].scan(dataset_key(node)))

    def has_several_claims(self, node: Dataset) -> bool:
        return len(list(islice(self._state[_LINEAGE_SLOTS].scan(dataset_key(node)), 2))) > 1

    def live_of_jobs(
        self, node: Dataset, jobs: Iterable[Job]
    ) -> Iterator[tuple[IndexedClaim, Claim]]:
        """Those of `live` that have these jobs' names. It needs `has_only_jobs`."""
        claimants = {self._same_claimants(text_key("job", j.namespace, j.name))[0] for j in jobs}
        for claimant in sorted(claimants):
            yield from self.live(node, claimant)

    def has_only_jobs(self, node: Dataset) -> bool:
        """Whether each claim is under its job's name. That of a Venice key is not."""
        key, rows = dataset_key(node), self._state[_LINEAGE_SLOTS]
        ends = chain(islice(rows.scan(key), 1), islice(rows.scan(key, reverse=True), 1))
        return all(slot.startswith(text_key("job")) for _, slot in ends)

    def _lineage_slots(self, node: Dataset, claimant: bytes) -> Iterator[tuple[bytes, bytes]]:
        for each in self._same_claimants(claimant):
            yield from self._state[_LINEAGE_SLOTS].scan(dataset_key(node) + each)

    def _same_claimants(self, claimant: bytes) -> tuple[bytes, ...]:
        """A Hive job is one, whether its records were given a metastore or joined it later."""
        if metastore := self.resolver.corrections.hive_metastore:
            prefixes = (text_key("job", metastore), _DEFAULT_HIVE_JOB)
            for prefix in prefixes:
                if claimant.startswith(prefix):
                    return tuple(each + claimant.removeprefix(prefix) for each in prefixes)
        return (claimant,)

    def _in_metastore(self, claim: Claim) -> Claim:
        metastore = self.resolver.corrections.hive_metastore
        if metastore and claim.job.namespace == DEFAULT_HIVE:
            return replace(claim, job=replace(claim.job, namespace=metastore))
        return claim

    def live_claims(self, node: Dataset) -> Iterator[Claim]:
        return (claim for _, claim in self.live(node))

    def inputs(self, claim: Claim) -> Iterator[Input]:
        """A claim's inputs as nodes, less what the naming rules ignore or suppress."""
        return (resolved for _, resolved in self.resolved_inputs(claim))

    def resolved_inputs(self, claim: Claim) -> Iterator[tuple[ClaimedInput, Input]]:
        """Each of `inputs`, after the input as the run named it."""
        target = self.resolver.resolve(claim.target)
        rules = self.resolver.corrections.rules
        if target.ignored or rules.ignores_job(claim.job.namespace, claim.job.name):
            return
        for claimed in claim.inputs:
            source = self.resolver.resolve(claimed.source)
            links = claimed.links
            if fold := column_fold(source.node.namespace):
                links = tuple(replace(link, source=fold(link.source)) for link in links)
            if fold := column_fold(target.node.namespace):
                links = tuple(replace(link, target=fold(link.target)) for link in links)
            kept = self.resolver.corrections.unsuppressed(source.node, target.node, links)
            if kept is not None and not source.ignored:
                yield claimed, Input(source.node, kept)

    def writes_and_drops(self, node: Dataset) -> Iterator[IndexedClaim]:
        """The claim of every slot on the node, with lineage or without."""
        return (indexed for _, indexed in self.slots_on(node))

    def slots_on(self, node: Dataset) -> Iterator[tuple[bytes, IndexedClaim]]:
        """The same, each after its slot, by which `claim_in` gives the rest of it."""
        key = dataset_key(node)
        rows = chain(self._state[_LINEAGE_SLOTS].scan(key), self._state[_NOTE_SLOTS].scan(key))
        return ((slot, self.indexed_at(slot)) for _, slot in rows)

    def claim_in(self, slot: bytes) -> Claim:
        return self._in_metastore(self._claim_at(slot))

    def latest_claim(self, node: Dataset) -> IndexedClaim | None:
        """The node's latest write or drop, by event time. If they tie, the write."""
        return max(
            self.writes_and_drops(node),
            key=lambda indexed: (indexed.run_info.time_us or 0, not indexed.dropped),
            default=None,
        )

    def indexed_at(self, slot: bytes) -> IndexedClaim:
        indexed = self._indexed.get(slot)
        assert indexed is not None, "a slot is claimed before it is used"
        return indexed

    def _claim_at(self, slot: bytes) -> Claim:
        claim = self._claims.get(slot)
        assert claim is not None, "a slot is claimed before it is used"
        return claim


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
            for _, slot in self._state[_LINEAGE_SLOTS].scan(dataset_key(indexed.node)):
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
        self._claims.put(slot, claim)
        self._index(slot, indexed, claim)

    def touch(self, message: Touched) -> None:
        """Record that another run made the same claim, which changes the slot's rank."""
        slot = slot_key(message.claimant, message.target)
        indexed = self.indexed_at(slot)
        replaced = indexed.replaces
        times = (indexed.run_info.time_us or 0, message.run_info.time_us or 0)
        may_be_lone = not indexed.definition and b"#" in message.claimant
        crosses = may_be_lone and min(times) < emptied_at(self._state, indexed.node)
        if retired := last_retirement(self._state, indexed.claimant):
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
        elif indexed.is_bound:
            self.to_bind.setdefault(slot, False)
        # The rank can change an edge only if the claimant has another slot on this node, or
        # by way of `is_staged` or `_is_emptied`.
        if not (indexed.is_alone or indexed.is_note):
            indexed.is_alone = not any(self._rivals(slot, indexed))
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
        if not indexed.is_note:
            # Of several rivals, none is marked as alone. So only the first can need a change.
            rival_slot = next(self._rivals(slot, indexed), None)
            indexed.is_alone = rival_slot is None
            if rival_slot and (rival := self.indexed_at(rival_slot)).is_alone:
                rival.is_alone = False
                self._indexed.put(rival_slot, rival)
        self._changed(slot, indexed)

    def _rivals(self, slot: bytes, indexed: IndexedClaim) -> Iterator[bytes]:
        """The claimant's other slots with lineage into the node. Its parts' share their prefix."""
        claimants = self._same_claimants(indexed.claimant)
        for _, other in self._lineage_slots(indexed.node, indexed.claimant):
            if other != slot and self.indexed_at(other).claimant in claimants:
                yield other

    def _unindex(self, slot: bytes, indexed: IndexedClaim) -> None:
        self._indexed.delete(slot)
        self._slots_by_node(indexed).delete(dataset_key(indexed.node) + slot)
        self._changed(slot, indexed)

    def _changed(self, slot: bytes, indexed: IndexedClaim) -> None:
        self.mark_dirty(indexed)
        if indexed.is_bound:
            self.to_bind[slot] = True

    def _slots_by_node(self, indexed: IndexedClaim) -> Rows[bytes]:
        return self._state[_NOTE_SLOTS if indexed.is_note else _LINEAGE_SLOTS]

    def _open_paths(self, claim: Claim) -> set[Dataset]:
        refs = (claim.target, *(each.source for each in claim.inputs))
        return {path for ref in refs if (path := self.resolver.open_path(ref))}


def is_dropped(state: State, node: Dataset) -> bool:
    """Whether the latest claim on a node is a drop.

    A dropped dataset keeps its edges, so that paths through a staging table survive.
    """
    if not any(state[_NOTE_SLOTS].scan(dataset_key(node))):
        return False
    latest = ClaimReader(state).latest_claim(node)
    return latest is not None and latest.dropped


def patterns_of(state: State, node: Dataset) -> list[tuple[Job, TablePattern, tuple[Dataset, ...]]]:
    """For a node such as `ods.*`: each job that writes tables by a pattern, with its sources."""
    if not node.name.endswith("*"):
        return []
    claims = ClaimReader(state)
    return [
        (claim.job, claim.pattern, tuple(each.source for each in claims.inputs(claim)))
        for claim in claims.live_claims(node)
        if claim.pattern
    ]
