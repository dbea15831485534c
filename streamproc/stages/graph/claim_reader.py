"""The graph lane's copy of every current claim, indexed by the node that its target resolves to.

A claim is stored under its slot, which uses the target's name as the run gave it. Only the index
entries use the resolved node. So when a symlink or a naming rule gives the name another node, the
index entry moves, and no event has to be read again.

`ClaimReader` is for queries and sinks. `claim_index` adds the writes, for the graph stage.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.model.claims import IN_ENVIRONMENT, Claim, ClaimedInput
from streamproc.model.datasets import Dataset, Job, Link
from streamproc.model.drops import is_soon_after
from streamproc.model.messages import Retired, RunInfo
from streamproc.model.reports import FROM_TEXT, Input, TablePattern
from streamproc.naming.servers import column_fold
from streamproc.stages.graph.definitions import (
    agrees,
    definitions_of,
    digests_that_count,
    emptied_at,
)
from streamproc.stages.graph.resolver import Resolver
from streamproc.stages.graph.retirements import (
    RETIREMENTS,
    job_key,
    last_retirement,
)
from streamproc.stages.remembered_settings import DEFAULT_HIVE
from streamproc.state.keys import dataset_key, text_key
from streamproc.state.tables import State, Table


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
    """When the node's edges were last computed, its claimant had no other lineage into it."""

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

LINEAGE_SLOTS = Table("into", bytes, on_rebuild="clear")
"""By `dataset_key(node)` and slot key: the key of each slot with lineage into the node."""

NOTE_SLOTS = Table("noted", bytes, on_rebuild="clear")
"""The same for the slots that only say that the node was written or dropped."""

SLOTS_BY_PATH = Table("uses", bytes, on_rebuild="clear")
"""By `dataset_key(path)` and slot key: the key of each slot that a new symlink there may move."""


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
        metastore = self.resolver.corrections.hive_metastore
        self._hive_prefixes = [text_key("job", metastore), _DEFAULT_HIVE_JOB] if metastore else []

    def live(self, node: Dataset, claimant: bytes = b"") -> Iterator[tuple[IndexedClaim, Claim]]:
        """The claims that make a node's edges: for each claimant, those of the highest rank.

        A job that named the node in several ways, say by path and by table, has a slot for each
        name. The jobs stage cannot tell that they are one target, so they are ranked here. Slots
        of one run or one parent run all count. With a `claimant`, only its claims are read.

        A definition of the node does not count once any job has made a newer one that differs,
        unless it was of a staging table. Nor does a claim from before its job was retired.
        """
        slots = self._indexed_into(node, claimant)
        counting = None
        for slot, indexed in slots.items() if len(slots) == 1 else self._newest(slots):
            if self.retirement_over(indexed):
                continue
            if _IN_ENVIRONMENT in slot and self._is_retracted(indexed):
                continue
            if indexed.definition:
                counting = counting or digests_that_count(definitions_of(self._state, node))
                if not agrees(indexed.definition, counting) and not self.is_staged(indexed):
                    continue
            claim = self.claim_in(slot)
            if not (is_lone_insert(indexed, claim) and self._is_emptied(indexed)):
                yield indexed, claim

    def _indexed_into(self, node: Dataset, claimant: bytes) -> dict[bytes, IndexedClaim]:
        return {slot: self.indexed_at(slot) for _, slot in self._lineage_slots(node, claimant)}

    def _newest(self, on_node: dict[bytes, IndexedClaim]) -> Iterator[tuple[bytes, IndexedClaim]]:
        """The slots that no other of the same claimant outranks."""
        by_claimant: dict[tuple[bytes, str], dict[bytes, IndexedClaim]] = defaultdict(dict)
        for slot, indexed in on_node.items():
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
        for key, slots in by_claimant.items():
            top = newest[key]
            for slot, indexed in slots.items():
                run = indexed.run_info
                yields = run.pipeline == FROM_TEXT or (run.pipeline and indexed.definition)
                if yields and unnamed.get(key[0], b"") > top.rank:
                    continue
                if run.rank == top.rank or (run.parent and run.parent == top.parent):
                    yield slot, indexed

    def _is_retracted(self, indexed: IndexedClaim) -> bool:
        """Whether its job has since stated that it has no inputs, which is of no environment."""
        return any(
            self.indexed_at(slot).run_info.rank > indexed.run_info.rank
            and not self.claim_in(slot).inputs
            for _, slot in self._lineage_slots(indexed.node, indexed.claimant)
        )

    def retirement_over(self, indexed: IndexedClaim) -> Retired | None:
        """The retirement that has ended a claim, if one has."""
        retired = self._last_retirement(indexed.claimant)
        return retired if retired and retired.ends(indexed.run_info.time_us) else None

    def _last_retirement(self, claimant: bytes) -> Retired | None:
        return last_retirement(self._state, claimant)

    def retired_claims(self) -> Iterator[tuple[IndexedClaim, Claim]]:
        """Every claim with lineage that a retirement has ended."""
        for job, _ in self._state[RETIREMENTS].scan():
            for slot, indexed in self._indexed.scan(job):
                if not indexed.is_note and self.retirement_over(indexed):
                    yield indexed, self.claim_in(slot)

    def has_claims_of(self, job: Job) -> bool:
        return any(islice(self._indexed.scan(job_key(job)), 1))

    def _is_emptied(self, insert: IndexedClaim) -> bool:
        is_older = (insert.run_info.time_us or 0) < emptied_at(
            definitions_of(self._state, insert.node)
        )
        return is_older and not self.is_staged(insert)

    def is_staged(self, write: IndexedClaim) -> bool:
        """Whether the pipeline that wrote the table went on to drop it."""
        notes = self._state[NOTE_SLOTS].scan(dataset_key(write.node))
        return any(
            note.dropped and _follows(note.run_info, write.run_info)
            for note in (self.indexed_at(slot) for _, slot in notes)
        )

    def _has_notes(self, node: Dataset) -> bool:
        return any(self._state[NOTE_SLOTS].scan(dataset_key(node)))

    def has_several_claims(self, node: Dataset) -> bool:
        return len(list(islice(self._state[LINEAGE_SLOTS].scan(dataset_key(node)), 2))) > 1

    def live_of_jobs(
        self, node: Dataset, jobs: Iterable[Job]
    ) -> Iterator[tuple[IndexedClaim, Claim]]:
        """Those of `live` that have these jobs' names. It needs `has_only_jobs`."""
        claimants = {self._same_claimants(text_key("job", j.namespace, j.name))[0] for j in jobs}
        for claimant in sorted(claimants):
            yield from self.live(node, claimant)

    def has_only_jobs(self, node: Dataset) -> bool:
        """Whether each claim is under its job's name. That of a Venice key is not."""
        key, rows = dataset_key(node), self._state[LINEAGE_SLOTS]
        ends = chain(islice(rows.scan(key), 1), islice(rows.scan(key, reverse=True), 1))
        return all(slot.startswith(text_key("job")) for _, slot in ends)

    def _lineage_slots(self, node: Dataset, claimant: bytes) -> Iterator[tuple[bytes, bytes]]:
        for each in self._same_claimants(claimant):
            yield from self._state[LINEAGE_SLOTS].scan(dataset_key(node) + each)

    def _same_claimants(self, claimant: bytes) -> tuple[bytes, ...]:
        """A Hive job is one, whether its records were given a metastore or joined it later."""
        for prefix in self._hive_prefixes:
            if claimant.startswith(prefix):
                metastore, default = self._hive_prefixes
                return metastore + claimant[len(prefix) :], default + claimant[len(prefix) :]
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
        fold_target = column_fold(target.node.namespace) or str
        for claimed in claim.inputs:
            source = self.resolver.resolve(claimed.source)
            fold = column_fold(source.node.namespace) or str
            links = tuple(
                [
                    Link(fold(n.source), fold_target(n.target), n.kind, n.masking)
                    for n in claimed.links
                ]
            )
            kept = self.resolver.corrections.unsuppressed(source.node, target.node, links)
            if kept is not None and not source.ignored:
                yield claimed, Input(source.node, kept)

    def writes_and_drops(self, node: Dataset) -> Iterator[IndexedClaim]:
        """The claim of every slot on the node, with lineage or without."""
        return (indexed for _, indexed in self.slots_on(node))

    def slots_on(self, node: Dataset) -> Iterator[tuple[bytes, IndexedClaim]]:
        """The same, each after its slot, by which `claim_in` gives the rest of it."""
        key = dataset_key(node)
        rows = chain(self._state[LINEAGE_SLOTS].scan(key), self._state[NOTE_SLOTS].scan(key))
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


def is_dropped(state: State, node: Dataset) -> bool:
    """Whether the latest claim on a node is a drop.

    A dropped dataset keeps its edges, so that paths through a staging table survive.
    """
    if not any(state[NOTE_SLOTS].scan(dataset_key(node))):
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
