"""An ingest lane's bounded log of what became of its records, which `explain` reads.

A row covers the ascending offsets of one batch, and lists only the records that were not simply
processed. So a usual batch costs one small row.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise
from operator import itemgetter

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.config.settings import Limits
from streamproc.envelopes.headers import Upstream
from streamproc.model.records import FILE_PARTITION, REPLAY, Incoming, Origin
from streamproc.stages.ingest.outcomes import (
    PROCESSED_OUTCOME,
    ChunkEnd,
    Outcome,
    Reason,
    Watermark,
)
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

_GAP = Outcome("no record")
"""Stands for offsets that had no record, such as a transaction marker's."""
_MAX_TRIMMED_PER_BATCH = 1_000
_ANY_TIME = 2**62


ReplayRun = tuple[int, int, int, int, int]
"""A first and last offset, then their watermark's offset and index, and the offset that set it."""


class Replays(Struct, order=True, array_like=True):
    """The records that one watermark dropped. They are so common that each is only numbers."""

    upstream: Upstream
    runs: list[ReplayRun]


class Row(Struct, array_like=True):
    """The outcomes of the offsets `first` to `last` of one partition, as one batch read them."""

    first: int
    last: int
    read_ms: int
    resent: bool
    """The record was redriven, and this row is in an intake lane."""
    number: int = 0
    """Orders rows and ends by when they were written."""
    outcomes: list[Outcome] = field(default_factory=list)
    """The distinct outcomes that `runs` refers to."""
    runs: list[list[int]] = field(default_factory=list)
    """Each is a first offset, a last one, and an index in `outcomes`."""
    replays: list[Replays] = field(default_factory=list)
    """Those of a watermark that this partition has set. The rest were processed."""

    def outcome_of(self, record: Origin) -> Outcome:
        for first, last, index in self.runs:
            if first <= record.offset <= last:
                return self.outcomes[index]
        for each in self.replays:
            for first, last, high, index, set_by in each.runs:
                if first <= record.offset <= last:
                    origin = replace(record, offset=set_by)
                    watermark = Watermark(each.upstream, (high, index), origin)
                    return Outcome(REPLAY, Reason(watermarks=(watermark,)))
        return PROCESSED_OUTCOME


class Stretch(Struct):
    """Records of one partition that a batch has read in the order of their offsets."""

    topic: str
    partition: int
    offsets: list[int]
    outcomes: dict[int, Outcome]
    """By index in `offsets`. A record that is neither here nor in `replays` was processed."""
    replays: dict[Upstream, list[ReplayRun]] = field(default_factory=dict)
    """The kernel's, as runs of one record."""


def stretches_of(batch: Sequence[Incoming], outcomes: Mapping[int, Outcome]) -> list[Stretch]:
    """Cut a batch wherever the partition changes or an offset falls. `outcomes` is by index."""
    stretches: list[Stretch] = []
    stretch, last = Stretch("", 0, [], {}), math.inf
    for index, record in enumerate(batch):
        offset = record.offset
        is_same = record.topic == stretch.topic and record.partition == stretch.partition
        if offset <= last or not is_same:
            stretches.append(stretch := Stretch(record.topic, record.partition, [], {}))
        if index in outcomes:
            stretch.outcomes[len(stretch.offsets)] = outcomes[index]
        stretch.offsets.append(last := offset)
    return stretches


class AttemptEnd(Struct, array_like=True):
    """How the chunks of one attempt left the chunk buffer."""

    how: ChunkEnd
    offset: int | None
    """The offset of the message that ended the wait, if one did."""
    number: int = 0


class Coverage(Struct, array_like=True):
    """Which offsets of one partition the log can answer for."""

    known_from: int
    """Below this offset, a record may have been read though the log has no row for it."""
    highest: int
    widest: int = 0
    """The largest `last - first` of any row, which bounds the search for an offset."""


class _Entry(Struct, array_like=True):
    """A `Row` or an `AttemptEnd` in the queue by which the log is trimmed."""

    key: bytes
    weight: int
    """What it counts toward `limits.outcome_log`."""
    partition: bytes | None = None
    """None for an `AttemptEnd`."""
    last: int = 0


_ROWS = Table("outcome-log", Row, large=True, on_rebuild="clear")
"""By partition, last offset and number."""
_ENDS = Table("outcome-log-end", AttemptEnd, on_rebuild="clear")
"""By attempt and number."""
_COVERAGE = Table("outcome-log-coverage", Coverage, on_rebuild="clear")
_TOTALS = Table("outcome-log-total", int, on_rebuild="clear")
_BY_TIME = TimerQueue("outcome-log-by-time", _Entry, on_rebuild="clear")
# The keys of `_TOTALS`: the last number given out, and the sum of all weights.
_NUMBER = b"number"
_WEIGHT = b"weight"


def _partition_key(topic: str, partition: int) -> bytes:
    return text_key(topic) + number_key(partition)


class OutcomeLog:
    """Writes the log, and trims it to `limits.outcome_log` and `limits.history`."""

    def __init__(self, state: State, limits: Limits, now_ms: int) -> None:
        self._state = state
        self._limits = limits
        self._now_ms = now_ms

    def add(self, stretch: Stretch, *, resent: bool = False) -> None:
        if stretch.partition == FILE_PARTITION:
            return
        offsets = stretch.offsets
        row = Row(first=offsets[0], last=offsets[-1], read_ms=self._now_ms, resent=resent)
        others, replays = [], {upstream: [*runs] for upstream, runs in stretch.replays.items()}
        for at, outcome in stretch.outcomes.items():
            offset = offsets[at]
            match outcome.reason.watermarks:
                case [
                    Watermark(
                        upstream, (high, index), Origin(stretch.topic, stretch.partition, set_by)
                    )
                ]:
                    replays.setdefault(upstream, []).append((offset, offset, high, index, set_by))
                case _:
                    others.append((offset, offset, outcome))
        row.replays = sorted(Replays(upstream, _merged(runs)) for upstream, runs in replays.items())
        if row.last - row.first >= len(offsets):
            others += [
                (low + 1, high - 1, _GAP) for low, high in pairwise(offsets) if high > low + 1
            ]
        others.sort(key=itemgetter(0))
        indexes: dict[Outcome, int] = {}
        run = [0, 0, -1]
        for low, high, outcome in others:
            index = indexes.setdefault(outcome, len(indexes))
            if run[2] == index and run[1] == low - 1:
                run[1] = high
            else:
                row.runs.append(run := [low, high, index])
        row.outcomes = list(indexes)
        self._store(_partition_key(stretch.topic, stretch.partition), row)

    def add_end(self, attempt: bytes, how: ChunkEnd, offset: int | None) -> None:
        number = self._increase(_NUMBER, 1)
        key = attempt + number_key(number)
        self._state[_ENDS].put(key, AttemptEnd(how, offset, number))
        self._schedule(number, _Entry(key, 1))

    def trim(self) -> bool:
        """Delete the oldest entries while they exceed a limit. True if more may be due."""
        state = self._state
        for _ in range(_MAX_TRIMMED_PER_BATCH):
            full = (state[_TOTALS].get(_WEIGHT) or 0) > self._limits.outcome_log
            until = _ANY_TIME if full else self._now_ms - self._limits.history.ms
            if not (taken := _BY_TIME.take(state, until, 1)):
                return False
            entry = taken[0]
            self._increase(_WEIGHT, -entry.weight)
            if entry.partition is None:
                state[_ENDS].delete(entry.key)
                continue
            state[_ROWS].delete(entry.key)
            if covered := state[_COVERAGE].get(entry.partition):
                covered.known_from = max(covered.known_from, entry.last + 1)
                state[_COVERAGE].put(entry.partition, covered)
        return True

    def _store(self, partition: bytes, row: Row) -> None:
        row.number = self._increase(_NUMBER, 1)
        key = partition + number_key(row.last) + number_key(row.number)
        self._state[_ROWS].put(key, row)
        weight = 1 + len(row.runs) + sum(len(each.runs) for each in row.replays)
        self._schedule(row.number, _Entry(key, weight, partition, row.last))
        covered = self._state[_COVERAGE].get(partition) or Coverage(row.first, row.last)
        covered.highest = max(covered.highest, row.last)
        covered.widest = max(covered.widest, min(row.last - row.first, _ANY_TIME))
        self._state[_COVERAGE].put(partition, covered)

    def _schedule(self, number: int, entry: _Entry) -> None:
        _BY_TIME.add(self._state, self._now_ms, number_key(number), entry)
        self._increase(_WEIGHT, entry.weight)

    def _increase(self, name: bytes, more: int) -> int:
        totals = self._state[_TOTALS]
        total = (totals.get(name) or 0) + more
        totals.put(name, total)
        return total


def _merged(runs: list[ReplayRun]) -> list[ReplayRun]:
    """Join the runs that follow each other under the same watermark."""
    runs.sort()
    merged = [runs[0]]
    for run in islice(runs, 1, None):
        last = merged[-1]
        if run[0] == last[1] + 1 and run[2:] == last[2:]:
            merged[-1] = (last[0], *run[1:])
        else:
            merged.append(run)
    return merged


def coverage(state: State, topic: str, partition: int) -> Coverage | None:
    return state[_COVERAGE].get(_partition_key(topic, partition))


def readings(state: State, origin: Origin) -> list[Row]:
    """Return a row for each time that the lane read this record, oldest first."""
    return sorted(_rows_covering(state, origin), key=lambda row: row.number)


def _rows_covering(state: State, origin: Origin) -> Iterator[Row]:
    prefix = _partition_key(origin.topic, origin.partition)
    offset = origin.offset
    if covered := state[_COVERAGE].get(prefix):
        for _, row in state[_ROWS].scan(prefix, start=prefix + number_key(offset)):
            if row.last > offset + covered.widest:
                return
            if row.first <= offset and row.outcome_of(origin) != _GAP:
                yield row


def end_of(state: State, attempt: bytes, row: Row, offset: int) -> AttemptEnd | None:
    """Find how the wait of the chunk at `offset` in `row` ended. None if no end is logged."""
    ends = (end for _, end in state[_ENDS].scan(attempt, start=attempt + number_key(row.number)))
    # An end that an earlier message of the same batch caused belongs to an earlier wait.
    earlier = range(row.first, offset)
    return next((end for end in ends if end.offset is None or end.offset not in earlier), None)
