"""Watermarks, by which an ingest lane drops the records that a producer sent twice.

A watermark here is the highest upstream offset seen, not an event-time watermark. A lane has one
for each upstream partition, because a producer keeps order only within one of those.
"""

from msgspec import Struct, field

from streamproc.envelopes.headers import EPOCH, Position, Upstream
from streamproc.model.records import Incoming, Origin
from streamproc.stages.ingest.outcomes import Watermark
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import State, Table


class StoredWatermark(Struct, array_like=True):
    """How far one upstream partition has come in one lane."""

    upstream: Upstream
    high: tuple[int, int]
    """The highest (offset, index) seen."""
    set_by: Origin
    """The message that last raised it."""
    latest_time_ms: int | None = None
    """The latest upstream time of the messages that raised it."""
    open_count: int = 0
    """How many of its positions are open. While it is 0, none needs looking up."""
    replays: int = 0
    """How many messages it has dropped."""
    kept_after_restart: int = 0
    """How many records were kept although they were not above it, being too new for replays."""
    keys_at_high: list[bytes] = field(default_factory=list)
    """Venice has no index, so digests of the keys tell apart the records at the highest offset."""
    version_high: int = -1
    """The highest offset seen in the current version of a Venice store."""


_LAST_INDEX = 2**62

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
        upstream_key(upstream), StoredWatermark(upstream, (offset, _LAST_INDEX), set_by)
    )


class Watermarks:
    """Decides, during one batch, which messages of the plain envelope are replays."""

    def __init__(self, state: State, alarms: list[str]) -> None:
        self._watermarks = state[WATERMARKS]
        self._open = state[_OPEN]
        self._alarms = alarms
        self._loaded: dict[Upstream, StoredWatermark] = {}
        self._alarmed: set[Upstream] = set()

    def admit(self, position: Position, record: Incoming, *, whole: bool) -> bool:
        """Say whether to keep a message. It is dropped only if it is provably a replay.

        - Above the watermark, it is new, and raises the watermark. If it is a chunk and so not
          `whole`, its position stays open until `close`.
        - At an open position, it is kept: later records may have raised the watermark while this
          one still lacks chunks.
        - With a later upstream time than any message that raised the watermark, it cannot be a copy
          of one. The upstream was probably recreated, so it is kept, with an alarm.
        - Anything else is a replay.
        """
        place = (position.offset, position.index)
        watermark = self._loaded.get(position.upstream) or self._load(position.upstream, record)
        if place > watermark.high:
            watermark.high = place
            watermark.set_by = Origin(record.topic, record.partition, record.offset)
            if position.time_ms is not None:
                watermark.latest_time_ms = max(position.time_ms, watermark.latest_time_ms or 0)
            if not whole:
                self._open.put(position_key(position), True)
                watermark.open_count += 1
            return True
        if self.is_open(position):
            return True
        if _too_new_for_a_replay(position, watermark):
            self._report_restart(position, watermark, record)
            return True
        watermark.replays += 1
        return False

    def snapshot(self, position: Position) -> Watermark:
        """Copy the watermark of a position that was just given to `admit`."""
        watermark = self._loaded[position.upstream]
        return Watermark(watermark.upstream, watermark.high, watermark.set_by)

    def is_open(self, position: Position) -> bool:
        """Say whether a position that was just given to `admit` still lacks chunks."""
        watermark = self._loaded[position.upstream]
        return watermark.open_count > 0 and bool(self._open.get(position_key(position)))

    def close(self, position: Position) -> None:
        """Record that an admitted position's record is whole, so that more of it is a replay."""
        if self.is_open(position):
            self._open.delete(position_key(position))
            self._loaded[position.upstream].open_count -= 1

    def _load(self, upstream: Upstream, record: Incoming) -> StoredWatermark:
        """Read or create a watermark. It is put once here, and then changed in place."""
        key = upstream_key(upstream)
        watermark = self._watermarks.get(key) or StoredWatermark(
            upstream, (-1, 0), Origin.of(record)
        )
        self._watermarks.put(key, watermark)
        self._loaded[upstream] = watermark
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


def _too_new_for_a_replay(position: Position, watermark: StoredWatermark) -> bool:
    if position.time_ms is None or watermark.latest_time_ms is None:
        return False
    return position.time_ms > watermark.latest_time_ms
