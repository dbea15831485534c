"""High watermarks, one for each upstream RT partition that feeds a lane."""

from msgspec import Struct, field

from streamproc.envelopes.headers import EPOCH, Position, Upstream
from streamproc.model.records import Incoming, Origin
from streamproc.stages.ingest.outcomes import Watermark
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import State, Table


class StoredWatermark(Struct, array_like=True):
    upstream: Upstream
    high: tuple[int, int]
    """The greatest (offset, index) seen."""
    set_by: Origin
    latest_time_ms: int | None = None
    """The latest upstream time seen while the mark rose."""
    open_count: int = 0
    replays: int = 0
    kept_after_restart: int = 0
    """Records below the mark that were too new to be replays."""
    keys_at_high: list[bytes] = field(default_factory=list)
    """Venice has no index, so there the keys tell apart the records of one offset."""
    version_high: int = -1
    """The greatest offset seen in the present version of a Venice store."""


_LAST_INDEX = 2**62

WATERMARKS = Table("watermark", StoredWatermark, on_rebuild="clear")

_OPEN = Table("open-position", bool, on_rebuild="clear")
"""Positions whose record has begun and is not yet whole."""


def upstream_key(upstream: Upstream) -> bytes:
    names = text_key(upstream.topic, upstream.cluster, upstream.epoch)
    return names + number_key(upstream.partition)


def position_key(position: Position) -> bytes:
    return (
        upstream_key(position.upstream) + number_key(position.offset) + number_key(position.index)
    )


WATERMARK_TABLES = frozenset({WATERMARKS.name, _OPEN.name})


def forget_watermark(state: State, upstream: Upstream) -> None:
    key = upstream_key(upstream)
    state[WATERMARKS].delete(key)
    for position in [position for position, _ in state[_OPEN].scan(key)]:
        state[_OPEN].delete(position)


def set_watermark(state: State, upstream: Upstream, offset: int, set_by: Origin) -> None:
    """Everything up to and including this offset is a replay, whatever its index or time."""
    forget_watermark(state, upstream)
    state[WATERMARKS].put(
        upstream_key(upstream), StoredWatermark(upstream, (offset, _LAST_INDEX), set_by)
    )


class Watermarks:
    """A lane's marks during one batch."""

    def __init__(self, state: State, alarms: list[str]) -> None:
        self._marks = state[WATERMARKS]
        self._open = state[_OPEN]
        self._alarms = alarms
        self._changing: dict[Upstream, StoredWatermark] = {}
        self._alarmed: set[Upstream] = set()

    def admit(self, position: Position, record: Incoming, *, whole: bool) -> bool:
        """Judge a message; false means a replay. Unless `whole`, its position stays open."""
        place = (position.offset, position.index)
        mark = self._changing.get(position.upstream) or self._open_mark(position.upstream, record)
        if place > mark.high:
            mark.high, mark.set_by = place, Origin(record.topic, record.partition, record.offset)
            if position.time_ms is not None:
                mark.latest_time_ms = max(position.time_ms, mark.latest_time_ms or 0)
            if not whole:
                self._open.put(position_key(position), True)
                mark.open_count += 1
            return True
        if self.is_open(position):
            return True
        if _too_new_for_a_replay(position, mark):
            self._note_restart(position, mark, record)
            return True
        mark.replays += 1
        return False

    def standing(self, position: Position) -> Watermark:
        """The mark that has just judged this position."""
        mark = self._changing[position.upstream]
        return Watermark(mark.upstream, mark.high, mark.set_by)

    def is_open(self, position: Position) -> bool:
        """Of a position that `admit` has just judged."""
        mark = self._changing[position.upstream]
        return mark.open_count > 0 and bool(self._open.get(position_key(position)))

    def close(self, position: Position) -> None:
        """The record at an admitted position is whole: from now on it can only be replayed."""
        if self.is_open(position):
            self._open.delete(position_key(position))
            self._changing[position.upstream].open_count -= 1

    def _open_mark(self, upstream: Upstream, record: Incoming) -> StoredWatermark:
        """Every judgement changes its mark, so it is put once and then changed in place."""
        key = upstream_key(upstream)
        mark = self._marks.get(key) or StoredWatermark(upstream, (-1, 0), Origin.of(record))
        self._marks.put(key, mark)
        self._changing[upstream] = mark
        return mark

    def _note_restart(self, position: Position, mark: StoredWatermark, record: Incoming) -> None:
        mark.kept_after_restart += 1
        if position.upstream not in self._alarmed:
            self._alarmed.add(position.upstream)
            self._alarms.append(
                f"{Origin.of(record)}: upstream partition {position.upstream.partition} is at "
                f"offset {position.offset}, not above its watermark {mark.high[0]}, with a newer "
                "time. The upstream seems to have been recreated. Its records are kept, but its "
                f"replays pass too until the producer sets a new {EPOCH}."
            )


def _too_new_for_a_replay(position: Position, mark: StoredWatermark) -> bool:
    if position.time_ms is None or mark.latest_time_ms is None:
        return False
    return position.time_ms > mark.latest_time_ms
