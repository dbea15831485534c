"""The routes that take events of any format over HTTP, as OpenLineage's API specifies.

A 200 means that the valid events are durable. An invalid one is reported to its producer, and
is not stored as a dead letter. A SQL script with some bad statements is both reported and stored.
"""

import asyncio
import re
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from itertools import islice
from typing import Any

import msgspec
from aiohttp.http import HttpProcessingError
from aiohttp.web import Request, RequestPayloadError, StreamResponse

from streamproc.config.settings import MIB
from streamproc.files.compression import DEFLATE, GZIP, ZSTD, Decompressor
from streamproc.files.items import Unreadable
from streamproc.model.errors import decoding_fault
from streamproc.model.records import BadRecord
from streamproc.model.text import decode_text
from streamproc.model.times import wall_clock_ms
from streamproc.queries.endpoint import ApiError
from streamproc.runtime.intake_first import taking_in
from streamproc.runtime.intake_queue import IntakeUnavailable
from streamproc.stages.ingest.payloads import refuse_future
from streamproc.web.context import AppContext
from streamproc.web.route import PartlyRefused, Refused, json_response, route

_MAX_BATCH_EVENTS = 10_000

# All requests in progress may together take the memory of this many events of the largest
# allowed size, or the minimum if that is more. Each also counts for a fixed overhead.
_MAX_IN_FLIGHT_EVENTS = 4
_MIN_IN_FLIGHT_BYTES = 64 * MIB
_REQUEST_OVERHEAD_BYTES = 16 * 1024

_READ_TIMEOUT_SECONDS = 30
_STORE_TIMEOUT_SECONDS = 4  # producers give up after 5
_BYTES_PER_EXTRA_SECOND = 2 * MIB  # both timeouts grow with the size

_COMPRESSIONS = {"gzip": GZIP, "x-gzip": GZIP, "deflate": DEFLATE, "zstd": ZSTD}

_JSON_LINES_TYPES = ("application/x-ndjson", "application/jsonl")
_FIRST_LINE_IS_OBJECT = re.compile(rb"\s*+\{[^\n]*\}[ \t\r]*+(?:\n|\Z)")
_LINE = re.compile(rb"\S[^\n]*")

_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


def _operation(name: str, summary: str, body_schema: dict[str, Any]) -> dict[str, Any]:
    """An OpenAPI operation object."""
    return {
        "operationId": name,
        "summary": summary,
        "requestBody": {"required": True, "content": {"application/json": {"schema": body_schema}}},
        "responses": {
            "200": {"description": "What was valid is durable."},
            "400": {"description": "The error names the field and the cause."},
            "413": {"description": "Over limits.event_bytes, also after decompression."},
            "503": {"description": "It may not be stored. Send it again."},
        },
    }


_EVENT = {
    "type": "object",
    "description": "An OpenLineage, Hive, Impala or Flink agent event, or a SQL record: "
    "`sql`, and optionally `dialect`, `namespace`, `database`, `schema`, `job`, `user` and `time`.",
}
_POST_EVENT = _operation("postEvent", "Take one lineage event", _EVENT)
_POST_BATCH = _operation("postEventBatch", "Take many events", {"type": "array", "items": _EVENT})
_POST_BATCH["requestBody"]["content"]["application/x-ndjson"] = {"schema": _EVENT}


@route("POST", "/api/v1/lineage", "intake", _POST_EVENT)
async def post_event(context: AppContext, request: Request) -> StreamResponse:
    async with _read_body(context, request) as body:
        errors = await _validate_and_store(context, [body])
    if errors:
        raise Refused(400, _cause_of(errors[0]), errors[0])
    return json_response({"status": "success"})


@route("POST", "/api/v1/lineage/batch", "intake", _POST_BATCH)
async def post_batch(context: AppContext, request: Request) -> StreamResponse:
    async with _read_body(context, request) as body:
        events, lines = _split_batch(body, request.content_type)
        if len(events) > _MAX_BATCH_EVENTS:
            raise ApiError(413, f"a batch has at most {_MAX_BATCH_EVENTS:,} events")
        errors = await _validate_and_store(context, events)
    summary = msgspec.json.encode(
        {
            "status": "partial_success" if errors else "success",
            "summary": {
                "received": len(events),
                "successful": len(events) - len(errors),
                "failed": len(errors),
                "retriable": 0,
                "non_retriable": len(errors),
            },
            "failed_events": [
                {"index": index, "reason": reason, "retriable": False}
                | ({"line": lines[index]} if lines else {})
                for index, reason in errors.items()
            ],
        }
    )
    response = PartlyRefused(body=summary, content_type="application/json")
    response.causes = sorted(set(map(_cause_of, errors.values())))
    return response


def _cause_of(error: str) -> str:
    return error.partition(":")[0]


def _split_batch(body: bytes, content_type: str) -> tuple[list[bytes], list[int]]:
    """The events of a JSON array or of JSON Lines, and for the latter the line of each."""
    body = body.removeprefix(BOM_UTF8)
    if content_type in _JSON_LINES_TYPES or _FIRST_LINE_IS_OBJECT.match(body):
        events, lines = [], []
        line, position = 1, 0
        for found in islice(_LINE.finditer(body), _MAX_BATCH_EVENTS + 1):
            line += body.count(b"\n", position, found.start())
            position = found.end()
            events.append(found[0].rstrip())
            lines.append(line)
        return events, lines
    try:
        return [bytes(event) for event in _split_array(decode_text(body))], []
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        message = f"a batch is a JSON array of events, or JSON Lines: {decoding_fault(error)}"
        raise ApiError(400, message) from None


@asynccontextmanager
async def _read_body(context: AppContext, request: Request) -> AsyncIterator[bytes]:
    """Read the body, and count it against the intake's memory until the block ends.

    The limits apply to the decompressed size too.
    """
    intake = context.intake
    max_body_bytes = context.config.limits.event_bytes
    max_in_flight_bytes = max(_MAX_IN_FLIGHT_EVENTS * max_body_bytes, _MIN_IN_FLIGHT_BYTES)
    timeout_seconds = _READ_TIMEOUT_SECONDS + max_body_bytes / _BYTES_PER_EXTRA_SECOND
    too_large = ApiError(413, f"the body is over limits.event_bytes ({max_body_bytes:,})")
    if (request.content_length or 0) > max_body_bytes:
        raise too_large

    blocks = []
    size = 0
    intake.held_bytes += _REQUEST_OVERHEAD_BYTES
    try:
        try:
            async with asyncio.timeout(timeout_seconds):
                async for block in _expanded(request, max_body_bytes, too_large):
                    blocks.append(block)
                    size += len(block)
                    intake.held_bytes += len(block)
                    if size > max_body_bytes:
                        raise too_large
                    if intake.held_bytes > max_in_flight_bytes:
                        raise ApiError(503, "too many events are in hand; send it again")
        except (RequestPayloadError, HttpProcessingError, ConnectionError, Unreadable):
            raise ApiError(400, "the body is cut short, or not as Content-Encoding says") from None
        except TimeoutError:
            raise ApiError(408, "the body did not arrive in time") from None
        body = b"".join(blocks)
        blocks.clear()  # or the body would be in memory twice
        yield body
    finally:
        intake.held_bytes -= _REQUEST_OVERHEAD_BYTES + size


async def _expanded(request: Request, max_bytes: int, too_large: ApiError) -> AsyncIterator[bytes]:
    """The body's blocks, decompressed only as far as they are taken."""
    encoding = request.headers.get("Content-Encoding", "").strip().lower()
    decompressor = Decompressor(_COMPRESSIONS[encoding]) if encoding in _COMPRESSIONS else None
    received_bytes = 0
    async for received in request.content.iter_chunked(MIB):
        received_bytes += len(received)
        if received_bytes > max_bytes:
            raise too_large
        for block in decompressor.feed(received) if decompressor else [received]:
            yield block
            await asyncio.sleep(0)  # other requests go on meanwhile
    if decompressor:
        decompressor.finish()


async def _validate_and_store(context: AppContext, events: Sequence[bytes]) -> dict[int, str]:
    """Store the valid events, and return what is wrong with each other one, by its index."""
    timeout_seconds = _STORE_TIMEOUT_SECONDS + sum(map(len, events)) / _BYTES_PER_EXTRA_SECOND
    try:
        async with asyncio.timeout(timeout_seconds):
            with taking_in():
                checked = context.checker.submit(_validate, context, events)
                valid, errors = await asyncio.wrap_future(checked)
            if valid:
                await context.intake.put(valid)
    except TimeoutError:
        raise ApiError(503, "the events were not stored in time; send them again") from None
    except IntakeUnavailable as error:
        raise ApiError(503, f"{error}; send them again") from None
    return errors


def _validate(context: AppContext, events: Sequence[bytes]) -> tuple[list[bytes], dict[int, str]]:
    """Runs on the checker's thread, which is the only one that may use `context.parser`."""
    valid = []
    errors = {}
    for index, event in enumerate(events):
        try:
            parsed = context.parser.parse(event)
            if any(report.retires for report in parsed.reports):
                raise BadRecord("not allowed", "a retirement needs POST /api/v1/jobs/retire")
            refuse_future(parsed, context.config.limits, wall_clock_ms())
            valid.append(event)
            if parsed.unread:
                errors[index] = "{}: {}; the other statements are stored".format(*parsed.unread)
        except BadRecord as error:
            errors[index] = f"{error.cause}: {error}"
    return valid, errors
