"""The views behind `check`, `unused`, `explain SOURCE TARGET` and `diff`."""

import asyncio
from typing import Annotated

from msgspec import Meta, field

from streamproc.checks.drop import CheckQuery
from streamproc.checks.findings import CheckTarget, findings_as_json
from streamproc.model.times import parse_time, wall_clock_ms
from streamproc.queries.graph.changes import DiffQuery, span_as_json
from streamproc.queries.graph.explain_edge import ExplainEdgeQuery
from streamproc.render.findings import markdown
from streamproc.web.context import AppContext
from streamproc.web.endpoint import PAGING, Json, Paged, Parameters, Text, endpoint, list_of, paging
from streamproc.web.graph_lane import NO_GRAPH, NO_ROOT, ask_graph, refusal_of
from streamproc.web.route import ApiError

_Name = Annotated[Text, Meta(min_length=1)]
_Time = Annotated[Text, Meta(description="A duration ago, such as 30d, or a time in ISO 8601.")]


class _Check(Parameters, kw_only=True):
    dataset: _Name
    namespace: Text = ""
    column: Annotated[list[_Name], Meta(max_length=100)] = field(default_factory=list)
    since: _Time = ""
    markdown: Annotated[bool, Meta(description="Add a pull-request comment.")] = False


class _Ends(Parameters, kw_only=True):
    source: _Name
    target: _Name
    source_namespace: Text = ""
    target_namespace: Text = ""


class _Span(Paged, kw_only=True):
    since: Annotated[_Time, Meta(min_length=1)] = field(name="from")
    to: _Time = ""


def _time(name: str, text: str) -> int | None:
    try:
        return parse_time(text, wall_clock_ms()) if text else None
    except ValueError as error:
        raise ApiError(400, f"{name}: {error}") from None


async def _check(context: AppContext, asked: _Check) -> Json:
    since_ms, findings = _time("since", asked.since), []
    for column in dict.fromkeys(asked.column or [""]):
        suspect = CheckTarget(asked.dataset, column or None, asked.namespace or None)
        query = CheckQuery(suspect, since_ms)
        findings.append(query.finding(await context.ask(query)))
    answer = await asyncio.to_thread(findings_as_json, findings, since_ms)
    return answer | ({"markdown": markdown(findings, since_ms)} if asked.markdown else {})


async def _edge(context: AppContext, asked: _Ends) -> Json:
    namespaces = asked.source_namespace or None, asked.target_namespace or None
    why = await ask_graph(context, ExplainEdgeQuery(asked.source, asked.target, *namespaces))
    if why.not_found:
        raise refusal_of(why.not_found)
    assert why.story
    return {**why.story.as_json(), "unsettled": why.unsettled}


async def _diff(context: AppContext, asked: _Span) -> Json:
    start, stop = _time("from", asked.since) or 0, _time("to", asked.to)
    if stop is not None and stop < start:
        raise ApiError(400, "from: it must not be later than `to`")
    page = await ask_graph(context, DiffQuery(start, stop, asked.start(bytes, b""), asked.limit))
    return {
        "changes": [each.as_json() for each in page.differences],
        **paging(page.next, {}),
        **span_as_json(start, stop, page.lost_until_ms),
    }


_TIME = {"type": ["string", "null"]}
_FINDINGS = list_of(
    dataset="object",
    column="string null",
    verdict="string",
    reasons="array",
    dependants="array",
    readers="array",
)
_CHANGES = list_of(
    op="string",
    time="string",
    source="object",
    target="object",
    columns_added="array",
    columns_removed="array",
)
_JOBS = list_of(name="string", columns="array", last_run="object", spelled="object", event="string")

ROUTES = [
    endpoint(
        "check",
        "What would break if a table or its columns were dropped",
        _Check,
        _check,
        {
            "verdict": {"enum": ["safe", "breaks", "unknown"]},
            "watching_since": _TIME,
            "findings": _FINDINGS,
        },
    ),
    endpoint(
        "edge",
        "Why an edge exists, or what became of it",
        _Ends,
        _edge,
        {"status": {"type": "string"}, "first_seen": _TIME, "removed": _TIME, "jobs": _JOBS},
        NO_ROOT | NO_GRAPH,
    ),
    endpoint(
        "diff",
        "The edges and column links added or removed between two times",
        _Span,
        _diff,
        {"changes": _CHANGES, "lost_until": _TIME, **PAGING},
        NO_GRAPH,
    ),
]
