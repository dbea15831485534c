"""Every private name of aiokafka that we rely on. Importing this module applies the patches."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import aiokafka.client
import aiokafka.consumer.fetcher
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, codec
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaError
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import DefaultRecordBatch, _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords

from streamproc.config.settings import MIB
from streamproc.model.records import EscapedName, Headers, Record
from streamproc.model.times import wall_clock_ms

OutgoingMessage = tuple[bytes | None, bytes | None, Headers, int | None]
"""A message to write: key, value, headers and timestamp. With no timestamp it gets the time now."""

_MAX_EXPANDED_BYTES = 16 * MIB  # of one fetch; the rest of it is fetched again

# The layout of a record batch.
_MAGIC_AT = 16
_CODEC_AT = 22
_CODEC_MASK = 0b111
_HEADER_BYTES = 61
_GZIP = 1
_DECODERS = {
    _GZIP: codec.gzip_decode,
    2: codec.snappy_decode,
    3: codec.lz4_decode,
    4: codec.zstd_decode,
}

_stock_contains_abort_marker = PartitionRecords._contains_abort_marker


def _contains_abort_marker(self: Any, batch: Any) -> bool:
    """Compaction can leave a control batch empty, and stock aiokafka never gets past one."""
    try:
        return bool(_stock_contains_abort_marker(self, batch))
    except KafkaError:
        return False


PartitionRecords._contains_abort_marker = _contains_abort_marker


def as_own_records(value: bytes) -> bytes:
    """A marker: with this as `value_deserializer`, a consumer returns our cheaper `Record`s."""
    return value


_stock_consumer_record = PartitionRecords._consumer_record


def _consumer_record(self: Any, at: TopicPartition, record: Any) -> Any:
    if self._value_deserializer is not as_own_records:
        return _stock_consumer_record(self, at, record)
    key, value = record.key, record.value
    return Record(at[0], at[1], record.offset, record.timestamp, key, value, record.headers)


PartitionRecords._consumer_record = _consumer_record
PartitionRecords.__iter__ = lambda self: self._records_iterator or iter(())

# A fetch that is not read to its end is otherwise a cycle, and a megabyte waits for the collector.
_stock_unpack_records = PartitionRecords._unpack_records
PartitionRecords._unpack_records = lambda self: _stock_unpack_records(weakref.proxy(self))


def record_batches(
    producer: AIOKafkaProducer, messages: Iterable[OutgoingMessage]
) -> Iterator[Any]:
    """Pack messages into record batches as `BatchBuilder.append` would, at half its cost."""
    now_ms = wall_clock_ms()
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


class _Escaping(bytearray):
    """A buffer for aiokafka's Python parser, which escapes a header name that is not UTF-8."""

    def __getitem__(self, at: Any) -> Any:
        found = super().__getitem__(at)
        return _Escaping(found) if isinstance(at, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        try:
            return super().decode(encoding, errors)
        except UnicodeDecodeError:
            return EscapedName(super().decode(encoding, "backslashreplace"))


class _Batch:
    """A record batch that is parsed again, slowly, if the compiled parser fails on a name."""

    def __init__(self, stock: Any, data: memoryview, on_expand: Callable[[int], None]) -> None:
        self._stock = stock
        self._data = data
        self._on_expand = on_expand

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    def __iter__(self) -> Iterator[Any]:
        try:
            return iter(list(self.decompressed()))
        except UnicodeDecodeError:
            batch = iter(_DefaultRecordBatchPy(self._data))  # which decompresses it
            batch._buffer = _Escaping(batch._buffer)
            return iter(list(batch))

    def decompressed(self) -> Any:
        """The stock batch would decompress itself, but not tell to what size."""
        data = self._data
        decode = _DECODERS.get(data[_CODEC_AT] & _CODEC_MASK) if data[_MAGIC_AT] == 2 else None
        if decode is None:
            return self._stock
        header = bytearray(data[:_HEADER_BYTES])
        header[_CODEC_AT] &= ~_CODEC_MASK
        records = decode(bytes(data[_HEADER_BYTES:]))
        self._on_expand(len(records))
        return DefaultRecordBatch(b"".join((header, records)))


class _Batches:
    """The batches of one fetch. Each begins with an offset of 8 bytes and a length of 4."""

    def __init__(self, data: bytes) -> None:
        self._stock = MemoryRecords(data)
        self._rest = memoryview(data)
        self._expanded_bytes = 0
        self.size_in_bytes = self._stock.size_in_bytes

    def has_next(self) -> bool:
        return self._expanded_bytes < _MAX_EXPANDED_BYTES and self._stock.has_next()

    def count_expanded(self, size: int) -> None:
        self._expanded_bytes += size

    def next_batch(self) -> Any:
        batch = self._stock.next_batch()
        size = 12 + int.from_bytes(self._rest[8:12])
        data, self._rest = self._rest[:size], self._rest[size:]
        return batch if batch.is_control_batch else _Batch(batch, data, self.count_expanded)


aiokafka.consumer.fetcher.MemoryRecords = _Batches


def rejoin(member: AIOKafkaConsumer) -> None:
    """Make a group member start a rebalance. Call it on the member's event loop."""
    member._coordinator.request_rejoin()


def can_rejoin(member: AIOKafkaConsumer) -> bool:
    """False once an error that aiokafka did not expect has ended its membership for good."""
    return not member._coordinator._coordination_task.done()


def never_create_topics() -> None:
    """Stop metadata requests from creating topics, as they can for one that was deleted.

    This applies to every client in the process, so it is for a worker and not for a library.
    """
    aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


async def describe_without_creating(admin: AIOKafkaAdminClient, topics: list[str]) -> Any:
    """Fetch topics' metadata. `describe_topics` makes some brokers create a missing topic."""
    response = await admin._send_request(MetadataRequest(topics, allow_auto_topic_creation=False))
    return response.to_object()
