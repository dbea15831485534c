"""Where a lane continues in its topic, and what it does if Kafka has lost that place."""

import logging

from streamproc.config.kafka import Kafka
from streamproc.kafka.errors import TopicError
from streamproc.kafka.reader import PartitionReader
from streamproc.model.lanes import GRAPH_LANE, is_jobs
from streamproc.state.offsets import LanePosition
from streamproc.state.store import FleetDataLost

log = logging.getLogger(__name__)


class SourceLost(TopicError):
    """Kafka no longer has a lane's place in a source topic."""

    def __init__(self, lane: str, cause: str) -> None:
        super().__init__(
            f'{cause}. To go on from its first record, set kafka.on_lost_input = "continue"'
        )
        self.lane = lane
        self.cause = cause


async def why_lost(lane: str, position: LanePosition, reader: PartitionReader) -> str | None:
    """Why a lane cannot continue from its position in the reader's topic, or None if it can."""
    offset = position.offset
    if offset is None or position.topic != reader.topic:
        return None
    span = await reader.span()
    if offset < span.start:
        cause = f"starts at {span.start}, so retention has deleted records that were not read"
    elif offset > span.stop:
        cause = f"ends at {span.stop}, so the topic was recreated or truncated"
    elif not await reader.verify_fingerprint(position.fingerprint):
        cause = "holds other records than those that were read, so the topic was recreated"
    else:
        return None
    return f"Lane {lane} is at {reader.topic}:{reader.partition}:{offset}, but it {cause}"


async def starting_offset(
    kafka: Kafka, lane: str, position: LanePosition, reader: PartitionReader
) -> int:
    """The offset at which a lane continues from its stored position.

    If Kafka no longer has it, a source's lane raises or starts from the first record, as
    `on_lost_input` says. A later stage always raises: its sender does not repeat what it has sent,
    so the graph would stay wrong.
    """
    if lost := await why_lost(lane, position, reader):
        if lane == GRAPH_LANE or is_jobs(lane):
            raise FleetDataLost(lost)
        if kafka.on_lost_input == "stop":
            raise SourceLost(lane, lost)
        start = (await reader.span()).start
        log.error("%s. It goes on from offset %d.", lost, start)
        return start
    if position.offset is not None:
        if position.topic == reader.topic:
            return position.offset
        log.warning('Lane %s leaves "%s" for "%s".', lane, position.topic, reader.topic)
    return (await reader.span()).start
