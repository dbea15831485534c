"""What a backup needs of a fleet's topics: what waits between stages, and what was published."""

from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from typing import Any

from msgspec import DecodeError, Struct, json
from msgspec.structs import replace

from streamproc.config.settings import Config
from streamproc.fleet.serde import BatchDeserializer
from streamproc.kafka.admin import open_admin
from streamproc.kafka.reader import open_reader
from streamproc.kafka.resume import starting_offset
from streamproc.kafka.topic_specs import TopicNames
from streamproc.model.datasets import Dataset
from streamproc.model.lanes import GRAPH_LANE, is_ingest, is_jobs, jobs_lane, jobs_partition
from streamproc.model.messages import Admitted, GraphMessage, JobsMessage, Moved
from streamproc.model.records import Incoming
from streamproc.model.times import wall_clock_ms
from streamproc.operations.lanes.fleet import FleetLanes
from streamproc.operations.lanes.folder import NO_POSITION, Lanes
from streamproc.stages.contract import Output
from streamproc.stages.graph.rebuild import await_barriers
from streamproc.stages.graph.resolver import stored_rules
from streamproc.stages.graph.stage import GraphStage
from streamproc.stages.jobs.stage import JobsStage
from streamproc.state.keys import dataset_key
from streamproc.state.offsets import LanePosition
from streamproc.state.store import StateError
from streamproc.state.tables import State


async def absorb_waiting(config: Config, fleet: FleetLanes) -> int:
    """Apply the messages that wait on the internal topics to the local copy, and count them.

    The graph publishes nothing meanwhile, so its edges stay those that consumers were sent.
    """
    copy = fleet.local_copy()
    count = 0
    graph = GraphStage(replace(config, naming=stored_rules(State(copy.store(GRAPH_LANE)))))
    jobs_lanes = [name for name in fleet.names if is_jobs(name)]

    def owner(claimant: bytes) -> str:
        return jobs_lane(jobs_partition(claimant, len(jobs_lanes)))

    # The rows of formats 1 and 2 stay as they are, for the import to scrub.
    jobs = {
        lane: JobsStage(config, owns=partial(_is_owned, owner, lane), scrubs=False)
        for lane in jobs_lanes
    }

    async def apply(lane: str, state: State, messages: Sequence[Any]) -> None:
        output: Output[GraphMessage] = Output(messages=list(messages))
        if lane != GRAPH_LANE:
            output = jobs[lane].process(messages, state, wall_clock_ms())
        await copy.commit(lane, state.changes())

        state = State(copy.store(GRAPH_LANE))
        await_barriers(state, "export", barriers=1)
        graph.process(output.messages, state, wall_clock_ms())
        await_barriers(state, "export", barriers=0)
        await copy.commit(GRAPH_LANE, state.changes())
        for message in output.rerouted:
            assert isinstance(message, Admitted | Moved)
            other = owner(message.claimant)
            await apply(other, State(copy.store(other)), [message])

    # The graph comes first: what waits for it is older than anything that the jobs lanes send.
    for lane in [GRAPH_LANE, *jobs_lanes]:
        deserializer = BatchDeserializer[Any](GraphMessage if lane == GRAPH_LANE else JobsMessage)
        async for records in _waiting(config, fleet, lane):
            state = State(copy.store(lane))
            messages, _ = deserializer.unpack(records, state)  # the fleet will reject the rest
            count += len(messages)
            await apply(lane, state, messages)
    return count


def _is_owned(owner: Callable[[bytes], str], lane: str, claimant: bytes) -> bool:
    return owner(claimant) == lane


async def _waiting(config: Config, lanes: Lanes, lane: str) -> AsyncIterator[Sequence[Incoming]]:
    place = lanes.input_of(lane)
    assert place
    async with open_reader(config.kafka, *place) as reader:
        position = lanes.position(lane) or NO_POSITION
        reader.seek(await starting_offset(config.kafka, lane, position, reader))
        end = (await reader.span()).stop
        while records := await reader.fetch_toward(end):
            yield records


async def internal_ends(config: Config, lanes: Lanes) -> dict[str, LanePosition]:
    """For each jobs lane and the graph, the position that skips all that waits for it."""
    ends = {}
    for lane in lanes.names:
        if not is_ingest(lane) and (place := lanes.input_of(lane)):
            async with open_reader(config.kafka, *place) as reader:
                ends[lane] = LanePosition(reader.topic, (await reader.span()).stop)
    return ends


async def jobs_lane_count(config: Config) -> int:
    """Count the fleet's jobs lanes, or those that it would be created with."""
    topic = TopicNames(config).jobs
    async with open_admin(config.kafka) as admin:
        return (await admin.partition_counts([topic])).get(topic, config.kafka.partitions)


class _Name(Struct):
    """A dataset as an edge change's JSON names it."""

    namespace: str
    name: str

    @property
    def key(self) -> bytes:
        return dataset_key(Dataset(self.namespace, self.name))


class _EdgeVersion(Struct):
    source: _Name
    target: _Name
    version: int


async def published_versions(config: Config) -> dict[bytes, int]:
    """Read the whole edges topic, and return each edge's last version by the edge's key."""
    topic = config.kafka.edges_topic
    versions: dict[bytes, int] = {}
    async with open_admin(config.kafka) as admin:
        partitions = (await admin.partition_counts([topic])).get(topic, 0)
    for partition in range(partitions):
        async with open_reader(config.kafka, topic, partition) as reader:
            span = await reader.span()
            reader.seek(span.start)
            while records := await reader.fetch_toward(span.stop):
                versions.update(map(_version_in, records))
    return versions


def _version_in(record: Incoming) -> tuple[bytes, int]:
    try:
        change = json.decode(record.value or b"", type=_EdgeVersion)
    except DecodeError:
        place = f"{record.topic}:{record.partition}:{record.offset}"
        raise StateError(
            f"{place} is no edge change; set kafka.edges_topic to a new topic"
        ) from None
    return change.target.key + change.source.key, change.version
