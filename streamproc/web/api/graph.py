"""The edges of the graph and its traces, as pages of JSON or as exports."""

import asyncio
from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import asdict, replace

from streamproc.model.edges import Edge
from streamproc.queries.base import MAX_PER_PAGE
from streamproc.queries.endpoint import (
    NO_GRAPH,
    ApiError,
    AtText,
    Deployment,
    Paged,
    ask_graph,
    endpoint,
    time_parameter,
    with_scope,
)
from streamproc.queries.graph.edges import EdgePage, EdgesQuery
from streamproc.queries.graph.lookup import NO_MATCH
from streamproc.queries.graph.trace import Direction
from streamproc.queries.graph.trace_query import TraceQuery
from streamproc.queries.graph.trace_response import (
    TraceOptions,
    TraceResponse,
    ask_trace,
    checked_query,
    read_trace,
)
from streamproc.queries.graph.view import Unsettled
from streamproc.queries.off_loop import off_loop
from streamproc.queries.responses import (
    At,
    EdgeJson,
    LostUntil,
    PagedResponse,
    encode_cursor,
    paging,
    past_fields,
)
from streamproc.render.formats import (
    DIAGRAMS,
    ExportFormat,
    export_edges,
    export_paths,
    export_trace,
)
from streamproc.web.downloads import Download
from streamproc.web.state_holder import StateHolder


class EdgesParameters(Paged, kw_only=True):
    format: Literal["json", ExportFormat] = "json"
    at: AtText = ""
    limit: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_PER_PAGE)] | UnsetType,
        Meta(description="By default 100 for JSON, and the whole graph for an export."),
    ] = UNSET  # type: ignore[assignment]


class EdgesResponse(PagedResponse):
    """One page of the graph's edges."""

    edges: list[EdgeJson]
    unsettled: Unsettled | None
    at: At = UNSET
    lost_until: LostUntil = UNSET


@endpoint("edges", "Every edge, by target and source", NO_GRAPH)
async def get_edges(
    deployment: Deployment, parameters: EdgesParameters
) -> EdgesResponse | Download:
    """This is the whole graph. For one dataset, ask `upstream` or `downstream`."""
    at_ms = time_parameter("at", parameters.at)
    if parameters.format != "json" and not (parameters.limit or parameters.cursor):
        first = await ask_graph(deployment, EdgesQuery(at_ms=at_ms))
        every_edge = _edges_from(first, at_ms, deployment, asyncio.get_running_loop())
        lines = export_edges(parameters.format, every_edge)
        return Download(
            parameters.format,
            lines,
            first.unsettled,
            lost_until_ms=first.lost_until_ms,
            reads_on=first.next is not None,
        )
    query = EdgesQuery(parameters.start(bytes, b""), parameters.limit or Paged().limit, at_ms=at_ms)
    page = await ask_graph(deployment, query)
    if parameters.format != "json":
        cursor = encode_cursor(page.next)
        lines = export_edges(parameters.format, page.edges, more=bool(cursor or parameters.cursor))
        return Download(
            parameters.format,
            lines,
            page.unsettled,
            next_cursor=cursor,
            lost_until_ms=page.lost_until_ms,
        )
    edges = await off_loop(lambda: [EdgeJson.of(edge) for edge in page.edges])
    past = past_fields(at_ms, page.lost_until_ms)
    response = EdgesResponse(edges, page.unsettled, **past, **paging(page.next))
    return replace(response, complete=page.lost_until_ms is None)


def _edges_from(
    page: EdgePage, at_ms: int | None, deployment: Deployment, loop: asyncio.AbstractEventLoop
) -> Iterator[Edge]:
    """The edges of this page and of all that follow. Read it on a thread other than the loop's."""
    yield from page.edges
    while page.next is not None:
        following = ask_graph(deployment, EdgesQuery(page.next, at_ms=at_ms))
        page = asyncio.run_coroutine_threadsafe(following, loop).result()
        yield from page.edges


class TraceParameters(TraceOptions, kw_only=True):
    format: Literal["json", ExportFormat] = "json"


@endpoint("upstream", "Where a table or a column comes from", NO_MATCH | NO_GRAPH)
async def get_upstream(
    context: StateHolder, parameters: TraceParameters
) -> TraceResponse | Download:
    """It follows the edges back to the sources. Give `column` for column lineage."""
    return await _trace("upstream", context, parameters)


@endpoint("downstream", "What a table or a column feeds", NO_MATCH | NO_GRAPH)
async def get_downstream(
    context: StateHolder, parameters: TraceParameters
) -> TraceResponse | Download:
    """It follows the edges to all that derives from it. Give `column` for column lineage."""
    return await _trace("downstream", context, parameters)


async def _trace(
    direction: Direction, context: StateHolder, parameters: TraceParameters
) -> TraceResponse | Download:
    """A first page always walks the graph. Later pages come from that walk while it is cached."""
    start = max(0, parameters.start(int, 0))
    query = checked_query(direction, parameters, is_diagram=parameters.format in DIAGRAMS)
    if parameters.format != "json":
        if parameters.cursor:
            raise ApiError(400, "cursor: the export of a trace comes whole")
        return await _export(context, query, parameters.format, with_paths=parameters.paths)
    # A duration ago is another time with each page.
    key = (
        replace(query, at_ms=None),
        parameters.scope,
        parameters.at,
        parameters.paths,
        parameters.limit,
    )
    if not parameters.cursor:
        context.traces.pop(key, None)
    cached: TraceResponse | None = context.traces.get(key)
    whole = cached or await ask_trace(context, query, with_paths=parameters.paths)
    page = _page_of(whole, start, start + parameters.limit)
    if page.next and not cached:
        context.traces[key] = with_scope(whole, getattr(context, "left_out", None))
        # The cache frees an expired trace only when it is next used, which may be never.
        asyncio.get_running_loop().call_later(context.traces.ttl, context.traces.expire)
    return page


async def _export(
    deployment: Deployment, query: TraceQuery, form: ExportFormat, *, with_paths: bool
) -> Download:
    lookup, trace, paths = await read_trace(deployment, query, with_paths=with_paths)
    lines = export_paths(paths) if paths else export_trace(form, trace)
    truncated = trace.truncated or bool(paths and paths.truncated)
    return Download(form, lines, lookup.unsettled, truncated, lost_until_ms=lookup.lost_until_ms)


def _page_of(whole: TraceResponse, start: int, stop: int) -> TraceResponse:
    lists = {name: items for name, items in asdict(whole).items() if isinstance(items, list)}
    has_more = any(len(items) > stop for items in lists.values())
    ranges = {name: items[start:stop] for name, items in lists.items()}
    return replace(whole, **ranges, next=encode_cursor(stop if has_more else None))
