"""Looking at topics, and creating them."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from streamproc.config.kafka import Kafka
from streamproc.kafka.aiokafka_internals import describe_without_creating
from streamproc.kafka.clients import KafkaFailure, kafka_call, new_admin

_MOST_REPLICAS = 3

# Each slice of a record has the record's key, so compaction would keep only the last.
UNCOMPACTED = {"cleanup.policy": "delete"}


class TopicError(Exception):
    """A topic is missing or unfit, and trying again will not help. The message says why."""


class Admin:
    def __init__(self, client: AIOKafkaAdminClient) -> None:
        self._client = client

    async def partition_counts(self, topics: Collection[str]) -> dict[str, int]:
        """Of those topics that exist."""
        async with kafka_call():
            described = await describe_without_creating(self._client, list(topics))
        for topic in described["topics"]:
            if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
                raise TopicError(f'Kafka does not let this client see the topic "{topic["topic"]}"')
        return {t["topic"]: len(t["partitions"]) for t in described["topics"] if t["partitions"]}

    async def settings(self, topic: str) -> dict[str, str]:
        """Empty where this client may not see them."""
        async with kafka_call():
            resource = ConfigResource(ConfigResourceType.TOPIC, topic)
            (response,) = await self._client.describe_configs([resource])
        (described,) = response.resources
        return {name: value for name, value, *_ in described[-1]}

    async def offset_notes(self, group: str, topic: str) -> dict[int, str]:
        """The metadata of a group's offsets in one topic, by partition."""
        async with kafka_call():
            offsets = await self._client.list_consumer_group_offsets(group)
        return {at.partition: offsets[at].metadata for at in offsets if at.topic == topic}

    async def ensure(self, topic: str, partitions: int, settings: Mapping[str, str]) -> int:
        """Create a topic unless it exists, and give the number of partitions that it has."""
        if count := (await self.partition_counts([topic])).get(topic):
            return count
        async with kafka_call():
            brokers = (await describe_without_creating(self._client, []))["brokers"]
            replicas = min(_MOST_REPLICAS, len(brokers))
            response = await self._client.create_topics(
                [NewTopic(topic, partitions, replicas, topic_configs=dict(settings))]
            )
        ((_, code, message),) = response.topic_errors
        if code and code != errors.TopicAlreadyExistsError.errno:  # another worker was first
            failure = KafkaFailure if errors.for_code(code).retriable else TopicError
            raise failure(f'cannot create the topic "{topic}": {message}')
        async with kafka_call():
            while not (count := (await self.partition_counts([topic])).get(topic)):
                await asyncio.sleep(0.05)  # brokers learn of a topic a moment after it is made
        return count

    async def grow(self, topic: str, partitions: int) -> None:
        async with kafka_call():
            try:
                await self._client.create_partitions({topic: NewPartitions(partitions)})
            except errors.InvalidPartitionsError:
                pass  # another worker was first
            except errors.TopicAuthorizationFailedError:
                raise TopicError(
                    f'the topic "{topic}" needs {partitions} partitions, and Kafka does not let '
                    f"this client add them; run: kafka-topics.sh --alter --topic {topic} "
                    f"--partitions {partitions}"
                ) from None


@asynccontextmanager
async def open_admin(kafka: Kafka) -> AsyncIterator[Admin]:
    client = new_admin(kafka)
    try:
        async with kafka_call():
            await client.start()
        yield Admin(client)
    finally:
        await client.close()
