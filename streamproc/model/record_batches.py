"""Records that stay in Kafka's encoding, so that the kernel needs no object for each."""

from collections.abc import Iterator, Sequence
from typing import overload

from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.records import EscapedName, Headers, Record
from streamproc.native import kernel


class RecordBatch(Struct, frozen=True, gc=False):
    """A Kafka record batch, whose `count` records lie uncompressed in `data[start:stop]`."""

    data: bytes
    start: int
    stop: int
    count: int
    base_offset: int
    base_timestamp: int
    append_time: int | None = None
    """The broker's time, where that takes the place of each record's own."""
    fetched_bytes: int = 0
    """Its size as it came, which may have been compressed."""

    def records(self) -> kernel.Records:
        has_own_times = self.append_time is None
        time = self.base_timestamp if self.append_time is None else self.append_time
        return kernel.Records(
            self.data, self.start, self.stop, self.base_offset, time, has_own_times
        )

    def starting_at(self, offset: int) -> "RecordBatch":
        """Leave out the records below an offset, with which a fetch may begin."""
        records, count = self.records(), self.count
        while records.advance() and records.offset < offset:
            count -= 1
        return replace(self, start=records.start, count=count)


class RecordBatches(Sequence[Record]):
    """What one fetch of one partition gave. A record is decoded only when it is asked for."""

    def __init__(self, topic: str, partition: int, batches: Sequence[RecordBatch]) -> None:
        self.topic = topic
        self.partition = partition
        self.batches = batches
        self._count = sum(batch.count for batch in batches)
        self._decoded: list[Record] | None = None

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Record]:
        return iter(self._all())

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Record]: ...
    def __getitem__(self, index: int | slice) -> Record | Sequence[Record]:
        if isinstance(index, slice):
            return self if range(len(self))[index] == range(len(self)) else self._all()[index]
        if self._decoded is not None:
            return self._decoded[index]
        skipped = range(len(self))[index]
        for batch in self.batches:
            if skipped < batch.count:
                break
            skipped -= batch.count
        records = batch.records()
        records.skip(skipped + 1)
        return self.decode(records)

    def decode(self, records: kernel.Records) -> Record:
        """Decode the record that `records` is at."""
        place = (self.topic, self.partition, records.offset, records.timestamp())
        return decode_record(*place, records.body())

    def _all(self) -> list[Record]:
        if self._decoded is None:
            decoded = []
            for batch in self.batches:
                records = batch.records()
                while records.advance():
                    decoded.append(self.decode(records))
            self._decoded = decoded
        return self._decoded


class EncodedRecords(Struct, frozen=True):
    """Records that the kernel forwards to `topic`, as bodies. The other fields are the input's."""

    topic: str
    partition: int
    offsets: list[int]
    timestamps: list[int]
    bodies: list[bytes]

    def decoded(self) -> Iterator[Record]:
        for each in zip(self.offsets, self.timestamps, self.bodies, strict=True):
            yield decode_record(self.topic, self.partition, *each)


def decode_record(topic: str, partition: int, offset: int, timestamp: int, body: bytes) -> Record:
    key, value, headers = kernel.decode_body(body)
    time = None if timestamp == -1 else timestamp
    return Record(topic, partition, offset, time, key, value, decode_headers(headers))


def decode_headers(headers: Sequence[tuple[bytes, bytes | None]]) -> Headers:
    return [(_decode_name(name), value) for name, value in headers]


def encode_headers(headers: Headers) -> bytes:
    return kernel.encode_headers([(name.encode(), value) for name, value in headers])


def encode_body(key: bytes | None, value: bytes | None, headers: Headers) -> bytes:
    return kernel.encode_body(key, value, len(headers), encode_headers(headers))


def _decode_name(name: bytes) -> str:
    try:
        return name.decode()
    except UnicodeDecodeError:
        return EscapedName(name.decode(errors="backslashreplace"))
