"""Where a lane goes on reading, and what to do when its topic has lost that record."""

import logging

from streamproc.config.kafka import Kafka
from streamproc.kafka.errors import TopicError
from streamproc.kafka.reading import Reader
from streamproc.state.offsets import Position

log = logging.getLogger(__name__)


async def starting_offset(kafka: Kafka, lane: str, position: Position, reader: Reader) -> int:
    topic, span = reader.topic, await reader.span()
    stored, offset = position.topic, position.offset
    if offset is None:
        return span.start
    if stored != topic:
        log.warning('Lane %s leaves "%s" for "%s".', lane, stored, topic)
        return span.start
    if offset < span.start:
        cause = f"starts at {span.start}, so retention has deleted records that were not read"
    elif offset > span.stop:
        cause = f"ends at {span.stop}, so the topic was recreated or truncated"
    elif not await reader.recognise(position.landmark):
        cause = "holds other records than those that were read, so the topic was recreated"
    else:
        return offset

    lost = f"Lane {lane} is at {topic}:{reader.partition}:{offset}, but it {cause}."
    if kafka.on_lost_input == "stop":
        raise TopicError(
            f'{lost} To go on from its first record, set kafka.on_lost_input = "continue", '
            "or stop the workers and use: streamproc rewind --to earliest"
        )
    log.error("%s It goes on from offset %d.", lost, span.start)
    return span.start


def holds(span: range, offset: int) -> bool:
    return span.start <= offset <= span.stop
