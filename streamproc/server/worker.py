"""One worker's life: wait for Kafka, run the app, and stop on a signal or an error."""

import asyncio
import logging
import resource
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path

from streamproc.aio import until_signal
from streamproc.config.settings import Config
from streamproc.config.web import LOOPBACK
from streamproc.fleet.changelog.restore import check_folder
from streamproc.fleet.faust_app.app import build_app, watch
from streamproc.fleet.faust_app.views import add_views
from streamproc.fleet.group.config_mismatch import rule_digests
from streamproc.fleet.group.members import GroupMetadata, Member
from streamproc.fleet.intake import write_intake
from streamproc.fleet.topics import Topics
from streamproc.fleet.venice.version_watcher import VersionWatcher
from streamproc.kafka.admin import Admin, open_admin
from streamproc.kafka.aiokafka_internals import never_create_topics
from streamproc.kafka.clients import silence_aiokafka
from streamproc.kafka.errors import KafkaFailure
from streamproc.model.lanes import (
    GRAPH_LANE,
    ingest_lane,
)
from streamproc.queries.status.workers import LaneReport, lane_reports
from streamproc.runtime.gc_tuning import collect_by_the_clock
from streamproc.state.rocks import Database
from streamproc.web.context import AppContext
from streamproc.web.routes import errors_as_json, handlers

log = logging.getLogger(__name__)

_LOOK_SECONDS = 2  # between two looks for the broker, or at the source topics


def run_worker(config: Config, has_file: bool, state: Path, port: int) -> None:
    """Returns after SIGTERM or SIGINT. Raises what a new takeover of a lane cannot cure.

    `has_file` is whether the configuration came from a file.
    """
    _raise_open_file_limit()
    with Database(state, memory_mb=config.worker.memory_mb) as database:
        check_folder(database)
        asyncio.run(until_signal(_run(config, has_file, database, port)))
        log.info("Stopped.")


async def _run(config: Config, has_file: bool, database: Database, port: int) -> None:
    silence_aiokafka()
    never_create_topics()
    topics = Topics(config)
    await _with_admin(config, topics.create)  # Faust exits if it starts without a broker

    errors: asyncio.Queue[BaseException] = asyncio.Queue()

    async def follow_sources(admin: Admin) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            await topics.follow_sources(admin)

    async def run_app() -> None:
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

    versions = {
        s.id: VersionWatcher(config, topics, s) for s in config.sources if s.envelope == "venice"
    }
    url = (config.worker.advertised_url or f"http://{LOOPBACK}:{port}").rstrip("/")
    group_metadata = GroupMetadata(Member(url, rule_digests(config)))
    first_lanes = [GRAPH_LANE, *(ingest_lane(source.id, 0) for source in config.all_sources)]
    context = AppContext(config, database, FleetLaneDirectory(group_metadata, first_lanes))
    app = build_app(
        config,
        has_file,
        group_metadata,
        topics,
        versions,
        database,
        port,
        errors.put_nowait,
        context.sink_manager,
        [errors_as_json],
    )
    add_views(app, handlers(context))
    jobs = [run_app(), collect_by_the_clock(), _with_admin(config, follow_sources)]
    jobs.append(write_intake(config, topics.partitions[config.intake.topic], context.intake))
    for watcher in versions.values():
        jobs += [watcher.watch_router(), _with_admin(config, watcher.watch_kafka)]
    tasks = [asyncio.create_task(job) for job in jobs]
    for task in tasks:
        watch(task, errors.put_nowait)
    try:
        raise await errors.get()
    finally:
        await app.tables.stop()  # the lanes finish their batches while the agents still run
        await app.stop()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        context.close()


async def _with_admin(config: Config, work: Callable[[Admin], Awaitable[None]]) -> None:
    """Do the work, and begin it again for as long as Kafka cannot be reached."""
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
            await asyncio.sleep(_LOOK_SECONDS)


def _raise_open_file_limit() -> None:
    """Each lane has its own connections to the brokers."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


class FleetLaneDirectory:
    """`expected` are lanes that exist even before the group has said where they are."""

    def __init__(self, group_metadata: GroupMetadata, expected: list[str]) -> None:
        self._roster = group_metadata
        self._expected = expected
        self.url = group_metadata.me.url

    def here(self) -> list[str]:
        return list(filter(self._roster.serves, self._roster.lanes))

    def elsewhere(self) -> Mapping[str, str | None]:
        group_metadata = self._roster
        owners: dict[str, str | None] = dict.fromkeys(self._expected)
        for lane, place in group_metadata.places.items():
            owners[lane] = None if place.owner == group_metadata.me.url else place.owner
        return {lane: owner for lane, owner in owners.items() if not group_metadata.serves(lane)}

    def expected(self) -> list[str]:
        return [*self._expected, *self._roster.places]

    def peers(self) -> list[str]:
        return sorted({peer.url for peer in self._roster.members} - {self.url})

    def reports(self) -> list[LaneReport]:
        return lane_reports(self._roster.lanes)

    def is_stuck(self) -> bool:
        return False  # a worker's stages run on the event loop, so a stuck one answers no probe
