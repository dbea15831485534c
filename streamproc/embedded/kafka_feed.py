"""Reads the sources' topics into the embedded runtime, with no consumer group or transaction.

Each lane's position is a row of its state, committed in the same write as the batch before it. So
after a crash, reading resumes at the first record whose changes were not committed.
"""

import asyncio
import logging
from collections.abc import Iterable
from functools import partial

from streamproc import native
from streamproc.aio import all_of, in_daemon_thread
from streamproc.config.settings import Config, Source
from streamproc.embedded.async_runtime import AsyncRuntime
from streamproc.embedded.runtime import Runtime
from streamproc.kafka.admin import Admin, open_admin
from streamproc.kafka.ends import partition_ends
from streamproc.kafka.errors import KafkaFailure, TopicError
from streamproc.kafka.reader import PartitionReader, can_continue_at, open_reader
from streamproc.kafka.resume import starting_offset
from streamproc.model.lanes import ingest_lane, source_id_of
from streamproc.runtime import venice_router
from streamproc.runtime.lane_status import LaneStatus
from streamproc.runtime.venice_swap import OldTopic, RollbackDelay, decide_swap, why_missing
from streamproc.runtime.waits import Wait
from streamproc.stages.ingest.venice.signals import CaughtUp, Signal
from streamproc.state.offsets import LanePosition

log = logging.getLogger(__name__)

_POLL_SECONDS = 2  # between two checks of a source's topic, or two tries to reach Kafka
_FETCH_SECONDS = 1
_MIN_COMMIT_INTERVAL_SECONDS = 0.1  # each commit waits for the disk


async def read_kafka(config: Config, runtime: AsyncRuntime, *, to_end: bool) -> None:
    """Read every source: with `to_end` to where its topic ends now, and otherwise for ever.

    With `to_end`, a Kafka failure or a missing topic is an error. Otherwise it is waited out.
    """
    if config.forwards_records:
        log.info("This process %s.", native.describe())
    readers = [_SourceReader(config, each, runtime, to_end=to_end) for each in config.all_sources]
    await all_of(reader.run() for reader in readers)


class _TopicChanged(Exception):
    """The source has another topic now, or more partitions."""


class _SourceReader:
    """Reads all partitions of one source, and starts again whenever its topic changes."""

    def __init__(
        self, config: Config, source: Source, runtime: AsyncRuntime, *, to_end: bool
    ) -> None:
        self._kafka = config.kafka
        self._source = source
        self._is_intake = source == config.intake
        self._runtime = runtime
        self._to_end = to_end
        self._wait = Wait(f'The source "{source.id}"', logging.WARNING)
        self._topic = source.topic  # for a Venice store, empty until a version is known
        self._rollback = RollbackDelay(source)

    def _reset_lanes(self, partitions: int) -> None:
        """Report lanes that have not begun to read, so that none looks caught up meanwhile."""
        for lane in self._own_lanes():
            del self._runtime.lanes[lane]  # the topic may have fewer partitions now
        for partition in range(partitions):
            lane = ingest_lane(self._source.id, partition)
            self._runtime.lanes[lane] = LaneStatus("owner", "waiting", "Kafka")

    async def run(self) -> None:
        self._reset_lanes(1)
        while True:
            try:
                async with open_admin(self._kafka) as admin:
                    return await self._read_current_topic(admin)
            except _TopicChanged:
                pass
            except KafkaFailure as failure:
                if self._to_end:
                    raise
                self._wait.report(f"Kafka at {self._kafka.brokers}", f": {failure}")
                for lane in self._own_lanes():
                    self._runtime.lanes[lane].enter("waiting", f"Kafka: {failure}")
                await asyncio.sleep(_POLL_SECONDS)

    def _own_lanes(self) -> list[str]:
        return [lane for lane in self._runtime.lanes if source_id_of(lane) == self._source.id]

    async def _read_current_topic(self, admin: Admin) -> None:
        topic, partitions = await self._current_topic(admin)
        self._reset_lanes(partitions)
        if partitions and self._source.envelope == "venice":
            await self._swap_to(admin, topic, partitions)
        tasks = [self._read_partition(topic, n, to_end=self._to_end) for n in range(partitions)]
        if not self._to_end:
            tasks.append(self._watch_topic(admin, topic, partitions))
        await all_of(tasks)

    async def _watch_topic(self, admin: Admin, topic: str, partitions: int) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if await self._current_topic(admin) != (topic, partitions):
                raise _TopicChanged

    async def _current_topic(self, admin: Admin) -> tuple[str, int]:
        """The topic to read and its partition count, which is 0 if it does not exist."""
        source = self._source
        missing = None
        if source.store:
            try:
                missing = await self._follow_router()
                while missing and self._to_end:
                    self._wait.report(missing)
                    await asyncio.sleep(_POLL_SECONDS)
                    missing = await self._follow_router()
            except venice_router.RouterError as error:
                missing = f"the router ({error})"
            if missing:  # keep to the last known topic, even one of an earlier run
                positions = await self._positions()
                self._topic = self._topic or next((p.topic for p in positions.values()), "")

        topic = self._topic
        partitions = (await admin.partition_counts([topic])).get(topic, 0) if topic else 0
        if not (partitions or missing or self._is_intake):
            missing = f'the topic "{topic or source.topic_pattern}", which does not exist'
            missing += why_missing(source)
        if not missing:
            self._wait.end()
        elif self._to_end:
            raise TopicError(f'the source "{source.id}" needs {missing}')
        else:
            self._wait.report(missing)
        return topic, partitions

    async def _follow_router(self) -> str | None:
        """Take the topic that the router names, or else return what that waits for."""
        version = await in_daemon_thread(partial(venice_router.current_version, self._source))
        if not version:
            return None
        self._rollback.note(version)
        topic = self._source.topic_of_version(version)
        if topic != self._topic:
            known = [self._topic, *(each.topic for each in (await self._positions()).values())]
            if doubt := self._rollback.doubt(known):
                return doubt
        self._topic = topic
        return None

    async def _swap_to(self, admin: Admin, topic: str, partitions: int) -> None:
        """Move the lanes that are at another version of a Venice store to this topic.

        A key can change partition between versions. So every old partition is read to its end
        first, and then all the lanes swap in one commit.
        """
        positions = await self._positions()
        leaving = {n: position for n, position in positions.items() if position.topic != topic}
        old_counts = await admin.partition_counts({position.topic for position in leaving.values()})
        old_topics = []
        for partition, position in leaving.items():
            old_count = old_counts.get(position.topic)
            lost_records = False
            if old_count is not None and partition < old_count:
                lost_records = not await self._drain(partition, position)
            old_topics.append(OldTopic(position.topic, old_count, lost_records))
        if leaving:
            swap = decide_swap(old_topics, topic, partitions)
            await self._signal(swap, leaving, LanePosition(topic, None))
            log.info('The source "%s" swapped to "%s".', self._source.id, topic)
        await self._signal(CaughtUp(has_partition=False), [n for n in positions if n >= partitions])

    async def _drain(self, partition: int, position: LanePosition) -> bool:
        """Read an old partition to its end. False if Kafka no longer has the lane's offset."""
        async with open_reader(self._kafka, position.topic, partition) as reader:
            if not can_continue_at(await reader.span(), position.offset or 0):
                return False
        await self._read_partition(position.topic, partition, to_end=True)
        return True

    async def _read_partition(self, topic: str, partition: int, *, to_end: bool) -> None:
        lane = ingest_lane(self._source.id, partition)
        position = (await self._positions()).get(partition) or LanePosition("", None)
        forwards = self._source.payload == "records"
        async with open_reader(self._kafka, topic, partition, forwards=forwards) as reader:
            reader.seek(await starting_offset(self._kafka, lane, position, reader))
            end = (await reader.span()).stop
            self._runtime.lanes[lane] = LaneStatus("owner", "running")
            # At least once, so that even an empty partition stores a position.
            position = await self._commit_next(reader, lane, position, end)
            while reader.position < end:
                position = await self._commit_next(reader, lane, position, end)
            await self._signal(CaughtUp(), [partition])
            if self._to_end:
                await self._warn_of_open_transaction(reader)

            while not to_end:
                before = position
                position = await self._commit_next(reader, lane, position, end=None)
                if position != before and not reader.behind:
                    await self._signal(CaughtUp(), [partition])
                    await asyncio.sleep(_MIN_COMMIT_INTERVAL_SECONDS)

    async def _warn_of_open_transaction(self, reader: PartitionReader) -> None:
        at = (reader.topic, reader.partition)
        written = (await partition_ends(self._kafka, [at]))[at]
        if (stable := (await reader.span()).stop) < written:
            log.warning("An open transaction hides the records from %s:%d:%d on.", *at, stable)

    async def _commit_next(
        self, reader: PartitionReader, lane: str, position: LanePosition, end: int | None
    ) -> LanePosition:
        """Fetch once, commit if that moved the reader, and return the new position."""
        records = await (reader.read(_FETCH_SECONDS) if end is None else reader.read_toward(end))
        status = self._runtime.lanes[lane]
        status.record_fetch(records)
        reached = reader.here()
        if reached != position:
            await self._runtime.call(
                lambda run: run.process_fetched(records, lane, reached), status
            )
        status.record_commit(
            reader.topic, reader.position, reader.end, records, is_end_current=reader.was_answered
        )
        status.record_open_transaction(lane, reader.hidden)
        return reached

    async def _signal(
        self, signal: Signal, partitions: Iterable[int], position: LanePosition | None = None
    ) -> None:
        """Commit a signal, and any new position, for these partitions. Only for a Venice source."""
        lanes = [ingest_lane(self._source.id, partition) for partition in partitions]
        if lanes and self._source.envelope == "venice":
            positions = dict.fromkeys(lanes, position) if position else {}
            await self._runtime.call(lambda run: run.signal(signal, lanes, positions))

    async def _positions(self) -> dict[int, LanePosition]:
        """Read on the runtime's thread, and so after any commit that is still in progress."""
        return await self._runtime.call(partial(Runtime.positions, source=self._source))
