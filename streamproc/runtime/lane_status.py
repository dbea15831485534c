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
"""Longer than any call to Kafka may take, and than the largest batch."""


class LaneStatus(Struct):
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
        self.phase, self.waiting_for, self.moved_at = phase, waiting_for, time.monotonic()

    def take(self, records: Sequence[Incoming]) -> None:
        """They were fetched, and are not yet committed."""
        if records:
            self.oldest_ms, self.moved_at = _stamp(records[0]), time.monotonic()

    def reach(
        self, topic: str, position: int, end: int | None, records: Sequence[Incoming] = ()
    ) -> None:
        """The records, and all else before the position, are committed."""
        if position != self.position:
            self.moved_at = time.monotonic()
        self.topic, self.position, self.end = topic, position, end
        if position >= (end or 0):
            self.oldest_ms, self.caught_up_ms, self.moved_at = (
                None,
                wall_clock_ms(),
                time.monotonic(),
            )
        else:
            self.oldest_ms = _stamp(records[-1]) if records else self.oldest_ms or wall_clock_ms()

    def lag_seconds(self) -> float:
        """A lane that does not read cannot see its input, so all its time away counts."""
        if self.oldest_ms is None and self.phase == "running":
            return 0.0
        return max(0, wall_clock_ms() - (self.oldest_ms or self.caught_up_ms)) / 1000

    def is_stalled(self) -> bool:
        """A restore or a wait is no stall: a restart would not shorten it."""
        has_work = self.phase == "running" and self.oldest_ms is not None
        return has_work and time.monotonic() - self.moved_at > STALL_SECONDS


def _stamp(record: Incoming) -> int:
    return record.timestamp if record.timestamp and record.timestamp > 0 else wall_clock_ms()
