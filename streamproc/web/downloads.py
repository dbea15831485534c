"""An export as an HTTP response. Its headers say what a JSON response's fields would."""

import json
from collections.abc import AsyncIterator, Iterable
from itertools import islice
from typing import Any, NamedTuple

from aiohttp.web import Request, Response
from msgspec import to_builtins

from streamproc.aio import in_daemon_thread
from streamproc.model.times import format_time
from streamproc.queries.responses import ScopeJson
from streamproc.render.formats import MEDIA_TYPES, ExportFormat
from streamproc.runtime.intake_first import answering

_LINES_PER_CHUNK = 2_000

_TEXT = {"schema": {"type": "string"}}
DOWNLOAD_CONTENT: dict[str, Any] = dict.fromkeys(MEDIA_TYPES.values(), _TEXT)
DOWNLOAD_HEADERS: dict[str, Any] = {
    "Link": {"description": 'Where there is a following page: rel="next".', **_TEXT},
    "Streamproc-Truncated": {"description": "In an export: true if it reached a limit.", **_TEXT},
    "Streamproc-Unsettled": {"description": "In an export: as `unsettled`.", **_TEXT},
    "Streamproc-Scope": {"description": "In an export: the JSON of `scope`.", **_TEXT},
    "Streamproc-Lost-Until": {"description": "In an export: as `lost_until`.", **_TEXT},
}


class Download(NamedTuple):
    """What an endpoint returns to send CSV or a diagram. `lines` is read off the event loop."""

    form: ExportFormat
    lines: Iterable[str]
    unsettled: str | None
    truncated: bool = False
    next_cursor: str | None = None
    lost_until_ms: int | None = None
    scope: ScopeJson | None = None
    reads_on: bool = False
    """`lines` makes further queries, so the scope may leave out more than the header says."""


def link_to_next(request: Request, cursor: str) -> str:
    """A `Link` header. It is relative, since a proxy may serve the API under any prefix."""
    url = request.rel_url.update_query(cursor=cursor)
    return f'<{url.raw_name}?{url.raw_query_string}>; rel="next"'


def download_response(request: Request, download: Download) -> Response:
    """If the lines fail midway, the connection is cut, so that no client takes a part for all."""
    media_type = f"{MEDIA_TYPES[download.form]}; charset=utf-8"
    response = Response(body=_chunks(download.lines), headers={"Content-Type": media_type})
    if download.next_cursor:
        response.headers["Link"] = link_to_next(request, download.next_cursor)
    if download.truncated:
        response.headers["Streamproc-Truncated"] = "true"
    if download.unsettled:
        response.headers["Streamproc-Unsettled"] = download.unsettled
    if download.scope:
        response.headers["Streamproc-Scope"] = json.dumps(to_builtins(download.scope))
    if lost_until := format_time(download.lost_until_ms):
        response.headers["Streamproc-Lost-Until"] = lost_until
    return response


async def _chunks(lines: Iterable[str]) -> AsyncIterator[bytes]:
    ended = (f"{line}\n" for line in lines)

    @answering()
    def next_chunk() -> str:
        return "".join(islice(ended, _LINES_PER_CHUNK))

    # Not a pool's thread: the lines may wait for a query, which needs one of those.
    while chunk := await in_daemon_thread(next_chunk):
        yield chunk.encode()
