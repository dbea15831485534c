"""The chunks of large records, which wait in a lane's state until their record is whole."""

from collections.abc import Callable, Iterator
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from streamproc.config.settings import Limits
from streamproc.envelopes.headers import HeaderMap, without_chunk_headers
from streamproc.model.digests import digest_of
from streamproc.model.records import (
    INCOMPLETE_HEADER,
    BadRecord,
    DeadLetter,
    Incoming,
    Origin,
    Record,
)
from streamproc.stages.contract import UNFINISHED_CHUNKS
from streamproc.stages.ingest.outcomes import ChunkEnd
from streamproc.state.keys import key_number, number_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

UNKNOWN_COUNT = 0
"""The count of a Venice chunk, which waits alone until a manifest says what belongs together."""

_ROW_OVERHEAD_BYTES = 256  # so that empty chunks fill the buffer too
_MAX_EXPIRED_BYTES_PER_BATCH = 16 * 1024 * 1024
_MAX_EXPIRED_RECORDS_PER_BATCH = 1_000
_ANY_TIME = 2**62
_DISCARDED_MS = -1  # as a time of arrival, it makes an attempt overdue at once
_DISCARDED = b"x"  # begins no attempt that an envelope makes

MAX_MISSING_LISTED = 10
"""A dead letter's message names at most so many missing chunks."""

OnChunkEnd = Callable[[bytes, ChunkEnd, int | None], None]
"""Is told an attempt, how it left the buffer, and the offset of the message that caused that."""


class Unfinished(Struct, array_like=True):
    """One attempt to send a chunked record, of which not all chunks have arrived."""

    first: Record
    """The first chunk to arrive, without its value."""
    count: int
    """How many chunks the whole record has."""
    arrived_ms: int
    have: int = 0
    size: int = 0
    """The bytes of the `have` chunks that have arrived."""
    refused: bool = False
    """It exceeded `limits.event_bytes`. It has no chunks, and stays only to reject the rest."""
    reported: bool = False
    """It is overdue, and a dead letter. It stays while there is room, in case the rest comes."""

    @property
    def origin(self) -> Origin:
        return Origin.of(self.first)

    @property
    def is_waiting(self) -> bool:
        return not (self.refused or self.reported or self.arrived_ms == _DISCARDED_MS)

    @property
    def footprint(self) -> int:
        """The bytes that it counts toward `limits.chunk_buffer_bytes`."""
        headers = sum(len(name) + len(value or b"") for name, value in self.first.headers)
        rows = (1 + self.have) * _ROW_OVERHEAD_BYTES
        return self.size + rows + headers + len(self.first.key or b"")


_UNFINISHED = Table("unfinished", Unfinished, large=True, on_rebuild="clear")
"""By attempt."""
_CHUNKS = Table("chunk", bytes, large=True, on_rebuild="clear")
"""By attempt and index."""
_ARRIVALS = "unfinished-by-arrival"
_BY_ARRIVAL = TimerQueue(_ARRIVALS, bytes, on_rebuild="clear")
_REPORTS = "unfinished-by-report"
_BY_REPORT = TimerQueue(_REPORTS, bytes, on_rebuild="clear")
"""Has the attempts that are `reported`, in place of `_BY_ARRIVAL`."""
_FOOTPRINT = Table("unfinished-bytes", int, on_rebuild="clear")
"""One row: the sum of every `Unfinished.footprint`."""

CHUNK_TABLES = frozenset({_UNFINISHED.name, _CHUNKS.name, _ARRIVALS, _REPORTS, _FOOTPRINT.name})


def unfinished(state: State) -> Iterator[Unfinished]:
    """List the records of a lane that still wait for chunks."""
    return (each for _, each in state[_UNFINISHED].scan() if each.is_waiting)


class ChunkBuffer:
    """Keeps chunks in the lane's state until their record is whole, or is given up.

    Chunks are grouped by attempt, which is one sending of one record. The envelope chooses an
    attempt's key, and no key may be a prefix of another. Chunks may come in any order, and more
    than once. They are committed with the input offset, so a restart loses none.
    """

    def __init__(
        self, state: State, limits: Limits, now_ms: int, on_end: OnChunkEnd | None = None
    ) -> None:
        self._state = state
        self._limits = limits
        self._now_ms = now_ms
        self._on_end = on_end
        self._unfinished = state[_UNFINISHED]
        self._chunks = state[_CHUNKS]
        self._has_removed = False

    @property
    def is_empty(self) -> bool:
        return not self._footprint()

    def get(self, attempt: bytes) -> Unfinished | None:
        return self._unfinished.get(attempt)

    def first_attempt(self, prefix: bytes, start: bytes) -> bytes | None:
        """Find the first attempt under a prefix, from `start` on."""
        if self.is_empty:
            return None
        return next((key for key, _ in self._unfinished.scan(prefix, start=start)), None)

    def peek(self, attempt: bytes, index: int) -> bytes:
        """Return a chunk that stays in the buffer. One that is missing is empty."""
        return self._chunks.get(attempt + number_key(index)) or b""

    def add(self, attempt: bytes, index: int, count: int, chunk: Incoming) -> Unfinished:
        """Store chunk `index` of `count`. One that is already here changes nothing."""
        record = self._unfinished.get(attempt)
        if record is None:
            record = Unfinished(whole_record(chunk, None), count, self._now_ms)
            self._begin(attempt, record)
        key = attempt + number_key(index)
        if self._chunks.get(key) is None:
            if record.reported:  # its dead letter lacks this chunk, so it waits anew
                _BY_REPORT.remove(self._state, record.arrived_ms, attempt)
                record.reported, record.arrived_ms = False, self._now_ms
                _BY_ARRIVAL.add(self._state, record.arrived_ms, attempt, attempt)
            value = chunk.value or b""
            self._chunks.put(key, value)
            record.have += 1
            record.size += len(value)
            self._unfinished.put(attempt, record)
            self._grow(len(value) + _ROW_OVERHEAD_BYTES)
        return record

    def take(self, attempt: bytes, *, by: Incoming) -> dict[int, bytes]:
        """Remove an attempt for the message `by`, and return its chunks by ascending index."""
        return self._remove(attempt, "joined", by.offset)

    def refuse(self, attempt: bytes, record: Unfinished, *, by: Incoming) -> bytes:
        """Stop buffering an attempt that has grown too large, and return the bytes it had."""
        chunks = self.take(attempt, by=by)
        self._begin(attempt, replace(record, have=0, size=0, refused=True))
        return b"".join(chunks.values())

    def supersede(self, prefix: bytes, *, by: Incoming) -> None:
        """Discard the attempts under a prefix, because the record `by` has arrived whole."""
        for attempt in [attempt for attempt, _ in self._unfinished.scan(prefix)]:
            self._remove(attempt, "superseded", by.offset)

    def discard_where(self, unwanted: Callable[[Unfinished], bool]) -> None:
        for attempt in [key for key, record in self._unfinished.scan() if unwanted(record)]:
            self._remove(attempt, "given up")

    def give_up_all(self) -> int:
        """Have the next batch make a dead letter of each waiting attempt, and count those.

        They move to keys at which no chunk or manifest finds them.
        """
        count = 0
        for attempt, record in list(self._unfinished.scan()):
            if record.arrived_ms == _DISCARDED_MS:
                continue
            chunks = self._remove(attempt, "given up")
            if record.is_waiting:
                count += 1
                moved = _DISCARDED + digest_of((attempt, record.origin))
                self._remove(moved, "given up")
                self._begin(moved, replace(record, arrived_ms=_DISCARDED_MS))
                for index, chunk in chunks.items():
                    self._chunks.put(moved + number_key(index), chunk)
        return count

    def expire(self, source_id: str) -> tuple[list[DeadLetter], bool]:
        """Give up the oldest attempts while they are too old, or the buffer is too full.

        Returns their dead letters, and whether more may be due. Their positions stay open, so a
        producer can still send those records again. An attempt may be old only because the lane
        was stopped, so its chunks stay for `limits.dead_letter_age` more, while there is room.
        """
        limits = self._limits
        dead_letters: list[DeadLetter] = []
        freed = 0
        if self._has_removed:  # chunks that came and went leave no trace, as in the kernel
            _BY_ARRIVAL.trim_head(self._state)
        for _ in range(_MAX_EXPIRED_RECORDS_PER_BATCH):
            if freed >= _MAX_EXPIRED_BYTES_PER_BATCH:
                break
            full = self._footprint() > limits.chunk_buffer_bytes
            overdue = _ANY_TIME if full else self._now_ms - limits.chunk_age.ms
            forgotten = _ANY_TIME if full else overdue - limits.dead_letter_age.ms
            due = _BY_REPORT.take(self._state, forgotten, 1) or _BY_ARRIVAL.take(
                self._state, overdue, 1
            )
            if not due:
                return dead_letters, False
            attempt = due[0]
            record = self._unfinished.get(attempt)
            assert record is not None
            freed += record.footprint
            if record.refused or record.reported:  # its chunks are dead letters already
                self._remove(attempt, "given up")
                continue
            if record.arrived_ms == _DISCARDED_MS:
                chunks = self._remove(attempt, "given up")
                reason = "discarded by `rewind --reset chunks`"
            elif full:
                chunks = self._remove(attempt, "given up")
                reason = f"over limits.chunk_buffer_bytes ({limits.chunk_buffer_bytes:,})"
            else:
                chunks = self._report(attempt, record)
                reason = f"older than limits.chunk_age ({limits.chunk_age})"
            received = incomplete_record(record.first, b"".join(chunks.values()))
            message = f"{_describe_missing(record, chunks)}; {reason}"
            dead_letters.append(DeadLetter(received, UNFINISHED_CHUNKS, message, source_id))
        return dead_letters, True

    def _report(self, attempt: bytes, record: Unfinished) -> dict[int, bytes]:
        record.reported = True
        self._unfinished.put(attempt, record)
        _BY_REPORT.add(self._state, record.arrived_ms, attempt, attempt)
        if self._on_end:
            self._on_end(attempt, "given up", None)
        return self._chunks_of(attempt)

    def _chunks_of(self, attempt: bytes) -> dict[int, bytes]:
        return {key_number(key[len(attempt) :]): chunk for key, chunk in self._chunks.scan(attempt)}

    def _begin(self, attempt: bytes, record: Unfinished) -> None:
        self._unfinished.put(attempt, record)
        _BY_ARRIVAL.add(self._state, record.arrived_ms, attempt, attempt)
        self._grow(record.footprint)

    def _remove(self, attempt: bytes, how: ChunkEnd, offset: int | None = None) -> dict[int, bytes]:
        record = self._unfinished.get(attempt)
        if record is None:
            return {}
        if self._on_end:
            self._on_end(attempt, how, offset)
        chunks = self._chunks_of(attempt)
        for index in chunks:
            self._chunks.delete(attempt + number_key(index))
        self._unfinished.delete(attempt)
        queue = _BY_REPORT if record.reported else _BY_ARRIVAL
        queue.remove(self._state, record.arrived_ms, attempt)
        self._has_removed = True
        self._grow(-record.footprint)
        return chunks

    def _footprint(self) -> int:
        return self._state[_FOOTPRINT].get(b"") or 0

    def _grow(self, size: int) -> None:
        if total := self._footprint() + size:
            self._state[_FOOTPRINT].put(b"", total)
        else:
            self._state[_FOOTPRINT].delete(b"")


def whole_record(chunk: Incoming, value: bytes | None) -> Record:
    """Make the record that a chunk belongs to, at the chunk's offset."""
    headers = without_chunk_headers(chunk.headers)
    return Record(
        chunk.topic, chunk.partition, chunk.offset, chunk.timestamp, chunk.key, value, headers
    )


def incomplete_record(chunk: Incoming, value: bytes | None) -> Record:
    """Make a dead letter's record from some chunks, flagged so that it is never processed."""
    record = whole_record(chunk, value)
    return replace(record, headers=[*record.headers, (INCOMPLETE_HEADER, b"1")])


def refuse_incomplete(headers: HeaderMap) -> None:
    """Reject a dead letter that is read again, if it is an `incomplete_record`."""
    if INCOMPLETE_HEADER in headers:
        raise BadRecord(UNFINISHED_CHUNKS, "it is only a part of a record; send the whole again")


def _describe_missing(record: Unfinished, chunks: dict[int, bytes]) -> str:
    if record.count == UNKNOWN_COUNT:
        return f"the manifest of this chunk of {record.size:,} bytes never arrived"
    absent = islice((str(n) for n in range(record.count) if n not in chunks), MAX_MISSING_LISTED)
    rest = ", ..." if record.count - record.have > MAX_MISSING_LISTED else ""
    return f"{record.have} of {record.count} slices arrived, missing {', '.join(absent)}{rest}"
