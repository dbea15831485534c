"""Gathering the evidence that readiness is judged by. All the I/O of a status is here."""

import asyncio
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from streamproc.goals.definitions import Evidence
from streamproc.goals.evidence.paths import look_at_paths
from streamproc.goals.evidence.watermarks import ProgressQuery, passed
from streamproc.goals.evidence.writes import GoalMarksQuery, UpstreamQuery, WritesQuery
from streamproc.goals.executions import Execution, Executions
from streamproc.goals.partitions import GoalPartitions, Node, witness_text
from streamproc.goals.periods import HOUR, Window
from streamproc.goals.readiness import Found, GoalGraph, Status
from streamproc.goals.tracks import Track
from streamproc.model.partitions import Values, canonical, window_text
from streamproc.naming.credentials import without_credentials
from streamproc.queries.base import Answers, Query

A = TypeVar("A")

Ask = Callable[[Query[Any]], Awaitable[Answers[Any]]]

_FILE_CLOCK_US = 20_000  # a kernel stamps files by a coarser clock than ours


class EvidenceError(Exception):
    """It cannot be had just now, so the answer is unknown."""


class Observer:
    def __init__(self, track: Track, ask: Ask | None, executions: Executions | None) -> None:
        """With no `ask` there is no state, and only paths can be evidence."""
        self.track = track
        self._ask = ask
        self._executions = executions

    async def model(self) -> GoalGraph:
        goals = [goal for goal in self.track.goals if goal.dataset]
        asking = [goal.name for goal in goals if goal.needs is None]
        if not (asking and len(goals) > 1):
            return GoalGraph(self.track)
        datasets = {goal.name: (goal.dataset or "", goal.namespace) for goal in goals}
        return GoalGraph(self.track, await self._of_graph(UpstreamQuery(datasets, asking)))

    async def statuses(self, model: GoalGraph, roots: list[Node], now: int) -> dict[Node, Status]:
        """Of the roots and all under them, each after what it needs."""
        needs = await asyncio.to_thread(model.expand, roots)
        return await asyncio.to_thread(model.assess, needs, await self.observe(model, needs), now)

    async def observe(self, model: GoalGraph, nodes: Iterable[Node]) -> dict[Node, Found]:
        by_goal: dict[str, list[Node]] = defaultdict(list)
        for node in nodes:
            by_goal[node.goal].append(node)
        marks = await self._of_graph(GoalMarksQuery(self.track.id)) if self._ask else {}
        found: dict[Node, Found] = {}
        for goal, own in by_goal.items():
            space = model.spaces[goal]
            each = [await self._look(one, space, own) for one in space.goal.all_evidence]
            found.update(zip(own, map(_together, zip(*each, strict=True)), strict=False))
            is_evidence = any(one.mark for one in space.goal.all_evidence)
            for node in own if goal in marks else ():
                if mark := marks[goal].get(witness_text(node.witness)):
                    found[node] = _marked(found.get(node), *mark, is_evidence)
        return found

    async def _look(
        self, evidence: Evidence, space: GoalPartitions, nodes: list[Node]
    ) -> list[Found]:
        if evidence.written:
            return await self._writes(space, nodes)
        if evidence.watermark:
            lanes = await self._answers(ProgressQuery(evidence.watermark))
            return [passed(evidence, space, node, lanes.values()) for node in nodes]
        if evidence.mark:
            if not self._ask:
                raise LookupError("marks are kept in the state; give --state or --url")
            return [Found("it is not marked")] * len(nodes)
        unfinished = self._executions.unfinished(space.goal.name) if self._executions else {}
        try:
            found = await asyncio.to_thread(look_at_paths, evidence, space, nodes)
        except Exception as error:  # each store's library has errors of its own
            raise EvidenceError(
                without_credentials(f"cannot look at {evidence.path}: {error}")
            ) from None
        return [
            _unless_left_by(unfinished.get(witness_text(n.witness)), f)
            for n, f in zip(nodes, found, strict=True)
        ]

    async def _writes(self, space: GoalPartitions, nodes: list[Node]) -> list[Found]:
        goal, windows = space.goal, [node.window for node in nodes if node.window]
        own = [_partition(space, node) for node in nodes]
        plain = [
            _partition(space, space.without_offset(n)) if _has_offset(p) else p
            for n, p in zip(nodes, own, strict=True)
        ]
        keys = [key for key, _ in plain[0]]
        span = (
            (window_text(min(windows).start), window_text(max(windows).end))
            if windows and not space.choices
            else None
        )
        wanted = frozenset(map(_values, (*own, *plain)))
        writes = await self._of_graph(
            WritesQuery((goal.dataset or "", goal.namespace), keys, wanted, span)
        )
        if (miss := writes.not_found) and miss.kind == "ambiguous":
            raise EvidenceError(f"{goal.name}: {miss.message}; give the goal a namespace")
        lack = f"no completed write of {goal.dataset}"
        if miss:
            lack = f"no run has named the dataset {goal.dataset}"
        elif keys and writes.shapes and ",".join(keys) not in writes.shapes:
            lack += (
                f", which is written by {' or '.join(writes.shapes)} and not by {','.join(keys)}"
            )
        elif keys and writes.latest_us and not (writes.shapes or writes.slots):
            lack += " that names its partition"
        times = dict(sorted(writes.partitions, key=lambda row: row[1]))
        slots = sorted((int(start), int(end or 2**40), time) for (start, end), time in writes.slots)

        def found(node: Node, exact: Values, by_wall_clock: Values) -> Found:
            seen = [times.get(_values(exact)) if keys else writes.latest_us]
            if node.window:
                seen += _in_slots(slots, node.window)
                # Two equal hours may share a partition, which must then be written after both.
                if (shared := times.get(_values(by_wall_clock), 0)) >= node.window.end * 1_000_000:
                    seen.append(shared)
            time_us = max((each for each in seen if each is not None), default=None)
            return Found(lack if time_us is None else None, time_us)

        return list(map(found, nodes, own, plain))

    async def _of_graph(self, query: Query[A]) -> A:
        for answer in (await self._answers(query)).values():
            return answer
        raise EvidenceError("the graph is not in this state")

    async def _answers(self, query: Query[A]) -> dict[str, A]:
        if not self._ask:
            raise LookupError("this track needs what the stream has seen; give --state or --url")
        answers = await self._ask(query)
        for lane, why in answers.unavailable.items():
            raise EvidenceError(f"the lane {lane} is unavailable: {why}")
        return answers.by_lane


def _partition(space: GoalPartitions, node: Node) -> Values:
    own = space.goal.partition
    return canonical(
        ((key, space.fill(text, node)) for key, text in own.items()) if own else node.witness
    )


def _values(partition: Values) -> tuple[str, ...]:
    return tuple(value for _, value in partition)


def _has_offset(partition: Values) -> bool:
    return any(value[-5:-4] in ("+", "-") for _, value in partition)


def _in_slots(slots: list[tuple[int, int, int]], window: Window) -> list[int]:
    """A slot counts for the window that it begins in, unless it is only a part of that."""
    length = window.end - window.start
    least = length - HOUR if length > 2 * HOUR else length
    within = slots[bisect_left(slots, (window.start,)) : bisect_left(slots, (window.end,))]
    return [time for start, end, time in within if end - start >= least]


def _together(each: tuple[Found, ...]) -> Found:
    if len(each) == 1:
        return each[0]
    times = [one.time_us for one in each if one.time_us is not None]
    return Found("; ".join(one.lack for one in each if one.lack) or None, max(times, default=None))


def _marked(found: Found | None, is_ready: bool, time_us: int, is_evidence: bool) -> Found:
    """A later write ends a mark of not ready."""
    written_us = found.time_us or 0 if found else 0
    if is_ready:
        return Found(None, max(time_us * is_evidence, written_us) or None, time_us)
    return found if found and written_us > time_us else Found("it is marked not ready")


def _unless_left_by(run: Execution | None, found: Found) -> Found:
    if run is None or (time_us := found.time_us) is None:
        return found
    if not run.started_us - _FILE_CLOCK_US <= time_us <= (run.ended_us or time_us):
        return found
    fate = "has not ended" if run.result == "running" else "did not succeed"
    return Found(f"its files are from a run that {fate}")
