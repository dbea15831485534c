"""What a lane is doing and how far it has come, for status, metrics and health probes."""

import time
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

from streamproc.model.records import Incoming
from streamproc.model.times import wall_clock_ms

Role = Literal["owner", "standby"]

Phase = Literal["fencing", "restoring", "running", "waiting"]

STALL_SECONDS = 300
"""A lane with no progress for this long is stalled.

It is longer than any call to Kafka may take, and than the largest batch.
"""


class LaneStatus(Struct):
    """The progress of one lane in this process. The lane updates it, and it is never stored."""

    role: Role
    phase: Phase = "restoring"
    waiting_for: str | None = None
    restored: bool = False
    """Whether the local rows have caught up with the changelog since the last failure."""
    restore_done: int = 0
    restore_total: int = 0
    """Both in offsets of the changelog, which compaction leaves gaps in."""
    topic: str | None = None
    """What it reads. For a standby, that is the changelog."""
    position: int | None = None
    end: int | None = None
    """Where the partition's committed records ended at the last fetch."""
    oldest_ms: int | None = None
    """The timestamp of the oldest input that it knows of and has not committed."""
    caught_up_ms: int = field(default_factory=wall_clock_ms)
    """When it last found no input, or else when it came to this worker."""
    moved_at: float = field(default_factory=time.monotonic)
    """When it last had nothing to do, made progress, or began a phase."""

    def enter(self, phase: Phase, waiting_for: str | None = None) -> None:
        self.phase = phase
        self.waiting_for = waiting_for
        self.moved_at = time.monotonic()

    def record_fetch(self, records: Sequence[Incoming]) -> None:
        """Call this with records that were fetched, and are not yet committed."""
        if records:
            self.oldest_ms = _timestamp_ms(records[0])
            self.moved_at = time.monotonic()

    def record_commit(
        self, topic: str, position: int, end: int | None, records: Sequence[Incoming] = ()
    ) -> None:
        """Call this once the records, and all else before the position, are committed."""
        if position != self.position:
            self.moved_at = time.monotonic()
        self.topic = topic
        self.position = position
        self.end = end
        if position >= (end or 0):
            self.oldest_ms = None
            self.caught_up_ms = wall_clock_ms()
            self.moved_at = time.monotonic()
        elif records:
            # The next record has not been fetched, so the last committed one gives the estimate.
            self.oldest_ms = _timestamp_ms(records[-1])
        elif not self.oldest_ms:
            self.oldest_ms = wall_clock_ms()

    def lag_seconds(self) -> float:
        """The age of the oldest input that is not committed.

        A lane that is not running cannot see its input, so all the time since it last caught up
        counts.
        """
        if self.oldest_ms is None and self.phase == "running":
            return 0.0
        return max(0, wall_clock_ms() - (self.oldest_ms or self.caught_up_ms)) / 1000

    def is_stalled(self) -> bool:
        """Whether the lane has input, and has made no progress for too long.

        A restore or a wait is no stall, because a restart would not shorten it.
        """
        has_work = self.phase == "running" and self.oldest_ms is not None
        return has_work and time.monotonic() - self.moved_at > STALL_SECONDS


def _timestamp_ms(record: Incoming) -> int:
    """The record's time, or the present if it has none."""
    return record.timestamp if record.timestamp and record.timestamp > 0 else wall_clock_ms()
