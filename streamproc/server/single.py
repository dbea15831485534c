"""The server of `streamproc serve`: the web app on plain aiohttp, over the embedded runtime."""

import logging
from collections.abc import Callable, Mapping
from itertools import count

from aiohttp.web import Application, AppRunner, TCPSite

from streamproc.aio import all_of
from streamproc.config.settings import Config
from streamproc.embedded.async_runtime import AsyncRuntime
from streamproc.embedded.graph_writer import EmbeddedGraphWriter
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.records import FILE_PARTITION, HTTP_TOPIC, Record
from streamproc.queries.status.workers import LaneReport, lane_reports
from streamproc.server.graph_tasks import graph_tasks
from streamproc.state.rocks import Database
from streamproc.web.context import AppContext
from streamproc.web.routes import APPLICATION_OPTIONS, handlers

log = logging.getLogger(__name__)


class _LocalLaneDirectory:
    """The `LaneDirectory` of a single process: every lane is here, and there are no peers."""

    def __init__(self, database: Database, runtime: AsyncRuntime, url: str) -> None:
        self.url = url
        self._runtime = runtime
        self._database = database

    def here(self) -> list[str]:
        return sorted({GRAPH_LANE, *self._database.lane_names()})

    def elsewhere(self) -> Mapping[str, str | None]:
        return {}

    def expected(self) -> list[str]:
        return []

    def peers(self) -> list[str]:
        return []

    def membership(self) -> None:
        return None

    def reports(self) -> list[LaneReport]:
        return lane_reports(self._runtime.lanes)

    def is_stuck(self) -> bool:
        return self._runtime.is_stuck()


async def serve_http(
    config: Config,
    database: Database,
    runtime: AsyncRuntime,
    port: int,
    on_listening: Callable[[], None] = lambda: None,
) -> None:
    """Serve the routes, commit the events that they accept, and run the graph's tasks."""
    event_numbers = count(1)

    async def store(events: list[bytes]) -> None:
        records = [
            Record(HTTP_TOPIC, FILE_PARTITION, next(event_numbers), None, None, event)
            for event in events
        ]
        await runtime.call(lambda run: run.process(records))

    bind = config.web.bind
    lanes = _LocalLaneDirectory(database, runtime, f"http://{bind}:{port}")
    context = AppContext(config, database, lanes)
    application = Application(**APPLICATION_OPTIONS)
    for method, path, handler in handlers(context):
        application.router.add_route(method, path, handler)
        if method == "GET":
            application.router.add_route("HEAD", path, handler)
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
        writer = EmbeddedGraphWriter(database)
        tasks = [task(writer) for task in graph_tasks(context)]
        await all_of([context.intake.deliver(store), *tasks])
    finally:
        await runner.cleanup()
        context.close()
