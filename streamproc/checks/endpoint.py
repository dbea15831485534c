"""`check` of a whole deployment, with the input that has not reached the graph."""

from typing import Annotated

from msgspec import Meta, field

from streamproc.checks.drop import CheckQuery
from streamproc.checks.findings import CheckResponse, CheckTarget, Finding, check_response
from streamproc.checks.wording import markdown
from streamproc.queries.endpoint import (
    ApiError,
    Deployment,
    Name,
    Parameters,
    Text,
    TimeText,
    UnknownScope,
    endpoint,
    time_parameter,
)
from streamproc.queries.off_loop import off_loop


async def check_targets(
    deployment: Deployment, targets: list[CheckTarget], since_ms: int | None
) -> list[Finding]:
    """Check each target. Once a query fails, it and the rest are "unknown" for that reason.

    The failure is not raised, since a command's exit code 1 would say that something breaks.
    """
    backlog = await deployment.await_backlog()
    findings = []
    try:
        for target in targets:
            query = CheckQuery(target, since_ms)
            findings.append(query.finding(await deployment.ask(query)))
    except UnknownScope:
        raise
    except ApiError as error:
        findings += [Finding(each, reasons=[str(error)]) for each in targets[len(findings) :]]
    in_doubt = [each for each in findings if each.verdict != "breaks"]
    datasets = sorted({each.dataset for each in in_doubt if each.dataset})
    naming = await deployment.dead_letters_naming(datasets)
    named = naming.reasons(datasets)
    for finding in in_doubt:
        finding.reasons[:0] = [why for why in backlog + naming.unread if why not in finding.reasons]
        if finding.dataset in named:
            finding.reasons.append(named[finding.dataset])
    return findings


class CheckParameters(Parameters, kw_only=True):
    dataset: Name
    namespace: Text = ""
    column: Annotated[list[Name], Meta(max_length=100)] = field(default_factory=list)
    since: TimeText = ""
    markdown: Annotated[bool, Meta(description="Add a pull-request comment.")] = False


@endpoint("check", "What would break if a table or its columns were dropped")
async def get_check(deployment: Deployment, parameters: CheckParameters) -> CheckResponse:
    """Ask it before a drop or a rename.

    `verdict` is safe, breaks or unknown, and unknown is not safe.
    """
    since_ms = time_parameter("since", parameters.since)
    columns: list[str | None] = list(dict.fromkeys(parameters.column))
    namespace = parameters.namespace or None
    targets = [CheckTarget(parameters.dataset, column, namespace) for column in columns or [None]]
    findings = await check_targets(deployment, targets, since_ms)
    response = await off_loop(check_response, findings, since_ms)
    if parameters.markdown:
        response.markdown = markdown(findings, since_ms)
    return response
