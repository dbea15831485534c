"""One dataset with its columns and its neighbours: what the page draws a step from."""

from itertools import islice
from typing import Any

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, Job
from streamproc.model.edges import dataset_as_json, job_as_json
from streamproc.model.times import format_time
from streamproc.queries.graph.patterns import Patterns
from streamproc.queries.graph.queries import GraphQuery, NotFound, Unsettled, find_node, unsettled
from streamproc.queries.graph.trace import Direction, Node
from streamproc.queries.graph.traversal import traverse
from streamproc.queries.graph.view import KnownView
from streamproc.state.store import Store

_COUNTED = 100
_JOBS = 10


class Neighbour(Struct):
    dataset: Dataset
    marks: list[str]
    jobs: tuple[Job, ...]
    inferred_edge: bool
    counts: tuple[int, int]
    """Of its own neighbours upstream and downstream, each up to 100."""

    def as_json(self) -> dict[str, Any]:
        return {
            **dataset_as_json(self.dataset),
            **dict.fromkeys(self.marks, True),
            "jobs": [job_as_json(job) for job in self.jobs],
            "inferred_edge": self.inferred_edge,
            "upstream_count": self.counts[0],
            "downstream_count": self.counts[1],
        }


class Surroundings(Struct):
    dataset: Dataset
    marks: list[str]
    columns: list[str]
    written_ms: int | None
    read_ms: int | None
    upstream: list[Neighbour]
    downstream: list[Neighbour]
    truncated: bool

    def as_json(self) -> dict[str, Any]:
        return {
            **dataset_as_json(self.dataset),
            **dict.fromkeys(self.marks, True),
            "columns": self.columns,
            "last_written": format_time(self.written_ms),
            "last_read": format_time(self.read_ms),
            "upstream": [each.as_json() for each in self.upstream],
            "downstream": [each.as_json() for each in self.downstream],
            "upstream_count": len(self.upstream),
            "downstream_count": len(self.downstream),
            "truncated": self.truncated,
        }


_Answer = tuple[Surroundings | None, NotFound | None, Unsettled | None]


class NeighboursQuery(GraphQuery[_Answer], frozen=True):
    dataset: str
    namespace: str | None = None

    def answer(self, lane: str, store: Store, config: Config) -> _Answer:
        graph = KnownView(store)
        if isinstance(root := find_node(graph, self.dataset, self.namespace), NotFound):
            return None, root, unsettled(store)
        return _surroundings(graph, root, config.limits.traversal_nodes), None, unsettled(store)


def _surroundings(graph: KnownView, root: Node, limit: int) -> Surroundings:
    ways: tuple[Direction, ...] = ("upstream", "downstream")
    traces, patterns = [traverse(graph, root, way, limit, depth=1) for way in ways], Patterns(graph)
    upstream, downstream = (
        [
            Neighbour(
                hop.end.dataset,
                trace.marks(hop.end.dataset)
                + ["inferred"] * (hop.inferred and trace.direction == "downstream"),
                hop.jobs[:_JOBS],
                hop.inferred,
                _counts(graph, patterns, hop.end.dataset),
            )
            for hop in trace.hops
        ]
        for trace in traces
    )
    write, readings = graph.last_word(root.dataset), graph.readings(root.dataset)
    written_us = write.run_info.time_us if write and not write.dropped else None
    return Surroundings(
        root.dataset,
        traces[0].marks(root.dataset),
        sorted(graph.columns(root.dataset)),
        None if written_us is None else written_us // 1000,
        readings[0].last_ms if readings else None,
        upstream,
        downstream,
        any(trace.truncated for trace in traces),
    )


def _counts(graph: KnownView, patterns: Patterns, dataset: Dataset) -> tuple[int, int]:
    upstream, downstream = graph.degrees(dataset, _COUNTED)
    pattern = patterns.at(dataset)
    tables = sum(1 for _ in islice(pattern.tables(), _COUNTED)) if pattern else 0
    return upstream + sum(1 for _ in patterns.writing(dataset)), downstream + tables
