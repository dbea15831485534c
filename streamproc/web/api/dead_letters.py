"""The dead-letter endpoints."""

from typing import Annotated, Literal

from msgspec import Meta, Raw

from streamproc.model.dumps import dump_dead_letter
from streamproc.operations.dead_letters.store import NoSuchDeadLetter
from streamproc.queries.endpoint import ApiError, Paged, Parameters, Text, endpoint
from streamproc.queries.ingest.dead_letters import (
    DeadLettersQuery,
    DeadLettersResponse,
    RawDeadLetterResponse,
)
from streamproc.queries.responses import coverage, paging
from streamproc.web.state_holder import StateHolder

_NO_TOPIC = {503: "The dead-letter topic could not be read."}


class _ListParameters(Paged, kw_only=True):
    cause: Text = ""
    source: Text = ""
    order: Literal["origin", "newest"] = "origin"


class _IdParameters(Parameters, kw_only=True):
    id: Annotated[str, Meta(pattern="^[0-9a-f]{12}$")]


@endpoint("dead-letters", "The rejected records, without their bytes", _NO_TOPIC)
async def get_dead_letters(
    context: StateHolder, parameters: _ListParameters
) -> DeadLettersResponse:
    """Use it when lineage is missing: these events could not be read."""
    query = DeadLettersQuery(
        cause=parameters.cause or None,
        source=parameters.source or None,
        start=parameters.start(bytes, b""),
        limit=parameters.limit,
        newest_first=parameters.order == "newest",
    )
    async with context.dead_letters() as store:
        page = await store.page(query)
    return DeadLettersResponse(page.causes, page.summaries, **paging(page.next, store.unavailable))


@endpoint(
    "dead-letters/{id}",
    "One rejected record with its key, headers and value",
    {404: "It was replayed or purged, or has expired.", **_NO_TOPIC},
    scope="admin",
)
async def get_dead_letter(context: StateHolder, parameters: _IdParameters) -> RawDeadLetterResponse:
    async with context.dead_letters() as store:
        try:
            raw = await store.get(parameters.id)
        except NoSuchDeadLetter:
            among = " among those that were read" if store.unavailable else ""
            message = f"no dead letter has the id {parameters.id}{among}"
            raise ApiError(404, message, **coverage(store.unavailable)) from None
    return RawDeadLetterResponse(raw.summary, Raw(dump_dead_letter(raw.dead_letter)))
