"""The endpoint that lists the latest edge changes. It is cheap enough for the page to poll."""

from typing import Annotated

from msgspec import Meta, Struct

from streamproc.model.edges import Op
from streamproc.model.times import format_time
from streamproc.queries.base import MOST_PER_PAGE
from streamproc.queries.endpoint import NO_GRAPH, Deployment, Parameters, ask_graph, endpoint
from streamproc.queries.graph.changes import LatestChangesQuery
from streamproc.queries.responses import DatasetJson, JobJson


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


class LatestChangesResponse(Struct):
    """The latest edge changes, newest first."""

    changes: list[LatestChangeJson]


class _LatestParameters(Parameters, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=MOST_PER_PAGE)] = 100


@endpoint("changes", "The latest edge changes, newest first", NO_GRAPH)
async def get_changes(
    deployment: Deployment, parameters: _LatestParameters
) -> LatestChangesResponse:
    changes = [
        LatestChangeJson(
            time=format_time(change.time_ms),
            op=change.op,
            version=change.version,
            source=DatasetJson.of(change.source),
            target=DatasetJson.of(change.target),
            links_added=change.links_added,
            links_removed=change.links_removed,
            jobs=[JobJson.of(job) for job in change.jobs],
        )
        for change in await ask_graph(deployment, LatestChangesQuery(parameters.limit))
    ]
    return LatestChangesResponse(changes)
