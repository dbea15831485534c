"""A lane as it would be after changes that are not committed."""

from collections.abc import Iterator
from contextlib import contextmanager
from heapq import merge

from sortedcontainers import SortedDict

from streamproc.state.rocks import Changes
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State


class Overlay:
    """A store that lays changes in memory over another, so that a plan can build on them."""

    def __init__(self, store: KeyValueStore) -> None:
        self._store = store
        self.changes: SortedDict[bytes, bytes | None] = SortedDict()

    def get(self, key: bytes) -> bytes | None:
        return self.changes[key] if key in self.changes else self._store.get(key)

    def scan(
        self, start: bytes, stop: bytes, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        stored = (r for r in self._store.scan(start, stop, reverse) if r[0] not in self.changes)
        keys = self.changes.irange(start, stop, (True, False), reverse)
        changed = ((key, value) for key in keys if (value := self.changes[key]) is not None)
        return merge(stored, changed, reverse=reverse)

    def update(self, changes: Changes) -> None:
        for key, value in changes.items():
            if value == self._store.get(key):
                self.changes.pop(key, None)
            else:
                self.changes[key] = value

    @contextmanager
    def changing(self) -> Iterator[State]:
        """Give a `State` whose changes join the overlay, unless the block raises."""
        state = State(self)
        yield state
        self.update(state.changes())
