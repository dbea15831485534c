"""Where a server reads dead letters: in the state under `serve`, and in the topic in a fleet."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeVar

from streamproc.config.settings import Config
from streamproc.kafka.errors import KafkaFailure, TopicError
from streamproc.model.lanes import DEAD_LETTER_LANE
from streamproc.operations.dead_letters.store import NoSuchDeadLetter
from streamproc.queries.base import Answers, Query
from streamproc.queries.endpoint import ApiError
from streamproc.queries.ingest.dead_letters import (
    DeadLetterPage,
    DeadLettersQuery,
    IsReplicaQuery,
    RawDeadLetter,
    RawDeadLetterQuery,
)
from streamproc.queries.ingest.naming_dead_letters import NamingDeadLettersQuery
from streamproc.queries.responses import coverage
from streamproc.queries.unprocessed import NamingDeadLetters

if TYPE_CHECKING:
    from streamproc.operations.dead_letters.topic import RecentTopicStore

_TOPIC_TIMEOUT_SECONDS = 30

_topic_lock = asyncio.Lock()
"""Reading the topic is costly, so only one request does it at a time."""


A = TypeVar("A")
ServerStore: TypeAlias = "_LaneStore | RecentTopicStore"


class _Server(Protocol):
    config: Config

    async def ask_here(self, query: Query[A]) -> Answers[A]: ...


class _LaneStore:
    """The dead letters in this server's own state, read by queries off the event loop.

    Where a `DeadLetterStore` lists everything, a server reads a page, so its memory is bounded.
    """

    def __init__(self, context: _Server) -> None:
        self.unavailable: dict[str, str] = {}
        self._context = context

    async def page(self, query: DeadLettersQuery) -> DeadLetterPage:
        answers = await self._context.ask_here(query)
        # The lane does not exist until a record has been rejected.
        return answers.by_lane.get(DEAD_LETTER_LANE) or query.page_of(())

    async def count_naming(self, names: list[list[str]]) -> NamingDeadLetters:
        answers = await self._context.ask_here(NamingDeadLettersQuery(names))
        return answers.by_lane.get(DEAD_LETTER_LANE, NamingDeadLetters([0] * len(names)))

    async def get(self, dead_letter_id: str) -> RawDeadLetter:
        answers = await self._context.ask_here(RawDeadLetterQuery(dead_letter_id))
        raw = answers.by_lane.get(DEAD_LETTER_LANE)
        if raw is None:
            raise NoSuchDeadLetter.with_id(dead_letter_id)
        return raw


@asynccontextmanager
async def open_store(context: _Server, *, has_peers: bool) -> AsyncIterator[ServerStore]:
    if has_peers or any((await context.ask_here(IsReplicaQuery())).by_lane.values()):
        async with _open_topic(context) as store:
            yield store
    else:
        yield _LaneStore(context)


@asynccontextmanager
async def _open_topic(context: _Server) -> AsyncIterator["RecentTopicStore"]:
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
