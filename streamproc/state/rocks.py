"""One RocksDB for a process, with a key prefix for each lane."""

import errno
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from threading import Lock
from types import TracebackType
from typing import Self, cast
from weakref import WeakSet

from rocksdict import (
    AccessType,
    BlockBasedIndexType,
    BlockBasedOptions,
    Cache,
    DBCompressionType,
    Options,
    Rdict,
    ReadOptions,
    WriteBatch,
    WriteOptions,
)

from streamproc.state.keys import after_prefix, text_key, text_parts
from streamproc.state.store import (
    CHECKPOINT_KEY,
    FORMAT_VERSION,
    KeyValueStore,
    NoState,
    StateError,
    StateInUse,
)

_FORMAT_KEY = b"\0format"  # sorts before every lane
_DATABASE_FOLDER = "rocksdb"

Changes = Mapping[bytes, bytes | None]
"""Changed rows of one lane, by key. None deletes the row."""


class RocksLaneStore:
    """One lane's committed rows in the database, as a `KeyValueStore`."""

    def __init__(self, db: Rdict, name: str) -> None:
        self.name = name
        self.prefix = text_key(name)
        self._db = db

    def get(self, key: bytes) -> bytes | None:
        return cast(bytes | None, self._db.get(self.prefix + key))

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
        rows.status()  # a read error must not look like the end of the range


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

    def __init__(self, db: Rdict) -> None:
        self.rows = db.iter()

    def lane(self, name: str) -> KeyValueStore:
        return _SnapshotLane(self, text_key(name))


class _SnapshotLane:
    """One lane of a snapshot. All its reads share the snapshot's iterator."""

    def __init__(self, snapshot: Snapshot, prefix: bytes) -> None:
        self._snapshot = snapshot
        self._prefix = prefix

    def get(self, key: bytes) -> bytes | None:
        return next((value for _, value in self.scan(key, key + b"\0")), None)

    def scan(
        self, start: bytes, stop: bytes, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        rows = self._snapshot.rows
        low = self._prefix + start
        high = self._prefix + stop
        seek = rows.seek_for_prev if reverse else rows.seek
        step = rows.prev if reverse else rows.next
        seek(high if reverse else low)
        if reverse and rows.valid() and rows.key() == high:
            step()
        while rows.valid() and low <= (key := rows.key()) < high:
            yield key[len(self._prefix) :], rows.value()
            if not rows.valid() or rows.key() != key:  # another read has moved it meanwhile
                seek(key)
            step()
        rows.status()


class Database:
    """The RocksDB in a state directory. It has the rows of every lane that the process runs."""

    def __init__(self, folder: Path, *, read_only: bool = False, memory_mb: int = 256) -> None:
        """Open the state in a directory, creating it unless `read_only`.

        A reader sees the state as it was at this moment, also while another process writes.
        """
        self.folder = folder
        self._snapshots: WeakSet[Snapshot] = WeakSet()
        self.write_lock = Lock()
        """The write lock. Where two threads write, each takes it from first read to commit."""
        path = folder / _DATABASE_FOLDER
        if read_only and not path.is_dir():
            raise NoState(f"{folder} holds no state; make it with: streamproc run --state")
        access = AccessType.read_only(False) if read_only else AccessType.read_write()
        options = _options(memory_mb)
        try:
            # Unless its column family is named, a database that exists gets a cache of 8 MB.
            self._db = Rdict(str(path), options, {"default": options}, access)
        except Exception as error:  # rocksdict raises nothing more specific
            if "lock" in str(error).lower().replace("block", ""):
                raise StateInUse(f"{folder} is in use by another streamproc process") from None
            raise StateError(_failure("open", folder, error)) from None
        self._read_only = read_only
        self._check_format()

    def lane(self, name: str) -> RocksLaneStore:
        return RocksLaneStore(self._db, name)

    def snapshot(self) -> Snapshot:
        snapshot = Snapshot(self._db)
        self._snapshots.add(snapshot)
        return snapshot

    def lane_names(self) -> list[str]:
        """The lanes that have rows, found with one seek each."""
        names = []
        rows = self._db.iter()
        rows.seek(after_prefix(_FORMAT_KEY))
        while rows.valid():
            prefix = rows.key().partition(b"\0")[0] + b"\0"
            names += text_parts(prefix)
            rows.seek(after_prefix(prefix))
        return names

    def is_replica(self) -> bool:
        """Whether this is a worker's directory, which is only a copy of its lanes' changelogs."""
        return any(self.lane(name).get(CHECKPOINT_KEY) for name in self.lane_names())

    def write(self, changes: Mapping[str, Changes], *, sync: bool = False) -> None:
        """Apply several lanes' changes, all or none. `sync` makes them outlast a power cut."""
        batch = WriteBatch(raw_mode=True)
        for lane, rows in changes.items():
            prefix = text_key(lane)
            for key, value in rows.items():
                if value is None:
                    batch.delete(prefix + key)
                else:
                    batch.put(prefix + key, value)
        self._write(batch, sync=sync)

    def wipe(self, lane: str) -> None:
        """Delete every row of a lane."""
        batch = WriteBatch(raw_mode=True)
        batch.delete_range(text_key(lane), after_prefix(text_key(lane)))
        self._write(batch, sync=False)

    def close(self) -> None:
        for snapshot in list(self._snapshots):  # one that a traceback refers to would keep the lock
            del snapshot.rows
        self._snapshots.clear()
        try:
            self._db.close()
        except Exception as error:
            if not self._read_only:  # closing flushes, which a reader is refused
                raise StateError(_failure("close", self.folder, error)) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        try:
            self.close()
        except StateError:
            if error is None:  # after a failed write, closing fails too, and says less
                raise

    def _write(self, batch: WriteBatch, *, sync: bool) -> None:
        options = WriteOptions()
        options.sync = sync
        try:
            self._db.write(batch, options)
        except Exception as error:
            raise StateError(_failure("write", self.folder, error)) from None

    def _check_format(self) -> None:
        """Refuse state of a newer format, and mark older state with this one before writing."""
        stored = self._db.get(_FORMAT_KEY)
        if int(stored or 0) < FORMAT_VERSION and not self._read_only:
            batch = WriteBatch(raw_mode=True)
            batch.put(_FORMAT_KEY, b"%d" % FORMAT_VERSION)
            self._write(batch, sync=False)
        elif stored is not None and int(stored) > FORMAT_VERSION:
            self.close()
            raise StateError(
                f"{self.folder} holds state of format {int(stored)}, and this release reads up "
                f"to format {FORMAT_VERSION}; upgrade streamproc"
            )


def _failure(verb: str, folder: Path, error: Exception) -> str:
    message = f"cannot {verb} the state in {folder}"
    if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
        return (
            f"{message}: there is no room on its disk ({error}). Free some space, or move the "
            "folder to a larger disk, and start again; nothing that was committed is lost"
        )
    return f"{message}: {error}"


def _options(memory_mb: int) -> Options:
    """Half of the memory caches blocks, and half takes writes."""
    memory = memory_mb * 1024 * 1024
    blocks = BlockBasedOptions()
    blocks.set_block_cache(Cache(memory // 2))
    blocks.set_cache_index_and_filter_blocks(True)
    blocks.set_pin_l0_filter_and_index_blocks_in_cache(True)
    blocks.set_bloom_filter(10, block_based=False)  # most reads ask for a run that is new
    # In parts, since a whole index or filter that does not fit the cache is read for each key.
    blocks.set_index_type(BlockBasedIndexType.two_level_index_search())
    blocks.set_partition_filters(True)
    options = Options(raw_mode=True)
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_memtable_whole_key_filtering(True)
    options.set_block_based_table_factory(blocks)
    options.set_write_buffer_size(memory // 4)
    options.set_max_write_buffer_number(2)
    options.set_compression_type(DBCompressionType.lz4())
    options.set_keep_log_file_num(2)
    return options
