"""The format of a backup file.

Inside gzip come a signature, the format's version, and then frames, each a length and MessagePack:
the header, batches of rows, and a nil that ends the file.
"""

import gzip
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from more_itertools import constrained_batches
from msgspec import DecodeError, Struct, msgpack

from streamproc.operations.lanes.folder import row_bytes
from streamproc.state.offsets import LanePosition
from streamproc.state.rocks import Database
from streamproc.state.store import FORMAT_VERSION, StateError

_SIGNATURE = b"streamproc state\n"
_NUMBER_BYTES = 4
_BATCH_BYTES = 1024 * 1024
_MAX_FRAME_BYTES = 64 * _BATCH_BYTES  # a damaged length must not exhaust memory


class BackupHeader(Struct, frozen=True):
    """What a backup was made of, and when. It is stored by field name."""

    name: str
    from_fleet: bool
    time_ms: int
    lanes: dict[str, LanePosition | None]
    """Each lane's input offset. Jobs and graph lanes have none, as no input waits for them."""
    old_items: int = 0
    """How many items of sinks are left out, because their names have credentials."""


class _RowBatch(Struct, frozen=True, array_like=True):
    lane: str
    rows: list[tuple[bytes, bytes]]


@contextmanager
def atomic_backup_file(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that only its owner can read, and that gets its name once it is on disk.

    It replaces only an empty file or an earlier backup.
    """
    path = path.resolve()
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise StateError(f"cannot write {path}: name a regular file in a folder that exists")
    if path.exists() and path.stat().st_size and not _is_a_backup(path):
        raise StateError(f"{path} exists and is no export, so it is left alone; give another name")
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
        try:
            yield file
            file.flush()
            os.fsync(file.fileno())
            os.replace(file.name, path)
        finally:
            Path(file.name).unlink(missing_ok=True)


def _is_a_backup(path: Path) -> bool:
    try:
        with gzip.open(path) as stream:
            return stream.read(len(_SIGNATURE)) == _SIGNATURE
    except (OSError, EOFError, zlib.error):
        return False


def write_backup(
    file: IO[bytes],
    header: BackupHeader,
    lanes: Iterable[tuple[str, Iterable[tuple[bytes, bytes]]]],
) -> int:
    """Write the header and each lane's rows, and return the number of rows."""
    count = 0
    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file) as stream:
        stream.write(_SIGNATURE + FORMAT_VERSION.to_bytes(_NUMBER_BYTES))
        _write_frame(stream, header)
        for lane, rows in lanes:
            for batch in constrained_batches(rows, _BATCH_BYTES, get_len=row_bytes, strict=False):
                _write_frame(stream, _RowBatch(lane, list(batch)))
                count += len(batch)
        _write_frame(stream, None)
    return count


def load_backup(path: Path, database: Database) -> BackupHeader:
    """Copy all rows into a temporary database. Trust none of them until this has returned."""
    return read_backup(path, lambda lane, rows: database.write({lane: dict(rows)}))


def read_backup(path: Path, take: Callable[[str, list[tuple[bytes, bytes]]], None]) -> BackupHeader:
    """Pass on each batch of rows with its lane. Raises `StateError` unless the file is whole."""
    damaged = f"{path} is truncated or damaged, and nothing was changed"
    foreign = f"{path} was not written by `streamproc state export`"
    signed = False
    try:
        with gzip.GzipFile(path) as stream:
            signed = stream.read(len(_SIGNATURE)) == _SIGNATURE
            if not signed:
                raise StateError(foreign)
            version = _read_number(stream)
            if version > FORMAT_VERSION:
                raise StateError(
                    f"{path} holds state of format {version}, and this release reads up to "
                    f"format {FORMAT_VERSION}; upgrade streamproc"
                )
            header = msgpack.decode(_read_frame(stream), type=BackupHeader)
            decoder = msgpack.Decoder(_RowBatch | None)
            while batch := decoder.decode(_read_frame(stream)):
                take(batch.lane, batch.rows)
            if stream.read(1):  # reading to the end is what checks gzip's checksum
                raise StateError(damaged)
    except gzip.BadGzipFile:
        raise StateError(damaged if signed else foreign) from None
    except (EOFError, zlib.error, DecodeError, UnicodeDecodeError):
        raise StateError(damaged) from None
    return header


def _write_frame(stream: gzip.GzipFile, value: object) -> None:
    encoded = msgpack.encode(value)
    stream.write(len(encoded).to_bytes(_NUMBER_BYTES) + encoded)


def _read_number(stream: gzip.GzipFile) -> int:
    return int.from_bytes(stream.read(_NUMBER_BYTES))


def _read_frame(stream: gzip.GzipFile) -> bytes:
    return stream.read(min(_read_number(stream), _MAX_FRAME_BYTES))
