"""What can be done with a damaged state directory: set it aside, or save its readable rows."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from more_itertools import constrained_batches
from msgspec import Struct, field
from rocksdict import AccessType, Rdict, WriteBatch

from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.times import wall_clock_ms
from streamproc.state import integrity
from streamproc.state.integrity import DamagedFile
from streamproc.state.lost_rows import LOST_ROWS, LostRows, lost_rows
from streamproc.state.private import make_private_folder
from streamproc.state.rocks import DATABASE_FOLDER, Database
from streamproc.state.rocks_errors import is_damage
from streamproc.state.rocks_options import rocksdb_options
from streamproc.state.store import StateDamaged, StateError, StateInUse
from streamproc.state.tables import State, table_of

_MEMORY_MB = 64
_BATCH_BYTES = 4 * 1024 * 1024


class Repair(Struct):
    """What a repair found, and what it saves."""

    damage: str
    rows: int = 0
    losses: list[str] = field(default_factory=list)
    """Of the latest writes. Without them the state is as it was at an earlier moment."""
    holes: list[str] = field(default_factory=list)
    """Lost rows among the others. Without them the tables may disagree with each other."""
    note: LostRows | None = None
    """What the repaired state says of this loss."""
    kept_in: Path | None = None
    """Where the damaged files are, once the repair is carried out."""


def set_aside(folder: Path) -> Path:
    """Move the database within its state directory, which then opens empty. Return its new path."""
    with _locked(folder):
        return _move_aside(folder)


def repair(folder: Path, *, apply: bool) -> Repair | None:
    """Copy the readable rows to a new database, and with `apply` use it. None if all is intact."""
    damage = _find_damage(folder)
    if damage is None:
        return None
    result = Repair(damage)
    with TemporaryDirectory(dir=folder, prefix=f"{DATABASE_FOLDER}.repair-") as name:
        scratch = Path(name)
        copy, repaired = scratch / "copy", scratch / DATABASE_FOLDER
        # Reading LOCK would release a lock that this process has on it.
        with _locked(folder):
            shutil.copytree(folder / DATABASE_FOLDER, copy, ignore=shutil.ignore_patterns("LOCK"))
            make_private_folder(repaired)
            _save_rows(copy, repaired, result)
            with Database(scratch) as database:
                if database.is_replica():
                    raise StateError(
                        f"{folder} is a worker's folder; start the worker, which sets damaged "
                        "files aside and restores its lanes from their changelogs"
                    )
                if result.losses or result.holes:
                    result.note = _note_loss(database, has_holes=bool(result.holes))
            if apply:
                result.kept_in = _move_aside(folder)
                repaired.rename(folder / DATABASE_FOLDER)
    return result


def _note_loss(database: Database, *, has_holes: bool) -> LostRows:
    graph = State(database.lane(GRAPH_LANE))
    earlier = lost_rows(graph)
    note = LostRows(wall_clock_ms(), has_holes or bool(earlier and earlier.has_holes))
    graph[LOST_ROWS].put(b"", note)
    database.write({GRAPH_LANE: graph.changes()}, sync=True)
    return note


def _find_damage(folder: Path) -> str | None:
    try:
        with Database(folder, read_only=True) as database:
            for lane in database.lane_names():
                for _ in database.lane(lane).scan(b"", b"\xff"):
                    pass
    except StateDamaged as damage:
        return damage.cause
    return None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold the lock that RocksDB takes to write."""
    with (folder / DATABASE_FOLDER / "LOCK").open("ab") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise StateInUse(f"{folder} is in use by another streamproc process") from None
        yield


def _move_aside(folder: Path) -> Path:
    kept = folder / f"{DATABASE_FOLDER}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
    (folder / DATABASE_FOLDER).rename(kept)
    make_private_folder(kept)
    return kept


def _save_rows(copy: Path, repaired: Path, result: Repair) -> None:
    expected = integrity.last_write(copy)
    source = _open_copy(copy, result)
    try:
        lost = expected - source.latest_sequence_number()
        if lost > 0:
            result.losses = [f"The last {lost:,} changes to rows, of {expected:,}."]
        target = Rdict(str(repaired), rocksdb_options(_MEMORY_MB))
        try:
            rows = _readable_rows(source, result)
            for group in constrained_batches(rows, _BATCH_BYTES, get_len=_size, strict=False):
                batch = WriteBatch(raw_mode=True)
                for key, value in group:
                    batch.put(key, value)
                target.write(batch)
                result.rows += len(group)
        finally:
            target.close()
    finally:
        with suppress(Exception):  # closing flushes, which a reader is refused
            source.close()


def _size(row: tuple[bytes, bytes]) -> int:
    return len(row[0]) + len(row[1])


def _open_copy(copy: Path, result: Repair) -> Rdict:
    """Make the copy of a damaged database one that RocksDB opens, and open it."""
    options = rocksdb_options(_MEMORY_MB)

    def open_read_only() -> Rdict:
        return Rdict(str(copy), options, {"default": options}, AccessType.read_only(False))

    if not integrity.logs_in(copy):
        result.losses.append("Any writes that were only in the missing log.")
    sequence = _sequence_in_manifest(copy)
    _cut_logs(copy, sequence, result)
    if sequence is None:
        result.losses.append("The MANIFEST, so a missing table file would go unnoticed.")
    else:
        try:
            return open_read_only()
        except Exception as error:
            if not is_damage(error):
                raise StateError(f"cannot open a copy of the state: {error}") from None
            result.holes.append(f"The rows of a table file: {result.damage}.")

    # This makes a new MANIFEST from the table files, and moves those that it cannot read.
    tables = {file.name for file in copy.glob("*.sst")}
    for manifest in copy.glob("MANIFEST-*"):
        manifest.unlink()
    (copy / "MANIFEST-000001").touch()
    try:
        Rdict.repair(str(copy), options)
        source = open_read_only()
    except Exception as error:
        raise StateError(f"the state cannot be repaired, and is unchanged: {error}") from None
    unreadable = sorted(tables & {file.name for file in copy.glob("lost/*.sst")})
    result.holes += [f"The unreadable rows of {name}." for name in unreadable]
    return source


def _sequence_in_manifest(copy: Path) -> int | None:
    """The last sequence number in the table files. None if no MANIFEST describes them all."""
    manifests = sorted(copy.glob("MANIFEST-*"))
    with suppress(DamagedFile):
        manifests = [integrity.current_manifest(copy)]
    if not manifests:
        return None
    (copy / "CURRENT").write_text(f"{manifests[-1].name}\n")
    try:
        sequence, next_file = integrity.read_manifest(manifests[-1])
    except DamagedFile:
        return None
    newer_tables = [table for table in copy.glob("*.sst") if int(table.stem) >= next_file]
    return None if newer_tables or not next_file else sequence


def _cut_logs(copy: Path, sequence: int | None, result: Repair) -> None:
    """Keep the writes before the first damage. Later ones build on those that are lost."""
    reached = 2**63 if sequence is None else sequence
    is_cut = False
    for log in integrity.logs_in(copy):
        intact_bytes = 0
        try:
            if not is_cut:
                for end, after in integrity.follow_log(log, reached):
                    intact_bytes, reached = end, after
        except DamagedFile:
            is_cut = True
        if lost := log.stat().st_size - intact_bytes:
            result.losses.append(f"The writes in the last {lost:,} bytes of {log.name}.")
            with log.open("r+b") as file:
                file.truncate(intact_bytes)


def _readable_rows(source: Rdict, result: Repair) -> Iterator[tuple[bytes, bytes]]:
    """The rows before the first damaged block of a table file, and those after the last."""
    rows = source.iter()
    before = after = b""
    rows.seek_to_first()
    while rows.valid():
        before = rows.key()
        yield before, rows.value()
        rows.next()
    try:
        rows.status()
    except Exception:
        rows = source.iter()
        rows.seek_to_last()
        while rows.valid() and rows.key() > before:
            after = rows.key()
            yield after, rows.value()
            rows.prev()
        result.holes.append(
            f"The rows from {_place(before) or 'the start'} to {_place(after) or 'the end'}."
        )


def _place(key: bytes) -> str:
    lane, _, row = key.partition(b"\0")
    return f'the table "{table_of(row)}" of the lane {lane.decode()}' if lane else ""
