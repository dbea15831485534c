"""What a worker knows of its fleet and of its own lanes. It is plain data, for pages to read."""

import time
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

Role = Literal["owner", "standby"]
Phase = Literal["fencing", "restoring", "running", "waiting"]


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Peer(Struct, frozen=True):
    """A worker in the group."""

    url: str
    rules: Mapping[str, str]
    """A digest of each section of its configuration that shapes the graph."""


class Place(Struct, frozen=True):
    """Where a lane is, by the workers' URLs."""

    owner: str
    standbys: tuple[str, ...]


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
    record_ms: int | None = None
    """The timestamp of the last record that it read on this worker."""
    progress_ms: int | None = None
    """When it last restored or committed something. A quiet lane makes no progress."""

    def enter(self, phase: Phase, waiting_for: str | None = None) -> None:
        self.phase, self.waiting_for = phase, waiting_for


class Roster:
    """Read it on the worker's event loop."""

    def __init__(self, me: Peer) -> None:
        self.me = me
        self.members: tuple[Peer, ...] = ()
        """As of the last rebalance, this worker among them."""
        self.places: Mapping[str, Place] = {}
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
