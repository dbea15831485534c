"""Decides whether a swap to another version of a Venice store forces a resync, in both runtimes."""

from collections.abc import Iterable
from typing import NamedTuple

from streamproc.stages.ingest.venice.signals import Swap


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
