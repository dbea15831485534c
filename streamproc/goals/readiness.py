"""Whether witnesses are ready: a pure function of a track, its observed evidence and the time."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from streamproc.goals.causes import (
    Cause,
    MarkedReady,
    NeedCleared,
    NeedMaybeRewritten,
    NeedRewritten,
    NeedsBehind,
    NoEvidence,
    WindowOpen,
    describe,
)
from streamproc.goals.definitions import Need
from streamproc.goals.partitions import MAX_WITNESSES, GoalNode, GoalPartitions, WitnessError
from streamproc.goals.tracks import Track
from streamproc.goals.validation import problem_with_need

ReadyState = Literal["ready", "stale", "not ready"]


class Observation(NamedTuple):
    """What the evidence says of one witness."""

    missing: str | None = None
    """What is missing, or None if the witness exists."""
    written_us: int | None = None
    """When its data was last written, where the evidence tells."""
    marked_us: int | None = None
    """When it was marked ready. That is not a write, so it makes nothing downstream stale."""
    started_us: int | None = None
    """When the run that last wrote it began, where the evidence tells."""
    cleared_us: int | None = None
    """When a run began to remove its data, if nothing has written it since."""
    maybe_written_us: int | None = None
    """When a later run wrote its dataset, without saying whether in this partition."""


class Readiness(Struct, eq=False):
    """The verdict on one witness, with the verdicts on those that it needs."""

    node: GoalNode
    state: ReadyState
    causes: Sequence[Cause]
    written_us: int | None
    """For a goal without evidence, the latest write among its needs."""
    needs: Sequence["Readiness"]
    started_us: int | None = None
    """When the run of that write began."""
    cleared_us: int | None = None
    """As in `Observation`. For a goal without evidence, the earliest among its needs."""
    maybe_written_us: int | None = None
    """As in `Observation`. For a goal without evidence, the latest among its needs."""

    @property
    def cause(self) -> str:
        """All the causes as one line of text."""
        return "; ".join(describe(cause, self.node) for cause in self.causes)

    @property
    def is_open(self) -> bool:
        return any(isinstance(cause, WindowOpen) for cause in self.causes)


class GoalGraph:
    """A track's goals and the needs between them. It expands witnesses, and judges them."""

    def __init__(
        self,
        track: Track,
        upstream: Mapping[str, Sequence[str]] | None = None,
        needs_unknown: Collection[str] = (),
    ) -> None:
        """`upstream` gives, by goal, the goals that the lineage graph puts before it.

        Each becomes a need, unless its variables do not fit or it would close a cycle. For
        those in `needs_unknown`, the lineage graph was too large to search.
        """
        self.track = track
        self.needs_unknown = needs_unknown
        self.partitions = {goal.name: GoalPartitions(track, goal) for goal in track.goals}
        self.needs = {goal.name: list(goal.needs or ()) for goal in track.goals}
        for name, others in (upstream or {}).items():
            for other in others:
                need = Need(other)
                fits = not problem_with_need(self.partitions[name], need, self.partitions[other])
                if fits and not self._depends_on(other, name):
                    self.needs[name].append(need)

    def expand(self, roots: Iterable[GoalNode]) -> dict[GoalNode, list[GoalNode]]:
        """The roots and every witness below them, each with its needs and after them in order."""
        visited: dict[GoalNode, list[GoalNode]] = {}
        ordered: dict[GoalNode, list[GoalNode]] = {}
        # A goal may need its own past, thousands of windows deep, so this cannot be recursive.
        stack = list(roots)[::-1]
        while stack:
            node = stack[-1]
            if node in visited:
                ordered.setdefault(stack.pop(), visited[node])
                continue
            visited[node] = self._needs_of(node)
            stack += (need for need in reversed(visited[node]) if need not in visited)
            _check_count(len(visited) + len(stack))
        return ordered

    def assess(
        self,
        expanded: Mapping[GoalNode, list[GoalNode]],
        observations: Mapping[GoalNode, Observation],
        now: int,
    ) -> dict[GoalNode, Readiness]:
        """Judge every witness that `expand` gave. `now` is in epoch seconds."""
        verdicts: dict[GoalNode, Readiness] = {}
        for node, needs in expanded.items():
            below = [verdicts[need] for need in needs]
            verdicts[node] = self.judge(node, observations.get(node), below, now)
        return verdicts

    def judge(
        self, node: GoalNode, observed: Observation | None, needs: list[Readiness], now: int
    ) -> Readiness:
        """Judge one witness. `observed` is None if its goal has no evidence and it has no mark.

        A witness with evidence exists if the evidence says so, even when its needs have since
        disappeared. One without evidence exists when all its needs do.
        """
        times = observed or _times_of(needs)
        state: ReadyState
        if causes := self._why_not_ready(node, observed, needs, now):
            state = "not ready"
        elif causes := self._needs_behind(needs, "stale") or _changed_since(observed, needs):
            state = "stale"
        else:
            state = "ready"
            causes = [MarkedReady()] if observed and observed.marked_us else []
        return Readiness(
            node,
            state,
            causes,
            times.written_us,
            needs,
            times.started_us,
            times.cleared_us,
            times.maybe_written_us,
        )

    def _why_not_ready(
        self, node: GoalNode, observed: Observation | None, needs: list[Readiness], now: int
    ) -> list[Cause]:
        """Empty if the witness exists and its window has closed."""
        own: list[Cause] = []
        if observed and observed.missing:
            own.append(NoEvidence(observed.missing))
        is_marked = observed is not None and bool(observed.marked_us)
        may_be_early = is_marked or self.partitions[node.goal].goal.early
        if node.window and node.window.end > now and not may_be_early:
            own.append(WindowOpen(node.window.end))
        if observed and not own:
            return []
        return self._needs_behind(needs, "not ready") + own

    def _needs_behind(self, needs: list[Readiness], state: ReadyState) -> list[Cause]:
        """One cause for each goal that has a needed witness in that state."""
        by_goal: dict[str, list[Readiness]] = defaultdict(list)
        for need in needs:
            by_goal[need.node.goal].append(need)
        causes: list[Cause] = []
        for goal, needed in by_goal.items():
            if behind := [need.node for need in needed if need.state == state]:
                cause = NeedsBehind(
                    goal,
                    are_stale=state == "stale",
                    behind=behind,
                    needed=len(needed),
                    unit=self.partitions[goal].unit,
                    is_only_goal=len(by_goal) == 1,
                )
                causes.append(cause)
        return causes

    def _needs_of(self, node: GoalNode) -> list[GoalNode]:
        own = self.partitions[node.goal]
        needed: dict[GoalNode, None] = {}  # an ordered set
        for need in self.needs[node.goal]:
            for each in self.partitions[need.goal].needed_by(own, node, need):
                needed[each] = None
                _check_count(len(needed))
        return list(needed)

    def _depends_on(self, goal: str, other: str) -> bool:
        """Whether `other` is that goal, or among its needs at any depth."""
        reached = [goal]
        for name in reached:
            reached += {need.goal for need in self.needs[name]}.difference(reached)
        return other in reached


def _check_count(witnesses: int) -> None:
    if witnesses > MAX_WITNESSES:
        raise WitnessError(f"that needs over {MAX_WITNESSES:,} witnesses")


def _times_of(needs: list[Readiness]) -> Observation:
    """The times of a goal without evidence, which stands for its needs."""
    if not needs:
        return Observation()
    newest = max(needs, key=lambda need: need.written_us or 0)
    cleared_us = min((need.cleared_us for need in needs if need.cleared_us), default=None)
    maybe_us = max(need.maybe_written_us or 0 for need in needs) or None
    return Observation(None, newest.written_us, None, newest.started_us, cleared_us, maybe_us)


def _changed_since(observed: Observation | None, needs: list[Readiness]) -> list[Cause]:
    """A cause if a need changed after the witness's last run began, and after any mark."""
    if not (observed and needs):
        return []
    written_us = observed.written_us or 0
    marked_us = observed.marked_us or 0
    current_as_of_us = max(observed.started_us or written_us, marked_us)
    if not current_as_of_us:
        return []
    # A need with the very same times was written by the same run.
    own_times = (observed.started_us, observed.written_us)
    others = (need for need in needs if (need.started_us, need.written_us) != own_times)
    newest = max(others, key=lambda need: need.written_us or 0, default=None)
    if newest and newest.written_us and newest.written_us > current_as_of_us:
        is_during = newest.written_us <= written_us
        return [NeedRewritten(_origin_of_write(newest), newest.written_us, is_during)]
    if marked_us < written_us:
        for need in needs:
            if need.cleared_us and need.cleared_us < written_us:
                return [NeedCleared(need.node, need.cleared_us)]
    for need in needs:
        maybe_us = need.maybe_written_us or 0
        if maybe_us > current_as_of_us and maybe_us != written_us:
            return [NeedMaybeRewritten(need.node, maybe_us)]
    return []


def _origin_of_write(readiness: Readiness) -> GoalNode:
    """A goal without evidence takes its time from a need, so find the one that was written."""
    while same := [need for need in readiness.needs if need.written_us == readiness.written_us]:
        readiness = same[0]
    return readiness.node
