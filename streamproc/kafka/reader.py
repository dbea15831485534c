"""Reading one partition's committed records."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from time import monotonic
from typing import cast

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from streamproc.config.kafka import Kafka
from streamproc.kafka.clients import close_client, kafka_call, new_consumer
from streamproc.kafka.errors import KafkaFailure, TopicError
from streamproc.model.digests import digest_of
from streamproc.model.records import Incoming
from streamproc.state.offsets import Fingerprint, LanePosition

_MOST_RECORDS = 10_000  # a fetch is 1 MB, but compressed it can hold any number

_MARKER_SECONDS = 0.05

_LANDMARK_SECONDS = 1  # between two checks, each of which costs a fetch


class Reader:
    """It has a consumer to itself, so it can wait or seek without holding back another."""

    def __init__(self, consumer: AIOKafkaConsumer, partition: TopicPartition) -> None:
        self._consumer = consumer
        self._partition = partition
        self.topic: str = partition.topic
        self.partition: int = partition.partition
        self.position = 0
        """The next offset. It also moves past transaction markers and aborted records."""
        self.behind = False
        """Whether the last read left records that are there to be read."""
        self.end: int | None = None
        """Where committed records ended, when that was last seen."""
        self._landmark: Fingerprint | None = None
        self._landmark_due = float("-inf")

    def here(self) -> LanePosition:
        """What to store with the records that were read, and to give `starting_offset` later."""
        return LanePosition(self.topic, self.position, self._landmark)

    async def span(self) -> range:
        """From the first offset that is kept to the one where committed records end."""
        async with kafka_call():
            start = await self._consumer.beginning_offsets([self._partition])
            end = await self._consumer.end_offsets([self._partition])
        self.end = end[self._partition]
        return range(start[self._partition], end[self._partition])

    async def offset_at(self, time_ms: int) -> int | None:
        """Of the first record that is stamped with this time or a later one."""
        async with kafka_call():
            found = await self._consumer.offsets_for_times({self._partition: time_ms})
        return at.offset if (at := found[self._partition]) else None

    def seek(self, offset: int) -> None:
        self._consumer.seek(self._partition, offset)
        self.position = offset

    async def read(self, wait_seconds: float) -> Sequence[Incoming]:
        """The next records, as soon as there are any.

        A recreated topic, or an offset that is gone, is a `KafkaFailure`. With a new reader,
        `starting_offset` then tells which it was.
        """
        return await self._vouched_for(await self._fetch(wait_seconds, _MOST_RECORDS))

    async def read_toward(self, end: int) -> Sequence[Incoming]:
        """The next records, or none once the position has reached `end`."""
        return await self._vouched_for(await self.fetch_toward(end))

    async def fetch_toward(self, end: int, most: int = _MOST_RECORDS) -> Sequence[Incoming]:
        """`read_toward`, without the check for a recreated topic."""
        async with kafka_call():
            while self.position < end:
                # aiokafka does not return for markers alone, so it is given little time.
                if records := await self._fetch(_MARKER_SECONDS, most):
                    return records
        return ()

    async def recognise(self, fingerprint: Fingerprint | None) -> bool:
        """Keep a landmark, unless another record stands in its place. It may have been deleted."""
        if fingerprint is not None:
            self._consumer.pause(self._partition)  # the peek would throw a prefetch away
            span = await self.span()
            if fingerprint.offset >= span.stop:
                return False
            if fingerprint.offset >= span.start:
                found = await self._peek(fingerprint.offset)
                if found and found.offset == fingerprint.offset and _landmark(found) != fingerprint:
                    return False
        self._landmark = fingerprint
        return True

    async def _vouched_for(self, records: Sequence[Incoming]) -> Sequence[Incoming]:
        if records and monotonic() >= self._landmark_due:
            # The old landmark vouches for the new one, so no check can be of a later topic.
            if not await self.recognise(self._landmark):
                raise KafkaFailure(f'the topic "{self.topic}" was recreated')
            self._landmark = _landmark(records[-1])
            self._landmark_due = monotonic() + _LANDMARK_SECONDS
        return records

    async def _peek(self, offset: int) -> Incoming | None:
        position, behind = self.position, self.behind
        self.seek(offset)
        found = await self.fetch_toward(offset + 1, most=1)
        self._consumer.pause(self._partition)
        self.seek(position)
        self.behind = behind
        return found[0] if found else None

    async def _fetch(self, wait_seconds: float, most: int) -> Sequence[Incoming]:
        consumer, partition = self._consumer, self._partition
        async with kafka_call():
            consumer.resume(partition)
            try:
                fetched = await consumer.getmany(timeout_ms=wait_seconds * 1000, max_records=most)
            except OffsetOutOfRangeError:
                place = f"{self.topic}:{self.partition}:{self.position}"
                raise KafkaFailure(f"Kafka no longer has the offset {place}") from None
            self.position = await consumer.position(partition)
        stable = consumer.last_stable_offset(partition) or 0
        self.behind, self.end = self.position < stable, max(stable, self.end or 0)
        if fetched and not self.behind:
            # A prefetch would return with the very next record, and leave the ones after it to
            # wait for a batch of their own.
            consumer.pause(partition)
        return cast(Sequence[Incoming], fetched.get(partition, ()))


def _landmark(record: Incoming) -> Fingerprint:
    return Fingerprint(record.offset, digest_of((record.timestamp, record.key, record.value)))


@asynccontextmanager
async def open_reader(
    kafka: Kafka, topic: str, partition: int, poll_seconds: int = 1
) -> AsyncIterator[Reader]:
    """Call `seek` before the first read."""
    consumer, assigned = new_consumer(kafka, poll_seconds), TopicPartition(topic, partition)
    try:
        async with kafka_call():
            consumer.assign([assigned])
            await consumer.start()
        consumer.seek(assigned, 0)
        consumer.pause(assigned)
        await asyncio.sleep(0)  # aiokafka cannot stop a consumer whose tasks have not begun
        yield Reader(consumer, assigned)
    finally:
        await close_client(consumer)


log = logging.getLogger(__name__)


async def starting_offset(kafka: Kafka, lane: str, position: LanePosition, reader: Reader) -> int:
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
    elif not await reader.recognise(position.fingerprint):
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


def has_fingerprint(span: range, offset: int) -> bool:
    return span.start <= offset <= span.stop
