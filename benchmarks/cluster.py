"""The broker, as the benchmark fills it and watches it."""

import asyncio
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, nullcontext
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

PARTITIONS = 8


class Message(NamedTuple):
    partition: int
    key: bytes | None
    value: bytes
    headers: tuple[tuple[str, bytes], ...] = ()


def new_name() -> str:
    return f"bench-{uuid.uuid4().hex[:8]}"


class Cluster:
    """Creates, fills and reads topics with aiokafka itself, not with the code being measured."""

    def __init__(self, brokers: str, admin: AIOKafkaAdminClient, watcher: AIOKafkaConsumer) -> None:
        self.brokers = brokers
        self._admin = admin
        self._watcher = watcher
        self._partitions: dict[str, int] = {}

    async def create(self, topic: str, partitions: int = PARTITIONS, **settings: str) -> str:
        settings = {name.replace("_", "."): value for name, value in settings.items()}
        await self._admin.create_topics([NewTopic(topic, partitions, 1, topic_configs=settings)])
        return topic

    async def topics(self, prefix: str) -> list[str]:
        return [topic for topic in await self._admin.list_topics() if topic.startswith(prefix)]

    async def delete(self, prefix: str) -> None:
        """Delete a run's topics, so that the next run does not pay for their compaction."""
        await self._admin.delete_topics(await self.topics(prefix))

    async def fill(
        self, topic: str, messages: Iterable[Message], *, at_once: bool = False, lz4: bool = False
    ) -> None:
        """Write messages: with `at_once` in one transaction, so that all appear together."""
        producer = AIOKafkaProducer(
            bootstrap_servers=self.brokers,
            max_batch_size=256 * 1024,
            compression_type="lz4" if lz4 else None,
            enable_idempotence=True,
            transactional_id=new_name() if at_once else None,
            transaction_timeout_ms=900_000,
        )
        async with producer, producer.transaction() if at_once else nullcontext():
            batches = defaultdict(producer.create_batch)

            async def send(partition: int) -> None:
                await (
                    await producer.send_batch(batches.pop(partition), topic, partition=partition)
                )

            for partition, key, value, headers in messages:
                fields = {"timestamp": None, "key": key, "value": value, "headers": [*headers]}
                while not batches[partition].append(**fields):
                    await send(partition)
            for partition in list(batches):
                await send(partition)

    async def written(self, topic: str) -> int:
        """The sum of a topic's end offsets, which count markers and open transactions too."""
        return sum((await self._watcher.end_offsets(await self._topic_partitions(topic))).values())

    @asynccontextmanager
    async def following(
        self, topic: str, on_record: Callable[[ConsumerRecord], None], *, from_end: bool = False
    ) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        """Yield a function that passes the next committed records to `on_record`."""
        consumer = AIOKafkaConsumer(
            bootstrap_servers=self.brokers,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
        )

        async def read() -> None:
            for records in (await consumer.getmany(timeout_ms=200)).values():
                for record in records:
                    on_record(record)

        async with consumer:
            consumer.assign(await self._topic_partitions(topic))
            if from_end:
                await consumer.seek_to_end()
            yield read

    async def _topic_partitions(self, topic: str) -> list[TopicPartition]:
        while not self._partitions.get(topic):
            (found,) = await self._admin.describe_topics([topic])
            self._partitions[topic] = len(found["partitions"])
        return [TopicPartition(topic, number) for number in range(self._partitions[topic])]


@asynccontextmanager
async def open_cluster(brokers: str) -> AsyncIterator[Cluster]:
    admin = AIOKafkaAdminClient(bootstrap_servers=brokers)
    await admin.start()
    try:
        async with AIOKafkaConsumer(bootstrap_servers=brokers) as watcher:
            await asyncio.sleep(0)  # aiokafka cannot stop a consumer whose tasks have not begun
            yield Cluster(brokers, admin, watcher)
    finally:
        await admin.close()
