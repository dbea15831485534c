"""A deployment's backlog and dead letters, as `check` and `unused` need them."""

from functools import partial

from aiohttp.web import Request, StreamResponse
from msgspec import DecodeError, json

from streamproc.checks.unprocessed import BACKLOG_PATH, NAMING_PATH
from streamproc.kafka.ends import partition_ends
from streamproc.model.datasets import Dataset
from streamproc.queries.endpoint import ApiError, ask_graph
from streamproc.queries.graph.raw_names import RawNamesQuery
from streamproc.queries.ingest.naming_dead_letters import NamingDeadLetters
from streamproc.web.api.dead_letters import open_store
from streamproc.web.api.monitoring import collect_workers
from streamproc.web.backlog import await_backlog
from streamproc.web.context import AppContext
from streamproc.web.route import Route, json_response


async def backlog_of(context: AppContext) -> list[str]:
    ends_of = partial(partition_ends, context.config.kafka)
    return await await_backlog(partial(collect_workers, context), ends_of)


async def dead_letters_naming(context: AppContext, datasets: list[Dataset]) -> NamingDeadLetters:
    if not datasets:
        return NamingDeadLetters([])
    try:
        names = await ask_graph(context, RawNamesQuery(datasets))
        async with open_store(context) as store:
            counts = await store.count_naming(names)
    except ApiError as error:
        return NamingDeadLetters([0] * len(datasets), [str(error)])
    unread = [
        f"not every dead letter in {part} was searched: {why}"
        for part, why in store.unavailable.items()
    ]
    return NamingDeadLetters(counts, unread)


async def _post_backlog(context: AppContext, request: Request) -> StreamResponse:
    return json_response(await backlog_of(context))


async def _post_naming(context: AppContext, request: Request) -> StreamResponse:
    try:
        datasets = json.decode(await request.read(), type=list[Dataset])
    except (DecodeError, UnicodeDecodeError) as error:
        raise ApiError(400, f"expected a list of datasets: {error}") from None
    return json_response(await dead_letters_naming(context, datasets))


def routes() -> list[Route]:
    """These are for the commands, and may change with any release."""
    return [
        Route("POST", BACKLOG_PATH, "read", _post_backlog),
        Route("POST", NAMING_PATH, "read", _post_naming),
    ]
