"""The server of `streamproc serve`: the web app on plain aiohttp, over the embedded runtime."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from itertools import count

from aiohttp.web import Application, AppRunner, TCPSite

from streamproc.aio import all_of, on_failure
from streamproc.alerts.tasks import run_alerts
from streamproc.config.changes import changed_keys
from streamproc.config.settings import Config
from streamproc.embedded.async_runtime import AsyncRuntime
from streamproc.embedded.graph_writer import EmbeddedGraphWriter
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.records import FILE_PARTITION, HTTP_TOPIC, Record
from streamproc.queries.status.workers import LaneReport, lane_reports
from streamproc.server.graph_tasks import run_current_sinks
from streamproc.server.reload import SERVE_TABLES, Reloader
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


class _Alerts:
    """The task of the alerts, which a reload stops and starts again with other rules."""

    def __init__(self, context: AppContext, writer: EmbeddedGraphWriter) -> None:
        self._context = context
        self._writer = writer
        self._task: asyncio.Task[None] | None = None
        self._errors: asyncio.Queue[BaseException] = asyncio.Queue()

    def start(self) -> None:
        if self._task is None:
            self._task = asyncio.create_task(run_alerts(self._context, self._writer))
            on_failure(self._task, self._errors.put_nowait)

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
            self._task = None

    async def run(self) -> None:
        """Start it, and raise its error if it ever fails."""
        self.start()
        try:
            raise await self._errors.get()
        finally:
            await self.stop()


async def serve_http(
    config: Config,
    database: Database,
    runtime: AsyncRuntime,
    port: int,
    on_listening: Callable[[], None] = lambda: None,
    reloader: Reloader | None = None,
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
        alerts = _Alerts(context, writer)

        async def prepare(new: Config) -> None:
            if changed_keys(context.config.alerts, new.alerts):
                await alerts.stop()
            await runtime.call(lambda run: run.reconfigure(new))

        tasks = [context.intake.deliver(store), run_current_sinks(context, writer), alerts.run()]
        if reloader:
            tasks.append(reloader.run(context, SERVE_TABLES, prepare, alerts.start))
        await all_of(tasks)
    finally:
        await runner.cleanup()
        context.close()
