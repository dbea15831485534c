"""What workers tell each other in a rebalance: a partition assignment strategy of aiokafka."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from time import monotonic
from typing import Any

from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)
from msgspec import Struct, json

from streamproc.fleet.changelog.restore import Changelog, copied_offset
from streamproc.fleet.group.balance import Candidate, Copy, Plan, Seats, spread
from streamproc.fleet.group.members import GroupMetadata, LaneLocation, Member
from streamproc.runtime.lane_status import Role
from streamproc.state.rocks import Database

log = logging.getLogger(__name__)

_CALM_SECONDS = 5  # after a rebalance, before an heir may ask for the next


class _Offer(Struct):
    """From each member to the group's leader. A later release may only add fields."""

    peer: Member
    standbys: int
    copies: dict[str, dict[int, Copy]]


class _Outcome(Struct):
    """From the leader to each member."""

    you: str
    peers: dict[str, Member]
    plan: Plan


class LaneAssignor:
    """aiokafka calls `metadata`, `assign` and `on_assignment` on the thread of the heartbeats."""

    name = "streamproc"
    version = 0

    def __init__(
        self,
        group_metadata: GroupMetadata,
        database: Database,
        standbys: int,
        changelogs: Callable[[Mapping[str, int]], Iterable[Changelog]],
    ) -> None:
        """`changelogs` gives every lane that it knows of, or that the partition counts imply."""
        self._roster = group_metadata
        self._database = database
        self._standbys = standbys
        self._changelogs = changelogs
        self._outcome = _Outcome("", {}, {})
        self._seats: dict[Changelog, Seats] = {}
        self._adopted_at = 0.0

    def metadata(self, topics: Collection[str]) -> ConsumerProtocolMemberMetadata:
        self._roster.rebalancing = True
        me = self._outcome.you
        copies: dict[str, dict[int, Copy]] = defaultdict(dict)
        for lane in self._known_lanes():
            seats = self._seats.get(lane)
            runs, awaits = (seats.owner == me, seats.heir == me) if seats else (False, False)
            copy = Copy(copied_offset(self._database, lane), runs, awaits)
            if copy != Copy():
                copies[lane.topic][lane.partition] = copy
        offer = _Offer(self._roster.me, self._standbys, copies)
        return ConsumerProtocolMemberMetadata(self.version, sorted(topics), json.encode(offer))

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        offers = {name: json.decode(m.user_data, type=_Offer) for name, m in members.items()}
        partitions = {
            topic: len(cluster.partitions_for_topic(topic) or ())
            for member in members.values()
            for topic in member.subscription
        }
        plan = spread(
            partitions,
            {name: Candidate(members[name].subscription, offers[name].copies) for name in members},
            max(offer.standbys for offer in offers.values()),
        )
        peers = {name: offer.peer for name, offer in offers.items()}
        return {
            name: ConsumerProtocolMemberAssignment(
                self.version,
                [(t, [n for n, seats in enumerate(plan[t]) if seats.owner == name]) for t in plan],
                json.encode(_Outcome(name, peers, plan)),
            )
            for name in members
        }

    def on_assignment(self, assignment: ConsumerProtocolMemberAssignment) -> None:
        self._outcome = json.decode(assignment.user_data, type=_Outcome)

    def adopt(self) -> dict[Changelog, Role]:
        """Enter the last assignment in the roster, and give this worker's part in it."""
        outcome, group_metadata = self._outcome, self._roster
        self._seats = {
            lane: outcome.plan[lane.topic][lane.partition]
            for lane in self._known_lanes()
            if lane.partition < len(outcome.plan.get(lane.topic, ()))
        }
        self._adopted_at = monotonic()
        urls = {name: peer.url for name, peer in outcome.peers.items()}
        group_metadata.members = tuple(sorted(outcome.peers.values(), key=lambda peer: peer.url))
        group_metadata.places = {
            lane.lane: LaneLocation(urls[seats.owner], tuple(urls[name] for name in seats.standbys))
            for lane, seats in self._seats.items()
        }
        group_metadata.rebalancing = False
        if difference := group_metadata.disagreement():
            log.warning("The graph waits until all workers have the same rules: %s.", difference)
        return {
            lane: "owner" if seats.owner == outcome.you else "standby"
            for lane, seats in self._seats.items()
            if outcome.you in (seats.owner, *seats.standbys)
        }

    def drop_other_copies(self) -> None:
        """Rows that nothing keeps current would mislead a reader of the folder, and fill it."""
        if self._seats:  # an empty plan comes from a leader that has not seen the topics yet
            for lane in {*self._database.lane_names()} - self._roster.lanes.keys():
                self._database.wipe(lane)

    def is_ready_to_inherit(self) -> bool:
        """Whether this worker has caught up with the lanes that wait to move to it."""
        group_metadata, me = self._roster, self._outcome.you
        if group_metadata.rebalancing or monotonic() - self._adopted_at < _CALM_SECONDS:
            return False
        awaited = [
            group_metadata.lanes.get(c.lane) for c, seats in self._seats.items() if seats.heir == me
        ]
        return bool(awaited) and all(status and status.restored for status in awaited)

    def _known_lanes(self) -> Iterable[Changelog]:
        return self._changelogs({topic: len(seats) for topic, seats in self._outcome.plan.items()})
