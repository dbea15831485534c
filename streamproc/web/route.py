"""What a route is made of. Only a route that cannot be an `endpoint` is declared this way."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from aiohttp.web import Request, Response, StreamResponse
from msgspec import json

from streamproc.queries.endpoint import ApiError
from streamproc.web.context import AppContext

Scope = Literal["page", "open", "intake", "read", "admin"]
"""Which token a route asks for. Only the page's files may be reached from another site."""

RouteHandler = Callable[[AppContext, Request], Awaitable[StreamResponse]]


class Refused(ApiError):
    """An error that is listed among the refused requests. `cause` quotes nothing of the request."""

    def __init__(self, status: int, cause: str, message: str) -> None:
        super().__init__(status, message)
        self.cause = cause


class PartlyRefused(Response):
    """The response to a batch, with the causes of the events in it that were refused."""

    causes: Sequence[str] = ()


class Route(NamedTuple):
    """One method and path that a server answers."""

    method: str
    path: str
    scope: Scope
    handler: RouteHandler
    operation: Mapping[str, Any] | None = None
    """Its OpenAPI operation object. None for a route that is no part of the public API."""
    response_types: tuple[type, ...] = ()
    """The structs that a 200 response may hold, from which its schema is generated."""
    request_type: type | None = None
    """The struct of its JSON body."""


def route(
    method: str,
    path: str,
    scope: Scope,
    operation: Mapping[str, Any] | None = None,
    response_type: type | None = None,
    request_type: type | None = None,
) -> Callable[[RouteHandler], Route]:
    """Serve `async def f(context, request)`, which stands in a module of `web.api`."""

    def declare(handler: RouteHandler) -> Route:
        response_types = (response_type,) if response_type else ()
        return Route(method, path, scope, handler, operation, response_types, request_type)

    return declare


def json_response(body: object, status: int = 200) -> Response:
    return Response(status=status, body=json.encode(body), content_type="application/json")
