"""Collecting every kind of evidence for a track's witnesses, and judging them by it."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Protocol

from streamproc.goals.definitions import Evidence
from streamproc.goals.evidence.marks import GoalMarksQuery, MarkEvidence, with_mark
from streamproc.goals.evidence.paths import PathEvidence
from streamproc.goals.evidence.state_reader import Ask, EvidenceError, StateReader
from streamproc.goals.evidence.upstream import UpstreamGoalsQuery
from streamproc.goals.evidence.watermarks import WatermarkEvidence
from streamproc.goals.evidence.writes import WriteEvidence
from streamproc.goals.executions import Execution, ExecutionStore
from streamproc.goals.partitions import GoalNode, GoalPartitions, witness_text
from streamproc.goals.readiness import GoalGraph, Observation, Readiness
from streamproc.goals.tracks import Track
from streamproc.naming.stored_names import scrubbed_witness
from streamproc.queries.off_loop import off_loop


class EvidenceKind(Protocol):
    """One entry of a goal's `evidence`, able to observe that goal's witnesses."""

    async def observe(self, partitions: GoalPartitions, nodes: list[GoalNode]) -> list[Observation]:
        """One observation for each node, in their order."""
        ...


class EvidenceCollector:
    """Gives the readiness of a track's witnesses, by observing their evidence now."""

    def __init__(self, track: Track, ask: Ask | None, executions: ExecutionStore | None) -> None:
        """Without `ask` there is no state, and only paths can be evidence."""
        self._track = track
        self._state = StateReader(ask)
        self._executions = executions

    async def assess(self, roots: list[GoalNode]) -> list[Readiness]:
        """The readiness of each root."""
        verdicts = await self.assess_all(await self.goal_graph(), roots)
        return [verdicts[root] for root in roots]

    async def goal_graph(self) -> GoalGraph:
        """The track's goals, with needs from the lineage graph for those that state none."""
        with_dataset = [goal for goal in self._track.goals if goal.dataset]
        without_needs = [goal.name for goal in with_dataset if goal.needs is None]
        if not without_needs or len(with_dataset) == 1:
            return GoalGraph(self._track)
        datasets = {goal.name: (goal.dataset or "", goal.namespace) for goal in with_dataset}
        found = await self._state.ask_graph(UpstreamGoalsQuery(datasets, without_needs))
        upstream = {goal: others for goal, others in found.items() if others is not None}
        return GoalGraph(self._track, upstream, needs_unknown=found.keys() - upstream.keys())

    async def assess_all(
        self, graph: GoalGraph, roots: list[GoalNode]
    ) -> dict[GoalNode, Readiness]:
        """The readiness of the roots and of all that they need, each after its needs."""
        now = int(time.time())
        # Hundreds of thousands of witnesses would hold up a server's event loop.
        expanded = await off_loop(graph.expand, roots)
        observations = await self.observe(graph, expanded)
        return await off_loop(graph.assess, expanded, observations, now)

    async def observe(
        self, graph: GoalGraph, nodes: Iterable[GoalNode]
    ) -> dict[GoalNode, Observation]:
        """A node that has neither evidence nor a mark gets no observation."""
        by_goal: dict[str, list[GoalNode]] = defaultdict(list)
        for node in nodes:
            by_goal[node.goal].append(node)
        marks = {}
        if self._state.has_state:
            marks = await self._state.ask_graph(GoalMarksQuery(self._track.id))

        observations: dict[GoalNode, Observation] = {}
        for name, own_nodes in by_goal.items():
            if name in graph.needs_unknown:
                raise EvidenceError(
                    f"{name}: its dataset has more than limits.traversal_nodes datasets upstream, "
                    "so its needs are not known; raise that limit, or give the goal `needs`"
                )
            partitions = graph.partitions[name]
            observations.update(await self._observe_goal(partitions, own_nodes))
            for node in own_nodes:
                of_goal = marks.get(name)
                if of_goal and (mark := of_goal.get(scrubbed_witness(witness_text(node.witness)))):
                    observations[node] = with_mark(observations.get(node), mark, partitions.goal)
            if graph.needs[name] and self._executions:
                runs = await off_loop(self._executions.last_successes, name, own_nodes)
                for node in runs.keys() & observations.keys():
                    observations[node] = _as_built_by(runs[node], observations[node])
        return observations

    def record(self, partitions: GoalPartitions, node: GoalNode, execution: Execution) -> None:
        """Record the state of a satisfier's run beside each path that is its witness's evidence."""
        for evidence in partitions.goal.all_evidence:
            if evidence.path:
                PathEvidence(evidence, self._executions).record(partitions, node, execution)

    async def _observe_goal(
        self, partitions: GoalPartitions, nodes: list[GoalNode]
    ) -> dict[GoalNode, Observation]:
        kinds = [self._kind_of(evidence) for evidence in partitions.goal.all_evidence]
        if not kinds:
            return {}
        by_kind = [await kind.observe(partitions, nodes) for kind in kinds]
        by_node = zip(*by_kind, strict=True)
        return dict(zip(nodes, map(_combined, by_node), strict=True))

    def _kind_of(self, evidence: Evidence) -> EvidenceKind:
        if evidence.written:
            return WriteEvidence(self._state)
        if evidence.watermark:
            return WatermarkEvidence(evidence, self._state)
        if evidence.mark:
            return MarkEvidence(self._state)
        return PathEvidence(evidence, self._executions)


def _combined(observations: Sequence[Observation]) -> Observation:
    """A witness exists only if all its evidence says so. The latest write counts."""
    if len(observations) == 1:
        return observations[0]
    missing = "; ".join(each.missing for each in observations if each.missing)
    times = [each.written_us for each in observations if each.written_us is not None]
    return Observation(
        missing or None,
        max(times, default=None),
        started_us=min((each.started_us for each in observations if each.started_us), default=None),
        cleared_us=min((each.cleared_us for each in observations if each.cleared_us), default=None),
        maybe_written_us=max(each.maybe_written_us or 0 for each in observations) or None,
    )


def _as_built_by(run: Execution, observed: Observation) -> Observation:
    """What a satisfier wrote or marked is only as new as the start of its run."""
    if not run.started_us <= (observed.written_us or 0) <= (run.ended_us or 0):
        return observed
    is_own_mark = observed.marked_us == observed.written_us
    return observed._replace(
        started_us=min(run.started_us, observed.started_us or run.started_us),
        marked_us=run.started_us if is_own_mark else observed.marked_us,
    )
