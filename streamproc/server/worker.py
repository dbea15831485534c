"""One worker of a fleet: it waits for Kafka, runs the Faust app, and stops on a signal or error."""

import asyncio
import logging
import resource
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from streamproc import native
from streamproc.aio import on_failure, until_signal
from streamproc.config.settings import Config
from streamproc.config.web import LOOPBACK
from streamproc.fleet.changelog.loss import watch_changelogs
from streamproc.fleet.changelog.restore import refuse_embedded_state
from streamproc.fleet.context import WorkerContext
from streamproc.fleet.faust_app.app import build_app
from streamproc.fleet.faust_app.internals import App
from streamproc.fleet.faust_app.views import add_views
from streamproc.fleet.group.config_mismatch import rule_digests
from streamproc.fleet.group.members import GroupMetadata, Member
from streamproc.fleet.group_watchdog import GroupWatchdog
from streamproc.fleet.intake import write_intake
from streamproc.fleet.stalls import exit_if_blocked, shutdown_deadline
from streamproc.fleet.topics import Topics
from streamproc.fleet.topology import build_topology
from streamproc.fleet.venice.version_watcher import VersionWatcher
from streamproc.kafka.admin import Admin, open_admin
from streamproc.kafka.aiokafka_internals import never_create_topics
from streamproc.kafka.clients import silence_aiokafka
from streamproc.kafka.errors import KafkaFailure
from streamproc.model.lanes import GRAPH_LANE, ingest_lane
from streamproc.queries.status.workers import Departure, LaneReport, Membership, lane_reports
from streamproc.runtime.gc_tuning import collect_on_a_timer
from streamproc.server.graph_tasks import graph_tasks
from streamproc.server.reload import WORKER_TABLES, Reloader
from streamproc.state.repair import set_aside
from streamproc.state.rocks import Database
from streamproc.state.store import StateDamaged
from streamproc.web.context import AppContext
from streamproc.web.routes import APPLICATION_OPTIONS, handlers

log = logging.getLogger(__name__)

_POLL_SECONDS = 2  # between two tries to reach the broker, or two checks of the source topics


def run_worker(
    config: Config, state: Path, port: int, reloader: Reloader, *, config_changed_ms: int | None
) -> None:
    """Run until SIGTERM or SIGINT. Raise any error that acquiring a lane again cannot fix."""
    _raise_open_file_limit()
    try:
        _run_on_state(config, state, port, reloader, config_changed_ms)
    except StateDamaged as damage:
        # Only once in a process, so that a failing disk is not filled with copies.
        log.error(
            "The state in %s is damaged: %s. Its files are kept in %s, which you may delete. The "
            "lanes are restored from their changelogs.",
            state,
            damage.cause,
            set_aside(state),
        )
    else:
        return
    _run_on_state(config, state, port, reloader, config_changed_ms)


def _run_on_state(
    config: Config, state: Path, port: int, reloader: Reloader, config_changed_ms: int | None
) -> None:
    url = (config.worker.advertised_url or f"http://{LOOPBACK}:{port}").rstrip("/")
    with Database(state, memory_mb=config.worker.memory_mb) as database:
        refuse_embedded_state(database)
        worker = WorkerContext(
            config=config,
            config_changed_ms=config_changed_ms,
            database=database,
            topics=Topics(config),
            group=GroupMetadata(Member(url, rule_digests(config))),
        )
        asyncio.run(until_signal(_run(worker, port, reloader)))
        log.info("Stopped.")


async def _run(worker: WorkerContext, port: int, reloader: Reloader) -> None:
    config, topics = worker.config, worker.topics
    silence_aiokafka()
    never_create_topics()
    if config.forwards_records:
        log.info("This worker %s.", native.describe())
    await _with_admin(config, topics.create)  # Faust exits if it starts without a broker

    fatal_errors: asyncio.Queue[BaseException] = asyncio.Queue()
    watchers = {
        source.id: VersionWatcher(config, topics, source)
        for source in config.sources
        if source.envelope == "venice"
    }
    context = AppContext(config, worker.database, _FleetLaneDirectory(worker))
    group_watchdog = GroupWatchdog(worker)
    app = build_app(
        worker,
        build_topology(worker, watchers, graph_tasks(context)),
        port=port,
        on_heartbeat=group_watchdog.record_heartbeat,
        fail=fatal_errors.put_nowait,
        web_options=APPLICATION_OPTIONS,
    )
    add_views(app, handlers(context))

    coroutines = [
        _run_app(app, config, port),
        group_watchdog.run(),
        reloader.run(context, WORKER_TABLES),
        collect_on_a_timer(),
        _watch_for_damage(worker.database),
        watch_changelogs(config, topics),
        _with_admin(config, partial(_keep_refreshing_sources, topics)),
        write_intake(config, topics.partitions[config.intake.topic], context.intake),
    ]
    for watcher in watchers.values():
        coroutines += [watcher.watch_router(), _with_admin(config, watcher.watch_kafka)]
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    for task in tasks:
        on_failure(task, fatal_errors.put_nowait)

    loop_watchdog = asyncio.create_task(exit_if_blocked())
    try:
        raise await fatal_errors.get()  # unless a signal cancels this first
    finally:
        loop_watchdog.cancel()
        with shutdown_deadline():
            await app.tables.stop()  # the lanes finish their batches while the agents still run
            await app.stop()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            context.close()


async def _run_app(app: App, config: Config, port: int) -> None:
    try:
        await app.start()
    except OSError as error:  # Kafka's errors are of other types
        raise OSError(
            f"cannot listen on {config.web.bind}:{port}; give another --port ({error.strerror})"
        ) from None
    log.info('Worker of "%s" started, on http://%s:%d.', config.name, config.web.bind, port)
    await app.wait_until_stopped()
    if app.crash_reason:
        raise app.crash_reason


async def _watch_for_damage(database: Database) -> None:
    """Fail once a query has found damage, which no lane may ever read by itself."""
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        database.require_intact()


async def _keep_refreshing_sources(topics: Topics, admin: Admin) -> None:
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        await topics.refresh_sources(admin)


async def _with_admin(config: Config, work: Callable[[Admin], Awaitable[None]]) -> None:
    """Do the work with an admin client, and begin it again after each Kafka failure."""
    reported = False
    while True:
        try:
            async with open_admin(config.kafka) as admin:
                if reported:
                    log.info("Kafka answers.")
                    reported = False
                return await work(admin)
        except KafkaFailure as failure:
            if not reported:
                log.warning("Waiting for Kafka at %s (%s).", config.kafka.brokers, failure)
                reported = True
            await asyncio.sleep(_POLL_SECONDS)


def _raise_open_file_limit() -> None:
    """Allow as many open files as possible: each lane has its own connections to the brokers."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


class _FleetLaneDirectory:
    """The `LaneDirectory` of a worker, which tells the web app where each lane can be queried."""

    def __init__(self, worker: WorkerContext) -> None:
        config, group = worker.config, worker.group
        self._stalls = worker.stalls
        self.url = group.me.url
        self._group = group
        self._standbys = config.worker.standbys
        # These are known to exist even before the group has said where they are.
        self._certain = [GRAPH_LANE, *(ingest_lane(source.id, 0) for source in config.all_sources)]

    def here(self) -> list[str]:
        return [lane for lane in self._group.lanes if self._group.serves(lane)]

    def elsewhere(self) -> Mapping[str, str | None]:
        owners: dict[str, str | None] = dict.fromkeys(self._certain)
        for lane, location in self._group.locations.items():
            owners[lane] = None if location.owner == self.url else location.owner
        return {lane: owner for lane, owner in owners.items() if not self._group.serves(lane)}

    def expected(self) -> list[str]:
        return [*self._certain, *self._group.locations]

    def peers(self) -> list[str]:
        return sorted({member.url for member in self._group.members} - {self.url})

    def membership(self) -> Membership:
        left = [Departure(url, left_ms) for url, left_ms in self._group.left_ms.items()]
        return Membership(self._group.in_group, self._standbys, left)

    def reports(self) -> list[LaneReport]:
        return lane_reports(self._group.lanes)

    def is_stuck(self) -> bool:
        return bool(self._stalls)
