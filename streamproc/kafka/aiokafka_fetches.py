"""The private names of aiokafka's fetcher that we rely on. Importing this applies the patches."""

import struct
import weakref
from collections.abc import Iterator
from typing import Any

import aiokafka.client
import aiokafka.consumer.fetcher
import google_crc32c
from aiokafka import AIOKafkaConsumer, TopicPartition, codec
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaError
from aiokafka.record.default_records import DefaultRecordBatch, _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords

from streamproc.config.settings import MIB
from streamproc.model.record_batches import RecordBatch
from streamproc.model.records import EscapedName, Record

_MAX_EXPANDED_BYTES = 16 * MIB  # of one fetch; the rest of it is fetched again

# The layout of a record batch.
_MAGIC_AT = 16
_CRC_AT = 17
_CODEC_AT = 22
_CODEC_MASK = 0b111
_LOG_APPEND_TIME = 0b1000
_HEADER = struct.Struct(">q13xh4xqq14xi")  # base offset, attributes, first and latest time, count
_DECODERS = {
    1: codec.gzip_decode,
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


class WholeBatches:
    """The same for `RecordBatch`es. Batches of Kafka's older formats still come as `Record`s."""

    max_expanded_bytes = _MAX_EXPANDED_BYTES


_stock_consumer_record = PartitionRecords._consumer_record


def _consumer_record(self: Any, at: TopicPartition, record: Any) -> Any:
    if type(record) is _Batch:
        return record.whole(self.next_fetch_offset)
    if self._value_deserializer is not as_own_records and not self._records.gives_whole_batches:
        return _stock_consumer_record(self, at, record)
    key, value = record.key, record.value
    return Record(at[0], at[1], record.offset, record.timestamp, key, value, record.headers)


PartitionRecords._consumer_record = _consumer_record
PartitionRecords.__iter__ = lambda self: self._records_iterator or iter(())

_stock_unpack_records = PartitionRecords._unpack_records


def _unpack_records(self: Any) -> Iterator[Any]:
    if isinstance(self._value_deserializer, WholeBatches):
        self._records.gives_whole_batches = True
        self._records.max_expanded_bytes = self._value_deserializer.max_expanded_bytes
    # A fetch that is not read to its end is otherwise a cycle, and waits for the collector.
    records: Iterator[Any] = _stock_unpack_records(weakref.proxy(self))
    return records


PartitionRecords._unpack_records = _unpack_records


def set_fetch_bytes(consumer: AIOKafkaConsumer, size: int, expanded_size: int) -> None:
    """Limit the next fetches of a consumer of `WholeBatches`. Each has at least one batch."""
    consumer._fetcher._max_partition_fetch_bytes = size
    consumer._value_deserializer.max_expanded_bytes = expanded_size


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
    """A record batch of format 2, which lies in `fetch.data[start:stop]`.

    Where it is wanted whole, aiokafka is given the batch itself as its one record. So aiokafka
    still checks its CRC, and leaves out markers and aborted transactions.
    """

    def __init__(self, stock: Any, fetch: "_Batches", start: int, stop: int) -> None:
        self._stock = stock
        self._fetch = fetch
        self._start = start
        self._stop = stop

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    @property
    def offset(self) -> int:
        """The last one, after which aiokafka goes on."""
        return int(self._stock.next_offset) - 1

    def validate_crc(self) -> bool:
        """With the processor's instruction, which is eight times as fast as aiokafka's code."""
        data, checked_from = self._fetch.data, self._start + _CRC_AT + 4
        stated = int.from_bytes(data[checked_from - 4 : checked_from])
        return bool(google_crc32c.value(data[checked_from : self._stop]) == stated)

    def __iter__(self) -> Iterator[Any]:
        if self._fetch.gives_whole_batches:
            return iter((self,))
        data = memoryview(self._fetch.data)[self._start : self._stop]
        try:
            if (records := self.decompressed()) is None:
                return iter(list(self._stock))
            header = bytearray(data[: _HEADER.size])
            header[_CODEC_AT] &= ~_CODEC_MASK
            return iter(list(DefaultRecordBatch(b"".join((header, records)))))
        except UnicodeDecodeError:  # of a header's name, so it is parsed again, slowly
            batch = iter(_DefaultRecordBatchPy(data))
            batch._buffer = _Escaping(batch._buffer)
            return iter(list(batch))

    def whole(self, first_offset: int) -> RecordBatch:
        data, start, stop = self._fetch.data, self._start + _HEADER.size, self._stop
        offset, attributes, time_ms, max_time_ms, count = _HEADER.unpack_from(data, self._start)
        if (records := self.decompressed()) is not None:
            data, start, stop = records, 0, len(records)
        append_time = max_time_ms if attributes & _LOG_APPEND_TIME else None
        size = self._stop - self._start
        batch = RecordBatch(data, start, stop, count, offset, time_ms, append_time, size)
        return batch.starting_at(first_offset) if offset < first_offset else batch

    def decompressed(self) -> bytes | None:
        """The stock batch would decompress itself, but not tell to what size."""
        fetch = self._fetch
        decode = _DECODERS.get(fetch.data[self._start + _CODEC_AT] & _CODEC_MASK)
        if decode is None:
            return None
        records: bytes = decode(fetch.data[self._start + _HEADER.size : self._stop])
        fetch.expanded_bytes += len(records)
        return records


class _Batches:
    """The batches of one fetch. Each begins with an offset of 8 bytes and a length of 4."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.expanded_bytes = 0
        self.max_expanded_bytes = _MAX_EXPANDED_BYTES
        self.gives_whole_batches = False
        self._stock = MemoryRecords(data)
        self._at = 0
        self.size_in_bytes = self._stock.size_in_bytes

    def has_next(self) -> bool:
        return self.expanded_bytes < self.max_expanded_bytes and self._stock.has_next()

    def next_batch(self) -> Any:
        batch, start = self._stock.next_batch(), self._at
        self._at += 12 + int.from_bytes(self.data[start + 8 : start + 12])
        if batch.is_control_batch or self.data[start + _MAGIC_AT] != 2:
            return batch
        return _Batch(batch, self, start, self._at)


aiokafka.consumer.fetcher.MemoryRecords = _Batches
