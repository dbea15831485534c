"""The Faust app: an agent for each stage, and a table for each changelog."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from aiohttp.typedefs import Middleware
from faust.types import ChannelT, StreamT
from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.config.web import LOOPBACK
from streamproc.fleet.changelog.restore import Changelog
from streamproc.fleet.faust_app.internals import App, hand_over
from streamproc.fleet.faust_app.tables import STORE_URL, LaneTables
from streamproc.fleet.group.assignor import LaneAssignor
from streamproc.fleet.group.config_mismatch import Objection, objection
from streamproc.fleet.group.members import GroupMetadata
from streamproc.fleet.lane.graph_writer import with_sinks
from streamproc.fleet.lane.steps import Result, Step, Work, graph_step, ingest_step, jobs_step
from streamproc.fleet.lane.supervisor import Feed, Lane
from streamproc.fleet.lane.topic_feed import read_one_topic
from streamproc.fleet.topics import Topics
from streamproc.fleet.venice.feed import follow
from streamproc.fleet.venice.version_watcher import VersionWatcher
from streamproc.kafka.clients import new_group_member
from streamproc.model.lanes import (
    GRAPH_LANE,
    ingest_lane,
    jobs_lane,
)
from streamproc.model.times import wall_clock_ms
from streamproc.runtime.lane_status import Role
from streamproc.sinks.delivery.loop import SinkManager
from streamproc.state.rocks import Database
from streamproc.state.tables import State


class Batch(Struct):
    """One item of an agent's stream. An item for each record would cost more than the stages do."""

    step: Step
    work: Work
    state: State
    result: asyncio.Future[Result]


async def run_stage(batches: StreamT[Batch]) -> None:
    async for batch in batches:
        if batch.result.cancelled():
            continue
        try:
            batch.result.set_result(batch.step(batch.work, batch.state, wall_clock_ms()))
        except Exception as error:  # it ends the worker; Faust would only restart the agent
            batch.result.set_exception(error)


async def _ask(agent: ChannelT[Any], step: Step, work: Work, state: State) -> Result:
    result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
    await hand_over(agent, Batch(step, work, state, result))
    return await result


def watch(task: asyncio.Task[None], fail: Callable[[BaseException], None]) -> None:
    def on_done(_: object) -> None:
        if not task.cancelled() and (error := task.exception()):
            fail(error)

    task.add_done_callback(on_done)


def build_app(
    config: Config,
    has_file: bool,
    group_metadata: GroupMetadata,
    topics: Topics,
    versions: Mapping[str, VersionWatcher],
    database: Database,
    port: int,
    fail: Callable[[BaseException], None],
    sink_manager: SinkManager | None = None,
    middlewares: Sequence[Middleware] = (),
) -> App:
    """`versions` has each Venice source. `fail` is given each error that must end the worker."""
    lane_names: dict[str, Callable[[int], str]] = {}  # by changelog topic

    def changelogs(counts: Mapping[str, int]) -> Iterator[Changelog]:
        for topic, lane_name in lane_names.items():
            for n in range(max(topics.partitions[topic], counts.get(topic, 0))):
                yield Changelog(topic, n, topics.tombstone_ms[topic], lane_name(n))

    app = App(
        config.name,
        LaneAssignor(group_metadata, database, config.worker.standbys, changelogs),
        partial(new_group_member, config.kafka, config.name),
        fail,
        env={},  # Faust lets variables such as WEB_BIND override what is set here
        store=STORE_URL,
        TableManager=LaneTables,
        topic_allow_declare=False,
        topic_disable_leader=True,
        stream_wait_empty=False,
        web_bind=config.web.bind,
        web_host=LOOPBACK,
        web_port=port,
        web_application_options={"middlewares": list(middlewares)},
        web_router_enabled=False,
        web_tables_enabled=False,
    )

    def agent(name: str) -> ChannelT[Any]:
        channel = app.channel()
        app.agent(channel, name=name)(run_stage)
        return channel

    def table(
        channel: ChannelT[Any],
        feed: Feed,
        changelog: str,
        lane_name: Callable[[int], str],
        new_step: Callable[[Config, Topics, str], Step],
    ) -> None:
        def start_lane(log: Changelog, role: Role) -> Lane:
            lane = Lane(
                config,
                database,
                group_metadata,
                log,
                role,
                feed,
                lambda: partial(_ask, channel, new_step(config, topics, log.lane)),
            )
            watch(lane.task, fail)
            return lane

        lane_names[changelog] = lane_name
        app.Table(
            changelog.removeprefix(f"{config.name}-").removesuffix("-changelog"),
            changelog_topic=app.topic(changelog, acks=False),
            options={"start_lane": start_lane},
        )

    def read(topic: str, unless: Callable[[], Objection | None] | None = None) -> Feed:
        return partial(read_one_topic, config.kafka, topics, topic, unless)

    ingest = agent("ingest")
    for source in config.all_sources:
        venice = versions.get(source.id)
        table(
            ingest,
            partial(follow, config.kafka, venice) if venice else read(source.topic),
            topics.ingest_changelog(source),
            partial(ingest_lane, source.id),
            partial(ingest_step, source=source),
        )
    table(agent("jobs"), read(topics.jobs), topics.jobs_changelog, jobs_lane, jobs_step)
    graph = read(
        topics.graph,
        partial(objection, config, has_file, group_metadata, database.lane(GRAPH_LANE)),
    )
    graph = partial(with_sinks, config, topics, sink_manager or SinkManager(), graph)
    table(agent("graph"), graph, topics.graph_changelog, lambda _: GRAPH_LANE, graph_step)
    return app
