"""The lanes that a rewind works on, and what Kafka still has for each."""

import asyncio

from msgspec import Struct

from streamproc.config.kafka import Kafka
from streamproc.config.settings import Config, Source
from streamproc.kafka.admin import open_admin
from streamproc.kafka.reader import open_reader
from streamproc.model.lanes import (
    is_ingest,
    partition_of,
    source_id_of,
)
from streamproc.operations.lanes.folder import Lanes
from streamproc.operations.rewind.request import Point, Request, RewindRefused


class Input(Struct, frozen=True):
    """A partition that exists, and the lane that reads it."""

    lane: str
    topic: str
    partition: int
    span: range
    at: int | None
    """The lane's position, unless it has yet to open the topic."""
    recreated: bool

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
    """None for a dump's topic, or a source that has left the configuration."""
    return next((s for s in config.all_sources if s.id == source_id_of(lane)), None)


def chosen_lanes(lanes: Lanes, request: Request) -> list[str]:
    names = ingest_lanes(lanes)
    known = sorted({*map(source_id_of, names)})
    if unknown := [source for source in request.sources if source not in known]:
        raise RewindRefused(f'no lane has the source "{unknown[0]}"; there are: {", ".join(known)}')
    names = [name for name in names if source_id_of(name) in (request.sources or known)]
    numbers = {name: partition_of(name) for name in names}
    if absent := set(request.partitions) - {*numbers.values()}:
        raise RewindRefused(f"none of the chosen sources has a partition {min(absent)}")
    return [name for name in names if not request.partitions or numbers[name] in request.partitions]


def require_one(inputs: list[Input], *points: Point) -> None:
    if len(inputs) > 1 and any(point.kind == "offset" for point in points):
        raise RewindRefused(
            "an offset belongs to one partition; choose it with --source and --partition, of: "
            + ", ".join(each.lane for each in inputs)
        )


async def find_inputs(config: Config, lanes: Lanes, names: list[str]) -> list[Input]:
    """It leaves out lanes that nothing would read for, and needs no broker if those are all."""
    places = {name: place for name in names if (place := _place(config, lanes, name))}
    if not places:
        return []
    async with open_admin(config.kafka) as admin:
        counts = await admin.partition_counts({topic for topic, _ in places.values()})
    return await asyncio.gather(
        *(
            _look(config.kafka, lanes, name, topic, partition)
            for name, (topic, partition) in places.items()
            if partition < counts.get(topic, 0)
        )
    )


def _place(config: Config, lanes: Lanes, name: str) -> tuple[str, int] | None:
    place = lanes.input_of(name)
    if place is None or not is_ingest(name):
        return place
    if (source := source_of(config, name)) is None:
        return None
    # A plain source that was given another topic never returns to the old one.
    return (source.topic, place[1]) if source.envelope == "plain" else place


async def _look(kafka: Kafka, lanes: Lanes, name: str, topic: str, partition: int) -> Input:
    position = lanes.position(name)
    async with open_reader(kafka, topic, partition) as reader:
        span = await reader.span()
        if position is None or position.topic != topic or position.offset is None:
            return Input(name, topic, partition, span, None, recreated=False)
        same = position.offset <= span.stop and await reader.recognise(position.fingerprint)
    return Input(name, topic, partition, span, position.offset, recreated=not same)
