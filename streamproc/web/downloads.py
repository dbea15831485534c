"""An answer that is not JSON. Its headers say what the JSON's fields would."""

import asyncio
from collections.abc import Iterable
from typing import Any, NamedTuple

from aiohttp.web import Request, Response

from streamproc.render.formats import MEDIA_TYPES, Format

_TEXT = {"schema": {"type": "string"}}
EXPORT_CONTENT: dict[str, Any] = dict.fromkeys(MEDIA_TYPES.values(), _TEXT)
EXPORT_HEADERS: dict[str, Any] = {
    "Link": {"description": 'In an export that has a following page: rel="next".', **_TEXT},
    "Streamproc-Truncated": {"description": "In an export: true if it reached a limit.", **_TEXT},
    "Streamproc-Unsettled": {"description": "In an export: as `unsettled`.", **_TEXT},
}


class Export(NamedTuple):
    form: Format
    lines: Iterable[str]
    unsettled: str | None
    truncated: bool = False
    cursor: str | None = None
    """Of the following page."""


async def export_response(request: Request, export: Export) -> Response:
    text = await asyncio.to_thread(lambda: "".join(f"{line}\n" for line in export.lines))
    response = Response(text=text, content_type=MEDIA_TYPES[export.form])
    if export.cursor:
        following = request.rel_url.update_query(cursor=export.cursor)
        response.headers["Link"] = f'<{following}>; rel="next"'
    if export.truncated:
        response.headers["Streamproc-Truncated"] = "true"
    if export.unsettled:
        response.headers["Streamproc-Unsettled"] = export.unsettled
    return response
