"""Watermarks for Venice, whose records have no index and may have an offset in each region."""

from collections.abc import Sequence

from msgspec import Struct

from streamproc.envelopes.headers import Position
from streamproc.model.digests import digest_of
from streamproc.model.records import Incoming, Origin
from streamproc.stages.ingest.outcomes import Watermark
from streamproc.stages.ingest.watermarks import WATERMARKS, StoredWatermark, upstream_key
from streamproc.state.keys import number_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

MAX_KEYS_AT_ONE_OFFSET = 10_000
"""Past this, further keys at that offset are not remembered, and so never dropped there."""

CATCH_UP_MS = 24 * 3_600_000
"""How long after a swap its replays are expected, and the keys forwarded meanwhile are kept."""

_FORGOTTEN_PER_BATCH = 20_000


class Verdict(Struct, frozen=True):
    keep: bool
    position: Position | None = None
    """Where a kept record stands, if that is new. These ascend within one `Epoch.clears`."""


_REPLAY, _KEEP = Verdict(keep=False), Verdict(keep=True)


class Epoch(Struct, array_like=True):
    clears: int = 0
    swaps: int = 0
    swapped_ms: int | None = None


_EPOCH = Table("venice-epoch", Epoch, on_rebuild="keep")

_AWAITED = Table("venice-awaited", bytes, on_rebuild="clear")
"""By key: the positions of its last record, if that was a dead letter. A replay may repair it."""

_FORWARDED = Table("venice-forwarded", bool, on_rebuild="clear")
"""By swap and key: what a new version has forwarded while its replay of the RT may go on."""
_FORWARDED_BY_TIME = TimerQueue("venice-forwarded-by-time", bytes, on_rebuild="clear")


def begin_epoch(state: State) -> None:
    """After a mark was moved by hand, forwarded positions may no longer ascend."""
    epoch = state[_EPOCH].get(b"") or Epoch()
    epoch.clears += 1
    state[_EPOCH].put(b"", epoch)


class VeniceWatermarks:
    """A lane's marks during one batch. A footer is one position, and a vector one per region."""

    def __init__(self, state: State, alarms: list[str], now_ms: int) -> None:
        self._state = state
        self._alarms = alarms
        self._now_ms = now_ms
        self._marks = state[WATERMARKS]
        self._all: dict[bytes, StoredWatermark] | None = None
        self._alarmed = False
        self.epoch = state[_EPOCH].get(b"") or Epoch()

    def judge(
        self, positions: Sequence[Position], key: bytes, record: Incoming, *, current: bool
    ) -> Verdict:
        """A record is a replay only if it is old in every region that it names.

        `current` says that it is from the lane's present version.
        """
        digest = digest_of(key)
        awaited = self._state[_AWAITED].get(digest)
        marks = [self._mark(position, record) for position in positions]
        first_in_version = current and any(
            position.offset > mark.version_high
            for position, mark in zip(positions, marks, strict=True)
        )
        verdict = _REPLAY if positions else _KEEP
        for position, mark in zip(positions, marks, strict=True):
            if current:
                mark.version_high = max(mark.version_high, position.offset)
            if risen := _raise(mark, position, digest, record):
                verdict = Verdict(keep=True, position=risen)

        if not verdict.keep:
            # Regions interleave afresh in a new version. There, a write that had lost to this
            # one can come first and pass as new, and then this one must follow it.
            supersedes = first_in_version and self._state[_FORWARDED].get(self._of_swap(digest))
            repairs = awaited == _identity(positions)
            if not (supersedes or repairs or self._too_new(positions, marks, record)):
                marks[-1].replays += 1
                return _REPLAY
            verdict = _KEEP
        if awaited:
            self._state[_AWAITED].delete(digest)
        if self._replays_may_follow(positions):
            self._note_forwarded(digest)
        return verdict

    def standing(self, positions: Sequence[Position]) -> tuple[Watermark, ...]:
        """The marks that have just judged these positions."""
        marks = (self._every_mark()[upstream_key(position.upstream)] for position in positions)
        return tuple(Watermark(mark.upstream, mark.high, mark.set_by) for mark in marks)

    def await_repair(self, positions: Sequence[Position], key: bytes) -> None:
        """Let this record pass once more, unless a later one of its key comes first."""
        if positions:
            self._state[_AWAITED].put(digest_of(key), _identity(positions))

    def begin_version(self) -> None:
        for key, mark in self._every_mark().items():
            mark.version_high = -1
            self._marks.put(key, mark)
        self.epoch.swaps += 1
        self.epoch.swapped_ms = self._now_ms
        self._state[_EPOCH].put(b"", self.epoch)

    def clear(self) -> None:
        for key in self._every_mark():
            self._marks.delete(key)
        self._all = {}
        self.epoch.clears += 1
        self._state[_EPOCH].put(b"", self.epoch)

    def forget(self) -> bool:
        """Drop what is no longer needed after a swap. True if more may be due."""
        until = self._now_ms - CATCH_UP_MS
        due = _FORWARDED_BY_TIME.take(self._state, until, _FORGOTTEN_PER_BATCH)
        for key in due:
            self._state[_FORWARDED].delete(key)
        return len(due) == _FORGOTTEN_PER_BATCH

    def _every_mark(self) -> dict[bytes, StoredWatermark]:
        """There is one for each RT partition and region, so they fit in memory."""
        if self._all is None:
            self._all = dict(self._marks.scan())
        return self._all

    def _mark(self, position: Position, record: Incoming) -> StoredWatermark:
        marks, key = self._every_mark(), upstream_key(position.upstream)
        if (mark := marks.get(key)) is None:
            mark = marks[key] = StoredWatermark(position.upstream, (-1, 0), Origin.of(record))
        self._marks.put(key, mark)
        return mark

    def _too_new(
        self, positions: Sequence[Position], marks: list[StoredWatermark], record: Incoming
    ) -> bool:
        time_ms = positions[0].time_ms
        seen = [mark.latest_time_ms for mark in marks if mark.latest_time_ms is not None]
        if time_ms is None or not seen or time_ms <= max(seen):
            return False
        marks[-1].kept_after_restart += 1
        if not self._alarmed:
            self._alarmed = True
            self._alarms.append(
                f"{Origin.of(record)}: a record of RT partition {positions[0].upstream.partition} "
                "is not above its watermark, but is newer than any record before it. Either the RT "
                "topic was recreated, or Venice no longer updates its checkpoint vectors. Such "
                "records are kept, and so are their replays, until a resync clears the marks."
            )
        return True

    def _replays_may_follow(self, positions: Sequence[Position]) -> bool:
        """Whether the present version has yet to reach a mark that bears on this record's key."""
        swapped_ms = self.epoch.swapped_ms
        if swapped_ms is None or self._now_ms - swapped_ms >= CATCH_UP_MS:
            return False
        partition = positions[0].upstream.partition if positions else None
        return any(
            mark.version_high < mark.high[0] and partition in (None, mark.upstream.partition)
            for mark in self._every_mark().values()
        )

    def _note_forwarded(self, digest: bytes) -> None:
        key = self._of_swap(digest)
        if not self._state[_FORWARDED].get(key):
            self._state[_FORWARDED].put(key, True)
            _FORWARDED_BY_TIME.add(self._state, self._now_ms, key, key)

    def _of_swap(self, digest: bytes) -> bytes:
        return number_key(self.epoch.swaps) + digest


def _raise(
    mark: StoredWatermark, position: Position, digest: bytes, record: Incoming
) -> Position | None:
    """Raise a mark if the position is new to it, and give the position with an index of its own."""
    place = (position.offset, position.index)
    if place > mark.high:
        mark.high, mark.set_by, mark.keys_at_high = place, Origin.of(record), []
    elif place < mark.high or digest in mark.keys_at_high:
        return None
    index = position.index + len(mark.keys_at_high)
    if len(mark.keys_at_high) < MAX_KEYS_AT_ONE_OFFSET:
        mark.keys_at_high.append(digest)
    # Older envelopes have no time. Such a record's replay may bring one, later than any seen.
    timed = position.time_ms
    mark.latest_time_ms = None if timed is None else max(timed, mark.latest_time_ms or 0)
    return Position(position.upstream, position.offset, index, position.time_ms)


def _identity(positions: Sequence[Position]) -> bytes:
    return digest_of([(p.upstream, p.offset, p.index) for p in positions])
