"""`check --changed` of a whole deployment, with the input that has not reached the graph."""

from typing import Annotated

from msgspec import Meta, Struct, field

from streamproc.checks.sql import wording
from streamproc.checks.sql.accepted import Acceptance, review
from streamproc.checks.sql.change import Change, ChangedFile, Judgement
from streamproc.checks.sql.query import ChangeQuery
from streamproc.checks.sql.response import ChangeResponse, change_response
from streamproc.config.settings import Sql
from streamproc.queries.endpoint import (
    ApiError,
    Deployment,
    Name,
    Parameters,
    TimeText,
    UnknownScope,
    endpoint,
    time_parameter,
)
from streamproc.queries.off_loop import off_loop

_MAX_MIB = 4
_ERRORS = {
    400: "The error names the field and the cause.",
    413: f"The body is over {_MAX_MIB} MiB.",
}


async def judge_change(deployment: Deployment, change: Change, since_ms: int | None) -> Judgement:
    """A failure is "unknown", since a command's exit code 1 would say that something breaks."""
    backlog = await deployment.await_backlog()
    query = ChangeQuery(change, since_ms)
    try:
        judgement = query.judgement(await deployment.ask(query))
    except UnknownScope:
        raise
    except ApiError as error:
        return Judgement(reasons=[str(error)])
    # These are added even to a break, which may be accepted.
    naming = await deployment.dead_letters_naming(judgement.datasets)
    letters = naming.reasons(judgement.datasets).values()
    judgement.reasons = list(
        dict.fromkeys([*backlog, *naming.unread, *judgement.reasons, *letters])
    )
    return judgement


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


@endpoint(
    "check-change",
    "What changed SQL would break. Nothing is stored",
    _ERRORS,
    max_body_mib=_MAX_MIB,
)
async def post_check_change(deployment: Deployment, given: ChangeRequest) -> ChangeResponse:
    """Give each file's new `text` and, if there is one, its `old_text`."""
    since_ms = time_parameter("since", given.since)
    files = tuple(ChangedFile(each.path, each.text, each.old_text) for each in given.files)
    sql = Sql(given.dialect, given.namespace, given.database, given.schema)
    judgement = await judge_change(deployment, Change(files, sql), since_ms)
    result = await off_loop(review, judgement, [each.path for each in files], given.accept)
    response = await off_loop(change_response, result, since_ms)
    if given.markdown:
        response.markdown = wording.markdown(result, since_ms)
    return response
