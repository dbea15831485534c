"""Keeps the rows that a writer has read, since a rerun reads the same ones as the run before it."""

from collections.abc import Iterator, Mapping

from streamproc.state.store import KeyValueStore

_ROW_OVERHEAD_BYTES = 130
"""Two `bytes` objects and their place in a dict."""


class RowCache:
    """One lane's committed rows, as a `KeyValueStore` that remembers those that it has found.

    A read from RocksDB costs ten times one from here. An absent row is not remembered, since that
    is most often a new run's.
    """

    def __init__(self, store: KeyValueStore) -> None:
        self._store = store
        self._rows: dict[bytes, bytes] = {}
        self.size = 0
        """Roughly its memory, in bytes."""

    def get(self, key: bytes) -> bytes | None:
        value = self._rows.get(key)
        if value is None and (value := self._store.get(key)) is not None:
            self._rows[key] = value
            self.size += len(key) + len(value) + _ROW_OVERHEAD_BYTES
        return value

    def scan(
        self, start: bytes, stop: bytes, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        return self._store.scan(start, stop, reverse)

    def update(self, changes: Mapping[bytes, bytes | None]) -> None:
        """Follow a commit."""
        rows = self._rows
        for key in changes.keys() & rows.keys():
            self.size -= len(rows[key])
            if (value := changes[key]) is None:
                del rows[key]
                self.size -= len(key) + _ROW_OVERHEAD_BYTES
            else:
                rows[key] = value
                self.size += len(value)

    def clear(self) -> None:
        self._rows = {}
        self.size = 0
