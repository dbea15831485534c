"""What a lane is doing and how far it has come, for status, metrics and health probes."""

import logging
import time
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

from streamproc.model.lanes import partition_of
from streamproc.model.records import Incoming
from streamproc.model.times import wall_clock_ms

log = logging.getLogger(__name__)

Role = Literal["owner", "standby"]

Phase = Literal["fencing", "restoring", "running", "waiting"]

STALL_SECONDS = 300
"""A lane with no progress for this long is stalled.

It is longer than any call to Kafka may take, and than the largest batch.
"""

_UNANSWERED_SECONDS = 12  # an idle lane's fetch lasts 5 s, and it looks at the answer 5 s later
_OPEN_TRANSACTION_SECONDS = 5  # a shorter one is a producer's ordinary commit
_THROTTLING_SHOWN_SECONDS = 15  # after a delay ends, since a quota delays only some writes
_REMIND_SECONDS = 60
_QUOTA = 'a Kafka quota that throttles its writes, as the client "streamproc"'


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
    unanswered_tries: int = 0
    """How often it has had new clients since it last made progress, though Kafka was healthy."""
    hidden: range = range(0)
    """The offsets that an open transaction keeps from the lane."""
    hidden_since_ms: int = 0
    throttled_until: float = float("-inf")
    warned_at: dict[str, float] = field(default_factory=dict)

    def enter(self, phase: Phase, waiting_for: str | None = None) -> None:
        if phase != "fencing":  # a new try has not yet shown that the cause of the last is gone
            self.waiting_for = waiting_for
        self.phase = phase
        self.moved_at = time.monotonic()

    def record_fetch(self, records: Sequence[Incoming]) -> None:
        """Call this with records that were fetched, and are not yet committed."""
        if records:
            self.oldest_ms = _timestamp_ms(records[0])
            self.moved_at = time.monotonic()

    def record_commit(
        self,
        topic: str,
        position: int,
        end: int | None,
        records: Sequence[Incoming] = (),
        *,
        is_end_current: bool = True,
    ) -> None:
        """Call this once the records, and all else before the position, are committed.

        After a fetch that no broker answered, `end` is not current, and proves nothing.
        """
        if position != self.position:
            self._record_progress()
        self.topic = topic
        self.position = position
        self.end = end
        if position >= (end or 0):
            self.oldest_ms = None
            if is_end_current or records:
                self.caught_up_ms = wall_clock_ms()
                self._record_progress()
        elif records:
            # The next record has not been fetched, so the last committed one gives the estimate.
            self.oldest_ms = _timestamp_ms(records[-1])
        elif not self.oldest_ms:
            self.oldest_ms = wall_clock_ms()

    def record_part(self, position: int | None) -> None:
        """Call this when a part of a batch is committed. Under a quota, the whole takes long."""
        self.position = position
        self._record_progress()

    def record_open_transaction(self, lane: str, hidden: range) -> None:
        """Call this after each fetch, with the offsets that an open transaction keeps back."""
        if not self.hidden or hidden.start != self.hidden.start:
            self.hidden_since_ms = wall_clock_ms()
        self.hidden = hidden
        if self._hidden_seconds():
            self.end = hidden.stop
            self._warn(lane, "transaction", self._open_transaction(lane))

    def record_throttling(self, lane: str, delay_seconds: float) -> None:
        self.throttled_until = time.monotonic() + delay_seconds + _THROTTLING_SHOWN_SECONDS
        self._warn(lane, "quota", _QUOTA)

    def delay_cause(self, lane: str) -> str | None:
        """What the lane waits for. Kafka can delay it even while it is running."""
        if self.phase == "fencing" and self._is_unanswered():
            return "Kafka to answer"
        if self.phase != "running":
            return self.waiting_for
        if self._hidden_seconds():
            return self._open_transaction(lane)
        if time.monotonic() < self.throttled_until:
            return _QUOTA
        return "Kafka to answer" if self._is_unanswered() else None

    def lag_seconds(self) -> float:
        """The age of the oldest input that is not committed.

        A lane that is not running, or that Kafka does not answer, cannot see its input. So all the
        time since it last caught up counts.
        """
        if self.oldest_ms is None and self.phase == "running" and not self._is_unanswered():
            return self._hidden_seconds()
        return max(0, wall_clock_ms() - (self.oldest_ms or self.caught_up_ms)) / 1000

    def is_stalled(self) -> bool:
        """Whether the lane has input, and has made no progress for too long.

        A restore or a wait is no stall, because a restart would not shorten it.
        """
        has_work = self.phase == "running" and self.oldest_ms is not None
        return has_work and time.monotonic() - self.moved_at > STALL_SECONDS

    def _record_progress(self) -> None:
        self.moved_at = time.monotonic()
        self.unanswered_tries = 0

    def _is_unanswered(self) -> bool:
        return time.monotonic() - self.moved_at > _UNANSWERED_SECONDS

    def _hidden_seconds(self) -> float:
        """How long one open transaction has kept input back, if that is long enough to count."""
        seconds = (wall_clock_ms() - self.hidden_since_ms) / 1000
        return seconds if self.hidden and seconds >= _OPEN_TRANSACTION_SECONDS else 0.0

    def _open_transaction(self, lane: str) -> str:
        place = f"{self.topic}:{partition_of(lane)}:{self.hidden.start}"
        return f"a producer to end its open transaction at {place}, which hides all later records"

    def _warn(self, lane: str, kind: str, cause: str) -> None:
        if time.monotonic() - self.warned_at.get(kind, float("-inf")) >= _REMIND_SECONDS:
            self.warned_at[kind] = time.monotonic()
            log.warning("Lane %s waits for %s.", lane, cause)


def _timestamp_ms(record: Incoming) -> int:
    """The record's time, or the present if it has none."""
    return record.timestamp if record.timestamp and record.timestamp > 0 else wall_clock_ms()
