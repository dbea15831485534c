"""Where the lanes of a Venice source stand, and the order in which they take its topics."""

from collections.abc import Mapping

from msgspec import Struct

from streamproc.envelopes.venice.topics import VeniceTopic


class Standings(Struct, frozen=True):
    current: str | None
    """The topic that every lane should come to. None while the router does not name one."""
    partitions: Mapping[str, int]
    """Of each topic that exists, among the current one and those that lanes have been at."""
    lanes: Mapping[int, str | None]
    """Each lane's topic: empty before its first, and None until the lane has said."""

    def next_after(self, topic: str) -> str | None:
        """Where a lane should go now, if anywhere. It skips no version that another is at."""
        current = self.current
        if current is None or current == topic or current not in self.partitions:
            return None
        between = [
            other
            for other in self.partitions.keys() & self.lanes.values()
            if topic and _age(topic) < _age(other) < _age(current)
        ]
        return min(between, key=_age, default=current)

    def lanes_before(self, topic: str) -> list[int]:
        """Those that must move on before a lane may open this topic.

        Topics are taken by version, and the current one last, which also orders a rollback.
        Lanes of the first topic in that order wait for none, so waits cannot form a circle.
        """
        last = topic == (self.current or topic)
        return [
            number
            for number, other in self.lanes.items()
            if other is None or (other not in ("", topic) and (last or _age(other) < _age(topic)))
        ]

    def was_called_off(self, topic: str) -> bool:
        """Whether a rollback came before all lanes had left, so that some now never will."""
        return self.current is not None and any(
            self.lanes[number] == self.current for number in self.lanes_before(topic)
        )


def _age(topic: str) -> tuple[int, str]:
    named = VeniceTopic.parse(topic)
    return (named.version if named else 0, topic)
