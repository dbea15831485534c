"""Finds the slots whose past claims name a node, as a target or as a source.

The rows are under the name that the run gave, so a symlink or a naming rule moves only that name.
"""

from binascii import hexlify
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from streamproc.model.claims import Claim
from streamproc.model.datasets import Dataset, Ref
from streamproc.stages.graph.raw_names import name_key_of
from streamproc.stages.graph.resolver import Resolver
from streamproc.stages.graph.tables import node_key
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State, Table

Role = Literal["t", "s"]
"""Target or source."""


class _Name(Struct, frozen=True, array_like=True):
    ref: Ref
    node: Dataset
    path: Dataset | None
    """Where a later symlink could make it another node."""


SIGHTED_NAMES = Table("sighted-name", _Name, large=True, on_rebuild="merge")
"""By the name's key, which is the digest of its `Ref` as a `text_key`."""

BY_NODE = Table("sighted-node", tuple[Dataset, bytes], on_rebuild="merge")
"""By `dataset_key(node)` and name key: the node and that key."""

BY_NAME = Table("sighted-node-by-name", Dataset, on_rebuild="merge")
"""By `node_key(node)` and name key: the node."""

_BY_PATH = Table("sighted-name-at", bytes, on_rebuild="merge")
"""By `dataset_key(path)` and name key: the key of each name that a new symlink there may move."""

_SLOTS = Table("sighted-use", bool, on_rebuild="merge")
"""By name key, role and slot key."""


def slots_naming(state: State, node: Dataset, role: Role) -> Iterator[bytes]:
    """A slot comes once for each name by which it knows the node."""
    for _, (_, name_key) in state[BY_NODE].scan(dataset_key(node)):
        use = name_key + role.encode()
        yield from (key.removeprefix(use) for key in state.keys(_SLOTS, use))


def uses_in(claim: Claim) -> dict[bytes, Ref]:
    """By name key and role: each name that the claim has, or may have once its SQL is bound."""
    sources = {each.source for each in claim.inputs}
    if sql := claim.sql:
        sources.update(each.source for each in sql.reported)
        sources.update(each.ref(name) for each in sql.statements for name in each.statement.sources)
    roles = [(claim.target, b"\0t"), *((source, b"\0s") for source in sources)]
    return {hexlify(name_key_of(ref)) + role: ref for ref, role in roles}


class SightedNames:
    """Keeps the index during one batch."""

    def __init__(self, state: State, resolver: Resolver) -> None:
        self._state = state
        self._resolver = resolver

    def add(self, slot: bytes, use: bytes, ref: Ref) -> None:
        self._state[_SLOTS].put(use + slot, True)
        if self._state[SIGHTED_NAMES].get(use[:-1]) is None:
            self._index(use[:-1], ref)

    def remove(self, slot: bytes, use: bytes) -> None:
        self._state[_SLOTS].delete(use + slot)
        if not any(self._state[_SLOTS].scan(use[:-1])):
            self._unindex(use[:-1])

    def resolve_again(self, key: bytes) -> None:
        self._index(key, self._unindex(key))

    def resolve_again_at(self, path: Dataset) -> None:
        for _, key in list(self._state[_BY_PATH].scan(dataset_key(path))):
            self.resolve_again(key)

    def _index(self, key: bytes, ref: Ref) -> None:
        resolved = self._resolver.resolve(ref)
        name = _Name(ref, resolved.node, resolved.open_path)
        self._state[SIGHTED_NAMES].put(key, name)
        self._state[BY_NODE].put(dataset_key(name.node) + key, (name.node, key))
        self._state[BY_NAME].put(node_key(name.node) + key, name.node)
        if name.path:
            self._state[_BY_PATH].put(dataset_key(name.path) + key, key)

    def _unindex(self, key: bytes) -> Ref:
        name = self._state[SIGHTED_NAMES].get(key)
        assert name is not None, "a name is kept while a slot uses it"
        self._state[SIGHTED_NAMES].delete(key)
        self._state[BY_NODE].delete(dataset_key(name.node) + key)
        self._state[BY_NAME].delete(node_key(name.node) + key)
        if name.path:
            self._state[_BY_PATH].delete(dataset_key(name.path) + key)
        return name.ref
