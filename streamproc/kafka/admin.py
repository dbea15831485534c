"""Looking at topics and at this client's rights, and creating topics."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from msgspec import Struct

from streamproc.config.kafka import Kafka
from streamproc.kafka import aiokafka_requests as requests
from streamproc.kafka.aiokafka_internals import describe_without_creating
from streamproc.kafka.clients import kafka_call, new_admin
from streamproc.kafka.connection import connector
from streamproc.kafka.errors import KafkaFailure, LoginFailure, TopicError
from streamproc.kafka.shell_commands import create_command, grant_command
from streamproc.kafka.topic_specs import Acl, TopicSpec

_OPERATION_BITS = {"Read": 3, "Write": 4, "DescribeConfigs": 10}


class Found(Struct, frozen=True):
    """What this client learns of a topic. One that is missing or hidden has no partitions."""

    partitions: int
    replicas: int
    hidden: bool
    denied: frozenset[str]
    """Empty also where the broker does not tell."""


class Admin:
    def __init__(self, client: AIOKafkaAdminClient, kafka: Kafka) -> None:
        self._client = client
        self._kafka = kafka

    async def partition_counts(self, topics: Collection[str]) -> dict[str, int]:
        """Of those topics that exist."""
        async with kafka_call():
            described = await describe_without_creating(self._client, list(topics))
        for topic in described["topics"]:
            if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
                raise TopicError(lacking(self._kafka, Acl("topic", topic["topic"], ("Read",))))
        return {t["topic"]: len(t["partitions"]) for t in described["topics"] if t["partitions"]}

    async def describe(self, topics: Collection[str]) -> dict[str, Found]:
        async with kafka_call():
            described = await requests.describe_with_rights(self._client, list(topics))
        return {topic["topic"]: _found(topic) for topic in described["topics"]}

    async def visible_topics(self) -> list[str]:
        async with kafka_call():
            return list(await self._client.list_topics())

    async def broker_count(self) -> int:
        async with kafka_call():
            return len((await describe_without_creating(self._client, []))["brokers"])

    async def settings(self, topic: str) -> dict[str, str]:
        """Empty where this client may not see them."""
        async with kafka_call():
            resource = ConfigResource(ConfigResourceType.TOPIC, topic)
            (response,) = await self._client.describe_configs([resource])
        (described,) = response.resources
        return {name: value for name, value, *_ in described[-1] if value is not None}

    async def offset_notes(self, group: str, topic: str) -> dict[int, str]:
        """The metadata of a group's offsets in one topic, by partition."""
        async with kafka_call():
            offsets = await self._client.list_consumer_group_offsets(group)
        return {at.partition: offsets[at].metadata for at in offsets if at.topic == topic}

    async def group_members(self, group: str) -> list[str]:
        """Each as its id and its host."""
        async with kafka_call():
            while True:
                try:
                    (response,) = await self._client.describe_consumer_groups([group])
                    (described,) = response.to_object()["groups"]
                    if code := described["error_code"]:
                        raise errors.for_code(code)(group)
                    break
                except errors.KafkaError as error:
                    if not error.retriable:
                        raise
                    await asyncio.sleep(0.1)  # a new cluster has no coordinator yet
        members = described["members"]
        return sorted(f"{m['member_id']} at {m['client_host'].lstrip('/')}" for m in members)

    async def why_no_transactions(self, transactional_id: str) -> str | None:
        """Event Hubs has been seen both to leave out the requests and to refuse the coordinator."""
        async with kafka_call():
            try:
                reply = await requests.find_transaction_coordinator(self._client, transactional_id)
                error = errors.for_code(reply.error_code)
                denied = error is errors.TransactionalIdAuthorizationFailed
                if reply.error_code and not (error.retriable or denied):
                    return str(reply.error_message or error.__name__).rstrip(".")
                await requests.try_joining_transaction(self._client, transactional_id, "none")
            except errors.IncompatibleBrokerVersion:
                return "it does not offer their requests"
        return None

    async def denied_in_transaction(self, transactional_id: str, group: str) -> str | None:
        """Which resource this client may not use. A denied id hides whether the group is."""
        async with kafka_call():
            code = await requests.try_joining_transaction(self._client, transactional_id, group)
        return {
            errors.TransactionalIdAuthorizationFailed.errno: "transactional-id",
            errors.GroupAuthorizationFailedError.errno: "group",
        }.get(code)

    async def sees_group(self, group: str) -> bool:
        try:
            async with kafka_call():
                await self._client.find_coordinator(group)
        except KafkaFailure as failure:
            if isinstance(failure.__cause__, errors.GroupAuthorizationFailedError):
                return False
            if not isinstance(failure.__cause__, errors.CoordinatorNotAvailableError):
                raise
        return True

    async def create(self, topic: TopicSpec) -> Found:
        """Gives the topic as it then is, since another worker may have been first."""
        name = topic.name
        async with kafka_call():
            response = await self._client.create_topics(
                [NewTopic(name, topic.partitions, topic.replicas, topic_configs=topic.settings)]
            )
        ((_, code, message),) = response.topic_errors
        error = errors.for_code(code)
        if error.retriable:
            raise KafkaFailure(f'cannot create the topic "{name}": {message}')
        if code and error is not errors.TopicAlreadyExistsError:
            denied = error is errors.TopicAuthorizationFailedError
            cause = "does not let this client create it" if denied else f"refuses it ({message})"
            raise TopicError(
                f'the topic "{name}" is missing, and Kafka {cause}; run: '
                f"{create_command(self._kafka, topic)}"
            )
        async with kafka_call():
            while not ((found := (await self.describe([name]))[name]).partitions or found.hidden):
                await asyncio.sleep(0.05)  # brokers learn of a topic a moment after it is made
        return found

    async def delete_before(self, topic: str, offsets: dict[int, int]) -> bool:
        """Delete each partition's records before an offset. False where this client may not."""
        before = {TopicPartition(topic, n): RecordsToDelete(at) for n, at in offsets.items()}
        async with kafka_call():
            try:
                await self._client.delete_records(before)
            except (errors.TopicAuthorizationFailedError, errors.PolicyViolationError):
                return False
        return True

    async def grow(self, topic: str, partitions: int) -> bool:
        """False where this client may not."""
        if (await self.partition_counts([topic])).get(topic, 0) >= partitions:
            return True
        async with kafka_call():
            try:
                await self._client.create_partitions({topic: NewPartitions(partitions)})
            except errors.InvalidPartitionsError:
                pass  # another worker was first
            except (errors.TopicAuthorizationFailedError, errors.PolicyViolationError):
                return False
        return True


def lacking(kafka: Kafka, right: Acl) -> str:
    """Names a right that this client lacks, and the command that grants it."""
    resource = right.resource.replace("-", " ")
    what = f"{resource}s that begin with" if right.prefixed else resource
    return (
        f'this client lacks {" and ".join(right.operations)} on the {what} "{right.name}"; '
        f"run: {grant_command(kafka, right)}"
    )


def _found(topic: dict[str, Any]) -> Found:
    hidden = topic["error_code"] == errors.TopicAuthorizationFailedError.errno
    allowed = topic.get("operations", 0)
    told = bool(topic["partitions"]) and allowed > 0
    return Found(
        len(topic["partitions"]),
        min((len(partition["replicas"]) for partition in topic["partitions"]), default=0),
        hidden,
        frozenset(
            operation
            for operation, bit in _OPERATION_BITS.items()
            if hidden or (told and not allowed >> bit & 1)
        ),
    )


@asynccontextmanager
async def open_admin(kafka: Kafka) -> AsyncIterator[Admin]:
    """Raises TopicError for credentials that have never worked, so that nobody waits on them."""
    client, connecting = new_admin(kafka), connector(kafka.tls, kafka.sasl)
    try:
        try:
            async with kafka_call():
                await client.start()
        except LoginFailure as failure:
            if connecting.has_connected:
                raise
            raise TopicError(str(failure)) from None
        except KafkaFailure as failure:
            if connecting.hint and isinstance(failure.__cause__, errors.KafkaConnectionError):
                raise KafkaFailure(connecting.hint) from None
            raise
        yield Admin(client, kafka)
    finally:
        await client.close()
