"""Finding what would stop a fleet's lanes, from the ends of their changelogs alone."""

import asyncio
from collections.abc import Container

from msgspec import msgpack

from streamproc.config.kafka import Kafka
from streamproc.config.settings import Config
from streamproc.fleet.changelog.restore import Changelog
from streamproc.kafka.admin import Admin
from streamproc.kafka.reader import open_reader
from streamproc.kafka.resume import SourceLost, why_lost
from streamproc.model.lanes import is_ingest
from streamproc.operations.lanes.fleet import lane_inputs
from streamproc.state.offsets import POSITION_KEY, LanePosition
from streamproc.state.store import FleetDataLost, NoState

Loss = SourceLost | FleetDataLost

_FIRST_WINDOW = 16  # offsets before the end. A position is the last row of every commit.
_LANES_AT_ONCE = 8


async def find_losses(admin: Admin, config: Config) -> list[Loss]:
    """The error of each lane that has lost its state, or its place in its topic."""
    marks = await admin.all_offset_metadata(config.name)
    try:
        inputs = await lane_inputs(admin, config, has_run=bool(marks))
    except NoState:
        return []
    except FleetDataLost as lost:
        return [lost]
    counts = await admin.partition_counts({topic for topic in inputs.values() if topic})
    limit = asyncio.Semaphore(_LANES_AT_ONCE)

    async def check(changelog: Changelog, topic: str) -> Loss | None:
        exists = changelog.partition < counts.get(topic, 0)
        async with limit:
            return await _loss_of(config.kafka, changelog, topic if exists else None, marks)

    found = await asyncio.gather(*(check(changelog, topic) for changelog, topic in inputs.items()))
    return [loss for loss in found if loss]


async def _loss_of(
    kafka: Kafka, changelog: Changelog, topic: str | None, marks: Container[str]
) -> Loss | None:
    position = await _last_position(kafka, changelog)
    if position is None:
        return FleetDataLost(changelog.loss) if changelog.transactional_id in marks else None
    if topic is None:
        return None
    async with open_reader(kafka, topic, changelog.partition) as reader:
        cause = await why_lost(changelog.lane, position, reader)
    if cause is None:
        return None
    return SourceLost(changelog.lane, cause) if is_ingest(changelog.lane) else FleetDataLost(cause)


async def _last_position(kafka: Kafka, changelog: Changelog) -> LanePosition | None:
    async with open_reader(kafka, changelog.topic, changelog.partition) as reader:
        span = await reader.span()
        start, window, last = span.stop, _FIRST_WINDOW, None
        while last is None and start > span.start:
            stop, start = start, max(start - window, span.start)
            reader.seek(start)
            while records := await reader.fetch_toward(stop):
                last = next((r.value for r in reversed(records) if r.key == POSITION_KEY), last)
            window *= 8
    return msgpack.decode(last, type=LanePosition) if last else None
