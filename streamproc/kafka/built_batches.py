"""Record batches that are made from encoded records, without aiokafka's builder."""

import struct
from collections.abc import Iterator

import google_crc32c
from aiokafka import codec
from msgspec import Struct

from streamproc.native import kernel

# A batch's header: base offset, length, leader epoch, magic and CRC, then what the CRC covers.
_UNCHECKED = struct.Struct(">qiibI")
_CHECKED = struct.Struct(">hiqqqhii")
_LENGTH_ENDS_AT = 12
_MAGIC = 2
_GZIP = 0b1
_TRANSACTIONAL = 0b10000


class EncodedMessages(Struct, frozen=True):
    """The messages for one partition, as the kernel's bodies. They get the time of their write."""

    bodies: list[bytes]

    def packed(self, max_bytes: int) -> Iterator[tuple[int, bytes]]:
        """Each batch's number of records, and their bytes."""
        start = 0
        while start < len(self.bodies):
            count, records = kernel.pack(self.bodies, start, max_bytes)
            start += count
            yield count, records


class BuiltBatch:
    """Takes the place of aiokafka's `BatchBuilder`. aiokafka still gives it its sequence number."""

    def __init__(
        self, count: int, records: bytes, time_ms: int, *, transactional: bool, gzip: bool
    ) -> None:
        self._count = count
        self._size = _UNCHECKED.size + _CHECKED.size + len(records)
        self._records = codec.gzip_encode(records) if gzip else records
        self._time_ms = time_ms
        self._attributes = _TRANSACTIONAL * transactional | _GZIP * gzip
        self._producer = (-1, -1, -1)

    def _set_producer_state(self, producer_id: int, epoch: int, sequence: int) -> None:
        self._producer = (producer_id, epoch, sequence)

    def _build(self) -> bytes:
        times = (self._time_ms, self._time_ms)
        checked = _CHECKED.pack(
            self._attributes, self._count - 1, *times, *self._producer, self._count
        )
        crc = google_crc32c.extend(google_crc32c.value(checked), self._records)
        length = _UNCHECKED.size - _LENGTH_ENDS_AT + len(checked) + len(self._records)
        return b"".join((_UNCHECKED.pack(0, length, -1, _MAGIC, crc), checked, self._records))

    def size(self) -> int:
        """Before compression."""
        return self._size

    def record_count(self) -> int:
        return self._count

    def closed(self) -> bool:
        return True

    def close(self) -> None:
        pass
