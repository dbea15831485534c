"""Taking events of any format over HTTP, as OpenLineage's API specifies."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from aiohttp.http import HttpProcessingError
from aiohttp.web import Request, RequestPayloadError, StreamResponse

from streamproc.config.settings import MIB
from streamproc.model.records import BadRecord
from streamproc.runtime.intake_queue import IntakeUnavailable
from streamproc.stages.ingest.payloads import refuse_future
from streamproc.web.context import AppContext
from streamproc.web.route import ApiError, Route, json_response

MAX_BATCH_EVENTS = 10_000
HELD_EVENTS = 4
"""The requests in hand may hold this many times `limits.event_bytes`."""

ANSWER_SECONDS = 4  # producers give up after 5
_READ_SECONDS = 30
_BYTES_PER_SECOND = 2 * MIB  # a large event is given longer
_REQUEST_OVERHEAD_BYTES = 16 * 1024
_LEAST_HELD_BYTES = 64 * MIB

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


async def _take_one(context: AppContext, request: Request) -> StreamResponse:
    async with _body(context, request) as body:
        if faults := await _check_and_store(context, [body]):
            raise ApiError(400, f"{faults[0].cause}: {faults[0]}")
    return json_response({"status": "success"})


async def _take_batch(context: AppContext, request: Request) -> StreamResponse:
    async with _body(context, request) as body:
        try:
            items = _split(body.removeprefix(b"\xef\xbb\xbf"))
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
            raise ApiError(400, f"a batch is a JSON array of events: {error}") from None
        if len(items) > MAX_BATCH_EVENTS:
            raise ApiError(413, f"a batch has at most {MAX_BATCH_EVENTS:,} events")
        faults = await _check_and_store(context, [bytes(item) for item in items])
    count, failed = len(items), len(faults)
    summary = {"received": count, "successful": count - failed, "failed": failed}
    return json_response(
        {
            "status": "partial_success" if faults else "success",
            "summary": {**summary, "retriable": 0, "non_retriable": failed},
            "failed_events": [
                {"index": index, "reason": f"{fault.cause}: {fault}", "retriable": False}
                for index, fault in faults.items()
            ],
        }
    )


@asynccontextmanager
async def _body(context: AppContext, request: Request) -> AsyncIterator[bytes]:
    """aiohttp undoes chunking and compression as it is read, so the limit holds after both."""
    inbox, limit = context.intake, context.config.limits.event_bytes
    too_large = ApiError(413, f"the body is over limits.event_bytes ({limit:,})")
    if (request.content_length or 0) > limit:
        raise too_large
    pieces, held = [], _REQUEST_OVERHEAD_BYTES
    inbox.held_bytes += held
    try:
        try:
            async with asyncio.timeout(_READ_SECONDS + limit / _BYTES_PER_SECOND):
                async for piece in request.content.iter_chunked(MIB):
                    pieces.append(piece)
                    held += len(piece)
                    inbox.held_bytes += len(piece)
                    if held - _REQUEST_OVERHEAD_BYTES > limit:
                        raise too_large
                    if inbox.held_bytes > max(HELD_EVENTS * limit, _LEAST_HELD_BYTES):
                        raise ApiError(503, "too many events are in hand; send it again")
        except (RequestPayloadError, HttpProcessingError, ConnectionError):
            raise ApiError(400, "the body is cut short, or not as Content-Encoding says") from None
        except TimeoutError:
            raise ApiError(408, "the body did not arrive in time") from None
        body = b"".join(pieces)
        pieces.clear()
        yield body
    finally:
        inbox.held_bytes -= held


async def _check_and_store(context: AppContext, events: Sequence[bytes]) -> dict[int, BadRecord]:
    """Stores the good ones. Gives what is wrong with the others, by index."""
    try:
        async with asyncio.timeout(ANSWER_SECONDS + sum(map(len, events)) / _BYTES_PER_SECOND):
            faults = await asyncio.wrap_future(context.checker.submit(_faults, context, events))
            if good := [event for index, event in enumerate(events) if index not in faults]:
                await context.intake.put(good)
    except TimeoutError:
        raise ApiError(503, "the events were not stored in time; send them again") from None
    except IntakeUnavailable as error:
        raise ApiError(503, f"{error}; send them again") from None
    return faults


def _faults(context: AppContext, events: Sequence[bytes]) -> dict[int, BadRecord]:
    faults = {}
    for index, event in enumerate(events):
        try:
            refuse_future(
                context.parser.parse(event), context.config.limits, time.time_ns() // 10**6
            )
        except BadRecord as error:
            faults[index] = error
    return faults


def _operation(name: str, summary: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {
        "operationId": name,
        "summary": summary,
        "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}},
        "responses": {
            "200": {"description": "What was valid is durable."},
            "400": {"description": "The error names the field and the cause."},
            "413": {"description": "Over limits.event_bytes, also after decompression."},
            "503": {"description": "It may not be stored. Send it again."},
        },
    }


_EVENT = {"type": "object", "description": "An OpenLineage, Hive, Impala or Flink agent event."}
_ONE = _operation("postEvent", "Take one lineage event", _EVENT)
_MANY = _operation("postEventBatch", "Take many events", {"type": "array", "items": _EVENT})

ROUTES = [
    Route("POST", "/api/v1/lineage", "intake", _take_one, _ONE),
    Route("POST", "/api/v1/lineage/batch", "intake", _take_batch, _MANY),
]
