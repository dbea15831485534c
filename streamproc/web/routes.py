"""Gathers every route, and runs each behind the same checks and error handling."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from aiohttp.web import (
    HTTPException,
    Request,
    RequestPayloadError,
    Response,
    StreamResponse,
    middleware,
)
from msgspec import DecodeError, msgpack

from streamproc.model.errors import decoding_fault
from streamproc.queries.endpoint import ApiError, Endpoint
from streamproc.web import openapi, page_files
from streamproc.web.api import unprocessed
from streamproc.web.auth import Guard, offered_tokens
from streamproc.web.context import AppContext
from streamproc.web.discovery import declarations
from streamproc.web.endpoint import route_of
from streamproc.web.request_log import Sender
from streamproc.web.route import PartlyRefused, Refused, Route, json_response
from streamproc.web.rpc import ASK_PATH, MSGPACK, decode_query

log = logging.getLogger(__name__)

Handler = Callable[[Request], Awaitable[StreamResponse]]

_MAX_QUERY_BYTES = 32 * 2**20
"""A query may hold two manifests of a dbt project."""
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_INTAKE_CAUSES = {400: "unparsable", 408: "too slow", 413: "too large", 503: "busy"}


async def _ask(context: AppContext, request: Request) -> StreamResponse:
    """Run a query for a command or another worker. The format may change with any release."""
    try:
        query = decode_query(await request.clone(client_max_size=_MAX_QUERY_BYTES).read())
    except (DecodeError, RecursionError, UnicodeDecodeError, RequestPayloadError) as error:
        message = f"this release does not know that question: {decoding_fault(error)}"
        raise ApiError(400, message) from None
    ask = context.ask_here if "here" in request.query else context.ask
    answers = await ask(query)
    return Response(body=msgpack.encode(answers), content_type=MSGPACK)


def _declared_routes() -> list[Route]:
    routes = []
    for value in declarations():
        if isinstance(value, Endpoint):
            routes.append(route_of(value))
        elif isinstance(value, Route):
            routes.append(value)
    return sorted(routes, key=lambda route: route.path)


ALL_ROUTES = [
    Route("POST", ASK_PATH, "read", _ask),
    *_declared_routes(),
    *unprocessed.routes(),
    *page_files.routes(),
]
ALL_ROUTES.append(openapi.route_describing(ALL_ROUTES))


@middleware
async def errors_as_json(request: Request, handler: Handler) -> StreamResponse:
    """Give aiohttp's own errors, for an unknown path or method, a JSON body like ours."""
    try:
        return await handler(request)
    except HTTPException as error:
        message = f"{error.reason}; /api/v1/openapi.json lists the routes"
        allowed = {name: value for name, value in error.headers.items() if name == "Allow"}
        response = json_response({"error": message}, error.status)
        response.headers.update(allowed)
        return response


APPLICATION_OPTIONS: dict[str, Any] = {
    "middlewares": [errors_as_json],
    # aiohttp would go on expanding a body after it has been refused. Intake expands its own.
    "handler_args": {"auto_decompress": False},
}
"""For the aiohttp application that serves `handlers`."""


def handlers(context: AppContext) -> Iterator[tuple[str, str, Handler]]:
    """Yield each route's method, path and guarded handler, for a server to register."""
    # aiohttp logs a malformed request with its first line, which may hold the intake token.
    logging.getLogger("aiohttp.server").disabled = True
    for route in ALL_ROUTES:
        yield route.method, route.path, partial(_answer, context, route)


async def _answer(context: AppContext, route: Route, request: Request) -> StreamResponse:
    guard = Guard(context.config, context.tokens)  # anew, since a reload may have changed them
    holder = guard.holder(request, route.scope)
    offered = offered_tokens(request, route.scope)
    sender = Sender.of(request, f"{route.method} {route.path}", holder and holder.name, offered)
    causes: list[str] = []
    try:
        guard.check(request, route.scope)
        context.requests.asked(sender, always=route.scope == "admin")
        response = await route.handler(context, request)
    except ApiError as error:
        response = json_response({"error": str(error), **error.details}, error.status)
        causes = [error.cause] if isinstance(error, Refused) else []
    except HTTPException as error:
        response = json_response({"error": error.reason}, error.status)
    except Exception:
        log.exception("%s %s failed.", route.method, route.path)
        response = json_response({"error": "this is a fault of the server; see its log"}, 500)
    if isinstance(response, PartlyRefused):
        causes = list(response.causes)
    if not causes and (route.scope == "intake" or response.status == 413):
        causes = [_INTAKE_CAUSES[response.status]] if response.status in _INTAKE_CAUSES else []
    for cause in causes:
        context.requests.refused(sender, response.status, cause)
    if route.scope == "intake":
        context.intake.answers[response.status] += 1
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.update(_HEADERS_BY_STATUS.get(response.status, {}))
    return response
