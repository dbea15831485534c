"""One dataset with its columns and its neighbours, from which the page draws one step."""

from itertools import islice
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.times import format_time
from streamproc.queries.endpoint import (
    NO_GRAPH,
    AtText,
    Deployment,
    Parameters,
    Text,
    ask_graph,
    endpoint,
    time_parameter,
)
from streamproc.queries.graph.base import TimedGraphQuery
from streamproc.queries.graph.lookup import (
    NO_MATCH,
    Lookup,
    NotFound,
    find_node,
    found_or_api_error,
)
from streamproc.queries.graph.patterns import PatternIndex
from streamproc.queries.graph.trace import Direction, Hop, Node, Trace
from streamproc.queries.graph.traversal import traverse
from streamproc.queries.graph.view import GraphView, KnownView, Unsettled
from streamproc.queries.responses import At, DatasetJson, JobJson, LostUntil, ScopeJson, past_fields

_COUNTING_BUDGET = 20_000
"""The edges that one answer reads to count the neighbours of its neighbours."""
_ALWAYS_COUNTED = 100
"""How far each count goes once that is spent."""
_MAX_JOBS = 10


class NeighbourJson(DatasetJson, kw_only=True, omit_defaults=True):
    """A dataset one edge away. The counts are of its own neighbours.

    `cut` names the directions in which there are more than were counted. `jobs` has the first ten,
    and `engines` is of them all.
    """

    dropped: bool = False
    pattern: bool = False
    inferred: bool = False
    jobs: list[JobJson]
    job_count: int
    engines: list[str]
    inferred_edge: bool
    upstream_count: int
    downstream_count: int
    cut: list[Direction]


class NeighboursResponse(DatasetJson, kw_only=True, omit_defaults=True):
    """A dataset, its columns, and the datasets one edge away from it.

    If it is `truncated`, `cut` names the directions in which there are more than are listed.
    """

    dropped: bool = False
    pattern: bool = False
    columns: list[str]
    last_written: str | None
    last_read: str | None
    upstream: list[NeighbourJson]
    downstream: list[NeighbourJson]
    upstream_count: int
    downstream_count: int
    truncated: bool
    cut: list[Direction]
    unsettled: Unsettled | None
    at: At = UNSET
    lost_until: LostUntil = UNSET
    scope: ScopeJson | UnsetType = UNSET


class NeighboursQuery(TimedGraphQuery[Lookup[NeighboursResponse]], frozen=True):
    """Describes the dataset that a user named, and its neighbours."""

    view_type = KnownView

    dataset: str
    namespace: str | None = None

    def read(self, graph: GraphView, config: Config) -> Lookup[NeighboursResponse]:
        root = find_node(graph, self.dataset, self.namespace)
        if isinstance(root, NotFound):
            return Lookup(not_found=root, unsettled=graph.unsettled())
        found = _describe(graph, root, config.limits.traversal_nodes)
        found = replace(found, **past_fields(self.at_ms, graph.lost_until_ms))
        return Lookup(found=found, unsettled=found.unsettled)


class _NeighbourCounter:
    """Counts the neighbours of many datasets, with a bound on the work for them all."""

    def __init__(self, graph: GraphView, max_nodes: int) -> None:
        self._graph = graph
        self._patterns = PatternIndex(graph)
        self._max_nodes = max_nodes
        self._budget = _COUNTING_BUDGET

    def count(self, dataset: Dataset) -> tuple[dict[Direction, int], list[Direction]]:
        """Count over stored edges and through table patterns, and say which counts were cut."""
        limit = max(_ALWAYS_COUNTED, min(self._max_nodes, self._budget))
        upstream, downstream = self._graph.degrees(dataset, limit + 1)
        upstream += sum(1 for _ in self._patterns.writing(dataset))
        if pattern := self._patterns.at(dataset):
            downstream += sum(1 for _ in islice(pattern.tables(), limit + 1))
        self._budget -= upstream + downstream
        found: dict[Direction, int] = {"upstream": upstream, "downstream": downstream}
        cut = [direction for direction, count in found.items() if count > limit]
        return {direction: min(count, limit) for direction, count in found.items()}, cut


def _describe(graph: GraphView, root: Node, max_nodes: int) -> NeighboursResponse:
    dataset = root.dataset
    counter = _NeighbourCounter(graph, max_nodes)
    upstream = traverse(graph, root, "upstream", max_nodes, depth=1)
    downstream = traverse(graph, root, "downstream", max_nodes, depth=1)
    write = graph.latest_claim(dataset)
    written_us = write.run_info.time_us if write and not write.dropped else None
    reads = graph.reads(dataset)
    return NeighboursResponse(
        dataset.namespace,
        dataset.name,
        dropped=dataset in upstream.dropped,
        pattern=dataset in upstream.patterns,
        columns=sorted(graph.columns(dataset)),
        last_written=None if written_us is None else format_time(written_us // 1000),
        last_read=format_time(reads[0].last_ms) if reads else None,
        upstream=[_neighbour(counter, upstream, hop) for hop in upstream.hops],
        downstream=[_neighbour(counter, downstream, hop) for hop in downstream.hops],
        upstream_count=len(upstream.hops),
        downstream_count=len(downstream.hops),
        truncated=upstream.truncated or downstream.truncated,
        cut=[trace.direction for trace in (upstream, downstream) if trace.truncated],
        unsettled=graph.unsettled(),
    )


def _neighbour(counter: _NeighbourCounter, trace: Trace, hop: Hop) -> NeighbourJson:
    dataset = hop.end.dataset
    counts, cut = counter.count(dataset)
    return NeighbourJson(
        dataset.namespace,
        dataset.name,
        dropped=dataset in trace.dropped,
        pattern=dataset in trace.patterns,
        inferred=hop.inferred and trace.direction == "downstream",
        jobs=[JobJson.of(job) for job in hop.jobs[:_MAX_JOBS]],
        job_count=len(hop.jobs),
        engines=sorted({job.engine for job in hop.jobs}),
        inferred_edge=hop.inferred,
        upstream_count=counts["upstream"],
        downstream_count=counts["downstream"],
        cut=cut,
    )


class DatasetParameters(Parameters, kw_only=True):
    dataset: Annotated[Text, Meta(min_length=1, description="A name, in any spelling.")]
    namespace: Text = ""
    at: AtText = ""


@endpoint("dataset", "A dataset's columns and neighbours", NO_MATCH | NO_GRAPH)
async def get_dataset(deployment: Deployment, parameters: DatasetParameters) -> NeighboursResponse:
    """It goes one step each way. `upstream` and `downstream` go further."""
    at_ms = time_parameter("at", parameters.at)
    query = NeighboursQuery(parameters.dataset, parameters.namespace or None, at_ms=at_ms)
    return found_or_api_error(await ask_graph(deployment, query))
