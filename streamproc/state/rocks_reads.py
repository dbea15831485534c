"""Reading one lane's rows from RocksDB: the latest, or those of one moment."""

from collections.abc import Callable, Iterator

from rocksdict import (
    Rdict,
    RdictIter,
    ReadOptions,
)

from streamproc.state.keys import text_key
from streamproc.state.store import (
    KeyValueStore,
    StateError,
)

_ToError = Callable[[Exception], StateError]


class RocksLaneStore:
    """One lane's committed rows in the database, as a `KeyValueStore`."""

    def __init__(self, db: Rdict, name: str, to_error: _ToError) -> None:
        self.name = name
        self.prefix = text_key(name)
        self._db = db
        self._to_error = to_error

    def get(self, key: bytes) -> bytes | None:
        try:
            value: bytes | None = self._db.get(self.prefix + key)
        except Exception as error:
            raise self._to_error(error) from None
        return value

    def scan(
        self, start: bytes, stop: bytes, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        low = self.prefix + start
        high = self.prefix + stop
        rows = self._db.iter(_within(low, high))
        if reverse:
            rows.seek_for_prev(high)
            if rows.valid() and rows.key() == high:
                rows.prev()
        else:
            rows.seek(low)
        step = rows.prev if reverse else rows.next
        prefix_length = len(self.prefix)
        while rows.valid() and low <= (key := rows.key()) < high:
            yield key[prefix_length:], rows.value()
            step()
        raise_if_failed(rows, self._to_error)


def _within(low: bytes, high: bytes) -> ReadOptions:
    options = ReadOptions()
    options.set_iterate_lower_bound(low)
    options.set_iterate_upper_bound(high)
    return options


class Snapshot:
    """Every lane as it was at one moment, for one thread to read.

    It is one RocksDB iterator, which sees no later writes. The iterators of rocksdict's own
    snapshots do see them.
    """

    def __init__(self, db: Rdict, to_error: _ToError) -> None:
        self.rows = db.iter()
        self.to_error = to_error
        self.before_read: Callable[[], None] = lambda: None
        """Called for each seek and each row, so that a long reader can be paused or stopped."""

    def lane(self, name: str) -> KeyValueStore:
        return _SnapshotLane(self, text_key(name))


class _SnapshotLane:
    """One lane of a snapshot. All its reads share the snapshot's iterator."""

    def __init__(self, snapshot: Snapshot, prefix: bytes) -> None:
        self._snapshot = snapshot
        self._prefix = prefix

    def get(self, key: bytes) -> bytes | None:
        self._snapshot.before_read()
        rows, wanted = self._snapshot.rows, self._prefix + key
        rows.seek(wanted)
        if rows.valid():
            value: bytes | None = rows.value() if rows.key() == wanted else None
            return value
        raise_if_failed(rows, self._snapshot.to_error)
        return None

    def scan(
        self, start: bytes, stop: bytes, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        rows, before_read = self._snapshot.rows, self._snapshot.before_read
        before_read()
        low = self._prefix + start
        high = self._prefix + stop
        seek = rows.seek_for_prev if reverse else rows.seek
        step = rows.prev if reverse else rows.next
        seek(high if reverse else low)
        if reverse and rows.valid() and rows.key() == high:
            step()
        while rows.valid() and low <= (key := rows.key()) < high:
            yield key[len(self._prefix) :], rows.value()
            before_read()
            if not rows.valid() or rows.key() != key:  # another read has moved it meanwhile
                seek(key)
            if rows.valid():
                step()
        raise_if_failed(rows, self._snapshot.to_error)


def raise_if_failed(rows: RdictIter, to_error: _ToError) -> None:
    """A read error must not look like the end of the range."""
    try:
        rows.status()
    except Exception as error:
        raise to_error(error) from None
