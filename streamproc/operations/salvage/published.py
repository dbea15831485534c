"""Making a graph lane's edges those that consumers were sent, as the edges topic has them."""

from msgspec import DecodeError, Struct, json

from streamproc.config.settings import Config
from streamproc.kafka.admin import open_admin
from streamproc.kafka.reader import open_reader
from streamproc.kafka.topic_specs import DEPLOYMENT_HEADER
from streamproc.model.datasets import Dataset, Job, Link, LinkKind
from streamproc.model.edges import Edge, EdgeChange, Op
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.records import Incoming
from streamproc.model.times import wall_clock_ms
from streamproc.operations.lanes.folder import Lanes
from streamproc.operations.tables import declared_tables
from streamproc.stages.graph.edges import EdgeWriter
from streamproc.stages.graph.resolver import RULES
from streamproc.stages.graph.shares import SHARE_TABLES
from streamproc.stages.graph.tables import GOAL_MARKS
from streamproc.state.store import StateError
from streamproc.state.tables import State, declared_name


class _Link(Struct):
    source: str
    target: str | None
    kind: LinkKind
    masking: bool = False


class _Change(Struct):
    """An edge change's JSON."""

    op: Op
    version: int
    source: dict[str, str]
    target: dict[str, str]
    columns: list[_Link]
    jobs: list[dict[str, str]]


async def adopt_published(config: Config, lanes: Lanes) -> int:
    """Store the edge changes that the graph lane lacks, and count them.

    If the topic never had any, the lane forgets that it has published, and so publishes all again.
    """
    topic = config.kafka.edges_topic
    async with open_admin(config.kafka) as admin:
        partitions = (await admin.partition_counts([topic])).get(topic, 0)
    adopted = ends = 0
    for partition in range(partitions):
        async with open_reader(config.kafka, topic, partition) as reader:
            span = await reader.span()
            ends += span.stop
            # An erased key has credentials, and its records stay until the next compaction.
            erased: set[bytes | None] = set()
            reader.seek(span.start)
            while records := await reader.fetch_toward(span.stop):
                erased.update(each.key for each in records if each.value is None)
            reader.seek(span.start)
            while records := await reader.fetch_toward(span.stop):
                state = State(lanes.store(GRAPH_LANE))
                writer = EdgeWriter(state, wall_clock_ms())
                own = (each for each in records if _is_own(each, config.name))
                changes = (_change_in(each) for each in own if each.key not in erased)
                adopted += sum(map(writer.adopt, changes))
                await lanes.commit(GRAPH_LANE, state.changes())

    forgotten: set[str] = set()
    if not ends:
        forgotten = {table.name for table in declared_tables() if table.on_rebuild == "keep"}
        forgotten -= {RULES.name, GOAL_MARKS.name}
    elif adopted:  # the shares no longer add up to the edges, so each target is computed whole
        forgotten = {table.name for table in SHARE_TABLES}
    await lanes.clear(GRAPH_LANE, lambda table: declared_name(table) not in forgotten)
    return adopted


def _is_own(record: Incoming, deployment: str) -> bool:
    """Another deployment's edges would be published as removed. Earlier releases name none."""
    return dict(record.headers).get(DEPLOYMENT_HEADER) in (None, deployment.encode())


def _change_in(record: Incoming) -> EdgeChange:
    try:
        change = json.decode(record.value or b"", type=_Change)
        links = tuple(
            Link(each.source, each.target or "", each.kind, each.masking) for each in change.columns
        )
        jobs = tuple(Job(**job) for job in change.jobs)
        edge = Edge(Dataset(**change.source), Dataset(**change.target), change.version, links, jobs)
    except (DecodeError, TypeError):
        place = f"{record.topic}:{record.partition}:{record.offset}"
        raise StateError(
            f"{place} is no edge change; set kafka.edges_topic to a new topic"
        ) from None
    return EdgeChange(change.op, edge)
