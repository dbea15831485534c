"""The route by which an operator retires jobs."""

import asyncio

import msgspec
from aiohttp.web import Request, StreamResponse

from streamproc.model.errors import decoding_fault
from streamproc.model.records import BadRecord
from streamproc.model.times import wall_clock_ms
from streamproc.operations.retire import RETIRE_PATH, RetireRequest, RetireResponse
from streamproc.queries.endpoint import ApiError
from streamproc.runtime.intake_queue import IntakeUnavailable
from streamproc.web.context import AppContext
from streamproc.web.route import json_response, route

_STORE_TIMEOUT_SECONDS = 30

_OPERATION = {
    "operationId": "retireJobs",
    "summary": "End the edges, uses and lateness of exactly these jobs, until they run again",
    "responses": {
        "200": {"description": "The retirements are durable, and will be processed as events are."},
        "400": {"description": "The error names the field and the cause."},
        "503": {"description": "They may not be stored. Send the request again."},
    },
}


@route("POST", RETIRE_PATH, "admin", _OPERATION, RetireResponse, RetireRequest)
async def post_retirements(context: AppContext, request: Request) -> StreamResponse:
    now_ms = wall_clock_ms()
    try:
        asked = msgspec.json.decode(await request.read(), type=RetireRequest)
        events = asked.events(now_ms)
        checked = context.checker.submit(lambda: list(map(context.parser.parse, events)))
        await asyncio.wrap_future(checked)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, BadRecord) as error:
        raise ApiError(400, decoding_fault(error)) from None
    try:
        async with asyncio.timeout(_STORE_TIMEOUT_SECONDS):
            await context.intake.put(events)
    except (TimeoutError, IntakeUnavailable) as error:
        raise ApiError(503, f"{str(error) or 'it took too long'}; send it again") from None
    return json_response(asked.response(now_ms))
