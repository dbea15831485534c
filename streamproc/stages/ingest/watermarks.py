"""Watermarks, by which an ingest lane drops the records that a producer sent twice.

A watermark here is the highest upstream offset seen, not an event-time watermark. A lane has one
for each upstream partition, because a producer keeps order only within one of those.
"""

from streamproc.envelopes.headers import EPOCH, ChunkHeader, Position, Upstream
from streamproc.model.records import REPLAY, Incoming, Origin
from streamproc.stages.ingest.drop_runs import checksum_of
from streamproc.stages.ingest.outcomes import Outcome, Reason, Watermark
from streamproc.stages.ingest.restarts import Restarts
from streamproc.stages.ingest.stored_watermark import (
    LAST_INDEX,
    NOTHING_SEEN,
    AnySpan,
    Span,
    StoredWatermark,
    in_milliseconds,
    is_newer,
)
from streamproc.state.keys import key_number, number_key, text_key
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


def _drop_alarm(watermark: StoredWatermark) -> str:
    run = watermark.drops.alarming[0]
    record = Origin(run.topic, watermark.set_by.partition, run.first)
    return (
        f"{record}: {watermark.dropped_in_doubt:,} records of upstream partition "
        f"{watermark.upstream.partition} were dropped as replays, and may be new. If the upstream "
        "has restarted its offsets or sent a wrong one, `streamproc rewind --recover` brings them "
        "back; `streamproc status` prints the whole command."
    )


class DropAlarms:
    """Reports the alarms that a batch's drops have raised, unless the same batch has ended them."""

    def __init__(self, alarms: list[str]) -> None:
        self._alarms = alarms
        self._watched: dict[Upstream, tuple[StoredWatermark, bool]] = {}

    def watch(self, watermark: StoredWatermark) -> None:
        """Call this before a batch first changes the watermark."""
        watched = self._watched.get(watermark.upstream)
        if watched is None or watched[0] is not watermark:
            self._watched[watermark.upstream] = (watermark, bool(watermark.drops.alarming))

    def report(self) -> None:
        for watermark, had_alarm in self._watched.values():
            if watermark.drops.alarming and not had_alarm:
                self._alarms.append(_drop_alarm(watermark))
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
        self._replay_outcomes: dict[Upstream, Outcome] = {}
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

        The first two branches below are the ordinary verdicts, and need only the watermark's own
        fields. Everything else goes through its spans.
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
        high, run = watermark.high[0], watermark.drops.ongoing
        if high < offset <= high + watermark.usual_step and offset < watermark.ceiling:
            watermark.previous = high
        elif (
            run is not None
            and watermark.first <= run.last_upstream_offset < offset < high
            and run.last < record.offset
            and run.topic == record.topic
            and not (chunk or watermark.open_count)
            and (position.time_ms is None or position.time_ms < (watermark.latest_time_ms or 0))
        ):
            watermark.replays += 1
            run.count += 1
            run.last, run.last_upstream_offset = record.offset, offset
            return False
        else:
            self._store_checksum(upstream)
            if offset != high:
                is_compared = offset >= watermark.ceiling and not chunk
                checksum = checksum_of(record.key, record.value) if is_compared else None
                watermark.correct(position, checksum)
            span = watermark.span_of(position, record)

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
            watermark.drops.end_at(offset)
        if span is watermark:
            self._set_by[upstream] = None if chunk else record
        else:
            assert isinstance(span, Span)
            span.checksum = None if chunk else checksum_of(record.key, record.value)
            watermark.follow(span)
        return True

    def pass_over(self, position: Position, record: Incoming) -> None:
        """Raise a watermark for a message that an earlier reading has already dealt with."""
        watermark = self._loaded.get(position.upstream) or self._load(position, record)
        span = watermark.span_of(position, record)
        if (position.offset, position.index) > span.high:
            self.admit(position, record, None)
            self._set_by[position.upstream] = None  # it may be a chunk

    def replay_outcome(self, position: Position) -> Outcome:
        """The outcome of a message that was just dropped, with a copy of the span that did it."""
        watermark = self._loaded[position.upstream]
        span: AnySpan = watermark
        if watermark.other_spans and not watermark.first <= position.offset <= watermark.high[0]:
            above = (each for each in watermark.spans if each.high[0] >= position.offset)
            span = min(above, key=lambda each: each.high, default=watermark)
        outcome = self._replay_outcomes.get(position.upstream)
        if outcome is None or outcome.reason.watermarks[0].set_by is not span.set_by:
            copy = Watermark(watermark.upstream, span.high, span.set_by)
            outcome = Outcome(REPLAY, Reason(watermarks=(copy,)))
            self._replay_outcomes[position.upstream] = outcome
        return outcome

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

    def settled(self, upstream: Upstream, at: Origin) -> StoredWatermark | None:
        """A watermark that the kernel may change in place from `at` on, if there is one."""
        key = upstream_key(upstream)
        watermark = self._watermarks.get(key)
        if watermark is None or watermark.high == NOTHING_SEEN:
            return None
        if self._restarts and not self._restarts.are_past(upstream, watermark.set_by, at):
            return None
        if upstream in self._loaded:
            self._store_checksum(upstream)
        else:
            watermark.normalize_time()
            self._adopt(key, watermark)
        return watermark

    def above_open(self, watermark: StoredWatermark) -> int:
        """The lowest offset from which none of a watermark's positions is open."""
        if not watermark.open_count:
            return 0
        prefix = upstream_key(watermark.upstream)
        last = next(self._open.scan(prefix, reverse=True), None)
        return key_number(last[0][len(prefix) :]) + 1 if last else 0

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
        if is_newer(position, span):
            self._report_restart(position, watermark, record)
            return True
        watermark.replays += 1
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
        self._adopt(key, watermark)
        return watermark

    def _adopt(self, key: bytes, watermark: StoredWatermark) -> None:
        self._watermarks.put(key, watermark)
        self._loaded[watermark.upstream] = watermark
        self._drop_alarms.watch(watermark)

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
