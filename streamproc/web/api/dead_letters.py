"""The dead letters as JSON: from the state under `serve`, and from their topic in a fleet."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Raw
from msgspec.structs import asdict

from streamproc.kafka.errors import KafkaFailure, TopicError
from streamproc.model.dumps import dump_dead_letter
from streamproc.model.lanes import DEAD_LETTER_LANE
from streamproc.queries.ingest.dead_letters import (
    DeadLettersQuery,
    IsReplicaQuery,
    RawDeadLetterQuery,
)
from streamproc.queries.ingest.listings import origin_key
from streamproc.runtime.dead_letters import DeadLetterSummary, letter_as_json
from streamproc.web.context import AppContext
from streamproc.web.endpoint import (
    PAGING,
    Json,
    Paged,
    Parameters,
    Text,
    coverage,
    endpoint,
    object_of,
    paging,
)
from streamproc.web.route import ApiError

if TYPE_CHECKING:
    from streamproc.operations.dead_letters.topic import RecentTopic

_TOPIC_SECONDS = 30
_one_at_a_time = asyncio.Lock()


class _Filters(Paged, kw_only=True):
    cause: Text = ""
    source: Text = ""


class _Id(Parameters, kw_only=True):
    id: Annotated[str, Meta(pattern="^[0-9a-f]{12}$")]


async def _list(context: AppContext, asked: _Filters) -> Json:
    start, unread = asked.start(bytes, b""), {}
    query = DeadLettersQuery(asked.cause or None, asked.source or None, start, asked.limit)
    if await _is_a_worker(context):
        async with _topic(context) as topic:
            rows = [(origin_key(each.origin) + each.id.encode(), each) for each in topic.letters]
        page, unread = query.page(sorted(rows, key=itemgetter(0))), topic.unread
    else:
        page = (await context.ask_here(query)).by_lane.get(DEAD_LETTER_LANE) or query.page(())
    letters = [*map(_as_json, page.letters)]
    return {"causes": page.causes, "letters": letters, **paging(page.next, unread)}


async def _show(context: AppContext, asked: _Id) -> Json:
    unread = {}
    if await _is_a_worker(context):
        async with _topic(context) as topic:
            chosen = [each for each in topic.letters if each.id == asked.id]
            found = next(iter([each async for each in topic.contents(chosen)]), None)
        unread = topic.unread
    else:
        found = (await context.ask_here(RawDeadLetterQuery(asked.id))).by_lane.get(DEAD_LETTER_LANE)
    if found is None:
        among = " among those that were read" if unread else ""
        raise ApiError(404, f"no dead letter has the id {asked.id}{among}", **coverage(unread))
    return {"letter": _as_json(found[0]), "dump": Raw(dump_dead_letter(found[1]))}


async def _is_a_worker(context: AppContext) -> bool:
    if context.lanes.elsewhere():
        return True
    return any((await context.ask_here(IsReplicaQuery())).by_lane.values())


@asynccontextmanager
async def _topic(context: AppContext) -> AsyncIterator["RecentTopic"]:
    from streamproc.kafka.admin import open_admin
    from streamproc.operations.dead_letters.topic import (
        RecentTopic,  # `serve` may never need Kafka's client
    )

    kafka = context.config.kafka
    try:
        async with asyncio.timeout(_TOPIC_SECONDS), _one_at_a_time, open_admin(kafka) as admin:
            await (topic := RecentTopic(context.config, admin)).read()
            yield topic
    except (KafkaFailure, TopicError, TimeoutError) as error:
        why = str(error) or f"it was not read within {_TOPIC_SECONDS} s"
        details = coverage({kafka.dead_letter_topic: why})
        raise ApiError(503, f"the dead letters are unavailable: {why}", **details) from None


def _as_json(letter: DeadLetterSummary) -> Json:
    exact = {"time_ms": letter.rejected_ms, "why_not_replayable": letter.not_replayable}
    return {**letter_as_json(letter), **asdict(letter.origin), **exact}


_LETTER = object_of(
    id="string",
    record="string",
    topic="string",
    partition="integer",
    offset="integer",
    source="string null",
    cause="string",
    message="string",
    bytes="integer",
    time="string null",
    time_ms="integer null",
    replayable="boolean",
    why_not_replayable="string null",
)
_CAUSES = {"type": ["object", "null"], "description": "Counts of all pages, on the first alone."}
_NO_TOPIC = {503: "The dead-letter topic could not be read."}

ROUTES = [
    endpoint(
        "dead-letters",
        "The rejected records, without their bytes",
        _Filters,
        _list,
        {"causes": _CAUSES, "letters": {"type": "array", "items": _LETTER}, **PAGING},
        _NO_TOPIC,
    ),
    endpoint(
        "dead-letters/{id}",
        "One rejected record with its key, headers and value",
        _Id,
        _show,
        {"letter": _LETTER, "dump": object_of(key="string null", value="string null")},
        {404: "It was replayed or purged, or has expired.", **_NO_TOPIC},
        scope="admin",
    ),
]
