"""Feeding a lane from one topic."""

from streamproc.config.kafka import Kafka
from streamproc.fleet.shift import Shift
from streamproc.fleet.topics import Topics
from streamproc.kafka.reading import open_reader
from streamproc.kafka.resuming import starting_offset


async def read_one_topic(kafka: Kafka, topics: Topics, topic: str, shift: Shift) -> None:
    await topics.wait_for(topic, shift.partition)
    async with open_reader(kafka, topic, shift.partition) as reader:
        shift.start_reading(
            reader, await starting_offset(kafka, shift.lane, shift.position, reader)
        )
        while True:
            await shift.advance(reader)
