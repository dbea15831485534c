"""The routes on a plain aiohttp server, for the embedded runtime."""

import logging
from collections.abc import Callable, Mapping
from itertools import count

from aiohttp.web import Application, AppRunner, TCPSite

from streamproc.aio import all_of
from streamproc.config.settings import Config
from streamproc.embedded.async_runtime import AsyncRuntime
from streamproc.embedded.graph_writer import EmbeddedGraphWriter
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.records import FILE_PARTITION, Record
from streamproc.queries.status.workers import LaneReport, lane_reports
from streamproc.sinks.delivery.loop import run_sinks
from streamproc.state.rocks import Database
from streamproc.web.context import AppContext
from streamproc.web.routes import errors_as_json, handlers

log = logging.getLogger(__name__)


class _AllLocal:
    def __init__(self, database: Database, engine: AsyncRuntime, url: str) -> None:
        self.url = url
        self._engine = engine
        self._database = database

    def here(self) -> list[str]:
        return sorted({GRAPH_LANE, *self._database.lane_names()})

    def elsewhere(self) -> Mapping[str, str | None]:
        return {}

    def expected(self) -> list[str]:
        return []

    def peers(self) -> list[str]:
        return []

    def reports(self) -> list[LaneReport]:
        return lane_reports(self._engine.lanes)

    def is_stuck(self) -> bool:
        return self._engine.is_stuck()


async def serve_http(
    config: Config,
    database: Database,
    engine: AsyncRuntime,
    port: int,
    on_listening: Callable[[], None] = lambda: None,
) -> None:
    """Until it is cancelled."""

    async def store(events: list[bytes]) -> None:
        records = [Record("http", FILE_PARTITION, next(numbers), None, None, e) for e in events]
        await engine.call(lambda runtime: runtime.process(records))

    bind, numbers = config.web.bind, count(1)
    context, application = (
        AppContext(config, database, _AllLocal(database, engine, f"http://{bind}:{port}")),
        Application(middlewares=[errors_as_json]),
    )
    for method, path, handler in handlers(context):
        for each in ("GET", "HEAD") if method == "GET" else (method,):
            application.router.add_route(each, path, handler)
    runner = AppRunner(application, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await TCPSite(runner, bind, port).start()
        except OSError as error:
            message = f"cannot listen on {bind}:{port}; give another --port ({error.strerror})"
            raise OSError(message) from None
        log.info("Serving the state in %s, on http://%s:%d.", database.folder, bind, port)
        on_listening()
        sinks = run_sinks(config, EmbeddedGraphWriter(database), context.sink_manager)
        await all_of([context.intake.deliver(store), sinks])
    finally:
        await runner.cleanup()
        context.close()
