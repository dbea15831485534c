"""The endpoint behind `check`. It is not beside its query, because it also renders Markdown."""

import asyncio
from typing import Annotated

from msgspec import Meta, field

from streamproc.checks.drop import CheckQuery
from streamproc.checks.findings import CheckResponse, CheckTarget, check_response
from streamproc.queries.endpoint import (
    Deployment,
    Name,
    Parameters,
    Text,
    TimeText,
    endpoint,
    time_parameter,
)
from streamproc.render.findings import markdown


class CheckParameters(Parameters, kw_only=True):
    dataset: Name
    namespace: Text = ""
    column: Annotated[list[Name], Meta(max_length=100)] = field(default_factory=list)
    since: TimeText = ""
    markdown: Annotated[bool, Meta(description="Add a pull-request comment.")] = False


@endpoint("check", "What would break if a table or its columns were dropped")
async def get_check(deployment: Deployment, parameters: CheckParameters) -> CheckResponse:
    since_ms = time_parameter("since", parameters.since)
    columns: list[str | None] = list(dict.fromkeys(parameters.column))
    findings = []
    for column in columns or [None]:
        target = CheckTarget(parameters.dataset, column, parameters.namespace or None)
        query = CheckQuery(target, since_ms)
        findings.append(query.finding(await deployment.ask(query)))
    response = await asyncio.to_thread(check_response, findings, since_ms)
    if parameters.markdown:
        response.markdown = markdown(findings, since_ms)
    return response
