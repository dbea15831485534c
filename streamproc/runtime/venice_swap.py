"""Decides, for both runtimes, when a Venice source swaps, and whether that forces a resync."""

from collections.abc import Iterable
from time import monotonic
from typing import NamedTuple

from streamproc.config.settings import Source
from streamproc.stages.ingest.venice.signals import Swap

ROLLBACK_SECONDS: float = 60


class RollbackDelay:
    """Tells a rollback from a router that has not yet seen the new version.

    Each router names the old version until it can serve the new one. So behind a load balancer,
    the answers can alternate during a swap, and a lower version counts only once it has held.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._version = 0
        self._since = 0.0
        self._held_seconds = 0.0

    def note(self, version: int) -> None:
        """Record an answer of the router."""
        if version != self._version:
            self._version, self._since = version, monotonic()
        self._held_seconds = monotonic() - self._since

    def doubt(self, known_topics: Iterable[str]) -> str | None:
        """What to wait for, if the last answer is new and below a topic that was current before."""
        if self._version and self._held_seconds < ROLLBACK_SECONDS:
            versions = (self._source.version_of(topic) or 0 for topic in known_topics)
            if max(versions, default=0) > self._version:
                return f"the rollback to version {self._version} to hold for {ROLLBACK_SECONDS} s"
        return None


def why_missing(source: Source) -> str:
    """What to add when a source's topic does not exist."""
    if not source.change_capture:
        return ""
    return (
        " (Venice removed change-capture topics in February 2026; to read the version topic, "
        "leave out change_capture)"
    )


class OldTopic(NamedTuple):
    """What a runtime found out about the topic that a lane is leaving."""

    name: str
    partitions: int | None
    """None if the topic was deleted."""
    lost_records: bool = False
    """Whether Kafka no longer has the offset that the lane would have read next."""


def decide_swap(old_topics: Iterable[OldTopic], new_topic: str, new_partitions: int) -> Swap:
    """The signal for lanes that move to a new topic together, given each one's old topic.

    A lane can simply continue only if it has read its old partition to the end, and the new
    version has as many partitions, so that the lane keeps its keys. Otherwise the swap forces a
    resync, whatever `on_swap` says. If there are several reasons, unread records are the one named.
    """
    reason = None
    for old in old_topics:
        if old.lost_records:
            reason = f'"{old.name}" lost records that were not read'
        elif old.partitions is None:
            reason = f'"{old.name}" was deleted'
        elif old.partitions != new_partitions and reason is None:
            reason = f"the partition count changed from {old.partitions} to {new_partitions}"
    return Swap(new_topic, resync_because=reason)
