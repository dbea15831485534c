"""Writing messages in record batches, alone or in a transaction."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaProducer, TopicPartition

from streamproc.config.kafka import Kafka
from streamproc.kafka.aiokafka_internals import OutgoingMessage, record_batches
from streamproc.kafka.clients import TRANSACTION_SECONDS, close_client, kafka_call, new_producer

Partition = tuple[str, int]
"""A topic and a partition number."""

OutputBatch = defaultdict[Partition, list[OutgoingMessage]]
"""The messages to write to each partition, in order."""


def new_output_batch() -> OutputBatch:
    return defaultdict(list)


class Writer:
    """Writes messages to chosen partitions. After a `KafkaFailure`, it must be replaced."""

    def __init__(self, producer: AIOKafkaProducer) -> None:
        self._producer = producer

    async def write(
        self, output: Mapping[Partition, Iterable[OutgoingMessage]]
    ) -> dict[Partition, int]:
        """Wait until every message is stored, and return each partition's next offset."""
        writes = [
            asyncio.create_task(self._write_to(topic, partition, messages))
            for (topic, partition), messages in output.items()
        ]
        try:
            async with kafka_call(TRANSACTION_SECONDS):
                return dict(zip(output, await asyncio.gather(*writes), strict=True))
        finally:
            for write in writes:
                write.cancel()  # the others, when one has failed

    async def commit(
        self, output: Mapping[Partition, Iterable[OutgoingMessage]]
    ) -> dict[Partition, int]:
        """Write in one transaction."""
        async with self._transaction():
            # aiokafka would commit a transaction of which the broker had refused a part.
            return await self.write(output)

    async def commit_offsets(
        self, group: str, offsets_and_metadata: Mapping[Partition, tuple[int, str]]
    ) -> None:
        """Commit a group's offsets. Unlike a consumer's commit, this works during a rebalance."""
        async with self._transaction():
            offsets = {TopicPartition(*at): value for at, value in offsets_and_metadata.items()}
            await self._producer.send_offsets_to_transaction(offsets, group)

    @asynccontextmanager
    async def _transaction(self) -> AsyncIterator[None]:
        """A transaction that fails is left open. The next writer with this id aborts it."""
        async with kafka_call(TRANSACTION_SECONDS):
            await self._producer.begin_transaction()
            yield
            await self._producer.commit_transaction()

    async def _write_to(
        self, topic: str, partition: int, messages: Iterable[OutgoingMessage]
    ) -> int:
        end = 0
        for batch in record_batches(self._producer, messages):
            # One at a time, so that no batch is stored after one that was refused.
            delivery = await self._producer.send_batch(batch, topic, partition=partition)
            stored = await delivery
            end = stored.offset + batch.record_count()
        return end


@asynccontextmanager
async def open_writer(kafka: Kafka, transactional_id: str | None = None) -> AsyncIterator[Writer]:
    """Open a writer. With an id, this fences its last holder, and waits out their transaction."""
    producer = new_producer(kafka, transactional_id)
    try:
        async with kafka_call():
            await producer.start()
        yield Writer(producer)
    finally:
        await close_client(producer)
