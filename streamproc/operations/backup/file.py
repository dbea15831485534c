"""The file of an export: gzip over a signature, a header, runs of rows, and an end mark."""

import gzip
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from msgspec import DecodeError, Struct, msgpack

from streamproc.state.offsets import LanePosition
from streamproc.state.rocks import Database
from streamproc.state.store import FORMAT_VERSION, StateError

_SIGNATURE = b"streamproc state\n"
_NUMBER_BYTES = 4
_RUN_BYTES = 1024 * 1024
_MOST_FRAME_BYTES = 64 * _RUN_BYTES  # a damaged length must not exhaust memory


class Header(Struct, frozen=True):
    name: str
    from_fleet: bool
    time_ms: int
    lanes: dict[str, LanePosition | None]
    """Jobs and graph lanes have no position: nothing waits for them."""


class _Run(Struct, frozen=True, array_like=True):
    lane: str
    rows: list[tuple[bytes, bytes]]


@contextmanager
def whole_or_absent(path: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, and that gets its name once it is on disk."""
    path = path.resolve()
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise StateError(f"cannot write {path}: name a regular file in a folder that exists")
    if path.exists() and path.stat().st_size and not _is_an_export(path):
        raise StateError(f"{path} exists and is no export, so it is left alone; give another name")
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
        try:
            yield file
            file.flush()
            os.fsync(file.fileno())
            os.replace(file.name, path)
        finally:
            Path(file.name).unlink(missing_ok=True)


def _is_an_export(path: Path) -> bool:
    try:
        with gzip.open(path) as stream:
            return stream.read(len(_SIGNATURE)) == _SIGNATURE
    except (OSError, EOFError, zlib.error):
        return False


def write_backup(
    file: IO[bytes], header: Header, lanes: Iterable[tuple[str, Iterable[tuple[bytes, bytes]]]]
) -> int:
    """Gives the number of rows."""
    count = 0
    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file) as stream:
        stream.write(_SIGNATURE + FORMAT_VERSION.to_bytes(_NUMBER_BYTES))
        _write_frame(stream, header)
        for lane, rows in lanes:
            for run in _runs(rows):
                _write_frame(stream, _Run(lane, run))
                count += len(run)
        _write_frame(stream, None)
    return count


def load_backup(path: Path, database: Database) -> Header:
    """Copy all rows into a scratch database. Trust none of them until this has returned."""
    damaged = f"{path} is truncated or damaged, and nothing was changed"
    foreign = f"{path} was not written by `streamproc state export`"
    signed = False
    try:
        with gzip.GzipFile(path) as stream:
            if not (signed := stream.read(len(_SIGNATURE)) == _SIGNATURE):
                raise StateError(foreign)
            if (version := _read_number(stream)) > FORMAT_VERSION:
                raise StateError(
                    f"{path} holds state of format {version}, and this release reads up to "
                    f"format {FORMAT_VERSION}; upgrade streamproc"
                )
            header = msgpack.decode(_read_frame(stream), type=Header)
            decoder = msgpack.Decoder(_Run | None)
            while run := decoder.decode(_read_frame(stream)):
                database.write({run.lane: dict(run.rows)})
            if stream.read(1):  # reading to the end is what checks gzip's checksum
                raise StateError(damaged)
    except gzip.BadGzipFile:
        raise StateError(damaged if signed else foreign) from None
    except (EOFError, zlib.error, DecodeError, UnicodeDecodeError):
        raise StateError(damaged) from None
    return header


def _runs(rows: Iterable[tuple[bytes, bytes]]) -> Iterator[list[tuple[bytes, bytes]]]:
    run, size = [], 0
    for key, value in rows:
        run.append((key, value))
        if (size := size + len(key) + len(value)) >= _RUN_BYTES:
            yield run
            run, size = [], 0
    if run:
        yield run


def _write_frame(stream: gzip.GzipFile, value: object) -> None:
    encoded = msgpack.encode(value)
    stream.write(len(encoded).to_bytes(_NUMBER_BYTES) + encoded)


def _read_number(stream: gzip.GzipFile) -> int:
    return int.from_bytes(stream.read(_NUMBER_BYTES))


def _read_frame(stream: gzip.GzipFile) -> bytes:
    return stream.read(min(_read_number(stream), _MOST_FRAME_BYTES))
