"""What a lane has seen of one upstream partition, in either envelope.

The offsets in a small gap count as seen, since they went to other partitions. Those that a jump
passes over do not, since its offset may be a mistake. So the seen offsets are one or more spans.
"""

from itertools import pairwise

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.envelopes.headers import Position, Upstream
from streamproc.model.records import Incoming, Origin
from streamproc.stages.ingest.drop_runs import DropRun, DropRuns, Order

MAX_GAP = 100_000
"""A larger step between two offsets is a jump."""

LAST_INDEX = 2**62
"""The index of a watermark that an operator has set."""

NOTHING_SEEN = (-1, 0)

_MAX_SPANS = 32
_MAX_TIME_MS = 10**14  # in the year 5138
_NOT_RECORDED = -1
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

    @classmethod
    def ready_for(
        cls, position: Position, record: Incoming, stored: "StoredWatermark | None"
    ) -> "StoredWatermark":
        """Return the stored watermark, or one that an upstream's first record is about to raise."""
        watermark = stored or cls(position.upstream, NOTHING_SEEN, Origin.of(record))
        if watermark.high == NOTHING_SEEN:
            watermark.first, watermark.high = position.offset, (position.offset, -1)
        if watermark.latest_time_ms:  # formats 1 and 2 stored it in whatever unit it had
            watermark.latest_time_ms = in_milliseconds(watermark.latest_time_ms)
        return watermark

    @property
    def spans(self) -> list["AnySpan"]:
        return [self, *self.other_spans]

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

    def span_of(self, offset: int, record: Incoming) -> "AnySpan":
        """Find the span that an offset is in or continues, or else begin one just below it."""
        if (
            self.first == _NOT_RECORDED
            and (max(offset, 0) + MAX_GAP) * _IMPLAUSIBLE_RATIO < self.high[0]
        ):
            self._take_for_a_jump(record)
        nearest: AnySpan | None = None
        for span in self.spans:
            if span.first <= offset and (nearest is None or span.first > nearest.first):
                nearest = span
        if nearest is None:
            lowest = min(self.spans, key=lambda span: span.first)
            if lowest.first - offset <= MAX_GAP:
                return lowest
        elif offset - nearest.high[0] <= MAX_GAP:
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
            self._exchange(others[-2])  # an upstream whose every step is a jump
        if len(others) >= _MAX_SPANS:
            self._join_closest_spans()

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
