"""Marks: an operator's statement that a witness is ready or is not, which overrides evidence."""

from typing import Literal

from streamproc.config.settings import Config
from streamproc.goals.definitions import Goal
from streamproc.goals.evidence.state_reader import StateReader
from streamproc.goals.partitions import GoalNode, GoalPartitions
from streamproc.goals.readiness import Observation
from streamproc.naming.stored_names import scrubbed_witness
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph.tables import GOAL_MARKS
from streamproc.state.keys import text_key, text_parts
from streamproc.state.tables import State

MarkChoice = Literal["ready", "not-ready", "none"]

StoredMark = tuple[bool, int]
"""Whether the witness was marked as ready, and when, in epoch microseconds."""

TrackMarks = dict[str, dict[str, StoredMark]]
"""By goal and witness."""


def set_mark(
    state: State, track: str, goal: str, witness: str, mark: MarkChoice, now_us: int
) -> None:
    """Store a mark in the graph lane's state. "none" removes it."""
    key = text_key(track, goal, scrubbed_witness(witness))
    if mark == "none":
        state[GOAL_MARKS].delete(key)
    else:
        state[GOAL_MARKS].put(key, (mark == "ready", now_us))


class GoalMarksQuery(GraphQuery[TrackMarks], frozen=True):
    """Every mark of one track."""

    follows_scope = False

    track: str

    def read(self, graph: GraphView, config: Config) -> TrackMarks:
        marks: TrackMarks = {}
        for key, mark in graph.state()[GOAL_MARKS].scan(text_key(self.track)):
            _, goal, witness = text_parts(key)
            marks.setdefault(goal, {})[witness] = mark
        return marks


class MarkEvidence:
    """`{ mark = true }`: the witness is missing until `with_mark` overrides this observation."""

    def __init__(self, state: StateReader) -> None:
        self._state = state

    async def observe(self, partitions: GoalPartitions, nodes: list[GoalNode]) -> list[Observation]:
        if not self._state.has_state:
            raise LookupError("marks are kept in the state; give --state or --url")
        return [Observation("it is not marked")] * len(nodes)


def with_mark(observed: Observation | None, mark: StoredMark, goal: Goal) -> Observation:
    """What the evidence says once a mark is applied.

    A later write ends a mark of not ready, and the loss of its data ends one of ready.
    """
    is_ready, marked_us = mark
    written_us = (observed.written_us or 0) if observed else 0
    if observed and (observed.cleared_us or 0) > marked_us:
        return observed
    if not is_ready:
        if observed and written_us > marked_us:
            return observed
        return Observation("it is marked not ready")
    # Only where marks are the goal's evidence does marking count as a write.
    if any(evidence.mark for evidence in goal.all_evidence):
        written_us = max(written_us, marked_us)
    started_us = observed.started_us if observed else None
    maybe_us = observed.maybe_written_us if observed else None
    return Observation(None, written_us or None, marked_us, started_us, None, maybe_us)
