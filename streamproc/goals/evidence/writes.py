"""What goals ask of the graph's lane."""

from collections import deque
from typing import Any, ClassVar

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.partitions import NOMINAL
from streamproc.queries.graph.queries import GraphQuery, NotFound, find_node
from streamproc.queries.graph.view import KnownView
from streamproc.stages.graph.claim_index import ClaimIndex
from streamproc.stages.graph.partition_writes import shapes_of, writes_between
from streamproc.stages.graph.resolver import Resolver
from streamproc.stages.graph.tables import GOAL_MARKS
from streamproc.state.keys import text_key, text_parts
from streamproc.state.store import Store
from streamproc.state.tables import State

Typed = tuple[str, str | None]
"""A dataset's name and namespace, as a track has them."""


class UpstreamQuery(GraphQuery[dict[str, list[str]]], frozen=True):
    """For each goal in `asking`, the goals of the nearest upstream datasets that are goals."""

    answer_type: ClassVar[Any] = dict[str, list[str]]
    datasets: dict[str, Typed]
    asking: list[str]

    def answer(self, lane: str, store: Store, config: Config) -> dict[str, list[str]]:
        graph = KnownView(store)
        found = {goal: find_node(graph, *typed) for goal, typed in self.datasets.items()}
        nodes = {
            goal: each.dataset for goal, each in found.items() if not isinstance(each, NotFound)
        }
        ends, limit = set(nodes.values()), config.limits.traversal_nodes
        nearest = {
            goal: _nearest(graph, nodes[goal], ends, limit) for goal in self.asking if goal in nodes
        }
        return {goal: [g for g in nodes if nodes[g] in own] for goal, own in nearest.items()}


def _nearest(graph: KnownView, start: Dataset, ends: set[Dataset], limit: int) -> set[Dataset]:
    seen, waiting = {start}, deque([start])
    while waiting and len(seen) <= limit:
        sources = {edge.source for edge in graph.edges_into(waiting.popleft())} - seen
        seen |= sources
        waiting += sorted(sources - ends)
    return (seen & ends) - {start}


class Writes(Struct):
    not_found: NotFound | None = None
    partitions: list[tuple[tuple[str, ...], int]] = field(default_factory=list)
    slots: list[tuple[tuple[str, ...], int]] = field(default_factory=list)
    latest_us: int | None = None
    shapes: list[str] = field(default_factory=list)


class WritesQuery(GraphQuery[Writes], frozen=True):
    """The completed writes of a dataset, since it was last dropped."""

    answer_type: ClassVar[Any] = Writes
    dataset: Typed
    keys: list[str]
    wanted: frozenset[tuple[str, ...]]
    slots: tuple[str, str] | None

    def answer(self, lane: str, store: Store, config: Config) -> Writes:
        state = State(store)
        if isinstance(found := find_node(KnownView(store), *self.dataset), NotFound):
            return Writes(found)
        node, writes = found.dataset, Writes()
        words = [
            (p.dropped, p.run_info.time_us or p.first_seen_ms * 1000)
            for p in ClaimIndex(state, Resolver(state)).words(node)
            if not p.run_info.ongoing
        ]
        dropped_us = max((time for dropped, time in words if dropped), default=-1)
        writes.latest_us = max(
            (t for dropped, t in words if not dropped and t >= dropped_us), default=None
        )
        writes.shapes = sorted({each for each in shapes_of(state, node) if NOMINAL not in each})
        if self.keys and self.wanted:
            rows = writes_between(state, node, self.keys, min(self.wanted), max(self.wanted))
            writes.partitions = [r for r in rows if r[0] in self.wanted and r[1] >= dropped_us]
        if self.slots:
            rows = writes_between(
                state, node, [NOMINAL, f"{NOMINAL}-end"], self.slots[:1], self.slots[1:]
            )
            writes.slots = [row for row in rows if row[1] >= dropped_us]
        return writes


Marks = dict[str, dict[str, tuple[bool, int]]]
"""By goal and witness: whether it is marked as ready, and when."""


class GoalMarksQuery(GraphQuery[Marks], frozen=True):
    answer_type: ClassVar[Any] = Marks
    track: str

    def answer(self, lane: str, store: Store, config: Config) -> Marks:
        marks: Marks = {}
        for key, mark in State(store)[GOAL_MARKS].scan(text_key(self.track)):
            _, goal, witness = text_parts(key)
            marks.setdefault(goal, {})[witness] = mark
        return marks


def set_marks(
    state: State, track: str, goal: str, witnesses: list[str], mark: str, now_us: int
) -> None:
    """`mark` is "ready", "not-ready" or "none"."""
    for witness in witnesses:
        if mark == "none":
            state[GOAL_MARKS].delete(text_key(track, goal, witness))
        else:
            state[GOAL_MARKS].put(text_key(track, goal, witness), (mark == "ready", now_us))
