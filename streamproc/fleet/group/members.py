"""What a worker knows of its group and of its own lanes, as plain data for others to read."""

from collections.abc import Collection, Iterable, Mapping

from cachetools import TTLCache
from msgspec import Struct

from streamproc.model.times import wall_clock_ms
from streamproc.runtime.lane_status import LaneStatus

_DEPARTURE_KEPT_SECONDS = 3600
_MAX_DEPARTURES = 100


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
        self.is_cut_off = False
        """Whether the group's coordinator has stopped answering this worker's heartbeats."""
        self.left_ms: TTLCache[str, int] = TTLCache(_MAX_DEPARTURES, _DEPARTURE_KEPT_SECONDS)
        """By URL, when this worker saw that another had left. One that comes back is removed."""

    @property
    def in_group(self) -> bool:
        return bool(self.members) and not self.is_cut_off

    def set_members(self, members: Iterable[Member]) -> None:
        """Take the members after a rebalance, and remember those that are no longer among them."""
        before = {member.url for member in self.members}
        self.members = tuple(sorted(members, key=lambda member: member.url))
        now = {member.url for member in self.members}
        self.left_ms.update(dict.fromkeys(before - now, wall_clock_ms()))
        for url in now:
            self.left_ms.pop(url, None)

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
