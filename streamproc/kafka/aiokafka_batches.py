"""Building the record batches that a producer sends, with the private names of aiokafka's."""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import google_crc32c
from aiokafka import AIOKafkaProducer, codec
from aiokafka.protocol.produce import ProduceRequest
from msgspec import Struct

from streamproc.model.records import MAX_MESSAGE_BYTES, Headers
from streamproc.model.times import wall_clock_ms
from streamproc.native import kernel

OutgoingMessage = tuple[bytes | None, bytes | None, Headers, int | None]
"""A message to write: key, value, headers and timestamp. With no timestamp it gets the time now."""

_BUILT_BATCH_BYTES = MAX_MESSAGE_BYTES - 1000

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


class _BuiltBatch:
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

    def _build(self) -> tuple[bytes, ...]:
        """In parts, which our `Connection` joins with the rest of the request."""
        times = (self._time_ms, self._time_ms)
        checked = _CHECKED.pack(
            self._attributes, self._count - 1, *times, *self._producer, self._count
        )
        crc = google_crc32c.extend(google_crc32c.value(checked), self._records)
        length = _UNCHECKED.size - _LENGTH_ENDS_AT + len(checked) + len(self._records)
        return _UNCHECKED.pack(0, length, -1, _MAGIC, crc), checked, self._records

    def size(self) -> int:
        """Before compression."""
        return self._size

    def record_count(self) -> int:
        return self._count

    def closed(self) -> bool:
        return True

    def close(self) -> None:
        pass


def record_batches(
    producer: AIOKafkaProducer, messages: Iterable[OutgoingMessage] | EncodedMessages
) -> Iterator[Any]:
    """Pack messages into record batches as `BatchBuilder.append` would, at half its cost."""
    now_ms = wall_clock_ms()
    if isinstance(messages, EncodedMessages):
        yield from _built_batches(producer, messages, now_ms)
        return
    batch = producer.create_batch()
    count = 0
    append = batch._builder.append
    for key, value, headers, time_ms in messages:
        # A full batch returns None, and the message then goes into a new one.
        while append(count, now_ms if time_ms is None else time_ms, key, value, [*headers]) is None:
            batch._relative_offset = count
            yield batch
            batch = producer.create_batch()
            count = 0
            append = batch._builder.append
        count += 1
    if count:
        batch._relative_offset = count
        yield batch


def _built_batches(
    producer: AIOKafkaProducer, messages: EncodedMessages, now_ms: int
) -> Iterator[_BuiltBatch]:
    transactional = producer._txn_manager.transactional_id is not None
    for count, records in messages.packed(_BUILT_BATCH_BYTES):
        gzip = producer._message_accumulator._compression_type == _GZIP
        yield _BuiltBatch(count, records, now_ms, transactional=transactional, gzip=gzip)


def use_gzip(producer: AIOKafkaProducer, wanted: bool) -> None:
    """Compress the record batches that are begun from now on, or stop doing so."""
    producer._message_accumulator._compression_type = _GZIP if wanted else 0


def watch_throttling(producer: AIOKafkaProducer, on_delay: Callable[[float], None]) -> None:
    """Report the seconds for which a broker delays a producer, which aiokafka ignores."""
    stock_send = producer.client.send

    async def send(node_id: int, request: Any, **options: Any) -> Any:
        response = await stock_send(node_id, request, **options)
        if isinstance(request, ProduceRequest) and response.throttle_time_ms:
            on_delay(response.throttle_time_ms / 1000)
        return response

    producer.client.send = send
