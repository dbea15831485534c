"""The order in which the lanes of a Venice source read its topics."""

from collections.abc import Mapping

from msgspec import Struct

from streamproc.envelopes.venice.topics import VeniceTopic


class SwapState(Struct, frozen=True):
    """A snapshot of one Venice source: its topics, and which one each of its lanes is at."""

    current: str | None
    """The topic that every lane should come to. None while the router leaves that in doubt."""
    partitions: Mapping[str, int]
    """Of each topic that exists, among the current one and those that lanes have been at."""
    lanes: Mapping[int, str | None]
    """Each lane's topic, by partition: empty before its first, and None until it is announced."""

    def next_after(self, topic: str) -> str | None:
        """Where a lane at this topic should go, if anywhere.

        That is the current topic, except that it skips no version that another lane is at.
        """
        current = self.current
        if current is None or current == topic or current not in self.partitions:
            return None
        between = [
            other
            for other in self.partitions.keys() & self.lanes.values()
            if topic and _version_order(topic) < _version_order(other) < _version_order(current)
        ]
        return min(between, key=_version_order, default=current)

    def lanes_before(self, topic: str) -> list[int]:
        """The lanes that must move on, or announce where they are, before any may open this topic.

        Topics are read by version, and the current one last, which also orders a rollback.
        Lanes of the first topic in that order wait for none, so waits cannot form a circle.
        """
        is_last = self.current is None or topic == self.current

        def comes_before(other: str | None) -> bool:
            if other is None:
                return True
            if other in ("", topic):
                return False
            return is_last or _version_order(other) < _version_order(topic)

        return [partition for partition, other in self.lanes.items() if comes_before(other)]

    def was_rolled_back(self, topic: str) -> bool:
        """Whether the swap to this topic was undone before all lanes had made it.

        The lanes that had not are at the current topic again, so they will never come.
        """
        return self.current is not None and any(
            self.lanes[partition] == self.current for partition in self.lanes_before(topic)
        )


def _version_order(topic: str) -> tuple[int, str]:
    parsed = VeniceTopic.parse(topic)
    return (parsed.version if parsed else 0, topic)
