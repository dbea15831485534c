"""Watermarks, by which an ingest lane drops the records that a producer sent twice.

A watermark here is the highest upstream offset seen, not an event-time watermark. A lane has one
for each upstream partition, because a producer keeps order only within one of those.
"""

from streamproc.envelopes.headers import EPOCH, ChunkHeader, Position, Upstream
from streamproc.model.records import Incoming, Origin
from streamproc.stages.ingest.drop_runs import checksum_of
from streamproc.stages.ingest.outcomes import Watermark
from streamproc.stages.ingest.restarts import Restarts
from streamproc.stages.ingest.stored_watermark import (
    LAST_INDEX,
    MAX_GAP,
    NOTHING_SEEN,
    AnySpan,
    Span,
    StoredWatermark,
    in_milliseconds,
)
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import State, Table

WATERMARKS = Table("watermark", StoredWatermark, on_rebuild="clear")

_OPEN = Table("open-position", bool, on_rebuild="clear")
"""The open positions: those of which a chunk has arrived, but not yet the whole record."""


def upstream_key(upstream: Upstream) -> bytes:
    names = text_key(upstream.topic, upstream.cluster, upstream.epoch)
    return names + number_key(upstream.partition)


def position_key(position: Position) -> bytes:
    return (
        upstream_key(position.upstream) + number_key(position.offset) + number_key(position.index)
    )


WATERMARK_TABLES = frozenset({WATERMARKS.name, _OPEN.name})


def forget_watermark(state: State, upstream: Upstream) -> None:
    """Delete a watermark and its open positions, so that every position is new again."""
    key = upstream_key(upstream)
    state[WATERMARKS].delete(key)
    for position in [position for position, _ in state[_OPEN].scan(key)]:
        state[_OPEN].delete(position)


def set_watermark(state: State, upstream: Upstream, offset: int, set_by: Origin) -> None:
    """Make everything up to and including `offset` a replay, whatever its index or time."""
    forget_watermark(state, upstream)
    state[WATERMARKS].put(
        upstream_key(upstream), StoredWatermark(upstream, (offset, LAST_INDEX), set_by, first=0)
    )


def restart_watermark(state: State, watermark: StoredWatermark, at: Origin) -> None:
    """Make every offset new again from the record `at`. Positions that are open stay so."""
    restarted = StoredWatermark(
        watermark.upstream, NOTHING_SEEN, at, open_count=watermark.open_count
    )
    state[WATERMARKS].put(upstream_key(watermark.upstream), restarted)


def _drop_alarm(watermark: StoredWatermark, record: Origin) -> str:
    return (
        f"{record}: {watermark.dropped_in_doubt:,} records of upstream partition "
        f"{watermark.upstream.partition} were dropped as replays, and may be new. If the upstream "
        "has restarted its offsets, `streamproc rewind --recover` brings them back; `streamproc "
        "status` prints the whole command."
    )


class DropAlarms:
    """Reports the alarms that a batch's drops have raised, unless the same batch has ended them."""

    def __init__(self, alarms: list[str]) -> None:
        self._alarms = alarms
        self._watched: dict[Upstream, tuple[StoredWatermark, Origin, bool]] = {}

    def watch(self, watermark: StoredWatermark, record: Incoming) -> None:
        """Call this before a message that is not an ordinary step changes the watermark."""
        if watermark.upstream not in self._watched:
            had_alarm = bool(watermark.drops.alarming)
            self._watched[watermark.upstream] = (watermark, Origin.of(record), had_alarm)

    def report(self) -> None:
        for watermark, record, had_alarm in self._watched.values():
            if watermark.drops.alarming and not had_alarm:
                self._alarms.append(_drop_alarm(watermark, record))
        self._watched.clear()


class Watermarks:
    """Decides, during one batch, which messages of the plain envelope are replays."""

    def __init__(self, state: State, alarms: list[str]) -> None:
        self._state = state
        self._watermarks = state[WATERMARKS]
        self._open = state[_OPEN]
        self._restarts = Restarts(state) or None
        self._alarms = alarms
        self._drop_alarms = DropAlarms(alarms)
        self._loaded: dict[Upstream, StoredWatermark] = {}
        self._alarmed: set[Upstream] = set()
        # The whole record that set each watermark. Only the last needs a checksum.
        self._set_by: dict[Upstream, Incoming | None] = {}

    def admit(self, position: Position, record: Incoming, chunk: ChunkHeader | None) -> bool:
        """Say whether to keep a message. It is dropped only if it is provably a replay.

        - Above its span of seen offsets, it is new, and raises that. If it is a `chunk`, its
          position stays open until `close`.
        - At an open position, it is kept: later records may have raised the watermark while this
          one still lacks chunks.
        - With a later upstream time than any message that raised the watermark, it cannot be a copy
          of one. The upstream was probably recreated, so it is kept, with an alarm.
        - Anything else is a replay.
        """
        upstream, offset = position.upstream, position.offset
        watermark = self._loaded.get(upstream) or self._load(position, record)
        if self._restarts is not None:
            restarts = self._restarts.since(upstream, watermark.set_by, record)
            if restarts < 0:
                return False  # a dump from before the restart is read again
            if restarts:
                forget_watermark(self._state, upstream)
                watermark = self._load(position, record)
        span: AnySpan = watermark
        if watermark.other_spans or not 0 <= offset - watermark.high[0] <= MAX_GAP:
            self._drop_alarms.watch(watermark, record)
            span = watermark.span_of(offset, record)

        place = (offset, position.index)
        if place <= span.high:
            return self._admit_seen(position, record, watermark, span, chunk)
        span.high = place
        span.set_by = Origin(record.topic, record.partition, record.offset)
        if position.time_ms is not None:
            span.latest_time_ms = max(in_milliseconds(position.time_ms), span.latest_time_ms or 0)
        if chunk:
            self._open.put(position_key(position), True)
            watermark.open_count += 1
        if watermark.drops.ongoing:
            self._drop_alarms.watch(watermark, record)
            watermark.drops.end_at(offset)
        if span is watermark:
            self._set_by[upstream] = None if chunk else record
        else:
            assert isinstance(span, Span)
            self._store_checksum(upstream)
            span.checksum = None if chunk else checksum_of(record.key, record.value)
            watermark.follow(span)
        return True

    def pass_over(self, position: Position, record: Incoming) -> None:
        """Raise a watermark for a message that an earlier reading has already dealt with."""
        watermark = self._loaded.get(position.upstream) or self._load(position, record)
        span = watermark.span_of(position.offset, record)
        if (position.offset, position.index) > span.high:
            self.admit(position, record, None)
            self._set_by[position.upstream] = None  # it may be a chunk

    def snapshot(self, position: Position) -> Watermark:
        """Copy the span that has just dropped a position."""
        watermark = self._loaded[position.upstream]
        span: AnySpan = watermark
        if watermark.other_spans:
            above = (each for each in watermark.spans if each.high[0] >= position.offset)
            span = min(above, key=lambda each: each.high, default=watermark)
        return Watermark(watermark.upstream, span.high, span.set_by)

    def is_open(self, position: Position) -> bool:
        """Say whether a position that was just given to `admit` still lacks chunks."""
        watermark = self._loaded[position.upstream]
        return watermark.open_count > 0 and bool(self._open.get(position_key(position)))

    def close(self, position: Position, whole: Incoming) -> None:
        """Record that an admitted position's record is whole, so that more of it is a replay."""
        if self.is_open(position):
            self._open.delete(position_key(position))
            watermark = self._loaded[position.upstream]
            watermark.open_count -= 1
            if (position.offset, position.index) == watermark.high:
                self._set_by[position.upstream] = whole

    def finish(self) -> None:
        """Complete the rows and the alarms, at the end of the batch."""
        for upstream in list(self._set_by):
            self._store_checksum(upstream)
        self._drop_alarms.report()

    def _admit_seen(
        self,
        position: Position,
        record: Incoming,
        watermark: StoredWatermark,
        span: AnySpan,
        chunk: ChunkHeader | None,
    ) -> bool:
        if self.is_open(position):
            if (position.offset, position.index) == watermark.high:
                watermark.drops.end_as_replay(position.offset)
            return True
        if _too_new_for_a_replay(position, span):
            self._report_restart(position, watermark, record)
            return True
        watermark.replays += 1
        self._store_checksum(position.upstream)
        self._drop_alarms.watch(watermark, record)
        checksum = None
        if chunk is None:
            checksum = checksum_of(record.key, record.value)
            watermark.drops.chunks_summed = 0
        elif (position.offset, position.index) == watermark.high:
            checksum = watermark.drops.sum_chunk(chunk, record)
        watermark.count_drop(
            span,
            position,
            record,
            checksum,
            read_from=record.offset,
            order="may repeat" if position.index else "ascending",
            records=0 if chunk and chunk.index else 1,
        )
        return False

    def _store_checksum(self, upstream: Upstream) -> None:
        if upstream in self._set_by:
            record = self._set_by.pop(upstream)
            checksum = checksum_of(record.key, record.value) if record else None
            self._loaded[upstream].checksum = checksum

    def _load(self, position: Position, record: Incoming) -> StoredWatermark:
        """Read or create a watermark. It is put once here, and then changed in place."""
        key = upstream_key(position.upstream)
        watermark = StoredWatermark.ready_for(position, record, self._watermarks.get(key))
        self._watermarks.put(key, watermark)
        self._loaded[position.upstream] = watermark
        return watermark

    def _report_restart(
        self, position: Position, watermark: StoredWatermark, record: Incoming
    ) -> None:
        watermark.kept_after_restart += 1
        if position.upstream not in self._alarmed:
            self._alarmed.add(position.upstream)
            self._alarms.append(
                f"{Origin.of(record)}: upstream partition {position.upstream.partition} is at "
                f"offset {position.offset}, not above its watermark {watermark.high[0]}, with a "
                "newer time. The upstream seems to have been recreated. Its records are kept, but "
                f"its replays pass too until the producer sets a new {EPOCH}."
            )


def _too_new_for_a_replay(position: Position, span: AnySpan) -> bool:
    if position.time_ms is None or span.latest_time_ms is None:
        return False
    return in_milliseconds(position.time_ms) > span.latest_time_ms
