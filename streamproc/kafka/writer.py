"""Writing messages in record batches, alone or in a transaction."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from time import monotonic

from aiokafka import AIOKafkaProducer, TopicPartition

from streamproc.config.kafka import Kafka
from streamproc.kafka.aiokafka_batches import (
    EncodedMessages,
    OutgoingMessage,
    record_batches,
    use_gzip,
    watch_throttling,
)
from streamproc.kafka.clients import close_client, kafka_call, new_producer
from streamproc.kafka.errors import KafkaTimeout
from streamproc.kafka.throttle import Throttle

_WRITE_SECONDS = 60
_RECORD_OVERHEAD_BYTES = 8

Partition = tuple[str, int]
"""A topic and a partition number."""

Messages = Iterable[OutgoingMessage] | EncodedMessages

OutputBatch = Mapping[Partition, Sequence[OutgoingMessage] | EncodedMessages]
"""The messages to write to each partition, in order."""

GrowingOutputBatch = defaultdict[Partition, list[OutgoingMessage]]


def new_output_batch() -> GrowingOutputBatch:
    return defaultdict(list)


def size_of(output: OutputBatch) -> int:
    """About how many bytes these messages take in record batches, before compression."""
    size = 0
    for messages in output.values():
        if isinstance(messages, EncodedMessages):
            size += sum(map(len, messages.bodies)) + _RECORD_OVERHEAD_BYTES * len(messages.bodies)
            continue
        for key, value, headers, _ in messages:
            size += _RECORD_OVERHEAD_BYTES + len(key or b"") + len(value or b"")
            size += sum(len(name) + len(text or b"") for name, text in headers)
    return size


class Writer:
    """Writes messages to chosen partitions. After a `KafkaFailure`, it must be replaced."""

    def __init__(self, producer: AIOKafkaProducer, seconds: float = _WRITE_SECONDS) -> None:
        """`seconds` is the most that one write or one transaction may take."""
        self._producer = producer
        self._seconds = seconds
        self._stored_bytes = 0
        self._throttle: Throttle | None = None

    def adapt_to(self, throttle: Throttle) -> None:
        """Keep `throttle` informed, and compress while it is active. Any consumer reads gzip."""
        self._throttle = throttle
        watch_throttling(self._producer, throttle.record_delay)
        use_gzip(self._producer, throttle.is_active)

    async def write(self, output: Mapping[Partition, Messages]) -> dict[Partition, int]:
        """Wait until every message is stored, and return each partition's next offset."""
        writes = [
            asyncio.create_task(self._write_to(topic, partition, messages))
            for (topic, partition), messages in output.items()
        ]
        try:
            async with self._deadline():
                return dict(zip(output, await asyncio.gather(*writes), strict=True))
        finally:
            for write in writes:
                write.cancel()  # the others, when one has failed

    async def commit(self, output: Mapping[Partition, Messages]) -> dict[Partition, int]:
        """Write in one transaction."""
        began, self._stored_bytes = monotonic(), 0
        try:
            async with self._transaction():
                # aiokafka would commit a transaction of which the broker had refused a part.
                ends = await self.write(output)
        except KafkaTimeout:
            self._record_transaction(1)
            raise
        self._record_transaction((monotonic() - began) / self._seconds)
        return ends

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
        async with self._deadline():
            await self._producer.begin_transaction()
            yield
            await self._producer.commit_transaction()

    @asynccontextmanager
    async def _deadline(self) -> AsyncIterator[None]:
        try:
            async with kafka_call(self._seconds):
                yield
        except KafkaTimeout:
            if self._throttle and self._throttle.is_active:
                raise KafkaTimeout(
                    f"a write took over {self._seconds:g} s, since a Kafka quota throttles it"
                ) from None
            raise

    def _record_transaction(self, share_of_timeout: float) -> None:
        if self._throttle:
            self._throttle.record_transaction(self._stored_bytes, share_of_timeout)

    async def _write_to(self, topic: str, partition: int, messages: Messages) -> int:
        end = 0
        for batch in record_batches(self._producer, messages):
            size = batch.size()  # once it is sent, this is its compressed size
            # One at a time, so that no batch is stored after one that was refused.
            delivery = await self._producer.send_batch(batch, topic, partition=partition)
            stored = await delivery
            end = stored.offset + batch.record_count()
            self._stored_bytes += size
            if self._throttle:
                use_gzip(self._producer, self._throttle.is_active)
        return end


@asynccontextmanager
async def open_writer(
    kafka: Kafka, transactional_id: str | None = None, throttle: Throttle | None = None
) -> AsyncIterator[Writer]:
    """Open a writer. With an id, this fences its last holder, and waits out their transaction."""
    producer = new_producer(kafka, transactional_id)
    try:
        async with kafka_call():
            await producer.start()
        seconds = kafka.transaction_timeout.ms / 1000 if transactional_id else _WRITE_SECONDS
        writer = Writer(producer, seconds)
        writer.adapt_to(throttle or Throttle())
        yield writer
    finally:
        await close_client(producer)
