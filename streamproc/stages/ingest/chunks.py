"""The pieces of large records, waiting in a lane's state until their record is whole."""

from collections.abc import Callable, Iterator
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from streamproc.config.settings import Limits
from streamproc.envelopes.headers import HeaderMap, without_chunk_headers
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
"""Of a Venice chunk, which waits by itself: only its manifest will say what belongs together."""

_ROW_OVERHEAD_BYTES = 256  # so that empty pieces fill the buffer too
_GIVE_UP_BYTES_PER_BATCH = 16 * 1024 * 1024
_GIVE_UP_RECORDS_PER_BATCH = 1_000
_MISSING_LISTED = 10


class Unfinished(Struct, array_like=True):
    first: Record
    """The first piece to arrive, without its value."""
    count: int
    arrived_ms: int
    have: int = 0
    size: int = 0
    refused: bool = False
    """It passed the event limit. It holds no pieces, and stays only to refuse the rest."""

    @property
    def origin(self) -> Origin:
        return Origin.of(self.first)

    @property
    def footprint(self) -> int:
        headers = sum(len(name) + len(value or b"") for name, value in self.first.headers)
        rows = (1 + self.have) * _ROW_OVERHEAD_BYTES
        return self.size + rows + headers + len(self.first.key or b"")


_UNFINISHED = Table("unfinished", Unfinished, large=True, on_rebuild="clear")
_PIECES = Table("chunk", bytes, large=True, on_rebuild="clear")
_ARRIVALS = "unfinished-by-arrival"
_BY_ARRIVAL = TimerQueue(_ARRIVALS, bytes, on_rebuild="clear")
_FOOTPRINT = Table("unfinished-bytes", int, on_rebuild="clear")
CHUNK_TABLES = frozenset({_UNFINISHED.name, _PIECES.name, _ARRIVALS, _FOOTPRINT.name})


def unfinished(state: State) -> Iterator[Unfinished]:
    return (waiting for _, waiting in state[_UNFINISHED].scan() if not waiting.refused)


class ChunkBuffer:
    """Pieces are grouped by an attempt: a key that is no prefix of another attempt's."""

    def __init__(self, state: State, limits: Limits, now_ms: int) -> None:
        self._state = state
        self._limits = limits
        self._now_ms = now_ms
        self._unfinished = state[_UNFINISHED]
        self._pieces = state[_PIECES]
        self.last_added = b""
        self.ended: list[tuple[bytes, ChunkEnd]] = []
        """These two name attempts, for the log of outcomes."""

    def get(self, attempt: bytes) -> Unfinished | None:
        return self._unfinished.get(attempt)

    def add(self, attempt: bytes, index: int, count: int, record: Incoming) -> Unfinished:
        """Keep a piece. One that is already here changes nothing."""
        self.last_added = attempt
        if (waiting := self._unfinished.get(attempt)) is None:
            waiting = Unfinished(whole_record(record, None), count, self._now_ms)
            self._keep(attempt, waiting)
        if self._pieces.get(attempt + number_key(index)) is None:
            piece = record.value or b""
            self._pieces.put(attempt + number_key(index), piece)
            waiting.have += 1
            waiting.size += len(piece)
            self._unfinished.put(attempt, waiting)
            self._grow(len(piece) + _ROW_OVERHEAD_BYTES)
        return waiting

    def take(self, attempt: bytes, how: ChunkEnd = "joined") -> dict[int, bytes]:
        """Remove an attempt, and return the pieces that it had, in order."""
        if (waiting := self._unfinished.get(attempt)) is None:
            return {}
        self.ended.append((attempt, how))
        rows = list(self._pieces.scan(attempt))
        for key, _ in rows:
            self._pieces.delete(key)
        self._unfinished.delete(attempt)
        _BY_ARRIVAL.remove(self._state, waiting.arrived_ms, attempt)
        self._grow(-waiting.footprint)
        return {key_number(key[len(attempt) :]): piece for key, piece in rows}

    def refuse(self, attempt: bytes, waiting: Unfinished) -> bytes:
        """Stop gathering an attempt, and return what it had."""
        pieces = self.take(attempt)
        self._keep(attempt, replace(waiting, have=0, size=0, refused=True))
        return b"".join(pieces.values())

    def discard(self, prefix: bytes) -> None:
        for attempt in [attempt for attempt, _ in self._unfinished.scan(prefix)]:
            self.take(attempt, "superseded")

    def discard_where(self, unwanted: Callable[[Unfinished], bool]) -> None:
        for attempt in [key for key, waiting in self._unfinished.scan() if unwanted(waiting)]:
            self.take(attempt)

    def discard_headless(self) -> None:
        """Those that lack their first piece, as when reading began in the middle of one."""
        for attempt in [attempt for attempt, _ in self._unfinished.scan()]:
            if self._pieces.get(attempt + number_key(0)) is None:
                self.take(attempt)

    def give_up(self) -> tuple[list[DeadLetter], bool]:
        """Dead letters for the oldest records that pass a limit, and whether more are due."""
        limits = self._limits
        letters: list[DeadLetter] = []
        freed = 0
        while freed < _GIVE_UP_BYTES_PER_BATCH and len(letters) < _GIVE_UP_RECORDS_PER_BATCH:
            if self._footprint() > limits.chunk_buffer_bytes:
                until = 2**62
                reason = f"over limits.chunk_buffer_bytes ({limits.chunk_buffer_bytes:,})"
            else:
                until = self._now_ms - limits.chunk_age.ms
                reason = f"older than limits.chunk_age ({limits.chunk_age})"
            if not (oldest := _BY_ARRIVAL.take(self._state, until, 1)):
                return letters, False
            waiting = self._unfinished.get(oldest[0])
            assert waiting is not None
            pieces = self.take(oldest[0], "given up")
            freed += waiting.footprint
            if not waiting.refused:
                record = incomplete_record(waiting.first, b"".join(pieces.values()))
                message = f"{_missing(waiting, pieces)}; {reason}"
                letters.append(DeadLetter(record, UNFINISHED_CHUNKS, message))
        return letters, True

    def _keep(self, attempt: bytes, waiting: Unfinished) -> None:
        self._unfinished.put(attempt, waiting)
        _BY_ARRIVAL.add(self._state, waiting.arrived_ms, attempt, attempt)
        self._grow(waiting.footprint)

    def _footprint(self) -> int:
        return self._state[_FOOTPRINT].get(b"") or 0

    def _grow(self, size: int) -> None:
        self._state[_FOOTPRINT].put(b"", self._footprint() + size)


def whole_record(piece: Incoming, value: bytes | None) -> Record:
    """The record that a piece belongs to, at the piece's offset."""
    headers = without_chunk_headers(piece.headers)
    return Record(
        piece.topic, piece.partition, piece.offset, piece.timestamp, piece.key, value, headers
    )


def incomplete_record(piece: Incoming, value: bytes | None) -> Record:
    record = whole_record(piece, value)
    return replace(record, headers=[*record.headers, (INCOMPLETE_HEADER, b"1")])


def refuse_incomplete(headers: HeaderMap) -> None:
    if INCOMPLETE_HEADER in headers:
        raise BadRecord(UNFINISHED_CHUNKS, "it is only a part of a record; send the whole again")


def _missing(waiting: Unfinished, pieces: dict[int, bytes]) -> str:
    if waiting.count == UNKNOWN_COUNT:
        return f"the manifest of this chunk of {waiting.size:,} bytes never arrived"
    absent = islice((str(n) for n in range(waiting.count) if n not in pieces), _MISSING_LISTED)
    rest = ", ..." if waiting.count - waiting.have > _MISSING_LISTED else ""
    return f"{waiting.have} of {waiting.count} slices arrived, missing {', '.join(absent)}{rest}"
