"""What a worker knows of its group and of its own lanes, as plain data for others to read."""

from collections.abc import Collection, Mapping

from msgspec import Struct

from streamproc.runtime.lane_status import LaneStatus


class Member(Struct, frozen=True):
    """A worker in the group. Its field names are keys of the rebalance messages."""

    url: str
    """Where the other workers reach its API."""
    rules: Mapping[str, str]
    """A digest of each section of its configuration that shapes the graph."""


class LaneLocation(Struct, frozen=True):
    """Where a lane is, by the workers' URLs."""

    owner: str
    standbys: tuple[str, ...]


class GroupMetadata:
    """This worker's view of its group: who is in it, and where each lane is.

    The assignor and the lanes keep it current. Read it on the worker's event loop.
    """

    def __init__(self, me: Member) -> None:
        self.me = me
        self.members: tuple[Member, ...] = ()
        """As of the last rebalance, this worker among them."""
        self.locations: Mapping[str, LaneLocation] = {}
        """By lane, for the sources that this worker knows."""
        self.rebalancing = True
        """While this is true, `members` and `locations` may be out of date."""
        self.lanes: dict[str, LaneStatus] = {}
        """Those that this worker runs or keeps a standby of."""

    def serves(self, lane: str) -> bool:
        """Whether this worker may answer queries from its rows of a lane.

        Only a restored owner may. A standby's rows can end in the middle of a transaction.
        """
        status = self.lanes.get(lane)
        return status is not None and status.role == "owner" and status.restored

    def config_mismatch(self, only: Collection[str] | None = None) -> str | None:
        """Which workers' rules differ from this one's and in which sections, or None.

        `only` names the sections to compare.
        """
        differences = []
        for member in self.members:
            sections = [
                f"[{section}]"
                for section, digest in self.me.rules.items()
                if member.rules.get(section) != digest and (only is None or section in only)
            ]
            if sections:
                named = " and ".join(sections)
                differences.append(f"{member.url} differs from {self.me.url} in {named}")
        return ", ".join(differences) or None
