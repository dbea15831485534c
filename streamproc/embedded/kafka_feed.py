"""Reading a source's topics by plain fetches: no group, no transaction, positions in RocksDB."""

import asyncio
import logging
from collections.abc import Iterable
from functools import partial

from streamproc.aio import all_of, in_daemon_thread
from streamproc.config.settings import Config, Source
from streamproc.embedded.async_runtime import AsyncRuntime
from streamproc.embedded.runtime import Runtime
from streamproc.kafka.admin import Admin, open_admin
from streamproc.kafka.errors import KafkaFailure, TopicError
from streamproc.kafka.reader import Reader, has_fingerprint, open_reader, starting_offset
from streamproc.model.lanes import (
    ingest_lane,
    source_id_of,
)
from streamproc.runtime import venice_router
from streamproc.runtime.lane_status import LaneStatus
from streamproc.runtime.waits import Wait
from streamproc.stages.ingest.venice.signals import CaughtUp, Signal, Swap
from streamproc.state.offsets import LanePosition

log = logging.getLogger(__name__)

_LOOK_SECONDS = 2
_FETCH_SECONDS = 1
_PACE_SECONDS = 0.1  # each commit waits for the disk


async def read_kafka(config: Config, engine: AsyncRuntime, *, to_end: bool) -> None:
    """Read every source, to where its topic ends now or else for ever."""
    await all_of(_Feed(config, source, engine, to_end).run() for source in config.all_sources)


class _TopicChanged(Exception):
    """The source has another topic now, or more partitions."""


class _Feed:
    def __init__(self, config: Config, source: Source, engine: AsyncRuntime, to_end: bool) -> None:
        self._kafka = config.kafka
        self._source = source
        self._is_intake = source == config.intake
        self._engine = engine
        self._to_end = to_end
        self._wait = Wait(f'The source "{source.id}"', logging.WARNING)
        self._topic = source.topic

    async def run(self) -> None:
        while True:
            try:
                async with open_admin(self._kafka) as admin:
                    return await self._read_current(admin)
            except _TopicChanged:
                pass
            except KafkaFailure as failure:
                if self._to_end:
                    raise
                self._wait.report(f"Kafka at {self._kafka.brokers}", f": {failure}")
                for lane in self._own_lanes():
                    self._engine.lanes[lane].enter("waiting", f"Kafka: {failure}")
                await asyncio.sleep(_LOOK_SECONDS)

    def _own_lanes(self) -> list[str]:
        return [lane for lane in self._engine.lanes if source_id_of(lane) == self._source.id]

    async def _read_current(self, admin: Admin) -> None:
        topic, count = await self._current(admin)
        for lane in self._own_lanes():
            del self._engine.lanes[lane]  # the topic may have fewer partitions now
        if count and self._source.envelope == "venice":
            await self._leave_other_topics(admin, topic, count)
        jobs = [self._read(topic, partition, to_end=self._to_end) for partition in range(count)]
        await all_of(jobs if self._to_end else [*jobs, self._watch(admin, topic, count)])

    async def _watch(self, admin: Admin, topic: str, count: int) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if await self._current(admin) != (topic, count):
                raise _TopicChanged

    async def _current(self, admin: Admin) -> tuple[str, int]:
        """The topic to read and its partitions, of which a missing one has none."""
        source, lacking = self._source, None
        if source.store:
            try:
                version = await in_daemon_thread(partial(venice_router.current_version, source))
                self._topic = source.topic_of_version(version) if version else self._topic
            except venice_router.RouterError as error:
                lacking = f"the router ({error})"
                positions = await self._positions()
                self._topic = self._topic or next((p.topic for p in positions.values()), "")
        topic = self._topic
        count = (await admin.partition_counts([topic])).get(topic, 0) if topic else 0
        if not (count or lacking or self._is_intake):
            lacking = f'the topic "{topic or source.topic_pattern}", which does not exist'
        if not lacking:
            self._wait.end()
        elif self._to_end:
            raise TopicError(f'the source "{source.id}" needs {lacking}')
        else:
            self._wait.report(lacking)
        return topic, count

    async def _leave_other_topics(self, admin: Admin, topic: str, count: int) -> None:
        """Every partition of the old version is read to its end before any swaps."""
        positions = await self._positions()
        leaving = {n: position for n, position in positions.items() if position.topic != topic}
        counts = await admin.partition_counts({position.topic for position in leaving.values()})
        because = None
        for partition, position in leaving.items():
            if (before := counts.get(position.topic)) is None:
                because = f'"{position.topic}" was deleted'
            elif partition < before and not await self._drain(partition, position):
                because = f'"{position.topic}" lost records that were not read'
            elif before != count:
                because = because or f"the partition count changed from {before} to {count}"
        if leaving:
            await self._signal(Swap(topic, because), leaving, LanePosition(topic, None))
            log.info('The source "%s" swapped to "%s".', self._source.id, topic)
        await self._signal(CaughtUp(has_partition=False), [n for n in positions if n >= count])

    async def _drain(self, partition: int, position: LanePosition) -> bool:
        async with open_reader(self._kafka, position.topic, partition) as reader:
            if not has_fingerprint(await reader.span(), position.offset or 0):
                return False
        await self._read(position.topic, partition, to_end=True)
        return True

    async def _read(self, topic: str, partition: int, *, to_end: bool) -> None:
        lane = ingest_lane(self._source.id, partition)
        position = (await self._positions()).get(partition) or LanePosition("", None)
        async with open_reader(self._kafka, topic, partition) as reader:
            reader.seek(await starting_offset(self._kafka, lane, position, reader))
            end = (await reader.span()).stop
            self._engine.lanes[lane] = LaneStatus("owner", "running")
            while True:
                position = await self._commit_next(reader, lane, position, end)
                if reader.position >= end:
                    break
            await self._signal(CaughtUp(), [partition])
            while not to_end:
                before = position
                position = await self._commit_next(reader, lane, position, None)
                if position != before and not reader.behind:
                    await self._signal(CaughtUp(), [partition])
                    await asyncio.sleep(_PACE_SECONDS)

    async def _commit_next(
        self, reader: Reader, lane: str, position: LanePosition, end: int | None
    ) -> LanePosition:
        records = await (reader.read(_FETCH_SECONDS) if end is None else reader.read_toward(end))
        status = self._engine.lanes[lane]
        status.take(records)
        if (reached := reader.here()) != position:
            await self._engine.call(lambda run: run.process(records, {lane: reached}), status)
        status.reach(reader.topic, reader.position, reader.end, records)
        return reached

    async def _signal(
        self, signal: Signal, partitions: Iterable[int], position: LanePosition | None = None
    ) -> None:
        lanes = [ingest_lane(self._source.id, partition) for partition in partitions]
        if lanes and self._source.envelope == "venice":
            positions = dict.fromkeys(lanes, position) if position else {}
            await self._engine.call(lambda runtime: runtime.signal(signal, lanes, positions))

    async def _positions(self) -> dict[int, LanePosition]:
        """Read on the engine's thread, and so after any commit that is still in hand."""
        return await self._engine.call(partial(Runtime.positions, source=self._source))
