"""The lanes that a rewind works on, and what Kafka still has for each."""

import asyncio

from msgspec import Struct

from streamproc.config.kafka import Kafka
from streamproc.config.settings import Config, Source
from streamproc.kafka.admin import open_admin
from streamproc.kafka.reader import open_reader
from streamproc.model.lanes import is_ingest, partition_of, source_id_of
from streamproc.operations.lanes.folder import Lanes
from streamproc.operations.rewind.request import Point, RewindRefused, RewindRequest


class LaneInput(Struct, frozen=True):
    """A partition that exists, and the lane that reads it."""

    lane: str
    topic: str
    partition: int
    span: range
    """The offsets that Kafka still has."""
    at: int | None
    """The lane's position, unless it has yet to open the topic."""
    recreated: bool
    """The topic was created anew since the lane read it, so `at` means nothing in it."""

    def __str__(self) -> str:
        return f"{self.topic}:{self.partition}"

    async def offset_of(self, kafka: Kafka, point: Point) -> int:
        if point.kind == "earliest":
            return self.span.start
        if point.kind == "offset":
            return point.number
        async with open_reader(kafka, self.topic, self.partition) as reader:
            offset = await reader.offset_at(point.number)
        return self.span.stop if offset is None else min(offset, self.span.stop)


def ingest_lanes(lanes: Lanes) -> list[str]:
    return [name for name in lanes.names if is_ingest(name)]


def source_of(config: Config, lane: str) -> Source | None:
    """Find a lane's source. None for a dump's topic, or a source that is no longer configured."""
    return next((s for s in config.all_sources if s.id == source_id_of(lane)), None)


def chosen_lanes(lanes: Lanes, request: RewindRequest) -> list[str]:
    """List the ingest lanes that `--source` and `--partition` select."""
    names = ingest_lanes(lanes)
    known = sorted({source_id_of(name) for name in names})
    if unknown := [source for source in request.sources if source not in known]:
        raise RewindRefused(f'no lane has the source "{unknown[0]}"; there are: {", ".join(known)}')
    names = [name for name in names if source_id_of(name) in (request.sources or known)]
    numbers = {name: partition_of(name) for name in names}
    if absent := set(request.partitions) - set(numbers.values()):
        raise RewindRefused(f"none of the chosen sources has a partition {min(absent)}")
    return [name for name in names if not request.partitions or numbers[name] in request.partitions]


def require_one_partition(inputs: list[LaneInput], *points: Point) -> None:
    """Refuse an offset among the points, unless it is clear which partition it is in."""
    if len(inputs) > 1 and any(point.kind == "offset" for point in points):
        raise RewindRefused(
            "an offset belongs to one partition; choose it with --source and --partition, of: "
            + ", ".join(each.lane for each in inputs)
        )


async def find_inputs(config: Config, lanes: Lanes, names: list[str]) -> list[LaneInput]:
    """Ask Kafka about each lane's partition, leaving out the lanes that have none to read.

    If no lane reads Kafka, no broker is contacted.
    """
    places = {name: place for name in names if (place := _partition_read_by(config, lanes, name))}
    if not places:
        return []
    async with open_admin(config.kafka) as admin:
        counts = await admin.partition_counts({topic for topic, _ in places.values()})
    return await asyncio.gather(
        *(
            _inspect(config.kafka, lanes, name, topic, partition)
            for name, (topic, partition) in places.items()
            if partition < counts.get(topic, 0)
        )
    )


def _partition_read_by(config: Config, lanes: Lanes, name: str) -> tuple[str, int] | None:
    place = lanes.input_of(name)
    if place is None or not is_ingest(name):
        return place
    source = source_of(config, name)
    if source is None:
        return None
    # A plain source that was given another topic never returns to the old one.
    return (source.topic, place[1]) if source.envelope == "plain" else place


async def _inspect(kafka: Kafka, lanes: Lanes, name: str, topic: str, partition: int) -> LaneInput:
    position = lanes.position(name)
    async with open_reader(kafka, topic, partition) as reader:
        span = await reader.span()
        if position is None or position.topic != topic or position.offset is None:
            return LaneInput(name, topic, partition, span, at=None, recreated=False)
        same = position.offset <= span.stop and await reader.verify_fingerprint(
            position.fingerprint
        )
    return LaneInput(name, topic, partition, span, at=position.offset, recreated=not same)
