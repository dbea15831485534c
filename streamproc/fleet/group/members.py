"""What a worker knows of its fleet and of its own lanes. It is plain data, for pages to read."""

from collections.abc import Mapping

from msgspec import Struct

from streamproc.runtime.lane_status import LaneStatus


class Member(Struct, frozen=True):
    """A worker in the group."""

    url: str
    rules: Mapping[str, str]
    """A digest of each section of its configuration that shapes the graph."""


class LaneLocation(Struct, frozen=True):
    """Where a lane is, by the workers' URLs."""

    owner: str
    standbys: tuple[str, ...]


class GroupMetadata:
    """Read it on the worker's event loop."""

    def __init__(self, me: Member) -> None:
        self.me = me
        self.members: tuple[Member, ...] = ()
        """As of the last rebalance, this worker among them."""
        self.places: Mapping[str, LaneLocation] = {}
        """By lane, for the sources that this worker knows."""
        self.rebalancing = True
        """While it is, `members` and `places` may be out of date."""
        self.lanes: dict[str, LaneStatus] = {}
        """Those that this worker runs or shadows."""

    def serves(self, lane: str) -> bool:
        """Whether the local rows of a lane are current. A standby's can end in mid-transaction."""
        status = self.lanes.get(lane)
        return status is not None and status.role == "owner" and status.restored

    def disagreement(self) -> str | None:
        """Which workers' rules differ from this one's, and where."""
        differences = []
        for peer in self.members:
            if sections := [s for s, own in self.me.rules.items() if peer.rules.get(s) != own]:
                named = " and ".join(f"[{section}]" for section in sections)
                differences.append(f"{peer.url} differs from {self.me.url} in {named}")
        return ", ".join(differences) or None
