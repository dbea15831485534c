"""Checks that a database's files hold every write, before RocksDB opens them.

By itself RocksDB stops without an error at a damaged record of a log, overlooks a missing log, and
takes a folder without CURRENT for a new database. It then deletes the files that it did not use.
It does check its table files, as it reads them.
"""

import os
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from streamproc.state.log_file import DamagedRecord, read_records
from streamproc.state.private import private_opener

LAST_WRITE_FILE = "LAST-WRITE"

_NUMBER = struct.Struct("<Q")
_CHECKSUM_BYTES = 4
_BATCH_HEADER = struct.Struct("<QI")  # the sequence number of its first change, and their count

# The tags of a MANIFEST record's leading fields. Each has one number, but the comparator a text.
_COMPARATOR, _NEXT_FILE, _LAST_SEQUENCE = 1, 3, 4
_NUMBER_TAGS = {2, _NEXT_FILE, _LAST_SEQUENCE, 9, 10, 203}


class DamagedFile(Exception):
    """Names a file of the database, and says what is wrong with it."""


class LastWriteFile:
    """Notes the sequence number of each finished write, to tell a log cut short from a torn one.

    It does not wait for the disk: a number that is too low only makes the check less strict.
    """

    def __init__(self, path: Path) -> None:
        self._file = open(path / LAST_WRITE_FILE, "wb", 0, opener=_keeping_content)  # noqa: SIM115

    def note(self, sequence: int) -> None:
        number = _NUMBER.pack(sequence)
        os.pwrite(self._file.fileno(), number + zlib.crc32(number).to_bytes(_CHECKSUM_BYTES), 0)

    def close(self) -> None:
        self._file.close()


def _keeping_content(path: str, flags: int) -> int:
    return private_opener(path, flags & ~os.O_TRUNC)


def last_write(path: Path) -> int:
    """The sequence number that `LastWriteFile` noted, or 0 if that is not known."""
    file = path / LAST_WRITE_FILE
    content = file.read_bytes() if file.exists() else b""
    number, checksum = content[: _NUMBER.size], content[_NUMBER.size :]
    is_whole = checksum == zlib.crc32(number).to_bytes(_CHECKSUM_BYTES)
    return _NUMBER.unpack(number)[0] if is_whole else 0


def logs_in(path: Path) -> list[Path]:
    """The write-ahead logs, oldest first."""
    return sorted((f for f in path.glob("*.log") if f.stem.isdecimal()), key=lambda f: int(f.stem))


def holds_database(path: Path) -> bool:
    """False if the folder is missing, or has only what an interrupted creation leaves."""
    later_files = (
        file for name in ("OPTIONS-*[0-9]", "*.sst", LAST_WRITE_FILE) for file in path.glob(name)
    )
    return any(later_files) or any(log.stat().st_size for log in logs_in(path))


def check_files(path: Path) -> None:
    """Raise `DamagedFile` unless the tables and logs together have every write. It only reads."""
    expected = last_write(path)  # first, since another process may be writing
    manifest = current_manifest(path)
    sequence, next_file = read_manifest(manifest)
    logs = logs_in(path)
    if not logs:
        raise DamagedFile(f"the write-ahead log ({path / '*.log'}) is missing")
    if int(logs[0].stem) >= next_file and any(path.glob("*.sst")):
        raise DamagedFile(f"{manifest} has lost its end, or the log before {logs[0]} is missing")
    for log in logs:
        for _, reached in follow_log(log, sequence):
            sequence = reached
    if sequence < expected:
        raise DamagedFile(f"{logs[-1]} or {manifest} has lost its end, or a later log is missing")


def current_manifest(path: Path) -> Path:
    current = path / "CURRENT"
    if not current.exists():
        raise DamagedFile(f"{current} is missing")
    name = current.read_text("ascii", errors="replace")
    if not re.fullmatch(r"MANIFEST-[0-9]+\n", name):
        raise DamagedFile(f"{current} names no MANIFEST")
    manifest = path / name.strip()
    if not manifest.exists():
        raise DamagedFile(f"{manifest}, which {current} names, is missing")
    return manifest


def read_manifest(manifest: Path) -> tuple[int, int]:
    """The last sequence number in the table files, and the first file number not yet used."""
    fields = {_LAST_SEQUENCE: 0, _NEXT_FILE: 0}
    for _, record in _records(manifest):
        content = iter(record)
        while (tag := _read_varint(content)) in _NUMBER_TAGS or tag == _COMPARATOR:
            number = _read_varint(content)
            if tag == _COMPARATOR:
                for _ in range(number):
                    next(content)
            elif tag in fields:
                fields[tag] = max(fields[tag], number)
    return fields[_LAST_SEQUENCE], fields[_NEXT_FILE]


def follow_log(log: Path, sequence: int) -> Iterator[tuple[int, int]]:
    """For each write after `sequence`, its end in the log and the sequence number then reached."""
    for end, record in _records(log):
        first, count = _BATCH_HEADER.unpack_from(record)
        if first > sequence + 1:
            raise DamagedFile(f"the log before {log} is missing or has lost its end")
        sequence = max(sequence, first + count - 1)
        yield end, sequence


def _records(file: Path) -> Iterator[tuple[int, bytes]]:
    try:
        yield from read_records(file)
    except DamagedRecord as damage:
        raise DamagedFile(f"{file} {damage}") from None


def _read_varint(content: Iterator[int]) -> int:
    """0 at the end of the content."""
    number = 0
    for index, byte in enumerate(content):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            break
    return number
