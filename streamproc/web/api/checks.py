"""The endpoints behind `check` and `unused`, which also need the backlog and the dead letters."""

import asyncio
from typing import Annotated

from msgspec import Meta, field
from msgspec.structs import asdict

from streamproc.checks.drop import CheckQuery
from streamproc.checks.findings import CheckResponse, CheckTarget, check_response
from streamproc.checks.unprocessed import add_to_findings, add_to_unused, datasets_in_doubt
from streamproc.queries.datasets.unused import UnusedQuery, UnusedReport, unused_report
from streamproc.queries.endpoint import (
    NO_GRAPH,
    Name,
    Paged,
    Parameters,
    Text,
    TimeText,
    ask_graph,
    endpoint,
    time_parameter,
)
from streamproc.queries.graph.view import Unsettled
from streamproc.queries.responses import Complete, NextCursor, Unavailable, paging
from streamproc.render.findings import markdown
from streamproc.web.api.unprocessed import backlog_of, dead_letters_naming
from streamproc.web.context import AppContext


class CheckParameters(Parameters, kw_only=True):
    dataset: Name
    namespace: Text = ""
    column: Annotated[list[Name], Meta(max_length=100)] = field(default_factory=list)
    since: TimeText = ""
    markdown: Annotated[bool, Meta(description="Add a pull-request comment.")] = False


@endpoint("check", "What would break if a table or its columns were dropped")
async def get_check(context: AppContext, parameters: CheckParameters) -> CheckResponse:
    since_ms = time_parameter("since", parameters.since)
    columns: list[str | None] = list(dict.fromkeys(parameters.column))
    backlog = await backlog_of(context)
    findings = []
    for column in columns or [None]:
        target = CheckTarget(parameters.dataset, column, parameters.namespace or None)
        query = CheckQuery(target, since_ms)
        findings.append(query.finding(await context.ask(query)))
    naming = await dead_letters_naming(context, datasets_in_doubt(findings))
    add_to_findings(findings, backlog, naming)
    response = await asyncio.to_thread(check_response, findings, since_ms)
    if parameters.markdown:
        response.markdown = markdown(findings, since_ms)
    return response


class UnusedParameters(Paged, kw_only=True):
    since: TimeText = ""


class UnusedResponse(UnusedReport):
    """One page of the unused datasets."""

    unsettled: Unsettled | None
    next: NextCursor
    complete: Complete
    unavailable: Unavailable


@endpoint("unused", "The datasets that are written and not read", NO_GRAPH)
async def get_unused(context: AppContext, parameters: UnusedParameters) -> UnusedResponse:
    since_ms = time_parameter("since", parameters.since)
    query = UnusedQuery(since_ms, parameters.start(bytes, b""), parameters.limit)
    backlog = await backlog_of(context)
    page = await ask_graph(context, query)
    naming = await dead_letters_naming(context, [each.dataset for each in page.datasets])
    add_to_unused(page, backlog, naming)
    report = unused_report(page, since_ms)
    return UnusedResponse(**asdict(report), unsettled=page.unsettled, **paging(page.next))
