"""The fleet's topology: which lanes there are, what each reads, and which stage it runs.

    source topics -> ingest/SOURCE/N -> jobs topic -> jobs/N -> graph topic -> graph -> edges topic

Each `LaneSpec` has one changelog topic, and each partition of that topic is one lane.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from streamproc.config.settings import Source
from streamproc.fleet.changelog.restore import Changelog
from streamproc.fleet.context import WorkerContext
from streamproc.fleet.group.config_mismatch import (
    BlockedReason,
    events_blocked_reason,
    graph_blocked_reason,
)
from streamproc.fleet.lane.graph_writer import GraphFeedWithTasks
from streamproc.fleet.lane.spec import Feed, LaneSpec
from streamproc.fleet.lane.steps import graph_step, ingest_step, jobs_step
from streamproc.fleet.lane.topic_feed import TopicFeed
from streamproc.fleet.topics import Topics
from streamproc.fleet.venice.feed import VeniceFeed
from streamproc.fleet.venice.version_watcher import VersionWatcher
from streamproc.model.lanes import GRAPH_LANE, ingest_lane, jobs_lane
from streamproc.state.writer import LaneTask


def build_topology(
    worker: WorkerContext,
    version_watchers: Mapping[str, VersionWatcher],
    graph_tasks: Sequence[LaneTask],
) -> list[LaneSpec]:
    """The lanes of the fleet, upstream first. Each Venice source has a watcher, by its id."""
    config, topics = worker.config, worker.topics

    def source_feed(source: Source) -> Feed:
        if watcher := version_watchers.get(source.id):
            return VeniceFeed(config.kafka, watcher)
        if source.records_topic:
            return TopicFeed(worker, source.topic, forwards=True)
        return TopicFeed(worker, source.topic, partial(events_blocked_reason, worker.group))

    ingest = [
        LaneSpec(
            stage="ingest",
            lane_name=partial(ingest_lane, source.id),
            feed=source_feed(source),
            new_step=partial(ingest_step, source=source),
            changelog_topic=topics.ingest_changelog(source),
        )
        for source in config.all_sources
    ]
    jobs = LaneSpec(
        stage="jobs",
        lane_name=jobs_lane,
        feed=TopicFeed(worker, topics.jobs, partial(events_blocked_reason, worker.group)),
        new_step=jobs_step,
        changelog_topic=topics.jobs_changelog,
    )
    graph_input = TopicFeed(
        worker, topics.graph, partial(_graph_blocked_reason, worker), may_tick_slowly=False
    )
    graph = LaneSpec(
        stage="graph",
        lane_name=lambda _: GRAPH_LANE,
        feed=GraphFeedWithTasks(worker, graph_input, graph_tasks),
        new_step=graph_step,
        changelog_topic=topics.graph_changelog,
    )
    return [*ingest, jobs, graph]


def changelogs(
    specs: Sequence[LaneSpec], topics: Topics, assigned_counts: Mapping[str, int]
) -> Iterator[Changelog]:
    """The changelog partition of every lane.

    `assigned_counts` has each topic's partitions in the group's last assignment. It is ahead of
    `topics` when another worker has just added partitions.
    """
    for spec in specs:
        topic = spec.changelog_topic
        for partition in range(max(topics.partitions[topic], assigned_counts.get(topic, 0))):
            yield Changelog(topic, partition, topics.tombstone_ms[topic], spec.lane_name(partition))


def _graph_blocked_reason(worker: WorkerContext) -> BlockedReason | None:
    return graph_blocked_reason(
        worker.config,
        worker.group,
        worker.database.lane(GRAPH_LANE),
        has_config_file=worker.config_changed_ms is not None,
    )
