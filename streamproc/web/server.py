"""The routes on a plain aiohttp server, for the embedded runtime."""

import asyncio
import logging
from collections.abc import Mapping

from aiohttp.web import Application, AppRunner, TCPSite

from streamproc.config.settings import Config
from streamproc.stages.graph_tables import GRAPH_LANE
from streamproc.state.rocks import Database
from streamproc.web.routes import LOOPBACK, routes
from streamproc.web.site import Site

log = logging.getLogger(__name__)


class _AllLocal:
    def __init__(self, database: Database) -> None:
        self._database = database

    def here(self) -> list[str]:
        return sorted({GRAPH_LANE, *self._database.lane_names()})

    def elsewhere(self) -> Mapping[str, str | None]:
        return {}


async def serve_http(config: Config, database: Database, port: int) -> None:
    """Until it is cancelled."""
    site, application = Site(config, database, _AllLocal(database)), Application()
    for route in routes(site):
        application.router.add_route(*route)
    runner = AppRunner(application, access_log=None)
    await runner.setup()
    try:
        try:
            await TCPSite(runner, LOOPBACK, port).start()
        except OSError as error:
            message = f"cannot listen on {LOOPBACK}:{port}; give another --port ({error.strerror})"
            raise OSError(message) from None
        log.info("Serving the state in %s, on http://%s:%d.", database.folder, LOOPBACK, port)
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()
        site.close()
