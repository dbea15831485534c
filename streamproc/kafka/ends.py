"""Where partitions end at this moment."""

from collections.abc import Collection

from aiokafka import TopicPartition

from streamproc.config.kafka import Kafka
from streamproc.kafka.admin import open_admin
from streamproc.kafka.clients import close_client, kafka_call, new_offset_client

Partition = tuple[str, int]

_PATIENCE_SECONDS = 10


async def partition_ends(kafka: Kafka, partitions: Collection[Partition]) -> dict[Partition, int]:
    """The offset after each one's last record, or 0 if there is no such partition.

    Open transactions count, since one is visible only a moment after its commit is acknowledged.
    """
    async with kafka_call(_PATIENCE_SECONDS), open_admin(kafka) as admin:
        counts = await admin.partition_counts({topic for topic, _ in partitions})
    existing = [TopicPartition(topic, n) for topic, n in partitions if n < counts.get(topic, 0)]
    client = new_offset_client(kafka)
    try:
        async with kafka_call(_PATIENCE_SECONDS):
            await client.start()
            ends = await client.end_offsets(existing) if existing else {}
    finally:
        await close_client(client)
    return {each: ends.get(TopicPartition(*each), 0) for each in partitions}
