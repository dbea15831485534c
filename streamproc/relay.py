"""A library for the producers of streamproc's input, and the consumers of what it forwards.

`Relay` adds position headers and splits large records into chunks, and `Joiner` joins chunks. Only
`send` needs a Kafka client. See docs/relay.md.
"""

import uuid
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import TYPE_CHECKING

from msgspec import Struct, field, structs

from streamproc.envelopes import headers as sp
from streamproc.envelopes.headers import Position, Upstream
from streamproc.model.digests import digest_of
from streamproc.model.records import MAX_MESSAGE_BYTES, BadRecord, Headers, Incoming, Origin, Record

if TYPE_CHECKING:
    from aiokafka import AIOKafkaProducer

__all__ = [
    "BadRecord",
    "Incomplete",
    "Joiner",
    "Message",
    "NotStored",
    "OutOfOrder",
    "Position",
    "Record",
    "Relay",
    "Upstream",
    "position_of",
    "send",
    "sliced",
]

_FRAMING_BYTES = 100
_CHUNK_OVERHEAD_BYTES = 1000
_MAX_UNFINISHED = 1000
_MAX_FINISHED_IDS = 10_000

_Partition = tuple[str, int]


class OutOfOrder(ValueError):
    """A watermark would take this record for a replay."""


class NotStored(Exception):
    """Kafka may not have stored every message. Send nothing later before sending these again."""


class Message(Struct, frozen=True):
    """A Kafka message that is ready to be sent."""

    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: Headers = ()
    timestamp: int | None = None

    @property
    def size(self) -> int:
        """In bytes, with Kafka's framing."""
        return _size(self)


def position_of(
    record: Incoming, index: int = 0, *, cluster: str = "0", epoch: str = "0"
) -> Position:
    """Return where a consumed record was read. `index` numbers several outputs made from it."""
    _refuse_chunk(record.headers)
    time_ms = None if record.timestamp is None or record.timestamp < 0 else record.timestamp
    upstream = Upstream(record.topic, cluster, epoch, record.partition)
    return Position(upstream, record.offset, index, time_ms)


def sliced(message: Message) -> list[Message]:
    """Split a message into chunks within a broker's default limit. One that fits stays whole."""
    if message.size <= MAX_MESSAGE_BYTES:
        return [message]
    if _is_chunk(message.headers):
        raise BadRecord(
            "too large", f"it is a slice already, and is over {MAX_MESSAGE_BYTES:,} bytes"
        )
    chunks = sp.split_into_chunks(message.key, message.value, message.headers, uuid.uuid4().hex)
    return [structs.replace(message, value=value, headers=headers) for value, headers in chunks]


class Relay:
    """Makes the messages for one topic, such that a watermark drops their replays and no more."""

    def __init__(self, topic: str, partitions: int) -> None:
        if partitions < 1:
            raise ValueError(f'"{topic}" needs at least 1 partition, not {partitions}')
        self._topic = topic
        self._partitions = partitions
        self._last: dict[tuple[int, Upstream], tuple[int, int]] = {}

    def messages(
        self,
        key: bytes | None,
        value: bytes | None,
        position: Position,
        *,
        partition: int | None = None,
        headers: Headers = (),
        timestamp: int | None = None,
    ) -> list[Message]:
        """Make the messages of one record. Send them in the order in which they were made.

        Raises `OutOfOrder` unless the position is above the last that went from its upstream to the
        same partition.
        """
        _refuse_chunk(headers)
        position_headers = sp.position_headers(position)
        stated = sp.read_position(dict(position_headers))  # as a reader will understand it
        if stated is None:
            raise BadRecord("invalid header", "a position's partition and offset cannot be -1")
        if partition is None:
            # Never at random: a replay must reach the watermark that its original raised.
            partition = (stated.offset if key is None else zlib.crc32(key)) % self._partitions
        elif not 0 <= partition < self._partitions:
            raise ValueError(f'"{self._topic}" has no partition {partition}')
        route = (partition, stated.upstream)
        place = (stated.offset, stated.index)
        last = self._last.get(route)
        if last and place <= last:
            raise OutOfOrder(
                f"(offset, index) {place} of upstream partition {stated.upstream.partition} is not "
                f"above {last}, which went to {self._topic}:{partition}, so it would be dropped as "
                "a replay; give each output of one record its own index, or call rewound() if the "
                "upstream is being read again"
            )
        others = [header for header in headers if header[0] not in sp.POSITION_HEADERS]
        made = sliced(
            Message(self._topic, partition, key, value, [*others, *position_headers], timestamp)
        )
        self._last[route] = place
        return made

    def rewound(self) -> None:
        """Say that the upstream is read again, from no later than its first unstored record."""
        self._last.clear()


async def send(producer: "AIOKafkaProducer", messages: Iterable[Message]) -> None:
    """Send messages, and wait until all are stored. Raises `NotStored` if one may not be.

    In each partition, none is stored after one that was refused.
    """
    from streamproc.kafka.errors import KafkaFailure
    from streamproc.kafka.writer import Writer, new_output_batch

    batch = new_output_batch()
    for m in messages:
        batch[m.topic, m.partition].append((m.key, m.value, m.headers, m.timestamp))
    try:
        await Writer(producer).write(batch)
    except KafkaFailure as failure:
        raise NotStored(str(failure)) from failure.__cause__


class Incomplete(Struct, frozen=True):
    """A record that was given up, with those of its chunks that had arrived."""

    reason: str
    slices: list[Record]

    def __str__(self) -> str:
        return f"{Origin.of(self.slices[0])}: {self.reason}"


class _Attempt(Struct):
    """One sending of a chunked record, of which some chunks have arrived."""

    partition: _Partition
    record_id: tuple[bytes | None, Position] | None
    """Shared by all attempts at one record. Unknown without a position."""
    count: int
    repeats: bool
    """Its record was returned before. It is joined again, since a rewind sends it anew."""
    began: float
    resume_at: int
    """Where a new reader must start, to get all of it and no tail of another record."""
    chunks: dict[int, Record] = field(default_factory=dict)


class Joiner:
    """Joins the chunks of any number of partitions, in memory. It does not drop replays."""

    def __init__(self, max_bytes: int = 256 * 2**20, max_seconds: float = 3600) -> None:
        self._max_bytes = max_bytes
        self._max_seconds = max_seconds
        self._bytes = 0
        self._attempts: dict[bytes, _Attempt] = {}  # oldest first
        self._finished: deque[bytes] = deque(maxlen=_MAX_FINISHED_IDS)
        self._next: dict[_Partition, int] = {}

    def add(self, message: Incoming) -> list[Record | Incomplete]:
        """Return the record that this message completes, if any, and those now given up."""
        record = Record.of(message)
        partition = (record.topic, record.partition)
        self._next[partition] = record.offset + 1
        results: list[Record | Incomplete] = []
        try:
            if whole := self._join(record, partition):
                results.append(whole)
        except BadRecord as error:
            results.append(Incomplete(str(error), [record]))
        return [*results, *self._give_up()]

    def safe_offsets(self) -> dict[tuple[str, int], int]:
        """Return the offset to commit for each partition, once all results have been handled."""
        safe = dict(self._next)
        for attempt in self._attempts.values():
            safe[attempt.partition] = min(safe[attempt.partition], attempt.resume_at)
        return safe

    def forget(self, topic: str, partition: int) -> None:
        """Drop a partition that went to another consumer, which starts at its safe offset."""
        gone = (topic, partition)
        for name in [name for name, a in self._attempts.items() if a.partition == gone]:
            self._remove(name)
        self._next.pop(gone, None)

    def _join(self, record: Record, partition: _Partition) -> Record | None:
        headers = dict(record.headers)
        chunk = sp.read_chunk_header(headers)
        position = sp.read_position(headers)
        record_id = (record.key, position) if position else None
        if chunk:
            name = digest_of((partition, record.key, position, chunk.id, chunk.count))
            attempt = self._attempts.get(name)
            if attempt is None:
                attempt = self._attempts[name] = _Attempt(
                    partition=partition,
                    record_id=record_id,
                    count=chunk.count,
                    repeats=name in self._finished,
                    began=monotonic(),
                    resume_at=record.offset,
                )
            if chunk.index not in attempt.chunks:
                attempt.chunks[chunk.index] = record
                self._bytes += _size(record) + _CHUNK_OVERHEAD_BYTES
            if len(attempt.chunks) < chunk.count:
                return None
            whole = sp.without_chunk_headers(record.headers)
            record = structs.replace(record, value=self._finish(name), headers=whole)
        if record_id:
            for name, other in list(self._attempts.items()):
                if (other.partition, other.record_id) == (partition, record_id):
                    self._remove(name)  # an abandoned attempt at the record that is now whole
        return record

    def _finish(self, name: bytes) -> bytes:
        attempt = self._remove(name)
        self._finished.append(name)
        # A reader that resumed at a later attempt would get only the tail of this record.
        for other in self._attempts.values():
            if other.partition == attempt.partition:
                other.resume_at = min(other.resume_at, attempt.resume_at)
        return b"".join(attempt.chunks[index].value or b"" for index in range(attempt.count))

    def _remove(self, name: bytes) -> _Attempt:
        attempt = self._attempts.pop(name)
        self._bytes -= sum(
            _size(chunk) + _CHUNK_OVERHEAD_BYTES for chunk in attempt.chunks.values()
        )
        return attempt

    def _give_up(self) -> Iterator[Incomplete]:
        while self._attempts:
            name, oldest = next(iter(self._attempts.items()))
            expired = monotonic() - oldest.began > self._max_seconds
            if expired:
                limit = f"within max_seconds ({self._max_seconds:g})"
            elif self._bytes > self._max_bytes:
                limit = f"before the waiting slices passed max_bytes ({self._max_bytes:,})"
            elif len(self._attempts) > _MAX_UNFINISHED:
                limit = f"before more than {_MAX_UNFINISHED:,} records were unfinished"
            else:
                return
            self._remove(name)
            if not (expired and oldest.repeats):
                reason = f"only {len(oldest.chunks)} of {oldest.count} slices came {limit}"
                yield Incomplete(reason, list(oldest.chunks.values()))


def _size(message: Message | Record) -> int:
    headers = sum(len(name.encode()) + len(value or b"") + 10 for name, value in message.headers)
    return _FRAMING_BYTES + len(message.key or b"") + len(message.value or b"") + headers


def _is_chunk(headers: Headers) -> bool:
    return any(name.startswith(sp.CHUNK_PREFIX) for name, _ in headers)


def _refuse_chunk(headers: Headers) -> None:
    if _is_chunk(headers):
        raise BadRecord("invalid header", "it is one slice of a record; use a Joiner first")
