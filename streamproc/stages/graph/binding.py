"""Keeps each claim that has SQL bound with the schemas of its run's time."""

from collections.abc import Iterable
from itertools import islice

from msgspec import Struct, field

from streamproc.model.claims import Claim
from streamproc.model.datasets import Dataset, Ref
from streamproc.model.digests import digest_of
from streamproc.stages.graph.claim_index import ClaimIndex
from streamproc.stages.graph.claim_reader import (
    CLAIMS,
    INDEXED_CLAIMS,
    IndexedClaim,
    is_lone_insert,
)
from streamproc.stages.graph.definitions import (
    DEFINITIONS,
    Definition,
    agrees,
    definitions_of,
    digests_that_count,
    emptied_at,
)
from streamproc.stages.graph.removal_reasons import RemovalReason, save_removal_reason
from streamproc.stages.graph.schemas import Columns, Schemas
from streamproc.stages.sql_claims import bound_claim
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue


class _Binding(Struct, array_like=True):
    """What a claim was last bound with, and the index rows that it has."""

    asked: list[Ref] = field(default_factory=list)
    answers: bytes = b""
    """A digest of the schemas of `asked`. While it stays the same, so does the claim."""
    consulted: list[Dataset] = field(default_factory=list)
    definition: Definition | None = None
    qualified: Dataset | None = None
    """Its node, if it is in `_QUALIFIED`."""


_BINDINGS = Table("binding", _Binding, large=True, on_rebuild="clear")
"""By slot key."""

_DEPENDANTS = Table("schema-user", bytes, on_rebuild="clear")
"""By `dataset_key(node)` and slot key: each slot whose binding depends on the node's schemas."""

_QUALIFIED = Table("qualified", bool, on_rebuild="clear")
"""By `dataset_key(node)` and slot key: each claim on the node that its links alone misrepresent."""

_CHANGED = TimerQueue("changed-schema", tuple[Dataset, bytes], on_rebuild="clear")
"""By node: one whose schemas have changed, and the row of its next dependant to bind."""

_ANY_TIME = 2**62
_FEW_DEFINITIONS = 8


def is_binding(state: State) -> bool:
    """Whether some claims have yet to be bound with a changed schema."""
    return _CHANGED.is_due(state, _ANY_TIME)


def has_qualified_claims(state: State, node: Dataset) -> bool:
    """Whether SQL may use more columns of some source than it links, or is known to use none."""
    return any(state[_QUALIFIED].scan(dataset_key(node)))


class Binder:
    """Binds claims during one batch, once all its messages are stored."""

    def __init__(self, state: State, claims: ClaimIndex) -> None:
        self._state = state
        self._claims = claims
        self._counted: dict[Dataset, set[bytes]] = {}
        self._emptied: dict[Dataset, int] = {}
        self._few_definitions: dict[Dataset, dict[bytes, Definition]] = {}
        """By node and key: all that a node has, if they were few, so that one scan is enough."""

    def bind(self, changed: set[Dataset], budget: int) -> None:
        """Bind the batch's own claims, and up to `budget` that depend on changed schemas."""
        state = self._state
        for node in changed:
            if any(state[_DEPENDANTS].scan(dataset_key(node))):
                _CHANGED.add(state, 0, dataset_key(node), (node, b""))
        slots = dict(self._claims.to_bind)
        while budget > 0 and (taken := _CHANGED.take(state, _ANY_TIME, 1)):
            node, start = taken[0]
            key = dataset_key(node)
            rows = list(islice(state[_DEPENDANTS].scan(key, start=start), budget + 1))
            if len(rows) > budget:
                _CHANGED.add(state, 0, key, (node, rows.pop()[0]))
            slots = {slot: False for _, slot in rows} | slots
            budget -= max(len(rows), 1)
        for slot, is_new in slots.items():
            self._update(slot, is_new=is_new)
        for node, before in self._counted.items():
            self._apply_newest_definition(node, before)
            self._end_inserts(node, self._emptied[node])

    def _update(self, slot: bytes, *, is_new: bool) -> None:
        old = self._state[_BINDINGS].get(slot) or _Binding()
        indexed = self._state[INDEXED_CLAIMS].get(slot)
        if indexed is None or not indexed.is_bound:
            if indexed and indexed.definition:
                indexed.definition = b""
                self._state[INDEXED_CLAIMS].put(slot, indexed)
                self._claims.mark_dirty(indexed)
            self._index(slot, old, _Binding())
            self._state[_BINDINGS].delete(slot)
            return
        time_us = indexed.run_info.time_us
        new = None if is_new else self._if_unchanged(old, time_us)
        new = new or self._bind(slot, indexed)
        if indexed.definition:
            since_us = indexed.run_info.replacing_since_us
            new.definition = Definition(
                indexed.node, time_us or 0, slot, indexed.definition, since_us
            )
        if new != old:
            self._index(slot, old, new)
            self._state[_BINDINGS].put(slot, new)

    def _if_unchanged(self, old: _Binding, time_us: int | None) -> _Binding | None:
        """A rerun comes this way, which does not read the claim."""
        schemas = Schemas(self._state, self._claims.resolver)
        if digest_of(list(map(schemas.at(time_us), old.asked))) != old.answers:
            return None
        return _Binding(old.asked, old.answers, schemas.consulted, qualified=old.qualified)

    def _bind(self, slot: bytes, indexed: IndexedClaim) -> _Binding:
        schemas = Schemas(self._state, self._claims.resolver)
        schema_at = schemas.at(indexed.run_info.time_us)
        answers: dict[Ref, Columns] = {}

        def schema_of(ref: Ref) -> Columns:
            if ref not in answers:
                columns = schema_at(ref)
                answers[ref] = None if columns is None else tuple(columns)
            return answers[ref]

        stored = self._state[CLAIMS].get(slot)
        assert stored is not None, "a slot's two rows are written together"
        claim = bound_claim(stored, schema_of)
        definition = self._definition(claim, indexed)
        if claim != stored or definition != indexed.definition:
            indexed.definition = definition
            self._state[CLAIMS].put(slot, claim)
            self._state[INDEXED_CLAIMS].put(slot, indexed)
            self._claims.mark_dirty(indexed)
        if claim.sql is None:
            return _Binding(answers=digest_of([]))
        linked = {each.source for each in claim.inputs if each.links}
        is_plain = not claim.sql.unresolved and all(each.source in linked for each in claim.inputs)
        return _Binding(
            list(answers),
            digest_of(list(answers.values())),
            schemas.consulted,
            qualified=None if is_plain else indexed.node,
        )

    def _definition(self, claim: Claim, indexed: IndexedClaim) -> bytes:
        """See `Definition.digest`. Empty for a claim that only adds to its target."""
        sql, node = claim.sql, indexed.node
        if sql is None or not any(each.statement.effect == "defines" for each in sql.statements):
            sources = {self._claims.resolver.node(each.source) for each in claim.inputs}
            return digest_of(sorted(sources)) if indexed.replaces and node not in sources else b""
        said: set[tuple[Dataset, str, str, str]] = set()
        for each, origin in zip(claim.inputs, sql.origins, strict=True):
            source = self._claims.resolver.node(each.source)
            if origin != "event" and source != node:
                said.add((source, "", "", ""))
                said.update(
                    (source, n.source.lower(), n.target.lower(), n.kind) for n in each.links
                )
        return digest_of(sorted({source for source, *_ in said})) + digest_of(sorted(said))

    def _index(self, slot: bytes, old: _Binding, new: _Binding) -> None:
        state = self._state
        for node in set(old.consulted).difference(new.consulted):
            state[_DEPENDANTS].delete(dataset_key(node) + slot)
        for node in set(new.consulted).difference(old.consulted):
            state[_DEPENDANTS].put(dataset_key(node) + slot, slot)
        if old.qualified != new.qualified:
            if old.qualified:
                state[_QUALIFIED].delete(dataset_key(old.qualified) + slot)
            if new.qualified:
                state[_QUALIFIED].put(dataset_key(new.qualified) + slot, True)
        for each in (old.definition, new.definition):
            if each and each.node not in self._counted:
                first = list(islice(definitions_of(state, each.node), _FEW_DEFINITIONS + 1))
                if len(first) <= _FEW_DEFINITIONS:
                    self._few_definitions[each.node] = {one.key: one for one in first}
                self._counted[each.node] = digests_that_count(self._definitions_of(each.node))
                self._emptied[each.node] = emptied_at(self._definitions_of(each.node))
        if gone := old.definition:
            state[DEFINITIONS].delete(key := gone.key)
            self._few_definitions.get(gone.node, {}).pop(key, None)
        if added := new.definition:
            state[DEFINITIONS].put(key := added.key, added)
            self._few_definitions.get(added.node, {})[key] = added

    def _definitions_of(self, node: Dataset) -> Iterable[Definition]:
        if (few := self._few_definitions.get(node)) is None:
            return definitions_of(self._state, node)
        return [few[key] for key in sorted(few, reverse=True)]

    def _end_inserts(self, node: Dataset, before_us: int) -> None:
        """Have the edges follow the inserts that `emptied_at` has moved past, either way."""
        now_us = emptied_at(self._definitions_of(node))
        if now_us == before_us or not self._claims.has_several_claims(node):
            return
        newest = next(definitions_of(self._state, node), None)
        for slot, indexed in self._claims.slots_on(node):
            time_us = indexed.run_info.time_us or 0
            if indexed.is_note or (time_us < before_us) == (time_us < now_us):
                continue
            if is_lone_insert(indexed, claim := self._claims.claim_in(slot)):
                self._claims.mark_dirty(indexed)
                if newest and time_us < now_us:
                    sources = {each.source for each in self._claims.inputs(claim)}
                    save_removal_reason(self._state, node, sources, self._redefined_by(newest))

    def _redefined_by(self, definition: Definition) -> RemovalReason:
        run = self._claims.indexed_at(definition.slot).run_info
        job = self._claims.claim_in(definition.slot).job
        return RemovalReason("redefined", job, run.run_id, run.time_us)

    def _apply_newest_definition(self, node: Dataset, before: set[bytes]) -> None:
        """Have the edges follow the definitions that have begun or ceased to count."""
        now = digests_that_count(self._definitions_of(node))
        if now == before:
            return
        reason = None
        for each in list(self._definitions_of(node)):
            if reason is None or agrees(each.digest, before) != agrees(each.digest, now):
                indexed = self._claims.indexed_at(each.slot)
                claim = self._claims.claim_in(each.slot)
                reason = reason or self._redefined_by(each)
                self._claims.mark_dirty(indexed)
                if not agrees(each.digest, now):
                    sources = {source.source for source in self._claims.inputs(claim)}
                    save_removal_reason(self._state, node, sources, reason)
