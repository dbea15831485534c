"""Every route, and the checks that all of them pass first."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from ipaddress import ip_address
from typing import NamedTuple

from aiohttp.web import Request, Response, StreamResponse
from msgspec import DecodeError, json, msgpack

from streamproc.queries.questions import ASK_PATH, MSGPACK, decode_question
from streamproc.web.site import Site

LOOPBACK = "127.0.0.1"

Handler = Callable[[Request], Awaitable[StreamResponse]]


class Route(NamedTuple):
    method: str
    path: str
    handler: Handler


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def routes(site: Site) -> Iterator[Route]:
    yield Route("POST", ASK_PATH, partial(_guarded, partial(_ask, site)))


async def _ask(site: Site, request: Request) -> StreamResponse:
    """How the commands and the other workers ask. Its format may change with any release."""
    try:
        question = decode_question(await request.read())
    except (DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise Refusal(400, f"this release does not know that question: {error}") from None
    answers = await (site.ask_here if "here" in request.query else site.ask)(question)
    return Response(body=msgpack.encode(answers), content_type=MSGPACK)


async def _guarded(handler: Handler, request: Request) -> StreamResponse:
    try:
        _refuse_foreign_pages(request)
        return await handler(request)
    except Refusal as refusal:
        body = json.encode({"error": str(refusal)})
        return Response(status=refusal.status, body=body, content_type="application/json")


def _refuse_foreign_pages(request: Request) -> None:
    """A browser lets any page reach loopback, also through a name of its own that points there."""
    host = request.headers.get("Host", LOOPBACK)
    if not _is_loopback(host.rpartition(":")[0] if ":" in host.rpartition("]")[2] else host):
        raise Refusal(403, "this server answers only as localhost or 127.0.0.1")
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        raise Refusal(403, "this server does not answer other sites' pages")


def _is_loopback(name: str) -> bool:
    try:
        return ip_address(name.strip("[]")).is_loopback
    except ValueError:
        return name.lower() == "localhost"
