"""An export as an HTTP response. Its headers say what a JSON response's fields would."""

import asyncio
from collections.abc import Iterable
from typing import Any, NamedTuple

from aiohttp.web import Request, Response

from streamproc.render.formats import MEDIA_TYPES, ExportFormat

_TEXT = {"schema": {"type": "string"}}
DOWNLOAD_CONTENT: dict[str, Any] = dict.fromkeys(MEDIA_TYPES.values(), _TEXT)
DOWNLOAD_HEADERS: dict[str, Any] = {
    "Link": {"description": 'In an export that has a following page: rel="next".', **_TEXT},
    "Streamproc-Truncated": {"description": "In an export: true if it reached a limit.", **_TEXT},
    "Streamproc-Unsettled": {"description": "In an export: as `unsettled`.", **_TEXT},
}


class Download(NamedTuple):
    """What an endpoint returns to send CSV or a diagram. `lines` is read off the event loop."""

    form: ExportFormat
    lines: Iterable[str]
    unsettled: str | None
    truncated: bool = False
    next_cursor: str | None = None


async def download_response(request: Request, download: Download) -> Response:
    text = await asyncio.to_thread(lambda: "".join(f"{line}\n" for line in download.lines))
    response = Response(text=text, content_type=MEDIA_TYPES[download.form])
    if download.next_cursor:
        following = request.rel_url.update_query(cursor=download.next_cursor)
        response.headers["Link"] = f'<{following}>; rel="next"'
    if download.truncated:
        response.headers["Streamproc-Truncated"] = "true"
    if download.unsettled:
        response.headers["Streamproc-Unsettled"] = download.unsettled
    return response
