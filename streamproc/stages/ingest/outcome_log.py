"""An ingest lane's bounded log of what became of its records.

A row covers the ascending offsets of one batch, and lists only those not plainly processed.
"""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct, field

from streamproc.config.settings import Limits
from streamproc.model.records import FILE_PARTITION, PROCESSED, Incoming, Origin
from streamproc.stages.ingest.outcomes import UNSAID, ChunkEnd, Reason
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

Fate = tuple[str, Reason]

NO_RECORD = "no record"
_GAP: Fate = (NO_RECORD, UNSAID)
_MESSAGE_CHARACTERS = 300
_TRIMMED_PER_BATCH = 1_000
_ANY_TIME = 2**62


class Row(Struct, array_like=True):
    first: int
    last: int
    read_ms: int
    resent: bool
    number: int = 0
    fates: list[Fate] = field(default_factory=list)
    runs: list[list[int]] = field(default_factory=list)
    """Each is a first offset, a last one, and an index in `fates`."""

    def fate_of(self, offset: int) -> Fate:
        found = (self.fates[index] for first, last, index in self.runs if first <= offset <= last)
        return next(found, (PROCESSED, UNSAID))


class End(Struct, array_like=True):
    how: ChunkEnd
    offset: int | None
    """Of the record that ended the wait, if one did."""
    number: int = 0


class Coverage(Struct, array_like=True):
    """Of one partition. Below `known_from`, the log may lack a reading."""

    known_from: int
    highest: int
    widest: int = 0


class _Entry(Struct, array_like=True):
    key: bytes
    weight: int
    partition: bytes | None = None
    """None for an `End`."""
    last: int = 0


_ROWS = Table("outcome-log", Row, large=True, on_rebuild="clear")
"""By partition, last offset and number."""
_ENDS = Table("outcome-log-end", End, on_rebuild="clear")
_COVERAGE = Table("outcome-log-coverage", Coverage, on_rebuild="clear")
_TOTALS = Table("outcome-log-total", int, on_rebuild="clear")
_BY_TIME = TimerQueue("outcome-log-by-time", _Entry, on_rebuild="clear")
_NUMBER, _WEIGHT = b"number", b"weight"


def _partition_key(topic: str, partition: int) -> bytes:
    return text_key(topic) + number_key(partition)


def rejection(cause: str, message: str) -> Reason:
    return Reason(cause, message[:_MESSAGE_CHARACTERS])


class OutcomeLog:
    def __init__(self, state: State, limits: Limits, now_ms: int) -> None:
        self._state = state
        self._limits = limits
        self._now_ms = now_ms

    def add(
        self, batch: Sequence[Incoming], fates: Mapping[int, Fate], resent: bool = False
    ) -> None:
        """`fates` is by index in the batch. A record that has none was plainly processed."""
        start = 0
        while start < len(batch):
            start = self._add_row(batch, start, fates, resent)

    def add_end(self, attempt: bytes, how: ChunkEnd, offset: int | None) -> None:
        number = self._count(_NUMBER, 1)
        key = attempt + number_key(number)
        self._state[_ENDS].put(key, End(how, offset, number))
        self._schedule(number, _Entry(key, 1))

    def trim(self) -> bool:
        """Forget the oldest entries, past the limits. True if more may be due."""
        state = self._state
        for _ in range(_TRIMMED_PER_BATCH):
            full = (state[_TOTALS].get(_WEIGHT) or 0) > self._limits.outcome_log
            until = _ANY_TIME if full else self._now_ms - self._limits.history.ms
            if not (taken := _BY_TIME.take(state, until, 1)):
                return False
            entry = taken[0]
            self._count(_WEIGHT, -entry.weight)
            if entry.partition is None:
                state[_ENDS].delete(entry.key)
                continue
            state[_ROWS].delete(entry.key)
            if covered := state[_COVERAGE].get(entry.partition):
                covered.known_from = max(covered.known_from, entry.last + 1)
                state[_COVERAGE].put(entry.partition, covered)
        return True

    def _add_row(
        self, batch: Sequence[Incoming], start: int, fates: Mapping[int, Fate], resent: bool
    ) -> int:
        """Gives the index of the first record that belongs in another row."""
        topic, partition, first = batch[start].topic, batch[start].partition, batch[start].offset
        row, last, stop = Row(first, first, self._now_ms, resent), first - 1, len(batch)
        indexes: dict[Fate, int] = {}

        def note(low: int, high: int, fate: Fate) -> None:
            index = indexes.setdefault(fate, len(indexes))
            if row.runs and (run := row.runs[-1])[2] == index and run[1] == low - 1:
                run[1] = high
            else:
                row.runs.append([low, high, index])

        for at in range(start, stop):
            record = batch[at]
            offset = record.offset
            if offset <= last or record.topic != topic or record.partition != partition:
                stop = at
                break
            if offset != last + 1:
                note(last + 1, offset - 1, _GAP)
            if at in fates:
                note(offset, offset, fates[at])
            last = offset
        if partition != FILE_PARTITION:
            row.last, row.fates = last, list(indexes)
            self._keep(_partition_key(topic, partition), row)
        return stop

    def _keep(self, partition: bytes, row: Row) -> None:
        row.number = self._count(_NUMBER, 1)
        key = partition + number_key(row.last) + number_key(row.number)
        self._state[_ROWS].put(key, row)
        self._schedule(row.number, _Entry(key, 1 + len(row.runs), partition, row.last))
        covered = self._state[_COVERAGE].get(partition) or Coverage(row.first, row.last)
        covered.highest = max(covered.highest, row.last)
        covered.widest = max(covered.widest, min(row.last - row.first, _ANY_TIME))
        self._state[_COVERAGE].put(partition, covered)

    def _schedule(self, number: int, entry: _Entry) -> None:
        _BY_TIME.add(self._state, self._now_ms, number_key(number), entry)
        self._count(_WEIGHT, entry.weight)

    def _count(self, name: bytes, more: int) -> int:
        totals = self._state[_TOTALS]
        totals.put(name, total := (totals.get(name) or 0) + more)
        return total


def coverage(state: State, topic: str, partition: int) -> Coverage | None:
    return state[_COVERAGE].get(_partition_key(topic, partition))


def readings(state: State, origin: Origin) -> list[Row]:
    """The rows that hold this record, oldest first."""
    return sorted(_rows_holding(state, origin), key=lambda row: row.number)


def _rows_holding(state: State, origin: Origin) -> Iterator[Row]:
    prefix, offset = _partition_key(origin.topic, origin.partition), origin.offset
    if covered := state[_COVERAGE].get(prefix):
        for _, row in state[_ROWS].scan(prefix, start=prefix + number_key(offset)):
            if row.last > offset + covered.widest:
                return
            if row.first <= offset and row.fate_of(offset) != _GAP:
                yield row


def end_of(state: State, attempt: bytes, row: Row, offset: int) -> End | None:
    """How the wait of a piece ended. Ends are written after the row of their batch."""
    ends = (end for _, end in state[_ENDS].scan(attempt, start=attempt + number_key(row.number)))
    earlier = range(row.first, offset)
    return next((end for end in ends if end.offset is None or end.offset not in earlier), None)
