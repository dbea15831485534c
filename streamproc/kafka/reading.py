"""Reading one partition's committed records."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import cast

from aiokafka import AIOKafkaConsumer, TopicPartition

from streamproc.config.kafka import Kafka
from streamproc.kafka.clients import close_client, kafka_call, new_consumer
from streamproc.model.records import Incoming

_MOST_RECORDS = 10_000  # a fetch is 1 MB, but compressed it can hold any number
_MARKER_SECONDS = 0.05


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

    async def span(self) -> range:
        """From the first offset that is kept to the one where committed records end."""
        async with kafka_call():
            start = await self._consumer.beginning_offsets([self._partition])
            end = await self._consumer.end_offsets([self._partition])
        return range(start[self._partition], end[self._partition])

    def seek(self, offset: int) -> None:
        self._consumer.seek(self._partition, offset)
        self.position = offset

    async def read(self, wait_seconds: float) -> Sequence[Incoming]:
        """The next records, as soon as there are any."""
        consumer, partition = self._consumer, self._partition
        async with kafka_call():
            consumer.resume(partition)
            fetched = await consumer.getmany(
                timeout_ms=wait_seconds * 1000, max_records=_MOST_RECORDS
            )
            self.position = await consumer.position(partition)
        self.behind = self.position < (consumer.last_stable_offset(partition) or 0)
        if fetched and not self.behind:
            # A prefetch would return with the very next record, and leave the ones after it to
            # wait for a batch of their own.
            consumer.pause(partition)
        return cast(Sequence[Incoming], fetched.get(partition, ()))

    async def read_toward(self, end: int) -> Sequence[Incoming]:
        """The next records, or none once the position has reached `end`."""
        async with kafka_call():
            while self.position < end:
                # aiokafka does not return for markers alone, so it is given little time.
                if records := await self.read(_MARKER_SECONDS):
                    return records
        return ()


@asynccontextmanager
async def open_reader(kafka: Kafka, topic: str, partition: int) -> AsyncIterator[Reader]:
    """Call `seek` before the first read."""
    consumer, assigned = new_consumer(kafka), TopicPartition(topic, partition)
    try:
        async with kafka_call():
            consumer.assign([assigned])
            await consumer.start()
        consumer.seek(assigned, 0)
        consumer.pause(assigned)
        yield Reader(consumer, assigned)
    finally:
        await close_client(consumer)
