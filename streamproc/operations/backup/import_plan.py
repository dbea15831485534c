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
from streamproc.operations.backup.file import Header
from streamproc.operations.lanes.folder import Lanes
from streamproc.stages.graph import history
from streamproc.stages.graph.edges import REMOVED
from streamproc.stages.graph.tables import EDGES
from streamproc.state.offsets import LanePosition
from streamproc.state.store import StateError
from streamproc.state.tables import State, Table

COPYING = Table("import-copying", bool, on_rebuild="clear")
"""While it has a row, the graph's edges are an unfinished copy, and were never published."""


class Edges(Enum):
    """Where the tables come from that say what was published."""

    KEPT = auto()
    COPIED = auto()
    ANEW = auto()


class Move(Struct, frozen=True):
    lane: str
    before: LanePosition | None
    after: LanePosition | None


class ImportPlan(Struct, frozen=True):
    header: Header
    exists: bool
    jobs_lanes: int
    edges: Edges
    moves: list[Move]
    """One for each ingest lane that is replaced."""
    left_out: list[str]
    """Lanes of the export that the fleet does not have."""
    unread: list[str]
    """Topics that the export was reading, and that this configuration does not name."""


async def plan_import(
    config: Config, header: Header, export: Lanes, lanes: Lanes | None, is_fleet: bool
) -> ImportPlan:
    """`lanes` is None where the folder or the fleet is still to be created."""
    ours = {name: lanes.position(name) for name in lanes.names} if lanes else {}
    edges = Edges.KEPT if lanes and _has_published(lanes) else Edges.COPIED
    jobs_lanes, left_out = 1, []
    if is_fleet:
        from streamproc.operations.backup import fleet_topics
        from streamproc.operations.lanes import fleet

        with fleet.as_state_errors(config):
            jobs_lanes = await fleet_topics.jobs_lane_count(config)
            if edges is not Edges.KEPT:
                edges = _edges_for(config, export, await fleet_topics.published_versions(config))
        left_out = [
            name
            for name in header.lanes
            if name == DEAD_LETTER_LANE
            or (is_ingest(name) and _is_left_out(config, header, name, lanes))
        ]
    moves = [
        Move(name, ours.get(name), header.lanes.get(name))
        for name in sorted({*ours, *header.lanes} - {*left_out}, key=lambda n: (len(n), n))
        if is_ingest(name)
    ]
    topics = {position.topic for position in header.lanes.values() if position}
    unread = sorted(t for t in topics if not any(s.reads(t) for s in config.all_sources))
    return ImportPlan(header, lanes is not None, jobs_lanes, edges, moves, left_out, unread)


def _has_published(lanes: Lanes) -> bool:
    graph = State(lanes.store(GRAPH_LANE))
    return history.span(graph).end > 0 and not graph[COPYING].get(b"")


def _edges_for(config: Config, export: Lanes, told: Mapping[bytes, int]) -> Edges:
    """Of a fleet that has published nothing, onto a topic that another may have written."""
    if not told:
        return Edges.ANEW
    graph = State(export.store(GRAPH_LANE))
    versions = {key: edge.version for key, edge in graph[EDGES].scan()}
    versions |= {key: removal.version for key, removal in graph[REMOVED].scan()}
    if versions != told:
        raise StateError(
            f'the topic "{config.kafka.edges_topic}" holds edge changes, but does not end where '
            "the export does, so its versions would repeat or skip. Set kafka.edges_topic to a "
            "new topic, or export again from the deployment that wrote this one"
        )
    return Edges.COPIED


def _is_left_out(config: Config, header: Header, lane: str, lanes: Lanes | None) -> bool:
    source = next((s for s in config.all_sources if s.id == source_id_of(lane)), None)
    if source is None or lanes is None or lane in lanes.names:
        return source is None
    if (position := header.lanes[lane]) and source.reads(position.topic):
        changelog, needed = TopicNames(config).ingest_changelog(source), partition_of(lane) + 1
        raise StateError(
            f'the export has the lane {lane}, and "{changelog}" has no partition for it; run: '
            f"{grow_command(config.kafka, changelog, needed)}"
        )
    return True
