"""Every name that a run has used for a dataset, listed under the node that it resolves to.

Dataset facts are stored under the key of a raw name, and not under a node. So a late symlink or a
changed rule moves one row here, and every fact follows it.
"""

from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from streamproc.config.settings import Limits
from streamproc.model.datasets import Dataset, Ref
from streamproc.model.digests import digest_of
from streamproc.stages.graph.edges import DEGREES
from streamproc.stages.graph.key_timers import KEYS, KeyTimers
from streamproc.stages.graph.resolver import Resolver
from streamproc.stages.graph.tables import node_key
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

# Times are kept this coarsely, so that a busy dataset's row is not written in every batch.
_RESOLUTION_MS = 3_600_000


class RawName(Struct, array_like=True):
    """A dataset as runs name it, with all that decides how long it is kept."""

    ref: Ref
    node: Dataset
    path: Dataset | None
    """Where a later symlink could make it another node."""
    last_seen_ms: int
    """When a fact last named it, by the graph lane's clock."""
    readers: int = 0
    is_view: bool = False
    kept_until_ms: int = 0
    """It is not forgotten before then, because a fact's rows are found through it."""
    has_schema: bool = False


RAW_NAMES = Table("spelling", RawName, large=True, on_rebuild="merge")
"""By the name's key, which is the digest of its `Ref`."""

KNOWN = Table("known", tuple[Dataset, bytes], on_rebuild="merge")
"""By `node_key(node)` and name key: the node and that key. It includes nodes with no edge."""

_NAMES_BY_PATH = Table("spelling-at", bytes, on_rebuild="merge")
"""By `dataset_key(path)` and name key: the key of each name that a new symlink there may move."""

_NAMES_BY_AGE = TimerQueue("spelling-by-age", KEYS, on_rebuild="merge")
"""Each name's key, at the time from which its age is counted. `forget` moves it on when due."""


@lru_cache(maxsize=16_384)
def name_key_of(ref: Ref) -> bytes:
    return digest_of(ref)


class RawNames:
    """Adds, moves and forgets raw names during one batch."""

    def __init__(self, state: State, resolver: Resolver, now_ms: int) -> None:
        self._state = state
        self._resolver = resolver
        self._now_ms = now_ms
        self._names = state[RAW_NAMES]
        self._by_age = KeyTimers(state, _NAMES_BY_AGE)
        self.changed: set[Dataset] = set()
        """The nodes whose schemas may have changed, as when they have gained or lost a name."""
        self.described: set[Dataset] = set()
        """The other nodes whose owners, tags or column types may have changed."""

    def add(self, ref: Ref) -> tuple[bytes, RawName]:
        """Record that a name is in use, and return its key and its row."""
        key = name_key_of(ref)
        name = self._names.get(key)
        if name is None:
            resolved = self._resolver.resolve(ref)
            name = RawName(ref, resolved.node, resolved.open_path, self._now_ms)
            self._index(key, name)
            self._by_age.add(self._now_ms, key)
        elif self._now_ms - name.last_seen_ms >= _RESOLUTION_MS:
            name.last_seen_ms = self._now_ms
            self._names.put(key, name)
        return key, name

    def keep_until(self, ref: Ref, until_ms: int) -> bytes:
        """Add a name, keep it at least until then, and return its key."""
        key, name = self.add(ref)
        if name.kept_until_ms < until_ms:
            name.kept_until_ms = until_ms + _RESOLUTION_MS
            self._names.put(key, name)
        return key

    def keep_longer(self, ref: Ref, until_ms: int) -> None:
        """Keep a name at least until then, if it is still kept, though no fact has named it."""
        key = name_key_of(ref)
        name = self._names.get(key)
        if name and name.kept_until_ms < until_ms:
            name.kept_until_ms = until_ms + _RESOLUTION_MS
            self._names.put(key, name)

    def put(self, key: bytes, name: RawName) -> None:
        """Store a row that `add` returned, after a change to what keeps it."""
        self._names.put(key, name)

    def remove(self, key: bytes) -> None:
        """Forget a name that has no facts left. Its timer stays until it is due."""
        self._unindex(key, self._get(key))

    def resolve_again(self, key: bytes) -> None:
        name = self._get(key)
        self._unindex(key, name)
        before, name.node = name.node, self._resolver.node(name.ref)
        if name.node != before:
            self.changed |= {before, name.node}
        name.path = self._resolver.resolve(name.ref).open_path
        self._index(key, name)

    def resolve_again_at(self, path: Dataset) -> None:
        for _, key in list(self._state[_NAMES_BY_PATH].scan(dataset_key(path))):
            self.resolve_again(key)

    def forget(self, limits: Limits, limit: int) -> tuple[list[bytes], bool]:
        """Forget the names that nothing has used for `limits.names_ms`.

        Returns their keys, and whether more may be due.
        """
        until_ms = self._now_ms - limits.names_ms
        due = self._by_age.take(until_ms, limit)
        forgotten = []
        for key in due:
            name = self._names.get(key)
            if name is None:
                continue
            age_from_ms = self._age_from_ms(name, limits)
            if age_from_ms > until_ms:
                self._by_age.add(age_from_ms, key)
            else:
                self._unindex(key, name)
                forgotten.append(key)
        return forgotten, len(due) >= limit

    def _age_from_ms(self, name: RawName, limits: Limits) -> int:
        """The time `limits.names_ms` before the name may be forgotten."""
        # A view or a schema may be stated once and never again, so it is kept while it has an edge.
        if (name.is_view or name.has_schema) and self._state[DEGREES].get(dataset_key(name.node)):
            name.last_seen_ms = self._now_ms
        from_ms = name.last_seen_ms
        if name.readers:  # its reads are kept for `limits.reads`, which may be longer
            from_ms += limits.reads.ms - limits.names_ms
        return max(from_ms, name.kept_until_ms - limits.names_ms)

    def _get(self, key: bytes) -> RawName:
        name = self._names.get(key)
        assert name is not None, "a name is indexed only while it is kept"
        return name

    def _index(self, key: bytes, name: RawName) -> None:
        self._names.put(key, name)
        self._state[KNOWN].put(node_key(name.node) + key, (name.node, key))
        if name.path:
            self._state[_NAMES_BY_PATH].put(dataset_key(name.path) + key, key)

    def _unindex(self, key: bytes, name: RawName) -> None:
        self._names.delete(key)
        self.described.add(name.node)
        self._state[KNOWN].delete(node_key(name.node) + key)
        if name.path:
            self._state[_NAMES_BY_PATH].delete(dataset_key(name.path) + key)


def name_keys_of(state: State, node: Dataset) -> Iterator[bytes]:
    """The keys of the raw names that resolve to a node. Its facts are stored under these."""
    return (key for _, (_, key) in state[KNOWN].scan(node_key(node)))
