"""The group's rebalance protocol, as a partition assignment strategy of aiokafka.

1. Each member sends a `_SubscriptionInfo`, with the state that it has (`metadata`).
2. The group's leader computes one assignment for all (`assign`).
3. Each member receives an `_AssignmentInfo` (`on_assignment`), and then acts on it (`adopt`).

Both messages are JSON, and workers of two releases exchange them during a rolling upgrade. So their
keys stay as they are, and a later release may only add fields. `upgrade` says who runs the lanes
if the releases differ in their state format.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from time import monotonic
from typing import Any

from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)
from msgspec import Struct, field, json

from streamproc.fleet.changelog.restore import Changelog, checkpoint_offset, stored_format
from streamproc.fleet.group import upgrade
from streamproc.fleet.group.balance import Assignment, LaneAssignment, LocalState, MemberState
from streamproc.fleet.group.members import GroupMetadata, LaneLocation, Member
from streamproc.runtime.lane_status import Role
from streamproc.state.rocks import Database
from streamproc.state.store import FORMAT_VERSION

log = logging.getLogger(__name__)

_PROMOTION_DELAY_SECONDS = 5  # after a rebalance, before a warm-up replica may ask for the next

_LocalStates = dict[str, dict[int, LocalState]]  # by changelog topic and partition


class _SubscriptionInfo(Struct):
    """From each member to the group's leader."""

    member: Member = field(name="peer")
    standbys: int
    """How many standbys it is configured to want for each lane. The highest wish applies."""
    states_for_old_leader: _LocalStates = field(name="copies")
    """A leader of format 1 or 2 knows of no formats, so the member holds itself back in these."""
    local_states: _LocalStates | None = None
    """None from a member of format 1 or 2, whose other states are the true ones."""
    format_in_use: int = 0
    """The newest state format that it has seen its group run in, or has found in a changelog."""


class _AssignmentInfo(Struct):
    """From the leader to each member. Members go by the ids that Kafka gave them."""

    member_id: str = field(name="you")
    """Of the member that receives it."""
    members: dict[str, Member] = field(name="peers")
    assignment: Assignment = field(name="plan")
    running_format: int | None = None
    """Only members of this state format run lanes. None from a leader of format 1 or 2."""


class LaneAssignor:
    """Takes part in the group's rebalances, and tells this worker which lanes it has.

    aiokafka calls `metadata`, `assign` and `on_assignment` on the thread of the heartbeats. The
    other methods are for the worker's event loop.
    """

    name = "streamproc"
    version = 0

    def __init__(
        self,
        group: GroupMetadata,
        database: Database,
        *,
        standbys: int,
        changelogs: Callable[[Mapping[str, int]], Iterable[Changelog]],
        is_whole: Callable[[Changelog], Awaitable[bool]],
    ) -> None:
        """`changelogs` lists this worker's lanes, given the assignment's partitions by topic."""
        self._group = group
        self._database = database
        self._standbys = standbys
        self._changelogs = changelogs
        self._is_whole = is_whole
        self._received = _AssignmentInfo(member_id="", members={}, assignment={})
        self._adopted: dict[Changelog, LaneAssignment] = {}
        self._adopted_at = 0.0
        self._format_in_use = 0
        self._is_held_back = False

    def metadata(self, topics: Collection[str]) -> ConsumerProtocolMemberMetadata:
        """This worker's message to the leader. It is asked for when a rebalance begins."""
        self._group.rebalancing = True
        me = self._received.member_id
        changelogs = list(self._known_changelogs())
        stored = [stored_format(self._database, changelog) for changelog in changelogs]
        self._format_in_use = max([self._format_in_use, *stored])
        is_upgraded = self._format_in_use == FORMAT_VERSION
        local_states: _LocalStates = defaultdict(dict)
        for_old_leader: _LocalStates = defaultdict(dict)
        for changelog in changelogs:
            lane = self._adopted.get(changelog)
            state = LocalState(
                offset=checkpoint_offset(self._database, changelog),
                is_owner=lane is not None and lane.owner == me and not self._is_held_back,
                is_warmup=lane is not None and lane.warmup == me,
            )
            if state != LocalState():
                local_states[changelog.topic][changelog.partition] = state
            if not is_upgraded:
                for_old_leader[changelog.topic][changelog.partition] = upgrade.held_back(state)
        info = _SubscriptionInfo(
            member=upgrade.with_format(self._group.me, FORMAT_VERSION),
            standbys=self._standbys,
            states_for_old_leader=local_states if is_upgraded else for_old_leader,
            local_states=local_states,
            format_in_use=self._format_in_use,
        )
        return ConsumerProtocolMemberMetadata(self.version, sorted(topics), json.encode(info))

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        """On the leader: compute the assignment, and return the message for each member."""
        infos = {
            member_id: json.decode(member.user_data, type=_SubscriptionInfo)
            for member_id, member in members.items()
        }
        partitions = {
            topic: len(cluster.partitions_for_topic(topic) or ())
            for member in members.values()
            for topic in member.subscription
        }
        states = {
            member_id: MemberState(
                members[member_id].subscription,
                info.states_for_old_leader if info.local_states is None else info.local_states,
            )
            for member_id, info in infos.items()
        }
        standbys = max(info.standbys for info in infos.values())
        everyone = {member_id: info.member for member_id, info in infos.items()}
        formats = {member_id: upgrade.format_of(member) for member_id, member in everyone.items()}
        in_use = max(info.format_in_use for info in infos.values())
        running = upgrade.running_format(formats.values(), in_use)
        if len(set(formats.values())) > 1:
            log.info("As the group's leader, this worker has the lanes run in format %d.", running)
        assignment = upgrade.assign(partitions, states, standbys, formats, running)
        return {
            member_id: ConsumerProtocolMemberAssignment(
                self.version,
                _owned_partitions(assignment, member_id),
                json.encode(_AssignmentInfo(member_id, everyone, assignment, running)),
            )
            for member_id in members
        }

    def on_assignment(self, assignment: ConsumerProtocolMemberAssignment) -> None:
        self._received = json.decode(assignment.user_data, type=_AssignmentInfo)

    def adopt(self) -> dict[Changelog, Role]:
        """Enter the last assignment in the group's metadata, and return this worker's roles."""
        received, group = self._received, self._group
        self._adopted = {
            changelog: received.assignment[changelog.topic][changelog.partition]
            for changelog in self._known_changelogs()
            if changelog.partition < len(received.assignment.get(changelog.topic, ()))
        }
        self._adopted_at = monotonic()

        urls = {member_id: member.url for member_id, member in received.members.items()}
        group.set_members(self._adopt_format())
        group.locations = {
            changelog.lane: LaneLocation(urls[lane.owner], tuple(urls[s] for s in lane.standbys))
            for changelog, lane in self._adopted.items()
        }
        group.rebalancing = False
        if mismatch := group.config_mismatch():
            log.warning("The graph waits until all workers have the same rules: %s.", mismatch)

        # A worker that is held back is still assigned a lane that no older worker knows of.
        may_own = not self._is_held_back
        return {
            changelog: "owner" if may_own and lane.owner == received.member_id else "standby"
            for changelog, lane in self._adopted.items()
            if received.member_id in (lane.owner, *lane.standbys)
        }

    async def wipe_unassigned_lanes(self) -> None:
        """Delete the rows of lanes that this worker neither runs nor keeps a standby of.

        Rows that nothing keeps current would mislead a reader of the state directory, and fill it.
        They stay unless their changelog is seen to be whole, since they may be the last copy.
        """
        adopted = self._adopted
        if not adopted:  # an empty assignment comes from a leader that has not seen the topics
            return
        unassigned = set(self._database.lane_names()) - self._group.lanes.keys()
        logs = [each for each in self._known_changelogs() if each.lane in unassigned]
        whole = await asyncio.gather(*map(self._is_whole, logs))
        if adopted is self._adopted:  # otherwise a later rebalance may have given lanes back
            kept = {each.lane for each, is_whole in zip(logs, whole, strict=True) if not is_whole}
            for lane in unassigned - kept:
                self._database.wipe(lane)

    def is_ready_for_promotion(self) -> bool:
        """Whether this worker has warm-up replicas, all caught up, and should start a rebalance."""
        group = self._group
        is_early = monotonic() - self._adopted_at < _PROMOTION_DELAY_SECONDS
        if group.rebalancing or is_early or self._is_held_back:
            return False
        warmups = [
            group.lanes.get(changelog.lane)
            for changelog, lane in self._adopted.items()
            if lane.warmup == self._received.member_id
        ]
        return bool(warmups) and all(status and status.restored for status in warmups)

    def _adopt_format(self) -> tuple[Member, ...]:
        """Note which format the lanes run in, and return the members that can read it."""
        members = sorted(self._received.members.values(), key=lambda member: member.url)
        running = self._received.running_format or upgrade.running_format(
            [FORMAT_VERSION, *map(upgrade.format_of, members)], self._format_in_use
        )
        older = ", ".join(each.url for each in members if upgrade.format_of(each) < FORMAT_VERSION)
        if running < FORMAT_VERSION:
            log.warning(
                "This worker writes state format %d, and runs no lane until the workers of an "
                "older format have left: %s. They run the lanes meanwhile. Upgrade them too.",
                FORMAT_VERSION,
                older,
            )
        elif older:
            log.warning(
                "The fleet's state has format %d, which these workers cannot read: %s. Upgrade "
                "them.",
                running,
                older,
            )
        elif self._is_held_back and running == FORMAT_VERSION:
            log.info("The last older worker has left, so the lanes now run in format %d.", running)
        self._is_held_back = running != FORMAT_VERSION
        if self._adopted and not self._is_held_back:
            self._format_in_use = FORMAT_VERSION
        return tuple(member for member in members if upgrade.format_of(member) >= running)

    def _known_changelogs(self) -> Iterable[Changelog]:
        assignment = self._received.assignment
        return self._changelogs({topic: len(lanes) for topic, lanes in assignment.items()})


def _owned_partitions(assignment: Assignment, member_id: str) -> list[tuple[str, list[int]]]:
    return [
        (topic, [partition for partition, lane in enumerate(lanes) if lane.owner == member_id])
        for topic, lanes in assignment.items()
    ]
