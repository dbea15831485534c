"""One RocksDB for a process, with a key prefix for each lane."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from threading import Lock
from types import TracebackType
from typing import Self
from weakref import WeakSet

from rocksdict import (
    AccessType,
    BottommostLevelCompaction,
    CompactOptions,
    Rdict,
    WriteBatch,
    WriteOptions,
)

from streamproc.state.erasure import ERASURE
from streamproc.state.free_memory import release_free_memory
from streamproc.state.integrity import DamagedFile, LastWriteFile, check_files, holds_database
from streamproc.state.keys import after_prefix, text_key, text_parts
from streamproc.state.private import make_private_folder
from streamproc.state.rocks_errors import failure_message, is_damage
from streamproc.state.rocks_options import rocksdb_options
from streamproc.state.rocks_reads import RocksLaneStore, Snapshot, raise_if_failed
from streamproc.state.row_cache import RowCache
from streamproc.state.store import (
    CHECKPOINT_KEY,
    FORMAT_VERSION,
    NoState,
    StateDamaged,
    StateError,
    StateInUse,
)

_MIN_MEMORY_MB = 16
_FORMAT_KEY = b"\0format"  # sorts before every lane
DATABASE_FOLDER = "rocksdb"
_OWN_NAMES = (DATABASE_FOLDER, "goal-runs")  # how the entries of a state directory begin
_OPEN_ATTEMPTS = 200
_WRITTEN_BYTES_PER_RELEASE = 16 * 2**20

Changes = Mapping[bytes, bytes | None]
"""Changed rows of one lane, by key. None deletes the row."""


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
        self._path = folder / DATABASE_FOLDER
        self._read_only = read_only
        self._damage: str | None = None
        self._last_write: LastWriteFile | None = None
        self._caches: dict[str, RowCache] = {}
        self._cached_bytes = memory_mb * 1024 * 1024 // 8
        self._written_bytes = 0
        # A writer begins as a reader, since opening to write changes files even when it fails.
        reader = self._open_checked(memory_mb)
        if read_only:
            if reader is None:
                raise NoState(f"{folder} holds no state; make it with: streamproc run --state")
            self._db = reader
        else:
            del reader
            _make_folders(folder)
            self._db = self._open(AccessType.read_write(), memory_mb)
        try:
            self._check_format()
        except BaseException:
            with suppress(StateError):
                self.close()
            raise

    def require_intact(self) -> None:
        """Raise `StateDamaged` if any read has found damage, on whichever thread."""
        if self._damage:
            raise StateDamaged(self.folder, self._damage)

    def lane(self, name: str) -> RocksLaneStore:
        return RocksLaneStore(self._db, name, self._read_error)

    def cached_lane(self, name: str) -> RowCache:
        """A lane that is quicker to read again. It is only for the holder of the write lock."""
        if name not in self._caches:
            self._caches[name] = RowCache(self.lane(name))
        return self._caches[name]

    def snapshot(self) -> Snapshot:
        snapshot = Snapshot(self._db, self._read_error)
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
        raise_if_failed(rows, self._read_error)
        return names

    def is_replica(self) -> bool:
        """Whether this is a worker's directory, which is only a copy of its lanes' changelogs."""
        return any(self.lane(name).get(CHECKPOINT_KEY) for name in self.lane_names())

    def write(self, changes: Mapping[str, Changes], *, sync: bool = False) -> None:
        """Apply several lanes' changes, all or none. `sync` makes them outlast a power cut."""
        batch = WriteBatch(raw_mode=True)
        for lane, rows in changes.items():
            prefix = text_key(lane)
            for key in sorted(rows):  # RocksDB inserts faster next to its last insert
                if (value := rows[key]) is None:
                    batch.delete(prefix + key)
                else:
                    batch.put(prefix + key, value)
        self._count_written(batch.size_in_bytes())
        try:
            self._write(batch, sync=sync)
            for lane in changes.keys() & self._caches.keys():
                self._caches[lane].update(changes[lane])
        except BaseException:  # the write may or may not have happened
            self._clear_caches()
            raise
        # Full caches start afresh, so that a hit has no order of use to record.
        if sum(cache.size for cache in list(self._caches.values())) > self._cached_bytes:
            self._clear_caches()
        with suppress(OSError):  # the write has happened, whether or not it can be noted
            self._last_write = self._last_write or LastWriteFile(self._path)
            self._last_write.note(self._db.latest_sequence_number())

    def wipe(self, lane: str) -> None:
        """Delete every row of a lane."""
        batch = WriteBatch(raw_mode=True)
        batch.delete_range(text_key(lane), after_prefix(text_key(lane)))
        self._clear_caches()
        self._write(batch, sync=False)

    def close(self) -> None:
        for snapshot in list(self._snapshots):  # one that a traceback refers to would keep the lock
            del snapshot.rows
        self._snapshots.clear()
        try:
            erases = self._owes_erasure()
            if erases:
                self._erase_deleted_rows()
            self._db.close()
            if erases:  # the manifest quotes keys of the old files, until opening writes a new one
                self._open(AccessType.read_write(), _MIN_MEMORY_MB).close()
        except Exception as error:
            if not self._read_only:  # closing flushes, which a reader is refused
                raise self._error("close", error) from None
        finally:
            if self._last_write:
                self._last_write.close()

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

    def _open_checked(self, memory_mb: int) -> Rdict | None:
        """Check the files, and open them to read. None if there is no database yet.

        Another process that writes replaces files now and then. If it did so meanwhile, damage
        may be only apparent, and RocksDB may have missed a log, so this opens again. It does not
        check again: that writer did when it started, and a busy one outruns every check.
        """
        for attempt in range(_OPEN_ATTEMPTS):
            before = _file_names(self._path)
            try:
                if not holds_database(self._path):
                    return None
                if attempt == 0:
                    check_files(self._path)
                reader = self._open(AccessType.read_only(False), memory_mb)
                if not any(name.endswith(".log") for name in before - _file_names(self._path)):
                    return reader
            except (DamagedFile, StateDamaged, FileNotFoundError) as error:
                if _file_names(self._path) == before:
                    raise StateDamaged(self.folder, self._damage or str(error)) from None
                self._damage = None
        raise StateInUse(f"{self.folder} is being changed too fast to open; try again")

    def _open(self, access: AccessType, memory_mb: int) -> Rdict:
        options = rocksdb_options(memory_mb)
        try:
            # Unless its column family is named, a database that exists gets a cache of 8 MB.
            return Rdict(str(self._path), options, {"default": options}, access)
        except Exception as error:  # rocksdict raises nothing more specific
            if str(error).startswith(("IO error: While lock", "IO error: lock")):
                raise StateInUse(f"{self.folder} is in use by another streamproc process") from None
            raise self._error("open", error) from None

    def _count_written(self, size: int) -> None:
        self._written_bytes += size
        if self._written_bytes > _WRITTEN_BYTES_PER_RELEASE:
            self._written_bytes = 0
            release_free_memory()

    def _clear_caches(self) -> None:
        for cache in list(self._caches.values()):
            cache.clear()

    def _read_error(self, error: Exception) -> StateError:
        return self._error("read", error)

    def _error(self, verb: str, error: Exception) -> StateError:
        if is_damage(error):
            self._damage = str(error).strip()
            return StateDamaged(self.folder, self._damage)
        return StateError(failure_message(verb, self.folder, error))

    def _write(self, batch: WriteBatch, *, sync: bool) -> None:
        self.require_intact()
        options = WriteOptions()
        options.sync = sync
        try:
            self._db.write(batch, options)
        except Exception as error:
            raise self._error("write", error) from None

    def _owes_erasure(self) -> bool:
        if self._read_only or self._damage:
            return False
        return any(self.lane(name).get(ERASURE.prefix) for name in self.lane_names())

    def _erase_deleted_rows(self) -> None:
        """Rewrite every file. The request goes last, so that it outlasts a crash."""
        options = CompactOptions()
        options.set_bottommost_level_compaction(BottommostLevelCompaction.force())
        self._db.compact_range(None, None, options)
        self.write({name: {ERASURE.prefix: None} for name in self.lane_names()}, sync=True)

    def _check_format(self) -> None:
        """Refuse state of a newer format, and mark older state with this one before writing."""
        try:
            stored = self._db.get(_FORMAT_KEY)
        except Exception as error:
            raise self._read_error(error) from None
        if int(stored or 0) < FORMAT_VERSION and not self._read_only:
            batch = WriteBatch(raw_mode=True)
            batch.put(_FORMAT_KEY, b"%d" % FORMAT_VERSION)
            self._write(batch, sync=False)
        elif stored is not None and int(stored) > FORMAT_VERSION:
            raise StateError(
                f"{self.folder} holds state of format {int(stored)}, and this release reads up "
                f"to format {FORMAT_VERSION}; upgrade streamproc"
            )


def _make_folders(folder: Path) -> None:
    """Make the database private, and its state directory too unless that has other uses."""
    is_shared = folder.is_dir() and (
        folder.stat().st_mode & stat.S_ISVTX
        or any(not entry.name.startswith(_OWN_NAMES) for entry in folder.iterdir())
    )
    try:
        if not is_shared:
            make_private_folder(folder)
        make_private_folder(folder / DATABASE_FOLDER)
    except OSError as error:
        raise StateError(failure_message("open", folder, error)) from None


def _file_names(path: Path) -> set[str]:
    return set(os.listdir(path)) if path.is_dir() else set()
