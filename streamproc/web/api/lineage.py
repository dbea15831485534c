"""The JSON views of the graph."""

import asyncio
from functools import partial
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import astuple, replace

from streamproc.model.edges import dataset_as_json
from streamproc.queries.graph.paths import paths_of
from streamproc.queries.graph.queries import DatasetsQuery, EdgesQuery, TraceQuery
from streamproc.queries.graph.trace import Direction
from streamproc.render.formats import DIAGRAMS, Format, export_edges, export_paths, export_trace
from streamproc.web.context import AppContext
from streamproc.web.downloads import Export
from streamproc.web.endpoint import (
    PAGING,
    Json,
    Paged,
    Text,
    endpoint,
    list_of,
    object_of,
    paging,
)
from streamproc.web.graph_lane import NO_GRAPH, NO_ROOT, ask_graph, refusal_of
from streamproc.web.route import ApiError


class _Search(Paged, kw_only=True):
    q: Annotated[Text, Meta(description="Words of the namespace or name, in any case.")] = ""


class _Exported(Paged, kw_only=True):
    format: Literal["json", Format] = "json"


class _Root(_Exported, kw_only=True):
    dataset: Annotated[Text, Meta(min_length=1, description="A name, in any spelling.")]
    namespace: Text = ""
    column: Text = ""
    depth: Annotated[int, Meta(ge=1, lt=2**31)] | UnsetType = UNSET
    direct: Annotated[bool, Meta(description="With `column`: no filters or joins.")] = False
    stop_at_masking: Annotated[bool, Meta(description="With `column`: stop where masked.")] = False
    paths: Annotated[bool, Meta(description="List every path, in JSON or CSV.")] = False


async def _datasets(context: AppContext, asked: _Search) -> Json:
    page = await ask_graph(context, DatasetsQuery(asked.q, asked.start(bytes, b""), asked.limit))
    datasets = [*map(dataset_as_json, page.datasets)]
    return {"datasets": datasets, "unsettled": page.unsettled, **paging(page.next, {})}


async def _edges(context: AppContext, asked: _Exported) -> Json | Export:
    page = await ask_graph(context, EdgesQuery(asked.start(bytes, b""), asked.limit))
    if asked.format != "json":
        cursor = paging(page.next, {})["next"]
        lines = export_edges(asked.format, page.edges, more=bool(cursor or asked.cursor))
        return Export(asked.format, lines, page.unsettled, cursor=cursor)
    edges = await asyncio.to_thread(lambda: [edge.as_json() for edge in page.edges])
    return {"edges": edges, "unsettled": page.unsettled, **paging(page.next, {})}


async def _trace(direction: Direction, context: AppContext, asked: _Root) -> Json | Export:
    start = max(0, asked.start(int, 0))
    _check_together(asked)
    key, stop = (direction, *astuple(replace(asked, cursor=""))), start + asked.limit
    if not asked.cursor:
        context.traces.pop(key, None)
    kept = context.traces.get(key)
    answer = kept or await _whole_trace(direction, context, asked)
    if isinstance(answer, Export):
        return answer
    lists = {name: items for name, items in answer.items() if isinstance(items, list)}
    more = any(len(items) > stop for items in lists.values())
    if more and not kept:
        context.traces[key] = answer
        asyncio.get_running_loop().call_later(context.traces.ttl, context.traces.expire)
    page = {name: items[start:stop] for name, items in lists.items()}
    return {**answer, **page, **paging(stop if more else None, {}), "complete": answer["complete"]}


async def _whole_trace(direction: Direction, context: AppContext, asked: _Root) -> Json | Export:
    depth = asked.depth or None
    query = TraceQuery(
        direction,
        asked.dataset,
        asked.namespace or None,
        asked.column or None,
        depth,
        stop_at_masking=asked.stop_at_masking,
        direct_only=asked.direct,
    )
    traced = await ask_graph(context, query)
    if traced.not_found:
        raise refusal_of(traced.not_found)
    trace, paths = traced.trace, None
    assert trace
    if asked.paths:
        paths = await asyncio.to_thread(paths_of, trace, asked.stop_at_masking, depth)
    truncated = trace.truncated or bool(paths and paths.truncated)
    if asked.format != "json":
        lines = export_paths(paths) if paths else export_trace(asked.format, trace)
        return Export(asked.format, lines, traced.unsettled, truncated)
    answer = await asyncio.to_thread((paths or trace).as_json)
    return {**answer, "unsettled": traced.unsettled, "complete": not truncated}


def _check_together(asked: _Root) -> None:
    if (asked.direct or asked.stop_at_masking) and not asked.column:
        raise ApiError(400, "column: direct and stop_at_masking need it")
    if asked.paths and asked.format in DIAGRAMS:
        raise ApiError(400, "paths: it is for json and csv; a diagram shows them all")
    if asked.cursor and asked.format != "json":
        raise ApiError(400, "cursor: the export of a trace comes whole")


_DATASET = {"namespace": "string", "name": "string"}
_EDGE = {"source": "object", "target": "object", "jobs": "array"}
_OF_GRAPH = {"unsettled": {"enum": ["re-resolving", "rebuilding", None]}, **PAGING}
_TRACE = {
    "root": object_of(**_DATASET),
    "nodes": list_of(**_DATASET, depth="integer"),
    "edges": list_of(**_EDGE),
    "truncated": {"type": "boolean"},
    "deeper": {"type": "boolean"},
    **_OF_GRAPH,
}
_TRACES: dict[Direction, str] = {
    "upstream": "Where a table or a column comes from",
    "downstream": "What a table or a column feeds",
}

ROUTES = [
    endpoint(
        "datasets",
        "Search the datasets",
        _Search,
        _datasets,
        {"datasets": list_of(**_DATASET), **_OF_GRAPH},
        NO_GRAPH,
    ),
    endpoint(
        "edges",
        "Every edge, by target and source",
        _Exported,
        _edges,
        {"edges": list_of(**_EDGE, version="integer", columns="array"), **_OF_GRAPH},
        NO_GRAPH,
        exports=True,
    ),
    *(
        endpoint(
            way, summary, _Root, partial(_trace, way), _TRACE, NO_ROOT | NO_GRAPH, exports=True
        )
        for way, summary in _TRACES.items()
    ),
]
