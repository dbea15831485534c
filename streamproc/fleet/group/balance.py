"""Assigns each lane an owner and standbys. Here a lane is a partition of a changelog topic.

Faust's own assignor does not serve: it balances each partition count by itself, can leave a worker
idle, and often gives a lane to a worker other than its standby.

For each topic, `assign` takes three steps:

1. It gives each lane a *target*: the member that should run it for the load to be even.
2. The target becomes the owner, unless it would have too much to restore. Then the member with the
   best local state runs the lane, and the target is a *warm-up replica*, as in Kafka Streams: an
   extra standby that asks for another rebalance once it has caught up.
3. It chooses the standbys.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from math import ceil

from msgspec import Struct

ACCEPTABLE_RECOVERY_LAG = 50_000
"""In changelog offsets. Local state that trails by no more is restored in about a second."""


class LocalState(Struct, frozen=True, array_like=True):
    """What one member has of one lane. It is sent as an array, so the fields keep their order."""

    offset: int = 0
    """Of its checkpoint."""
    is_owner: bool = False
    is_warmup: bool = False
    """Both as of the last assignment that the member received."""


class MemberState(Struct, frozen=True):
    """What a member can run, and the local state that it already has."""

    topics: Collection[str]
    """Members differ in these while a new configuration rolls out."""
    local_states: Mapping[str, Mapping[int, LocalState]]
    """By topic and partition."""


class LaneAssignment(Struct, frozen=True, array_like=True):
    """The members that have one lane. It is sent as an array, so the fields keep their order."""

    owner: str
    standbys: tuple[str, ...]
    warmup: str | None
    """The standby that is to take the lane once it has caught up."""


Assignment = dict[str, list[LaneAssignment]]
"""For each topic, by partition."""

_LaneStates = dict[str, LocalState]  # of one lane, for each member that knows its topic


def assign(
    partitions: Mapping[str, int], members: Mapping[str, MemberState], standbys: int
) -> Assignment:
    """Even out each topic's lanes and each member's total, and within that restore little."""
    assignment: Assignment = {}
    load: Counter[str] = Counter()
    standby_load: Counter[str] = Counter()
    # Small topics choose first, while loads are still level, so the graph goes where its state is.
    for topic, count in sorted(partitions.items(), key=lambda item: (item[1], item[0])):
        names = sorted(name for name in members if topic in members[name].topics)
        local_states = {name: members[name].local_states.get(topic, {}) for name in names}
        lanes = [
            {name: local_states[name].get(partition, LocalState()) for name in names}
            for partition in range(count)
        ]
        targets = _choose_targets(lanes, _Quota(count, {name: load[name] for name in names}))
        load.update(targets)
        assignment[topic] = _choose_owners_and_standbys(lanes, targets, standbys, standby_load)
    return assignment


class _Quota:
    """How many of a topic's lanes each member may take. The remainder goes to the least loaded."""

    def __init__(self, count: int, load: Mapping[str, int]) -> None:
        each, remainder = divmod(count, len(load))
        cutoff = sorted(load.values())[remainder]
        self.guaranteed = {name: each + 1 if load[name] < cutoff else each for name in load}
        """The lanes that each member has yet to take in any case."""
        # Members whose load is just at the cutoff compete for the spare lanes, one each at most.
        self._tied = {name for name in load if load[name] == cutoff}
        self._spare = count - sum(self.guaranteed.values())

    def try_take(self, name: str) -> bool:
        """Count one more lane for a member, if it has room for one."""
        if self.guaranteed[name]:
            self.guaranteed[name] -= 1
        elif self._spare and name in self._tied:
            self._tied.remove(name)
            self._spare -= 1
        else:
            return False
        return True


def _choose_targets(lanes: list[_LaneStates], quota: _Quota) -> list[str]:
    """The member that should run each lane, by partition.

    Every pair of a lane and a member is ranked, and the best pairs are taken while quotas allow.
    Current owners come first. They keep the lanes that would cost most to move, and are quickest
    to give up those that already have a warm-up replica. The remaining lanes go to their warm-up
    replicas, and then to whoever has the most of their state.
    """
    owners = [_current_owner(states) for states in lanes]
    underloaded = [name for name, due in quota.guaranteed.items() if owners.count(name) < due]
    keeps = []
    moves = []
    for partition, (states, owner) in enumerate(zip(lanes, owners, strict=True)):
        for name, state in states.items():
            if name == owner:
                has_warmup = any(other.is_warmup for other in states.values())
                others = [states[other].offset for other in underloaded if other != name]
                cost_to_move = state.offset - max(others, default=0)
                keeps.append((has_warmup, -cost_to_move, partition, name))
            else:
                moves.append((not state.is_warmup, -state.offset, partition, name))

    targets: dict[int, str] = {}
    for _, _, partition, name in sorted(keeps) + sorted(moves):
        if partition not in targets and quota.try_take(name):
            targets[partition] = name
    return [targets[partition] for partition in range(len(lanes))]


def _choose_owners_and_standbys(
    lanes: list[_LaneStates], targets: list[str], standbys: int, standby_load: Counter[str]
) -> list[LaneAssignment]:
    """Complete one topic's assignment, and add its standbys to `standby_load`.

    The standbys of one owner's lanes are spread over the other members, so that each can take a
    part if that owner goes. Within that, members with more of the lane's state come first.
    """
    owners = [_choose_owner(states, target) for states, target in zip(lanes, targets, strict=True)]
    by_owner_and_standby: Counter[tuple[str, str]] = Counter()
    assigned = []
    for states, owner, target in zip(lanes, owners, targets, strict=True):
        fair_share = ceil(owners.count(owner) * standbys / max(len(states) - 1, 1))
        ranked = sorted(
            (
                by_owner_and_standby[owner, name] >= fair_share,
                -state.offset,
                standby_load[name],
                name,
            )
            for name, state in states.items()
            if name not in (owner, target)
        )
        chosen = sorted(name for *_, name in ranked[:standbys])
        by_owner_and_standby.update((owner, name) for name in chosen)
        standby_load.update(chosen)
        if target == owner:
            assigned.append(LaneAssignment(owner, tuple(chosen), warmup=None))
        else:
            assigned.append(LaneAssignment(owner, (*chosen, target), warmup=target))
    return assigned


def _choose_owner(states: _LaneStates, target: str) -> str:
    """The target, unless it is too far behind. Then the lane runs where its state is."""
    best = _current_owner(states) or max(states, key=lambda name: states[name].offset)
    lag = states[best].offset - states[target].offset
    return best if lag > ACCEPTABLE_RECOVERY_LAG else target


def _current_owner(states: _LaneStates) -> str | None:
    """Of the members that say they run a lane, the one that is furthest on.

    A worker that wakes from a pause still believes that it runs its lanes, but has fallen behind.
    """
    owners = [name for name, state in states.items() if state.is_owner]
    return max(owners, key=lambda name: states[name].offset, default=None)
