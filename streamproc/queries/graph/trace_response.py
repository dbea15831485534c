"""A whole trace as JSON. `web.api.graph` adds its pages and exports."""

from typing import Annotated

from msgspec import UNSET, Meta, UnsetType, field
from msgspec.structs import asdict

from streamproc.queries.endpoint import (
    ApiError,
    AtText,
    Deployment,
    Paged,
    Text,
    ask_graph,
    time_parameter,
)
from streamproc.queries.graph.lookup import Lookup, found_or_api_error
from streamproc.queries.graph.paths import PathListing, paths_of
from streamproc.queries.graph.trace import Direction, Trace
from streamproc.queries.graph.trace_json import TraceJson, trace_json
from streamproc.queries.graph.trace_query import OptionConflict, TraceQuery
from streamproc.queries.graph.view import Unsettled
from streamproc.queries.off_loop import off_loop
from streamproc.queries.responses import (
    Complete,
    NextCursor,
    Unavailable,
    past_fields,
)

_CONFLICT_MESSAGES: dict[OptionConflict, str] = {
    "link rules need a column": "column: direct and stop_at_masking need it",
    "a diagram cannot list paths": "paths: it is for json and csv; a diagram shows them all",
}


class TraceOptions(Paged, kw_only=True):
    at: AtText = ""
    dataset: Annotated[Text, Meta(min_length=1, description="A name, in any spelling.")]
    namespace: Text = ""
    column: Annotated[list[Text], Meta(max_length=1000)] = field(default_factory=list)
    depth: Annotated[int, Meta(ge=1, lt=2**31)] | UnsetType = UNSET
    direct: Annotated[bool, Meta(description="With `column`: no filters or joins.")] = False
    stop_at_masking: Annotated[bool, Meta(description="With `column`: stop where masked.")] = False
    paths: Annotated[bool, Meta(description="List every path, in JSON or CSV.")] = False


class TraceResponse(TraceJson, kw_only=True):
    """A trace, or one page of it, which has the same range of each of its lists."""

    unsettled: Unsettled | None
    complete: Complete
    next: NextCursor
    unavailable: Unavailable


def checked_query(
    direction: Direction, parameters: TraceOptions, *, is_diagram: bool = False
) -> TraceQuery:
    query = TraceQuery(
        direction,
        parameters.dataset,
        namespace=parameters.namespace or None,
        columns=tuple(filter(None, parameters.column)),
        depth=parameters.depth or None,
        stop_at_masking=parameters.stop_at_masking,
        direct_only=parameters.direct,
        at_ms=time_parameter("at", parameters.at),
    )
    conflicts = query.conflicts(lists_paths=parameters.paths, is_diagram=is_diagram)
    for conflict, message in _CONFLICT_MESSAGES.items():
        if conflict in conflicts:
            raise ApiError(400, message)
    return query


async def read_trace(
    deployment: Deployment, query: TraceQuery, *, with_paths: bool
) -> tuple[Lookup[Trace], Trace, PathListing | None]:
    lookup = await ask_graph(deployment, query)
    trace = found_or_api_error(lookup)
    paths = None
    if with_paths:
        paths = await off_loop(paths_of, trace, query.stop_at_masking, query.depth)
    return lookup, trace, paths


async def ask_trace(
    deployment: Deployment, query: TraceQuery, *, with_paths: bool
) -> TraceResponse:
    lookup, trace, paths = await read_trace(deployment, query, with_paths=with_paths)
    fields = asdict(await off_loop(trace_json, trace, paths))
    fields |= past_fields(query.at_ms, lookup.lost_until_ms)
    complete = not fields["truncated"] and lookup.lost_until_ms is None
    return TraceResponse(
        **fields, unsettled=lookup.unsettled, complete=complete, next=None, unavailable={}
    )
