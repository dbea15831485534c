"""Feeding a lane from one topic, and what to do when that has lost the lane's next record."""

import logging

from streamproc.config.settings import Kafka
from streamproc.fleet.shift import Shift
from streamproc.fleet.topics import Topics
from streamproc.kafka.admin import TopicError
from streamproc.kafka.reading import open_reader

log = logging.getLogger(__name__)


async def read_one_topic(kafka: Kafka, topics: Topics, topic: str, shift: Shift) -> None:
    await topics.wait_for(topic, shift.partition)
    async with open_reader(kafka, topic, shift.partition) as reader:
        shift.start_reading(reader, starting_offset(kafka, shift, topic, await reader.span()))
        while True:
            await shift.advance(reader)


def starting_offset(kafka: Kafka, shift: Shift, topic: str, span: range) -> int:
    stored, offset = shift.position.topic, shift.position.offset
    if offset is None:
        return span.start
    if stored != topic:
        log.warning('Lane %s leaves "%s" for "%s".', shift.lane, stored, topic)
        return span.start
    if holds(span, offset):
        return offset

    cause = (
        f"starts at {span.start}, so retention has deleted records that were not read"
        if offset < span.start
        else f"ends at {span.stop}, so the topic was recreated or truncated"
    )
    lost = f"Lane {shift.lane} is at {topic}:{shift.partition}:{offset}, but it {cause}."
    if kafka.on_lost_input == "stop":
        raise TopicError(
            f'{lost} To go on from its first record, set kafka.on_lost_input = "continue".'
        )
    log.error("%s It goes on from offset %d.", lost, span.start)
    return span.start


def holds(span: range, offset: int) -> bool:
    return span.start <= offset <= span.stop
