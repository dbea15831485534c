"""What a lane has seen of one upstream partition, in either envelope.

The offsets in a usual gap count as seen, since they went to other partitions. Those that a jump
passes over do not, since its offset may be a mistake. So the seen offsets are one or more spans.
"""

from itertools import pairwise

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.envelopes.headers import Position, Upstream
from streamproc.model.records import Incoming, Origin
from streamproc.stages.ingest.drop_runs import DropRun, DropRuns, Order

# A step between two offsets is a jump if it is so many times the usual one, within these bounds.
_USUAL_STEPS_TO_JUMP = 10
MIN_GAP = 100
_MAX_GAP = 100_000

LAST_INDEX = 2**62
"""The index of a watermark that an operator has set."""

NOTHING_SEEN = (-1, 0)

_MAX_SPANS = 32
_MAX_TIME_MS = 10**14  # in the year 5138
_NOT_RECORDED = -1
_NO_CEILING = 2**63
_IMPLAUSIBLE_RATIO = 1_000


def in_milliseconds(time: int) -> int:
    """Convert an upstream time that can only be in microseconds or nanoseconds."""
    while time >= _MAX_TIME_MS:
        time //= 1000
    return time


class Span(Struct, array_like=True):
    """Offsets that count as seen. `StoredWatermark` describes the fields."""

    first: int
    high: tuple[int, int]
    set_by: Origin
    latest_time_ms: int | None = None
    keys_at_high: list[bytes] = field(default_factory=list)
    checksum: int | None = None


class StoredWatermark(Struct, array_like=True):
    """How far one upstream partition has come in one lane.

    It has the fields of a `Span`, for the span that the upstream last continued.
    """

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
    first: int = _NOT_RECORDED
    """The lowest offset of the span. Formats 1 and 2 did not record it."""
    checksum: int | None = None
    """Of the record at `high`, once that is whole."""
    other_spans: list[Span] = field(default_factory=list)
    drops: DropRuns = field(default_factory=DropRuns)
    usual_step: int = 0
    """The widest step that the upstream has shown to be usual."""
    previous: int = _NOT_RECORDED
    """The highest offset before the last step."""
    ceiling: int = _NO_CEILING
    """Where the next span above begins."""

    @classmethod
    def ready_for(
        cls, position: Position, record: Incoming, stored: "StoredWatermark | None"
    ) -> "StoredWatermark":
        """Return the stored watermark, or one that an upstream's first record is about to raise."""
        watermark = stored or cls(position.upstream, NOTHING_SEEN, Origin.of(record))
        if watermark.high == NOTHING_SEEN:
            watermark.first, watermark.high = position.offset, (position.offset, -1)
        watermark.normalize_time()
        return watermark

    def normalize_time(self) -> None:
        if self.latest_time_ms:  # formats 1 and 2 stored it in whatever unit it had
            self.latest_time_ms = in_milliseconds(self.latest_time_ms)

    @property
    def spans(self) -> list["AnySpan"]:
        return [self, *self.other_spans]

    @property
    def widest_gap(self) -> int:
        """A larger step is a jump."""
        return min(max(_USUAL_STEPS_TO_JUMP * self.usual_step, MIN_GAP), _MAX_GAP)

    @property
    def is_unconfirmed(self) -> bool:
        """Whether it rests on one offset, which may be a mistake."""
        return self.first == self.high[0] and self.previous == _NOT_RECORDED

    @property
    def dropped_in_doubt(self) -> int:
        """How many records it has dropped that may not have been replays."""
        return sum(run.count for run in self.drops.alarming)

    @property
    def has_alarm(self) -> bool:
        return bool(self.kept_after_restart or self.drops.alarming)

    def for_queries(self) -> "StoredWatermark":
        """Copy it without what it knows of records' keys and values, which a read token hides."""
        drops = DropRuns(suspect=[replace(run, first_checksum=None) for run in self.drops.alarming])
        return replace(self, keys_at_high=[], checksum=None, other_spans=[], drops=drops)

    def correct(self, position: Position, checksum: int | None) -> None:
        """Take back an earlier offset, if this record shows that it was a mistake."""
        offset = position.offset
        if offset >= self.ceiling and (ahead := self._span_run_into(offset)):
            # The upstream has come to where a jump once led, and this is another record.
            is_single = ahead.first == ahead.high[0]
            differs = is_single and (checksum is None or checksum != ahead.checksum)
            if differs or is_newer(position, ahead):
                self.other_spans.remove(ahead)
                self._find_ceiling()
        elif self._is_in_last_gap(offset) and is_newer(position, self, or_as_new=True):
            # Times rise with offsets, so the last step was a jump after all.
            self.other_spans.append(
                Span(
                    self.high[0],
                    self.high,
                    self.set_by,
                    self.latest_time_ms,
                    self.keys_at_high,
                    self.checksum,
                )
            )
            self.high, self.keys_at_high = (self.previous, 0), []
            self._limit_spans()

    def span_of(self, position: Position, record: Incoming) -> "AnySpan":
        """Find the span that an offset is in or continues, or else begin one just below it."""
        offset = position.offset
        if 0 <= self.first <= offset <= self.high[0]:
            return self
        if (
            self.first == _NOT_RECORDED
            and (max(offset, 0) + _MAX_GAP) * _IMPLAUSIBLE_RATIO < self.high[0]
        ):
            self._take_for_a_jump(record)
        nearest: AnySpan | None = None
        for span in self.spans:
            if span.first <= offset and (nearest is None or span.first > nearest.first):
                nearest = span
        if nearest is None:
            lowest = min(self.spans, key=lambda span: span.first)
            # A replay may begin before the first record that the lane has read. With a later
            # time it is no replay, and that span keeps it and reports a restart.
            shown = _USUAL_STEPS_TO_JUMP * (lowest.high[0] - lowest.first)
            reach = max(self.widest_gap, min(shown, _MAX_GAP))
            if lowest.first - offset <= (_MAX_GAP if is_newer(position, lowest) else reach):
                return lowest
        elif (step := offset - nearest.high[0]) <= self.widest_gap:
            # It at most doubles, so that one wrong offset teaches little.
            self.usual_step = max(self.usual_step, min(step, 2 * self.usual_step + 1))
            if step > 0 and nearest is self:
                self.previous = self.high[0]
            return nearest
        self.other_spans.append(Span(offset, (offset, -1), Origin.of(record)))
        return self.other_spans[-1]

    def follow(self, raised: Span) -> None:
        """Move to the span that the upstream continues, now that another one was raised.

        One record after a jump shows nothing, so that takes a second one.
        """
        others = self.other_spans
        if raised.high > (raised.first, 0):
            self._exchange(raised)
        elif len(others) > 1 and others[-2].set_by > self.set_by and others[-2].high < raised.high:
            before = self.high[0]
            self._exchange(others[-2])  # an upstream whose every step is a jump
            if before < self.high[0]:
                self.previous = before
                step = min(self.high[0] - before, raised.high[0] - self.high[0])
                if step <= _MAX_GAP:
                    self.usual_step = max(self.usual_step, step)
        self._limit_spans()

    def count_drop(
        self,
        span: "AnySpan",
        position: Position,
        record: Incoming,
        checksum: int | None,
        *,
        read_from: int,
        order: Order,
        records: int = 1,
    ) -> None:
        """Add a message that `span` has dropped to the ongoing run, or end that as a replay."""
        if span.high[1] == LAST_INDEX:
            return
        at_watermark = span is self and (position.offset, position.index) == self.high
        at_watermark = at_watermark and not self.drops.chunks_summed
        if at_watermark and (checksum is None or self.checksum in (None, checksum)):
            self.drops.end_as_replay(self.high[0])
            return
        run = self.drops.add(
            record,
            position.offset,
            checksum,
            watermark=self.high[0],
            read_from=read_from,
            order=order,
            records=records,
        )
        run.differs = run.differs or at_watermark
        if run.first == record.offset and order != "none" and self._may_be_unseen(position.offset):
            run.unseen = True
        elif at_watermark and self.is_unconfirmed and run.first_upstream_offset < self.first:
            run.unseen = True  # the very first offset was another record's

    def _is_in_last_gap(self, offset: int) -> bool:
        return max(self.first, 0) <= self.previous < offset < self.high[0]

    def _may_be_unseen(self, offset: int) -> bool:
        """Whether an offset counts as seen only through one that may be a mistake."""
        ahead = self._span_run_into(offset)
        return self._is_in_last_gap(offset) or bool(ahead and ahead.first < ahead.high[0])

    def _span_run_into(self, offset: int) -> Span | None:
        """The span of an earlier jump, if an ordinary step to this offset leads into it."""
        if 0 < offset - self.high[0] <= self.widest_gap:
            for span in self.other_spans:
                if span.first <= offset <= span.high[0] and span.set_by < self.set_by:
                    return span
        return None

    def _limit_spans(self) -> None:
        if len(self.other_spans) >= _MAX_SPANS:
            self._join_closest_spans()
        self._find_ceiling()

    def _find_ceiling(self) -> None:
        above = (span.first for span in self.other_spans if span.first > self.high[0])
        self.ceiling = min(above, default=_NO_CEILING)

    def _take_for_a_jump(self, record: Incoming) -> None:
        """Correct a watermark of format 1 or 2, which a jump raised like any other record."""
        self.first = self.high[0]
        start = self.set_by.offset + 1
        if self.replays and record.topic == self.set_by.topic and start < record.offset:
            count = min(self.replays, record.offset - start)
            self.drops.suspect.append(
                DropRun(
                    record.topic, start, record.offset - 1, start, count, self.first, differs=True
                )
            )

    def _exchange(self, span: Span) -> None:
        self.previous = _NOT_RECORDED
        for name in Span.__struct_fields__:
            own = getattr(self, name)
            setattr(self, name, getattr(span, name))
            setattr(span, name, own)

    def _join_closest_spans(self) -> None:
        """Count the narrowest gap as seen, except those in which the upstream is likely to be."""
        ordered = sorted(self.spans, key=lambda span: span.first)
        pairs = [pair for pair in pairwise(ordered[1:]) if pair[0] is not self]
        lower, upper = min(pairs, key=lambda pair: pair[1].first - pair[0].high[0])
        upper.first = lower.first
        if lower.latest_time_ms is not None and upper.latest_time_ms is not None:
            upper.latest_time_ms = max(lower.latest_time_ms, upper.latest_time_ms)
        self.other_spans = [span for span in self.other_spans if span is not lower]


AnySpan = StoredWatermark | Span


def is_newer(position: Position, span: AnySpan, *, or_as_new: bool = False) -> bool:
    """Whether a record is later than all that raised a span, and so cannot be a copy of one."""
    if position.time_ms is None or span.latest_time_ms is None:
        return False
    return in_milliseconds(position.time_ms) + or_as_new > span.latest_time_ms
