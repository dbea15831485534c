"""The dead-letter endpoints. They read the state under `serve`, and the topic in a fleet."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Raw

from streamproc.kafka.errors import KafkaFailure, TopicError
from streamproc.model.dumps import dump_dead_letter
from streamproc.model.lanes import DEAD_LETTER_LANE
from streamproc.operations.dead_letters.store import NoSuchDeadLetter
from streamproc.queries.endpoint import ApiError, Paged, Parameters, Text, endpoint
from streamproc.queries.ingest.dead_letters import (
    DeadLetterPage,
    DeadLettersQuery,
    DeadLettersResponse,
    IsReplicaQuery,
    RawDeadLetter,
    RawDeadLetterQuery,
    RawDeadLetterResponse,
)
from streamproc.queries.ingest.naming_dead_letters import NamingDeadLettersQuery
from streamproc.queries.responses import coverage, paging
from streamproc.web.context import AppContext

if TYPE_CHECKING:
    from streamproc.operations.dead_letters.topic import RecentTopicStore

_TOPIC_TIMEOUT_SECONDS = 30
_NO_TOPIC = {503: "The dead-letter topic could not be read."}

_topic_lock = asyncio.Lock()
"""Reading the topic is costly, so only one request does it at a time."""


class _ListParameters(Paged, kw_only=True):
    cause: Text = ""
    source: Text = ""


class _IdParameters(Parameters, kw_only=True):
    id: Annotated[str, Meta(pattern="^[0-9a-f]{12}$")]


@endpoint("dead-letters", "The rejected records, without their bytes", _NO_TOPIC)
async def get_dead_letters(context: AppContext, parameters: _ListParameters) -> DeadLettersResponse:
    query = DeadLettersQuery(
        cause=parameters.cause or None,
        source=parameters.source or None,
        start=parameters.start(bytes, b""),
        limit=parameters.limit,
    )
    async with open_store(context) as store:
        page = await store.page(query)
    return DeadLettersResponse(page.causes, page.summaries, **paging(page.next, store.unavailable))


@endpoint(
    "dead-letters/{id}",
    "One rejected record with its key, headers and value",
    {404: "It was replayed or purged, or has expired.", **_NO_TOPIC},
    scope="admin",
)
async def get_dead_letter(context: AppContext, parameters: _IdParameters) -> RawDeadLetterResponse:
    async with open_store(context) as store:
        try:
            raw = await store.get(parameters.id)
        except NoSuchDeadLetter:
            among = " among those that were read" if store.unavailable else ""
            message = f"no dead letter has the id {parameters.id}{among}"
            raise ApiError(404, message, **coverage(store.unavailable)) from None
    return RawDeadLetterResponse(raw.summary, Raw(dump_dead_letter(raw.dead_letter)))


class _LaneStore:
    """The dead letters in this server's own state, read by queries off the event loop.

    Where a `DeadLetterStore` lists everything, a server reads a page, so its memory is bounded.
    """

    def __init__(self, context: AppContext) -> None:
        self.unavailable: dict[str, str] = {}
        self._context = context

    async def page(self, query: DeadLettersQuery) -> DeadLetterPage:
        answers = await self._context.ask_here(query)
        # The lane does not exist until a record has been rejected.
        return answers.by_lane.get(DEAD_LETTER_LANE) or query.page_of(())

    async def count_naming(self, names: list[list[str]]) -> list[int]:
        answers = await self._context.ask_here(NamingDeadLettersQuery(names))
        return answers.by_lane.get(DEAD_LETTER_LANE, [0] * len(names))

    async def get(self, dead_letter_id: str) -> RawDeadLetter:
        answers = await self._context.ask_here(RawDeadLetterQuery(dead_letter_id))
        raw = answers.by_lane.get(DEAD_LETTER_LANE)
        if raw is None:
            raise NoSuchDeadLetter.with_id(dead_letter_id)
        return raw


@asynccontextmanager
async def open_store(context: AppContext) -> AsyncIterator["_LaneStore | RecentTopicStore"]:
    if await _is_worker(context):
        async with _open_topic(context) as store:
            yield store
    else:
        yield _LaneStore(context)


async def _is_worker(context: AppContext) -> bool:
    if context.lanes.elsewhere():
        return True
    return any((await context.ask_here(IsReplicaQuery())).by_lane.values())


@asynccontextmanager
async def _open_topic(context: AppContext) -> AsyncIterator["RecentTopicStore"]:
    """The timeout and the mapping of Kafka's errors to 503 cover the caller's block too."""
    # Imported here, since `serve` may never need Kafka's client.
    from streamproc.kafka.admin import open_admin
    from streamproc.operations.dead_letters.topic import RecentTopicStore

    kafka = context.config.kafka
    try:
        async with asyncio.timeout(_TOPIC_TIMEOUT_SECONDS), _topic_lock, open_admin(kafka) as admin:
            store = RecentTopicStore(context.config, admin)
            await store.load()
            yield store
    except (KafkaFailure, TopicError, TimeoutError) as error:
        reason = str(error) or f"it was not read within {_TOPIC_TIMEOUT_SECONDS} s"
        details = coverage({kafka.dead_letter_topic: reason})
        raise ApiError(503, f"the dead letters are unavailable: {reason}", **details) from None
