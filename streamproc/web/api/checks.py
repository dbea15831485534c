"""The endpoints behind `check`, `unused` and `tagged`, which need the backlog and dead letters."""

import asyncio
from typing import Annotated

from aiohttp.web import HTTPRequestEntityTooLarge, Request, RequestPayloadError, StreamResponse
from msgspec import DecodeError, Meta, Struct, field, json
from msgspec.structs import asdict

from streamproc.checks.drop import CheckQuery
from streamproc.checks.findings import CheckResponse, CheckTarget, check_response
from streamproc.checks.sql.accepted import Acceptance, review
from streamproc.checks.sql.change import Change, ChangedFile
from streamproc.checks.sql.query import ChangeQuery
from streamproc.checks.sql.response import ChangeResponse, change_response
from streamproc.checks.unprocessed import (
    add_to_findings,
    add_to_judgement,
    add_to_tagged,
    add_to_unused,
    datasets_in_doubt,
    datasets_tagged,
)
from streamproc.config.settings import Sql
from streamproc.queries.datasets.tagged import TaggedResponse, ask_tagged
from streamproc.queries.datasets.unused import UnusedQuery, UnusedReport, unused_report
from streamproc.queries.endpoint import (
    NO_GRAPH,
    ApiError,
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
from streamproc.render import judgement as render
from streamproc.render.findings import markdown
from streamproc.web.api.unprocessed import backlog_of, dead_letters_naming
from streamproc.web.context import AppContext
from streamproc.web.route import json_response, route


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


class FileJson(Struct, forbid_unknown_fields=True):
    """A file of SQL. `text` is empty if it is deleted, and `old_text` is if it is new."""

    path: Name
    text: str
    old_text: str | None = None


class ChangeRequest(Parameters, kw_only=True):
    """Changed SQL. Where it runs is by default as `[sql]` says."""

    files: Annotated[list[FileJson], Meta(min_length=1, max_length=1000)]
    dialect: Name | None = None
    namespace: Name | None = None
    database: Name | None = None
    schema: Name | None = None
    since: TimeText = ""
    accept: Annotated[list[Acceptance], Meta(max_length=1000)] = field(default_factory=list)
    markdown: Annotated[bool, Meta(description="Add a pull-request comment.")] = False


_MAX_CHANGE_MIB = 4
_CHANGE_OPERATION = {
    "operationId": "checkChange",
    "summary": "What changed SQL would break. Nothing is stored",
    "responses": {
        "200": {"description": "The verdict, even if it is unknown."},
        "400": {"description": "The error names the field and the cause."},
        "413": {"description": f"The body is over {_MAX_CHANGE_MIB} MiB."},
    },
}


@route("POST", "/api/v1/check-change", "read", _CHANGE_OPERATION, ChangeResponse, ChangeRequest)
async def post_check_change(context: AppContext, request: Request) -> StreamResponse:
    try:
        body = await request.clone(client_max_size=_MAX_CHANGE_MIB * 2**20).read()
        given = json.decode(body, type=ChangeRequest)
    except HTTPRequestEntityTooLarge:
        raise ApiError(413, f"the body is over {_MAX_CHANGE_MIB} MiB") from None
    except (DecodeError, RecursionError, UnicodeDecodeError, RequestPayloadError) as error:
        raise ApiError(400, f"body: {error}") from None
    since_ms = time_parameter("since", given.since)
    files = tuple(ChangedFile(each.path, each.text, each.old_text) for each in given.files)
    sql = Sql(given.dialect, given.namespace, given.database, given.schema)
    backlog = await backlog_of(context)
    query = ChangeQuery(Change(files, sql), since_ms)
    judgement = query.judgement(await context.ask(query))
    add_to_judgement(judgement, backlog, await dead_letters_naming(context, judgement.datasets))
    result = await asyncio.to_thread(review, judgement, [each.path for each in files], given.accept)
    response = await asyncio.to_thread(change_response, result, since_ms)
    if given.markdown:
        response.markdown = render.markdown(result, since_ms)
    return json_response(response)


class TaggedParameters(Parameters, kw_only=True):
    tag: Name


@endpoint("tagged", "Every column that has a tag, or derives from one that has", NO_GRAPH)
async def get_tagged(context: AppContext, parameters: TaggedParameters) -> TaggedResponse:
    backlog = await backlog_of(context)
    response = await ask_tagged(context, parameters.tag)
    add_to_tagged(response, backlog, await dead_letters_naming(context, datasets_tagged(response)))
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
