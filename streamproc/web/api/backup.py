"""The route that streams a backup of a running `serve`."""

import asyncio
import logging
from typing import IO, cast

from aiohttp.web import Request, StreamResponse

from streamproc.operations.backup.export import EXPORT_PATH, export_snapshot
from streamproc.queries.endpoint import ApiError
from streamproc.runtime.intake_first import answering
from streamproc.state.store import StateError
from streamproc.web.context import AppContext
from streamproc.web.route import route

log = logging.getLogger(__name__)

_MEDIA_TYPE = "application/gzip"
_WRITE_SECONDS = 60  # a client that stops reading must not keep a snapshot for ever

_FLEET = (
    "this is a worker of a fleet, whose lanes have no common snapshot while they run. Stop every "
    "worker, and run `streamproc state export FILE --config FLEET.toml`"
)
_OPERATION = {
    "operationId": "exportState",
    "summary": "A backup of one moment, for `streamproc state import`",
    "responses": {
        "200": {
            "description": "The backup. If it fails midway, the connection is cut.",
            "content": {_MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}},
        },
        "409": {"description": "This is a fleet, or a rebuild is under way."},
    },
}


@route("GET", EXPORT_PATH, "admin", _OPERATION)
async def get_backup(context: AppContext, request: Request) -> StreamResponse:
    if context.lanes.membership() is not None:
        raise ApiError(409, _FLEET)
    body = _Body(request)
    if request.method == "HEAD":
        return body.response
    try:
        async with context.exporting:
            await asyncio.to_thread(
                answering()(export_snapshot),
                context.config,
                context.database,
                cast(IO[bytes], body),
            )
    except Exception as error:
        if body.response.prepared:
            log.warning("An export was cut off: %s", error or type(error).__name__)
            body.cut()
        elif isinstance(error, StateError):
            raise ApiError(409, str(error)) from None
        else:
            raise
    return body.response


class _Body:
    """A response as a file for another thread. Its headers are sent with the first write."""

    def __init__(self, request: Request) -> None:
        headers = {"Content-Type": _MEDIA_TYPE, "X-Content-Type-Options": "nosniff"}
        self.response = StreamResponse(headers=headers | {"Cache-Control": "no-store"})
        self._request = request
        self._loop = asyncio.get_running_loop()

    def write(self, data: bytes) -> int:
        asyncio.run_coroutine_threadsafe(self._send(bytes(data)), self._loop).result()
        return len(data)

    async def _send(self, data: bytes) -> None:
        try:
            async with asyncio.timeout(_WRITE_SECONDS):
                await self.response.prepare(self._request)
                await self.response.write(data)
        except TimeoutError:
            self.cut()
            raise ConnectionError("the client has stopped reading") from None

    def cut(self) -> None:
        """End the connection without the last chunk, so that no client takes a part for all."""
        if self._request.transport:
            self._request.transport.abort()
