"""Runs of dropped records, by which a watermark notices that it may be dropping new ones.

An upstream that restarts its offsets, with neither a new epoch nor times, looks like a replay at
first. The two differ at the watermark: only a replay arrives at the very record that set it.
"""

from typing import Literal
from zlib import crc32

from msgspec import Struct, field

from streamproc.envelopes.headers import ChunkHeader
from streamproc.model.records import Incoming

LONG_RUN = 100
"""So many drops in a row raise an alarm, until they turn out to be a replay."""

MIN_SUSPECT_RUN = 10  # fewer are taken for stray duplicates, however they end
_MAX_SUSPECT_RUNS = 16
_USUAL_STEPS = 20

Order = Literal["ascending", "may repeat", "none"]
"""How a record's offset follows the last one's. It may repeat if one upstream record became
several, and the entries of Venice's checkpoint vectors have no order."""


def checksum_of(key: bytes | None, value: bytes | None) -> int:
    return crc32(value or b"", crc32(key or b""))


class DropRun(Struct, array_like=True):
    """Messages of one upstream partition that were dropped with none kept between them."""

    topic: str
    first: int
    last: int
    """The offsets of the first and last of them in `topic`, which the lane reads."""
    read_from: int
    """Where the earliest chunk of their records is."""
    count: int
    """In records, of which each has only one chunk 0."""
    watermark: int
    first_upstream_offset: int = 0
    last_upstream_offset: int = 0
    first_checksum: int | None = None
    differs: bool = False
    """It has reached the watermark, with another record than the one that set it."""
    unseen: bool = False
    """It began at an offset that the lane has never had, just below one that may be a mistake."""

    def covers(self, record: Incoming) -> bool:
        return self.topic == record.topic and self.first <= record.offset <= self.last

    def starts_over_at(self, offset: int, checksum: int | None, order: Order) -> bool:
        """Say whether a record goes back further than a replay of this run could."""
        if order == "none" or offset > self.first_upstream_offset:
            return False
        if offset < self.first_upstream_offset:
            return True
        goes_back = order == "ascending" or offset < self.last_upstream_offset
        is_known = checksum is not None and self.first_checksum is not None
        return goes_back and is_known and checksum != self.first_checksum

    def skips_to(self, offset: int) -> bool:
        """Say whether it stopped far below the watermark, and `offset` goes on right above it.

        A replay of only some old records does that. An upstream that has restarted does not.
        """
        step = (self.last_upstream_offset - self.first_upstream_offset) / max(self.count, 1)
        usual = _USUAL_STEPS * max(step, 1)
        return self.watermark - self.last_upstream_offset > usual >= offset - self.watermark


class DropRuns(Struct, array_like=True):
    """The runs of one watermark that are not known to have been replays."""

    ongoing: DropRun | None = None
    suspect: list[DropRun] = field(default_factory=list)
    """Those that ended as no replay does, oldest first."""
    chunks_summed: int = 0
    chunks_checksum: int = 0
    """Of the chunks at the watermark that were dropped so far, while more are to come."""

    @property
    def alarming(self) -> list[DropRun]:
        run = self.ongoing
        if run and (run.unseen or run.count >= (MIN_SUSPECT_RUN if run.differs else LONG_RUN)):
            return [*self.suspect, run]
        return self.suspect

    def add(
        self,
        record: Incoming,
        offset: int,
        checksum: int | None,
        *,
        watermark: int,
        read_from: int,
        order: Order,
        records: int,
    ) -> DropRun:
        """Count a drop at an upstream `offset`."""
        run = self.ongoing
        if run and (run.topic != record.topic or run.starts_over_at(offset, checksum, order)):
            self._suspect(run)
            run = None
        if run is None:
            at = record.offset
            run = DropRun(record.topic, at, at, read_from, 0, watermark, offset, offset, checksum)
            self.ongoing = run
        run.count += records
        run.last = max(run.last, record.offset)
        run.read_from = min(run.read_from, read_from)
        run.last_upstream_offset = offset
        return run

    def sum_chunk(self, chunk: ChunkHeader, record: Incoming) -> int | None:
        """Add a chunk at the watermark, and return its record's checksum if that is the last.

        `chunks_summed` is left at 0 if there will be none, because the chunks are out of order.
        """
        summed, self.chunks_summed = self.chunks_summed, 0
        if chunk.index not in (0, summed):
            return None
        before = self.chunks_checksum if chunk.index else checksum_of(record.key, None)
        self.chunks_checksum = crc32(record.value or b"", before)
        if chunk.index + 1 == chunk.count:
            return self.chunks_checksum
        self.chunks_summed = chunk.index + 1
        return None

    def end_as_replay(self, watermark: int) -> None:
        """Forget the drops under a watermark, because the record that set it has come again."""
        run, self.ongoing = self.ongoing, None
        if run and run.unseen:
            self._suspect(run)
        if self.suspect:
            self.suspect = [
                run
                for run in self.suspect
                if run.differs or run.unseen or run.watermark != watermark
            ]

    def end_at(self, offset: int) -> None:
        """End the ongoing run, because the record at this upstream offset is new."""
        if self.chunks_summed and self.ongoing:  # it has come to the watermark, as a replay does
            self.end_as_replay(self.ongoing.watermark)
        self.chunks_summed = 0
        run, self.ongoing = self.ongoing, None
        if run and (run.differs or run.unseen or not run.skips_to(offset)):
            self._suspect(run)

    def _suspect(self, run: DropRun) -> None:
        if (run.unseen or run.count >= MIN_SUSPECT_RUN) and len(self.suspect) < _MAX_SUSPECT_RUNS:
            self.suspect.append(run)
