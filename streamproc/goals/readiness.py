"""Whether witnesses are ready: a pure function of definitions, evidence and a given time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from streamproc.goals.definitions import Need
from streamproc.goals.partitions import (
    MOST_WITNESSES,
    GoalPartitions,
    Node,
    WitnessError,
    witness_text,
)
from streamproc.goals.tracks import Track
from streamproc.goals.validation import why_unfit
from streamproc.model.times import format_time

State = Literal["ready", "stale", "not ready"]

_NAMED = 5
_BLOCKERS = 30
_CHAIN = 300
_DEPTH = 30


class Found(NamedTuple):
    """What the evidence says of one witness."""

    lack: str | None = None
    time_us: int | None = None
    """When its data was last written, where the evidence tells."""
    marked_us: int | None = None
    """When it was marked ready. That vouches for it, and is no rewrite for what needs it."""


class Status(Struct, eq=False):
    node: Node
    state: State
    cause: str
    version_us: int | None
    needs: Sequence["Status"]
    is_open: bool = False

    def as_json(self, room: list[int] | None = None, depth: int = 0) -> dict[str, Any]:
        """With the chain of what blocks it, as far as there is room."""
        room = [_CHAIN] if room is None else room
        blocking = [each for each in self.needs if each.state != "ready" and self.state != "ready"]
        shown = blocking[: min(_BLOCKERS, room[0]) if depth < _DEPTH else 0]
        room[0] -= len(shown)
        window = self.node.window
        return {
            "goal": self.node.goal,
            "witness": witness_text(self.node.witness),
            "status": self.state,
            "cause": self.cause,
            "window": window and [format_time(time * 1000) for time in window],
            "written": format_time(self.version_us and self.version_us // 1000),
            "blocked_by_count": len(blocking),
            "blocked_by": [each.as_json(room, depth + 1) for each in shown],
        }


class GoalGraph:
    """A track, with the needs that its lineage adds."""

    def __init__(self, track: Track, upstream: Mapping[str, Sequence[str]] | None = None) -> None:
        self.track = track
        self.spaces = {goal.name: GoalPartitions(track, goal) for goal in track.goals}
        self.needs = {goal.name: list(goal.needs or ()) for goal in track.goals}
        for name, others in (upstream or {}).items():
            for other in others:
                fits = not why_unfit(self.spaces[name], Need(other), self.spaces[other])
                if fits and not self._reaches(other, name):  # a cycle in lineage is cut
                    self.needs[name].append(Need(other))

    def expand(self, roots: Iterable[Node]) -> dict[Node, list[Node]]:
        """Every witness under these, with what it needs, and each after those."""
        seen: dict[Node, list[Node]] = {}
        ordered: dict[Node, list[Node]] = {}
        stack = list(roots)[::-1]
        while stack:
            if (node := stack[-1]) in seen:
                ordered.setdefault(stack.pop(), seen[node])
                continue
            seen[node] = self._needed_by(node)
            stack += (each for each in reversed(seen[node]) if each not in seen)
            if len(seen) + len(stack) > MOST_WITNESSES:
                raise WitnessError(f"that needs over {MOST_WITNESSES:,} witnesses")
        return ordered

    def assess(
        self, needs: dict[Node, list[Node]], found: Mapping[Node, Found], now: int
    ) -> dict[Node, Status]:
        statuses: dict[Node, Status] = {}
        for node, own in needs.items():
            statuses[node] = self.judge(
                node, found.get(node), [statuses[each] for each in own], now
            )
        return statuses

    def judge(self, node: Node, found: Found | None, needs: list[Status], now: int) -> Status:
        """With no evidence, a goal stands for what it needs. With some, it outlasts them."""
        versions = [each for each in needs if each.version_us is not None]
        newest = max(versions, key=lambda each: each.version_us or 0, default=None)
        version_us = found.time_us if found else newest.version_us if newest else None
        lacking = [self._tally(node, needs, "not ready", "missing"), found and found.lack]
        closes = node.window.end if node.window and not self.spaces[node.goal].goal.early else now
        if is_open := closes > now and not (found and found.marked_us):
            lacking.append(f"its window is open until {format_time(closes * 1000)}")
        if is_open or (found.lack if found else lacking[0]):
            return Status(
                node, "not ready", "; ".join(filter(None, lacking)), version_us, needs, is_open
            )
        if stale := self._tally(node, needs, "stale", "stale"):
            return Status(node, "stale", stale, version_us, needs)
        good_until_us = max(version_us or 0, found.marked_us or 0) if found else 0
        if newest and good_until_us and (newest.version_us or 0) > good_until_us:
            when = format_time((newest.version_us or 0) // 1000)
            cause = f"{_writer(newest).node} was rewritten after it, at {when}"
            return Status(node, "stale", cause, version_us, needs)
        return Status(
            node,
            "ready",
            "it is marked ready" if found and found.marked_us else "",
            version_us,
            needs,
        )

    def _needed_by(self, node: Node) -> list[Node]:
        own, needed = self.spaces[node.goal], dict[Node, None]()
        for need in self.needs[node.goal]:
            for each in self.spaces[need.goal].needed_by(own, node, need):
                needed[each] = None
                if len(needed) > MOST_WITNESSES:
                    raise WitnessError(f"that needs over {MOST_WITNESSES:,} witnesses")
        return list(needed)

    def _reaches(self, start: str, goal: str) -> bool:
        reached = [start]
        for name in reached:
            reached += {need.goal for need in self.needs[name]}.difference(reached)
        return goal in reached

    def _tally(self, node: Node, needs: list[Status], state: State, word: str) -> str:
        """Such as "23 of 24 hours; missing hour=07"."""
        by_goal: dict[str, list[Status]] = defaultdict(list)
        for each in needs:
            by_goal[each.node.goal].append(each)
        parts = []
        for goal, own in by_goal.items():
            if not (bad := [each.node for each in own if each.state == state]):
                continue
            if len(own) == 1:
                parts.append(f"{word} {bad[0]}")
                continue
            names = [
                witness_text(tuple(p for p in each.witness if p not in node.witness))
                or witness_text(each.witness)
                for each in bad[:_NAMED]
            ]
            more = f" and {len(bad) - _NAMED:,} more" if len(bad) > _NAMED else ""
            count = f"{len(own) - len(bad):,} of {len(own):,} {self.spaces[goal].noun}"
            parts.append(
                f"{f'{goal}: ' * (len(by_goal) > 1)}{count}; {word} {', '.join(names)}{more}"
            )
        return "; ".join(parts)


def _writer(status: Status) -> Status:
    """A goal that only stands for others was not itself rewritten."""
    while same := [each for each in status.needs if each.version_us == status.version_us]:
        status = same[0]
    return status


def answer_of(track: Track, statuses: Sequence[Status], asked: str = "") -> dict[str, Any]:
    """For one witness or for a range."""
    about = {"track": track.id, "version": track.version}
    if len(statuses) == 1:
        return about | statuses[0].as_json()
    states = [each.state for each in statuses]
    state: State = (
        "not ready" if "not ready" in states else "stale" if "stale" in states else "ready"
    )
    first = statuses[0].node
    whole = Status(
        first._replace(window=None),
        state,
        f"{states.count('ready'):,} of {len(states):,} are ready",
        None,
        statuses,
    )
    return about | whole.as_json() | {"witness": asked}
