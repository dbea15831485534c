"""The latest edge changes: a query and an endpoint cheap enough for the page to poll."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct

from streamproc.config.settings import Config
from streamproc.model.edges import Op
from streamproc.model.times import format_time
from streamproc.queries.base import MAX_PER_PAGE
from streamproc.queries.endpoint import NO_GRAPH, Deployment, Parameters, ask_graph, endpoint
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.view import GraphView
from streamproc.queries.responses import DatasetJson, JobJson, ScopedResponse
from streamproc.queries.scope import ScopeFilter
from streamproc.stages.graph import history
from streamproc.state.keys import number_key
from streamproc.state.tables import State

_MAX_ENTRIES_SEARCHED = 10_000
"""An entry may change no edge, so the limit alone would not bound the search."""

_MAX_JOBS = 5


class LatestChangeJson(Struct):
    """One change of an edge, with the number of column links that it added and removed."""

    time: str | None
    op: Op
    version: int
    source: DatasetJson
    target: DatasetJson
    links_added: int
    links_removed: int
    jobs: list[JobJson]


class LatestChangesQuery(GraphQuery[list[LatestChangeJson]], frozen=True):
    """Lists the newest changes in the graph's history."""

    limit: int

    def read(self, graph: GraphView, config: Config) -> list[LatestChangeJson]:
        limit = max(0, min(self.limit, MAX_PER_PAGE))
        return list(islice(_newest_first(graph.state(), graph.scope), limit))


def _newest_first(state: State, scope: ScopeFilter) -> Iterator[LatestChangeJson]:
    span = history.span(state)
    oldest = max(span.first, span.end - _MAX_ENTRIES_SEARCHED)
    for number in reversed(range(oldest, span.end)):
        entry = state[history.CHANGES].get(number_key(number))
        assert entry is not None, "the history has no gaps"
        if entry.jobs and not any(map(scope.has_job, entry.jobs)):
            continue
        for edge in entry.edges:
            if not (scope.has_dataset(edge.source) & scope.has_dataset(entry.target)):
                continue
            yield LatestChangeJson(
                time=format_time(entry.time_ms),
                op=edge.op,
                version=edge.version,
                source=DatasetJson.of(edge.source),
                target=DatasetJson.of(entry.target),
                links_added=len(edge.links_added),
                links_removed=len(edge.links_removed),
                jobs=[JobJson.of(job) for job in entry.jobs[:_MAX_JOBS]],
            )


class LatestChangesResponse(ScopedResponse):
    """The latest edge changes, newest first."""

    changes: list[LatestChangeJson]


class ChangesParameters(Parameters, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=MAX_PER_PAGE)] = 100


@endpoint("changes", "The latest edge changes, newest first", NO_GRAPH)
async def get_changes(
    deployment: Deployment, parameters: ChangesParameters
) -> LatestChangesResponse:
    changes = await ask_graph(deployment, LatestChangesQuery(parameters.limit))
    return LatestChangesResponse(changes)
