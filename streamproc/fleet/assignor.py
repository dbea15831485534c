"""Which worker runs which lane. A lane is named by its changelog partition.

Faust's own assignor balances each partition count by itself, and can leave a worker idle.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)
from msgspec import Struct

Lanes = dict[str, list[int]]
"""Partitions by topic."""


class Member(Struct, frozen=True):
    topics: Collection[str]
    """Workers differ in these while a new configuration rolls out."""
    lanes: Lanes
    """Those that it runs now."""


def spread(partitions: Mapping[str, int], members: Mapping[str, Member]) -> dict[str, Lanes]:
    """Even out each topic's lanes and each member's total, and within that let lanes stay."""
    assigned: dict[str, Lanes] = {name: {} for name in members}
    load: Counter[str] = Counter()
    # Small topics choose first, while loads are still level, so that the graph's lane stays put.
    for topic, count in sorted(partitions.items(), key=lambda item: (item[1], item[0])):
        held = {name: m.lanes.get(topic, []) for name, m in members.items() if topic in m.topics}
        names = sorted(held, key=lambda name: (load[name], -len(held[name]), name))
        share, extra = divmod(count, len(names))
        quotas = {name: share + (rank < extra) for rank, name in enumerate(names)}
        free = set(range(count))
        for name, quota in quotas.items():
            assigned[name][topic] = sorted(free.intersection(held[name]))[:quota]
            free.difference_update(assigned[name][topic])
        for name, quota in quotas.items():
            while len(assigned[name][topic]) < quota:
                assigned[name][topic].append(free.pop())
            load[name] += quota
    return assigned


class LaneAssignor:
    """`spread`, as a partition assignment strategy of aiokafka."""

    name = "streamproc"
    version = 0

    def __init__(self) -> None:
        self._lanes: Lanes = {}

    def metadata(self, topics: Collection[str]) -> ConsumerProtocolMemberMetadata:
        user_data = msgspec.json.encode({"lanes": self._lanes})
        return ConsumerProtocolMemberMetadata(self.version, sorted(topics), user_data)

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        known = {
            name: Member(member.subscription, msgspec.json.decode(member.user_data)["lanes"])
            for name, member in members.items()
        }
        partitions = {
            topic: len(cluster.partitions_for_topic(topic) or ())
            for member in known.values()
            for topic in member.topics
        }
        return {
            name: ConsumerProtocolMemberAssignment(self.version, sorted(lanes.items()), b"")
            for name, lanes in spread(partitions, known).items()
        }

    def on_assignment(self, assignment: ConsumerProtocolMemberAssignment) -> None:
        self._lanes = dict(assignment.assignment)
