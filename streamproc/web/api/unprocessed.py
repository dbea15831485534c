"""A deployment's backlog and dead letters, for a command with --url."""

from aiohttp.web import Request, StreamResponse
from msgspec import DecodeError, json

from streamproc.model.datasets import Dataset
from streamproc.model.errors import decoding_fault
from streamproc.queries.endpoint import ApiError
from streamproc.queries.unprocessed import BACKLOG_PATH, NAMING_PATH
from streamproc.web.context import AppContext
from streamproc.web.route import Route, json_response


async def _post_backlog(context: AppContext, request: Request) -> StreamResponse:
    return json_response(await context.await_backlog())


async def _post_naming(context: AppContext, request: Request) -> StreamResponse:
    try:
        datasets = json.decode(await request.read(), type=list[Dataset])
    except (DecodeError, UnicodeDecodeError) as error:
        raise ApiError(400, f"expected a list of datasets: {decoding_fault(error)}") from None
    return json_response(await context.dead_letters_naming(datasets))


def routes() -> list[Route]:
    """These are for the commands, and may change with any release."""
    return [
        Route("POST", BACKLOG_PATH, "read", _post_backlog),
        Route("POST", NAMING_PATH, "read", _post_naming),
    ]
