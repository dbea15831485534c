"""Which members may run lanes while a group has releases of different state formats.

Lanes feed each other, and a release cannot read a newer format, so all lanes run in one format:

- Until the last old worker has left, the old ones run every lane. A new one only keeps standbys.
- From then on, an old worker that joins is given only standbys. It finds the newer format in their
  changelogs and exits, without having fenced anyone.

This only keeps the fleet running. What keeps an old worker from misreading state, whatever it is
assigned, is the format in each changelog and in each internal message.
"""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from streamproc.fleet.group import balance
from streamproc.fleet.group.balance import Assignment, LocalState, MemberState
from streamproc.fleet.group.members import Member

# A member's format is sent among its rules, since a leader of format 1 or 2 passes on nothing else.
# Workers compare only the rules that they have themselves.
_FORMAT_RULE = "state format"
_UNSTATED_FORMAT = 2
_FAR_BEHIND = 2**50


def with_format(member: Member, version: int) -> Member:
    """The member as it presents itself to the group."""
    return replace(member, rules={**member.rules, _FORMAT_RULE: str(version)})


def format_of(member: Member) -> int:
    """The state format that a member writes."""
    return int(member.rules.get(_FORMAT_RULE, _UNSTATED_FORMAT))


def running_format(formats: Collection[int], in_use: int) -> int:
    """The oldest of the members' formats that can read the one that the fleet has begun to use."""
    return min(version for version in formats if version >= in_use)


def held_back(state: LocalState) -> LocalState:
    """A local state that looks too far behind to run its lane.

    The `balance` of every release then leaves the lane with another member, and makes this one a
    warm-up replica of its share. So the lanes can move at once when the last old worker leaves.
    """
    return LocalState(state.offset - _FAR_BEHIND, is_owner=False, is_warmup=state.is_warmup)


def assign(
    partitions: Mapping[str, int],
    members: Mapping[str, MemberState],
    standbys: int,
    formats: Mapping[str, int],
    running: int,
) -> Assignment:
    """`balance.assign`, with the members of the `running` format as the owners."""
    able = {
        name: member if formats[name] == running else _hold_back(member, partitions)
        for name, member in members.items()
        if formats[name] >= running
    }
    known = {topic: partitions[topic] for member in able.values() for topic in member.topics}
    assignment = balance.assign(known, able, standbys)
    for topic, lanes in assignment.items():
        outdated = [name for name in members if name not in able and topic in members[name].topics]
        lanes[:] = [replace(lane, standbys=(*lane.standbys, *outdated)) for lane in lanes]
    return assignment


def _hold_back(member: MemberState, partitions: Mapping[str, int]) -> MemberState:
    states = {
        topic: {
            partition: held_back(member.local_states.get(topic, {}).get(partition, LocalState()))
            for partition in range(partitions[topic])
        }
        for topic in member.topics
    }
    return MemberState(member.topics, states)
