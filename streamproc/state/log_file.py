"""Reads RocksDB's log format, which both its write-ahead logs and its MANIFEST have.

A file is a series of blocks. A record is one or more fragments, none of which crosses a block.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import google_crc32c

_BLOCK_BYTES = 32 * 1024
_SECTOR_BYTES = 512
_HEADER = struct.Struct("<IHB")  # checksum, length, kind
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4
_CHECKSUM_MASK = 0xA282EAD8


class DamagedRecord(Exception):
    """A record that was written whole has changed since."""

    def __init__(self, offset: int) -> None:
        super().__init__(f"has a damaged record at byte {offset:,}")


def read_records(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each record, after the offset at which it ends. A torn last write is left out."""
    with path.open("rb") as file:
        fragments: list[bytes] = []
        for end, kind, data in _read_fragments(file):
            if kind in (_WHOLE, _FIRST):
                fragments = []
            fragments.append(data)
            if kind in (_WHOLE, _LAST):
                yield end, b"".join(fragments)


def _read_fragments(file: BinaryIO) -> Iterator[tuple[int, int, bytes]]:
    block_start = 0
    while block := file.read(_BLOCK_BYTES):
        start = 0
        while len(block) - start >= _HEADER.size:
            checksum, length, kind = _HEADER.unpack_from(block, start)
            end = start + _HEADER.size + length
            if end > len(block) or _checksum(block, start, length) != checksum:
                if _is_torn(file, block, start):
                    return
                raise DamagedRecord(block_start + start)
            yield block_start + end, kind, block[start + _HEADER.size : end]
            start = end
        if len(block) < _BLOCK_BYTES:
            return  # what a writer appends meanwhile would not begin at a block
        block_start += _BLOCK_BYTES


def _checksum(block: bytes, start: int, length: int) -> int:
    """Of the kind and data of the fragment at `start`, masked as RocksDB stores it."""
    data_start = start + _HEADER.size
    crc: int = google_crc32c.value(block[data_start - 1 : data_start + length])
    return ((crc >> 15 | crc << 17) + _CHECKSUM_MASK) & 0xFFFFFFFF


def _is_torn(file: BinaryIO, block: bytes, start: int) -> bool:
    """Whether a fragment that fails its checksum is the start of a write that never finished."""
    checksum, length, kind = _HEADER.unpack_from(block, start)
    end = start + _HEADER.size + length
    if end > _BLOCK_BYTES or kind > _LAST:
        return False
    if end > len(block):
        # A changed length also points beyond the file's end, but the true one fits the checksum.
        lengths = (
            n for byte in range(256) for n in (length & 0xFF00 | byte, length & 0xFF | byte << 8)
        )
        return all(_checksum(block, start, n) != checksum for n in lengths)
    # After a power cut, a file can end in sectors that were never written.
    last_sector = max(start, (end - 1) // _SECTOR_BYTES * _SECTOR_BYTES)
    return not any(block[last_sector:]) and not any(
        map(any, iter(lambda: file.read(_BLOCK_BYTES), b""))
    )
