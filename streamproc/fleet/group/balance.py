"""Which worker runs which lane, and which shadow it. A lane is a changelog partition.

Faust's own assignor balances each partition count by itself, can leave a worker idle, and often
passes over a lane's standby.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from math import ceil

from msgspec import Struct

WARM_OFFSETS = 50_000
"""A copy that trails by no more is restored in about a second."""


class Copy(Struct, frozen=True, array_like=True):
    """What a worker's folder holds of a lane."""

    offset: int = 0
    runs: bool = False
    awaits: bool = False
    """It was named the lane's heir."""


class Candidate(Struct, frozen=True):
    topics: Collection[str]
    """Workers differ in these while a new configuration rolls out."""
    copies: Mapping[str, Mapping[int, Copy]]


class Seats(Struct, frozen=True, array_like=True):
    owner: str
    standbys: tuple[str, ...]
    heir: str | None
    """One of the standbys. The lane is its share of the work, once it has caught up."""


Plan = dict[str, list[Seats]]
"""For each topic, by partition."""

_Copies = dict[str, Copy]  # of one lane, for each member that knows its topic


def spread(partitions: Mapping[str, int], members: Mapping[str, Candidate], standbys: int) -> Plan:
    """Even out each topic's lanes and each member's total, and within that restore little."""
    plan: Plan = {}
    load: Counter[str] = Counter()
    shadowing: Counter[str] = Counter()
    # Small topics choose first, while loads are still level, so the graph goes where it is warm.
    for topic, count in sorted(partitions.items(), key=lambda item: (item[1], item[0])):
        names = sorted(name for name in members if topic in members[name].topics)
        lanes = [
            {name: members[name].copies.get(topic, {}).get(n, Copy()) for name in names}
            for n in range(count)
        ]
        shares = _share_out(lanes, _Room(count, {name: load[name] for name in names}))
        load.update(shares)
        owners = list(map(_owner, lanes, shares))

        # An owner's standbys are spread, so that all the others can take a part if it goes.
        pairs: Counter[tuple[str, str]] = Counter()
        plan[topic] = []
        for copies, owner, share in zip(lanes, owners, shares, strict=True):
            most = ceil(owners.count(owner) * standbys / max(len(names) - 1, 1))
            ranked = sorted(
                (pairs[owner, name] >= most, -copies[name].offset, shadowing[name], name)
                for name in names
                if name not in (owner, share)
            )
            chosen = sorted(name for *_, name in ranked[:standbys])
            heir = None if share == owner else share
            pairs.update((owner, name) for name in chosen)
            shadowing.update(chosen)
            plan[topic].append(Seats(owner, (*chosen, heir) if heir else (*chosen,), heir))
    return plan


class _Room:
    """How many of a topic's lanes each member may take. The odd ones go to the least loaded."""

    def __init__(self, count: int, load: Mapping[str, int]) -> None:
        share, odd = divmod(count, len(load))
        cutoff = sorted(load.values())[odd]
        self.certain = {name: share + (load[name] < cutoff) for name in load}
        self._tied = {name for name in load if load[name] == cutoff}
        self._spare = count - sum(self.certain.values())

    def take(self, name: str) -> bool:
        if self.certain[name]:
            self.certain[name] -= 1
        elif self._spare and name in self._tied:
            self._tied.remove(name)
            self._spare -= 1
        else:
            return False
        return True


def _share_out(lanes: list[_Copies], room: _Room) -> list[str]:
    """Runners keep the lanes that would cost most to move. The rest go to the warmest copies."""
    runners = list(map(_runner, lanes))
    takers = [name for name, due in room.certain.items() if runners.count(name) < due]
    wishes = []
    for number, (copies, runner) in enumerate(zip(lanes, runners, strict=True)):
        for name, copy in copies.items():
            if name == runner:
                promised = any(other.awaits for other in copies.values())
                cost = copy.offset - max((copies[t].offset for t in takers if t != name), default=0)
                wishes.append((0, promised, -cost, number, name))
            else:
                wishes.append((1, not copy.awaits, -copy.offset, number, name))
    shares: dict[int, str] = {}
    for *_, number, name in sorted(wishes):
        if number not in shares and room.take(name):
            shares[number] = name
    return [shares[number] for number in range(len(lanes))]


def _runner(copies: _Copies) -> str | None:
    """A worker that wakes from a pause still claims its lanes, but has fallen behind."""
    claimants = [name for name, copy in copies.items() if copy.runs]
    return max(claimants, key=lambda name: copies[name].offset, default=None)


def _owner(copies: _Copies, share: str) -> str:
    """A big lane runs on its best copy until the member whose share it is has caught up."""
    best = _runner(copies) or max(copies, key=lambda name: copies[name].offset)
    return best if copies[best].offset - copies[share].offset > WARM_OFFSETS else share
