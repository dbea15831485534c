"""What a route is made of."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, NamedTuple

from aiohttp.web import Request, Response, StreamResponse
from msgspec import json

from streamproc.web.context import AppContext

Scope = Literal["page", "open", "intake", "read", "admin"]
"""Which token a route asks for. Only the page's files may be reached from another site."""


class Route(NamedTuple):
    method: str
    path: str
    scope: Scope
    handler: Callable[[AppContext, Request], Awaitable[StreamResponse]]
    operation: Mapping[str, Any] | None = None
    """Its OpenAPI operation object. None for a route that is no part of the public API."""


class ApiError(Exception):
    """Answered as {"error": message}, with any details beside it."""

    def __init__(self, status: int, message: str, **details: object) -> None:
        super().__init__(message)
        self.status = status
        self.details = details


def json_response(body: object, status: int = 200) -> Response:
    return Response(status=status, body=json.encode(body), content_type="application/json")
