"""What an import will do to a deployment, decided before it changes anything."""

from collections.abc import Mapping
from enum import Enum, auto

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.kafka.shell_commands import grow_command
from streamproc.kafka.topic_specs import TopicNames
from streamproc.model.lanes import (
    DEAD_LETTER_LANE,
    GRAPH_LANE,
    is_ingest,
    partition_of,
    source_id_of,
)
from streamproc.operations.backup.file import BackupHeader
from streamproc.operations.lanes.folder import Lanes
from streamproc.stages.graph import history
from streamproc.stages.graph.edges import REMOVED
from streamproc.stages.graph.tables import EDGES
from streamproc.state.offsets import LanePosition
from streamproc.state.store import StateError
from streamproc.state.tables import State, Table

COPYING = Table("import-copying", bool, on_rebuild="clear")
"""While it has a row, the graph's edges are an unfinished copy, and were never published."""


class EdgePolicy(Enum):
    """What an import does with the tables that record which edges were published.

    Whichever it is, each edge's versions must go on with no gap or repeat for consumers.
    """

    KEEP = auto()
    """The deployment has published edges. It keeps them, and then publishes the difference."""
    COPY = auto()
    """The backup's edges count as published, with their versions and history."""
    REPUBLISH = auto()
    """The edges topic is empty, so the whole graph is published from version 1."""


class LaneMove(Struct, frozen=True):
    """An ingest lane's input offset before and after the import."""

    lane: str
    before: LanePosition | None
    after: LanePosition | None


class ImportPlan(Struct, frozen=True):
    header: BackupHeader
    exists: bool
    """False if the state directory or the fleet is still to be created."""
    jobs_lanes: int
    edges: EdgePolicy
    moves: list[LaneMove]
    """One for each ingest lane that is replaced."""
    left_out: list[str]
    """Lanes of the backup that the fleet does not have."""
    unread: list[str]
    """Topics that the backup was reading, and that this configuration does not name."""


async def plan_import(
    config: Config, header: BackupHeader, backup: Lanes, lanes: Lanes | None, *, is_fleet: bool
) -> ImportPlan:
    """Plan an import. `lanes` is None if the state directory or the fleet does not exist yet."""
    current = {name: lanes.position(name) for name in lanes.names} if lanes else {}
    edges = EdgePolicy.KEEP if lanes and _has_published(lanes) else EdgePolicy.COPY
    jobs_lanes = 1
    left_out = []
    if is_fleet:
        from streamproc.operations.backup import fleet_topics
        from streamproc.operations.lanes import fleet

        with fleet.as_state_errors(config):
            jobs_lanes = await fleet_topics.jobs_lane_count(config)
            if edges is not EdgePolicy.KEEP:
                edges = _policy_for_new_fleet(
                    config, backup, await fleet_topics.published_versions(config)
                )
        left_out = [
            name
            for name in header.lanes
            if name == DEAD_LETTER_LANE
            or (is_ingest(name) and _is_left_out(config, header, name, lanes))
        ]
    moves = [
        LaneMove(name, current.get(name), header.lanes.get(name))
        for name in sorted({*current, *header.lanes} - set(left_out), key=lambda n: (len(n), n))
        if is_ingest(name)
    ]
    topics = {position.topic for position in header.lanes.values() if position}
    unread = sorted(t for t in topics if not any(s.reads(t) for s in config.all_sources))
    return ImportPlan(
        header=header,
        exists=lanes is not None,
        jobs_lanes=jobs_lanes,
        edges=edges,
        moves=moves,
        left_out=left_out,
        unread=unread,
    )


def _has_published(lanes: Lanes) -> bool:
    graph = State(lanes.store(GRAPH_LANE))
    return history.span(graph).end > 0 and not graph[COPYING].get(b"")


def _policy_for_new_fleet(
    config: Config, backup: Lanes, published: Mapping[bytes, int]
) -> EdgePolicy:
    """Choose for a fleet that has published nothing, though another may have used its topic."""
    if not published:
        return EdgePolicy.REPUBLISH
    graph = State(backup.store(GRAPH_LANE))
    versions = {key: edge.version for key, edge in graph[EDGES].scan()}
    versions |= {key: removal.version for key, removal in graph[REMOVED].scan()}
    if versions != published:
        raise StateError(
            f'the topic "{config.kafka.edges_topic}" holds edge changes, but does not end where '
            "the export does, so its versions would repeat or skip. Set kafka.edges_topic to a "
            "new topic, or export again from the deployment that wrote this one"
        )
    return EdgePolicy.COPY


def _is_left_out(config: Config, header: BackupHeader, lane: str, lanes: Lanes | None) -> bool:
    """Say whether a fleet has no use for an ingest lane. Raises if it needs it but lacks it."""
    source = next((s for s in config.all_sources if s.id == source_id_of(lane)), None)
    if source is None or lanes is None or lane in lanes.names:
        return source is None
    position = header.lanes[lane]
    if position and source.reads(position.topic):
        changelog = TopicNames(config).ingest_changelog(source)
        needed = partition_of(lane) + 1
        raise StateError(
            f'the export has the lane {lane}, and "{changelog}" has no partition for it; run: '
            f"{grow_command(config.kafka, changelog, needed)}"
        )
    return True
