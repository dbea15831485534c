"""Watermarks for Venice, whose records have no index and may have an offset in each region."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import zip_longest

from msgspec import Struct

from streamproc.envelopes.headers import Position, Upstream
from streamproc.model.digests import digest_of
from streamproc.model.records import Incoming, Origin
from streamproc.stages.ingest.outcomes import Watermark
from streamproc.stages.ingest.restarts import Restarts
from streamproc.stages.ingest.stored_watermark import (
    AnySpan,
    Span,
    StoredWatermark,
    in_milliseconds,
)
from streamproc.stages.ingest.watermarks import WATERMARKS, DropAlarms, upstream_key
from streamproc.state.keys import number_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

MAX_KEYS_AT_ONE_OFFSET = 10_000
"""Past this, further keys at that offset are not remembered, and so never dropped there."""

CATCH_UP_MS = 24 * 3_600_000
"""How long after a swap its replays are expected, and the keys forwarded meanwhile are kept."""

_MAX_FORGOTTEN_PER_BATCH = 20_000


class Verdict(Struct, frozen=True):
    """Whether to keep a record, or to drop it as a replay."""

    keep: bool
    position: Position | None = None
    """The position to forward, if the record raised a watermark. See `Epoch.clears`."""


_REPLAY = Verdict(keep=False)
_KEEP = Verdict(keep=True)


class Epoch(Struct, array_like=True):
    """Counts the events after which a lane's positions may start again from lower offsets."""

    clears: int = 0
    """How often the watermarks were cleared or moved by hand.

    Forwarded positions ascend only while this stays the same, so it is part of their epoch header.
    A rebuild keeps it: if an epoch were used again, consumers would drop the records as replays.
    """
    swaps: int = 0
    """Counts the swaps, to keep each one's rows of `_FORWARDED` apart."""
    swapped_ms: int | None = None


class KeyVector(Struct, array_like=True):
    """The checkpoint vector of one record, by which later records of its key are judged."""

    offset: int
    """Of the record in its topic."""
    vector: list[int]
    time_ms: int

    def covers(self, later: "KeyVector") -> bool:
        if later.offset <= self.offset or later.time_ms > self.time_ms:
            return False
        return all(new <= old for old, new in zip_longest(self.vector, later.vector, fillvalue=0))


_EPOCH = Table("venice-epoch", Epoch, on_rebuild="keep")

WATERMARKS_AT_SWAP = Table("venice-watermark-at-swap", StoredWatermark, on_rebuild="clear")
"""The watermarks that the current version began with, from which a rewind reads it again."""

_AWAITED = Table("venice-awaited", bytes, on_rebuild="clear")
"""By key: the positions of its last record, if that was a dead letter. A replay may repair it."""
_ANY_WRITE = b"*"
"""In `_AWAITED`, for `CATCH_UP_MS`: a record of the push may have overwritten the key's writes."""

_FORWARDED = Table("venice-forwarded", bool, on_rebuild="clear")
"""By swap and key: what a new version has forwarded while its replay of the RT may go on."""
_KEY_VECTORS = Table("venice-key-vector", KeyVector, on_rebuild="clear")
"""By swap and key, for `CATCH_UP_MS`: the last vector forwarded from a view before EndOfPush."""
_FORWARDED_BY_TIME = TimerQueue("venice-forwarded-by-time", bytes, on_rebuild="clear")


def begin_epoch(state: State) -> None:
    """Start a new epoch, because a watermark was moved by hand and positions may go back."""
    epoch = state[_EPOCH].get(b"") or Epoch()
    epoch.clears += 1
    state[_EPOCH].put(b"", epoch)


class VeniceWatermarks:
    """Decides, during one batch, which Venice records are replays.

    There is a watermark for each RT partition and region. A record has one position if it comes
    from a header or a footer, and one for each region if it comes from a checkpoint vector.
    """

    def __init__(self, state: State, alarms: list[str], now_ms: int) -> None:
        self._state = state
        self._alarms = alarms
        self._now_ms = now_ms
        self._watermarks = state[WATERMARKS]
        self._all: dict[bytes, StoredWatermark] | None = None
        self._alarmed = False
        self._drop_alarms = DropAlarms(alarms)
        self._restarts = Restarts(state) or None
        self.epoch = state[_EPOCH].get(b"") or Epoch()
        self.keys_added = 0
        """Rises whenever a key gets a row that `knows` would find."""

    def judge(
        self,
        positions: Sequence[Position],
        key: bytes,
        record: Incoming,
        *,
        current: bool,
        checksum: int,
        read_from: int,
    ) -> Verdict:
        """Raise the watermarks, and say whether to keep a record.

        A record is new if it has no position, or is new in any one region: a vector describes one
        key, so its other entries may well be old. A record that is old in every region is a replay,
        unless:

        - after a swap, it may have to overwrite a write that the new version has forwarded;
        - it was its key's last record, and became a dead letter (see `await_repair`);
        - a record of the push has come since its key's last new write (see `await_writes`);
        - its time is later than any that raised its watermarks, as when the RT topic was recreated.

        `current` says that the record is from the version that the lane is on. `checksum` is of its
        key and stored value, and `read_from` is the offset of its first message.
        """
        if self._restarts is not None and not self._apply_restarts(positions, record):
            return _REPLAY
        digest = digest_of(key)
        awaited = self._state[_AWAITED].get(digest)
        watermarks = [self._watermark_of(position, record) for position in positions]
        first_in_version = False
        verdict = _REPLAY if positions else _KEEP
        spans = []
        may_correct = current and len(positions) == 1 and not self._is_catching_up()
        for position, watermark in zip(positions, watermarks, strict=True):
            self._drop_alarms.watch(watermark)
            # A vector's entries are of other writes, and a new version has some that the old lacks.
            if position.offset > watermark.previous and may_correct:
                watermark.correct(position, checksum)
            spans.append(span := watermark.span_of(position, record))
            if risen := _raise(span, position, digest, record):
                verdict = Verdict(keep=True, position=risen)
                span.checksum = checksum if len(span.keys_at_high) == 1 else None
                watermark.drops.end_at(position.offset)
                if isinstance(span, Span):
                    watermark.follow(span)
            if current and position.offset > watermark.version_high:
                first_in_version = True
                if position.offset <= watermark.high[0]:  # not a jump
                    watermark.version_high = position.offset

        if not verdict.keep:
            # Regions interleave afresh in a new version. There, a write that had lost to this
            # one can come first and pass as new, and then this one must follow it.
            supersedes = first_in_version and self._state[_FORWARDED].get(
                self._forwarded_key(digest)
            )
            repairs = awaited in (_ANY_WRITE, _identity(positions))
            if not (
                supersedes or repairs or self._too_new(positions, spans, watermarks[-1], record)
            ):
                watermarks[-1].replays += 1
                # A new version repeats the old one's writes, and seldom the very same ones.
                if current and not (first_in_version and self._is_catching_up()):
                    for position, watermark, span in zip(positions, watermarks, spans, strict=True):
                        watermark.count_drop(
                            span,
                            position,
                            record,
                            checksum,
                            read_from=read_from,
                            order="may repeat" if len(positions) == 1 else "none",
                        )
                return _REPLAY
            for position, watermark in zip(positions, watermarks, strict=True):
                if (supersedes or repairs) and position.offset == watermark.high[0]:
                    watermark.drops.end_as_replay(position.offset)
            verdict = _KEEP
        if awaited and (awaited != _ANY_WRITE or verdict.position):
            self._state[_AWAITED].delete(digest)
        if self.replays_may_follow(positions[0].upstream.partition if positions else None):
            self._remember_forwarded(digest)
        return verdict

    def pass_over(self, position: Position, key: bytes, record: Incoming) -> None:
        """Raise a watermark for a record that an earlier reading has already dealt with."""
        watermark = self._watermark_of(position, record)
        span = watermark.span_of(position, record)
        if _raise(span, position, digest_of(key), record):
            span.checksum = None
            if isinstance(span, Span):
                watermark.follow(span)
            watermark.version_high = watermark.high[0]

    def key_has_had(self, key: bytes, vector: KeyVector) -> bool:
        """Judge a record by its own key's last vector, where a watermark would prove nothing.

        A repush copies its keys' vectors in no order, and a view need not show where that ends.
        """
        last = self._state[_KEY_VECTORS].get(self._forwarded_key(digest_of(key)))
        return last is not None and last.covers(vector)

    def remember_vector(self, key: bytes, vector: KeyVector) -> None:
        row = self._forwarded_key(digest_of(key))
        if self._state[_KEY_VECTORS].get(row) is None:
            _FORWARDED_BY_TIME.add(self._state, self._now_ms, row, row)
        self._state[_KEY_VECTORS].put(row, vector)
        self.keys_added += 1

    def forget_vector(self, key: bytes) -> None:
        row = self._forwarded_key(digest_of(key))
        if self._state[_KEY_VECTORS].get(row) is not None:
            self._state[_KEY_VECTORS].delete(row)

    def settled(self, upstream: Upstream, at: Origin) -> StoredWatermark | None:
        """A watermark that the kernel may change in place from `at` on, if there is one."""
        key = upstream_key(upstream)
        watermark = self._all_watermarks().get(key)
        if watermark is None or watermark.version_high != watermark.high[0]:
            return None
        if self._restarts and not self._restarts.are_past(upstream, watermark.set_by, at):
            return None
        if self.replays_may_follow(upstream.partition):
            return None
        watermark.normalize_time()
        self._watermarks.put(key, watermark)
        self._drop_alarms.watch(watermark)
        return watermark

    def knows(self, digest: bytes) -> bool:
        """Say whether the verdict on a key's records depends on a row of its own."""
        vector = self._state[_KEY_VECTORS].get(self._forwarded_key(digest))
        return bool(vector or self._state[_AWAITED].get(digest))

    def knows_keys(self) -> bool:
        return any(self._state[_AWAITED].scan()) or any(self._state[_KEY_VECTORS].scan())

    def report_alarms(self) -> None:
        self._drop_alarms.report()

    def snapshots(self, positions: Sequence[Position]) -> tuple[Watermark, ...]:
        """Copy the watermarks of positions that were just given to `judge`."""
        watermarks = (
            self._all_watermarks()[upstream_key(position.upstream)] for position in positions
        )
        return tuple(
            Watermark(watermark.upstream, watermark.high, watermark.set_by)
            for watermark in watermarks
        )

    def await_repair(self, positions: Sequence[Position], key: bytes) -> None:
        """Let a rejected record pass once more, unless a later record of its key comes first."""
        digest = digest_of(key)
        if positions and self._state[_AWAITED].get(digest) != _ANY_WRITE:
            self._state[_AWAITED].put(digest, _identity(positions))
            self.keys_added += 1

    def await_writes(self, key: bytes) -> None:
        """Let a key's replays pass until it has a new write, since they must correct its push."""
        digest = digest_of(key)
        if self._state[_AWAITED].get(digest) != _ANY_WRITE:
            self._state[_AWAITED].put(digest, _ANY_WRITE)
            self.keys_added += 1
            _FORWARDED_BY_TIME.add(self._state, self._now_ms, digest, digest)

    def begin_version(self) -> None:
        """Record a swap. The watermarks stay, since the new version repeats the same RT offsets."""
        for key, watermark in self._all_watermarks().items():
            watermark.version_high = -1
            watermark.checksum = None  # a new version may compress the same value differently
            self._watermarks.put(key, watermark)
            self._state[WATERMARKS_AT_SWAP].put(key, deepcopy(watermark))
        self.epoch.swaps += 1
        self.epoch.swapped_ms = self._now_ms
        self._state[_EPOCH].put(b"", self.epoch)

    def has_met_version(self) -> bool:
        """Say whether a record of the current version has had a position."""
        return any(watermark.version_high >= 0 for watermark in self._all_watermarks().values())

    def clear(self) -> None:
        """Delete every watermark, and start a new epoch."""
        for key in self._all_watermarks():
            self._watermarks.delete(key)
            self._state[WATERMARKS_AT_SWAP].delete(key)
        self._all = {}
        self.epoch.clears += 1
        self._state[_EPOCH].put(b"", self.epoch)

    def forget(self) -> bool:
        """Forget the keys forwarded over `CATCH_UP_MS` ago. True if more may be due."""
        until = self._now_ms - CATCH_UP_MS
        due = _FORWARDED_BY_TIME.take(self._state, until, _MAX_FORGOTTEN_PER_BATCH)
        for key in due:
            self._state[_FORWARDED].delete(key)
            self._state[_KEY_VECTORS].delete(key)
            if self._state[_AWAITED].get(key) == _ANY_WRITE:
                self._state[_AWAITED].delete(key)
        return len(due) == _MAX_FORGOTTEN_PER_BATCH

    def _all_watermarks(self) -> dict[bytes, StoredWatermark]:
        """Load them once a batch. With one for each RT partition and region, they are few."""
        if self._all is None:
            self._all = dict(self._watermarks.scan())
        return self._all

    def _watermark_of(self, position: Position, record: Incoming) -> StoredWatermark:
        watermarks = self._all_watermarks()
        key = upstream_key(position.upstream)
        watermark = StoredWatermark.ready_for(position, record, watermarks.get(key))
        watermarks[key] = watermark
        self._watermarks.put(key, watermark)
        return watermark

    def _apply_restarts(self, positions: Sequence[Position], record: Incoming) -> bool:
        """Delete the watermarks from before a restart. False if the record is from before one."""
        assert self._restarts is not None
        is_current = True
        for position in positions:
            set_by = self._watermark_of(position, record).set_by
            restarts = self._restarts.since(position.upstream, set_by, record)
            if restarts > 0:
                del self._all_watermarks()[upstream_key(position.upstream)]
                self._watermark_of(position, record)
                self.epoch.clears += 1
                self._state[_EPOCH].put(b"", self.epoch)
            is_current = is_current and restarts >= 0
        return is_current

    def _too_new(
        self,
        positions: Sequence[Position],
        spans: list[AnySpan],
        counted_on: StoredWatermark,
        record: Incoming,
    ) -> bool:
        time_ms = positions[0].time_ms
        seen = [span.latest_time_ms for span in spans if span.latest_time_ms is not None]
        if time_ms is None or not seen or in_milliseconds(time_ms) <= max(seen):
            return False
        counted_on.kept_after_restart += 1
        if not self._alarmed:
            self._alarmed = True
            self._alarms.append(
                f"{Origin.of(record)}: a record of RT partition {positions[0].upstream.partition} "
                "is not above its watermark, but is newer than any record before it. Either the RT "
                "topic was recreated, or Venice no longer updates its checkpoint vectors. Such "
                "records are kept, and so are their replays, until a resync clears the marks."
            )
        return True

    def _is_catching_up(self) -> bool:
        swapped_ms = self.epoch.swapped_ms
        return swapped_ms is not None and self._now_ms - swapped_ms < CATCH_UP_MS

    def replays_may_follow(self, partition: int | None) -> bool:
        """Say whether the current version has yet to reach a watermark of this or any partition."""
        if not self._is_catching_up():
            return False
        return any(
            watermark.version_high < max(span.high[0] for span in watermark.spans)
            and partition in (None, watermark.upstream.partition)
            for watermark in self._all_watermarks().values()
        )

    def _remember_forwarded(self, digest: bytes) -> None:
        key = self._forwarded_key(digest)
        if not self._state[_FORWARDED].get(key):
            self._state[_FORWARDED].put(key, True)
            _FORWARDED_BY_TIME.add(self._state, self._now_ms, key, key)

    def _forwarded_key(self, digest: bytes) -> bytes:
        return number_key(self.epoch.swaps) + digest


def _raise(span: AnySpan, position: Position, digest: bytes, record: Incoming) -> Position | None:
    """Raise a span if the position is new to it, and return that position. Else None.

    One RT write can become several keys of a view. So at the highest offset a key not yet seen
    there is new too, and gets the next index.
    """
    place = (position.offset, position.index)
    if place > span.high:
        span.high = place
        span.set_by = Origin.of(record)
        span.keys_at_high = []
    elif place < span.high or digest in span.keys_at_high:
        return None
    index = position.index + len(span.keys_at_high)
    if len(span.keys_at_high) < MAX_KEYS_AT_ONE_OFFSET:
        span.keys_at_high.append(digest)
    # Older envelopes have no time. The replay of such a record may have one, later than any seen,
    # so the latest time becomes unknown.
    time_ms = position.time_ms
    span.latest_time_ms = (
        None if time_ms is None else max(in_milliseconds(time_ms), span.latest_time_ms or 0)
    )
    return Position(position.upstream, position.offset, index, position.time_ms)


def _identity(positions: Sequence[Position]) -> bytes:
    return digest_of([(p.upstream, p.offset, p.index) for p in positions])
