"""Describing, creating and changing topics, and finding out this client's rights."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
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
from streamproc.model.errors import name_in_words

_OPERATION_BITS = {"Read": 3, "Write": 4, "DescribeConfigs": 10}
"""The bit of each operation in a topic's authorized operations."""
_CONTROLLER_SECONDS = 10


class TopicInfo(Struct, frozen=True):
    """What this client can learn of a topic. One that is missing or hidden has no partitions."""

    partitions: int
    replicas: int
    hidden: bool
    """This client may not describe it, so it cannot tell whether it exists."""
    denied: frozenset[str]
    """The operations that this client may not do. Also empty if the broker does not tell."""


class Admin:
    """Administers topics and groups. Each call has a deadline, and raises our own errors."""

    def __init__(self, client: AIOKafkaAdminClient, kafka: Kafka) -> None:
        self._client = client
        self._kafka = kafka

    async def partition_counts(self, topics: Collection[str]) -> dict[str, int]:
        """The partition count of each of these topics that exists."""
        async with kafka_call():
            described = await describe_without_creating(self._client, list(topics))
        for topic in described["topics"]:
            if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
                raise TopicError(
                    missing_acl_message(self._kafka, Acl("topic", topic["topic"], ("Read",)))
                )
        existing = [topic for topic in described["topics"] if topic["partitions"]]
        return {topic["topic"]: len(topic["partitions"]) for topic in existing}

    async def describe(self, topics: Collection[str]) -> dict[str, TopicInfo]:
        async with kafka_call():
            described = await requests.describe_with_rights(self._client, list(topics))
        return {topic["topic"]: _topic_info(topic) for topic in described["topics"]}

    async def visible_topics(self) -> list[str]:
        async with kafka_call():
            return list(await self._client.list_topics())

    async def broker_count(self) -> int:
        async with kafka_call():
            return len((await describe_without_creating(self._client, []))["brokers"])

    async def is_fully_replicated(self, topics: Collection[str]) -> bool:
        """Whether each partition of these topics has a leader, and all its replicas in sync."""
        async with kafka_call():
            described = await describe_without_creating(self._client, list(topics))
        return all(
            each["leader"] >= 0 and len(each["isr"]) == len(each["replicas"])
            for topic in described["topics"]
            for each in topic["partitions"]
        )

    async def require_controller(self, topic: str) -> None:
        """Fail if the cluster has no controller. Its brokers then report dead replicas in sync.

        A refusal is an answer too, so this needs no right.
        """
        async with kafka_call(_CONTROLLER_SECONDS):
            timeout_ms = _CONTROLLER_SECONDS * 1000
            code = await requests.try_creating_topic(self._client, topic, timeout_ms)
        if code == errors.RequestTimedOutError.errno:
            raise KafkaFailure("the cluster's controller does not answer")

    async def settings(self, topic: str) -> dict[str, str]:
        """A topic's configuration. Empty if this client may not see it."""
        async with kafka_call():
            resource = ConfigResource(ConfigResourceType.TOPIC, topic)
            (response,) = await self._client.describe_configs([resource])
        (described,) = response.resources
        return {name: value for name, value, *_ in described[-1] if value is not None}

    async def offset_metadata(self, group: str, topic: str) -> dict[int, str]:
        """The metadata of a group's committed offsets in one topic, by partition."""
        async with kafka_call():
            offsets = await self._client.list_consumer_group_offsets(group)
        return {at.partition: offsets[at].metadata for at in offsets if at.topic == topic}

    async def all_offset_metadata(self, group: str) -> set[str]:
        """The metadata of a group's committed offsets, in whichever topic."""
        await self.group_members(group)  # which waits until the group has a coordinator
        async with kafka_call():
            offsets = await self._client.list_consumer_group_offsets(group)
        return {offset.metadata for offset in offsets.values() if offset.metadata}

    async def group_members(self, group: str) -> list[str]:
        """Each member of a consumer group, as "ID at HOST"."""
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
        return sorted(
            f"{each['member_id']} at {each['client_host'].lstrip('/')}" for each in members
        )

    async def why_no_transactions(self, transactional_id: str) -> str | None:
        """Why the cluster has no transactions, or None if it has them.

        Event Hubs has been seen both to leave out the requests and to refuse the coordinator.
        """
        async with kafka_call():
            try:
                reply = await requests.find_transaction_coordinator(self._client, transactional_id)
                error = errors.for_code(reply.error_code)
                denied = error is errors.TransactionalIdAuthorizationFailed
                if reply.error_code and not (error.retriable or denied):
                    return str(reply.error_message or name_in_words(error)).rstrip(".")
                await requests.try_joining_transaction(self._client, transactional_id, "none")
            except errors.IncompatibleBrokerVersion:
                return "it does not offer their requests"
        return None

    async def refuses_transaction_timeout(self, unused_id: str) -> bool:
        """Whether ours is too long. To read the brokers' limit would need a cluster right."""
        timeout_ms = self._kafka.transaction_timeout.ms
        async with kafka_call():
            code = await requests.try_starting_producer(self._client, unused_id, timeout_ms)
        return bool(code == errors.InvalidTransactionTimeout.errno)

    async def denies_idempotence(self) -> bool:
        """Whether this client may not start an idempotent producer outside a transaction."""
        async with kafka_call():
            code = await requests.try_starting_producer(self._client, None, 0)
        return bool(code == errors.ClusterAuthorizationFailedError.errno)

    async def denied_in_transaction(self, transactional_id: str, group: str) -> str | None:
        """Which of "transactional-id" and "group" this client may not use, if either.

        If the id is denied, Kafka does not say whether the group is.
        """
        async with kafka_call():
            code = await requests.try_joining_transaction(self._client, transactional_id, group)
        return {
            errors.TransactionalIdAuthorizationFailed.errno: "transactional-id",
            errors.GroupAuthorizationFailedError.errno: "group",
        }.get(code)

    async def sees_group(self, group: str) -> bool:
        """Whether this client may describe the group."""
        try:
            async with kafka_call():
                await self._client.find_coordinator(group)
        except KafkaFailure as failure:
            if isinstance(failure.__cause__, errors.GroupAuthorizationFailedError):
                return False
            if not isinstance(failure.__cause__, errors.CoordinatorNotAvailableError):
                raise
        return True

    async def create(self, topic: TopicSpec) -> TopicInfo:
        """Create a topic, and return it as it then is: another worker may have been first."""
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
            while True:
                info = (await self.describe([name]))[name]
                if info.partitions or info.hidden:
                    return info
                await asyncio.sleep(0.05)  # brokers learn of a topic a moment after it is made

    async def delete_before(self, topic: str, offsets: dict[int, int]) -> bool:
        """Delete each partition's records before an offset. False where this client may not."""
        before = {
            TopicPartition(topic, partition): RecordsToDelete(offset)
            for partition, offset in offsets.items()
        }
        async with kafka_call():
            try:
                await self._client.delete_records(before)
            except (errors.TopicAuthorizationFailedError, errors.PolicyViolationError):
                return False
        return True

    async def grow(self, topic: str, partitions: int) -> bool:
        """Give a topic at least this many partitions. Returns False if this client may not."""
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


def missing_acl_message(kafka: Kafka, right: Acl) -> str:
    """The message that names an ACL which this client lacks, and the command that grants it."""
    resource = right.resource.replace("-", " ")
    what = f"{resource}s that begin with" if right.prefixed else resource
    return (
        f'this client lacks {" and ".join(right.operations)} on the {what} "{right.name}"; '
        f"run: {grant_command(kafka, right)}"
    )


def _topic_info(topic: dict[str, Any]) -> TopicInfo:
    hidden = topic["error_code"] == errors.TopicAuthorizationFailedError.errno
    allowed = topic.get("operations", 0)
    if hidden:
        denied = frozenset(_OPERATION_BITS)
    elif topic["partitions"] and allowed > 0:
        denied = frozenset(
            name for name, bit in _OPERATION_BITS.items() if not allowed & (1 << bit)
        )
    else:
        denied = frozenset()
    replica_counts = (len(partition["replicas"]) for partition in topic["partitions"])
    return TopicInfo(
        partitions=len(topic["partitions"]),
        replicas=min(replica_counts, default=0),
        hidden=hidden,
        denied=denied,
    )


@asynccontextmanager
async def open_admin(kafka: Kafka) -> AsyncIterator[Admin]:
    """Connect an `Admin`.

    A login that has never worked raises `TopicError`, so that callers do not retry it.
    """
    client = new_admin(kafka)
    shared_connector = connector(kafka.tls, kafka.sasl)
    try:
        try:
            async with kafka_call():
                await client.start()
        except LoginFailure as failure:
            if shared_connector.has_connected:
                raise
            raise TopicError(str(failure)) from None
        except KafkaFailure as failure:
            if shared_connector.hint and isinstance(failure.__cause__, errors.KafkaConnectionError):
                raise KafkaFailure(shared_connector.hint) from None
            raise
        yield Admin(client, kafka)
    finally:
        with suppress(KafkaFailure):
            async with kafka_call():
                await client.close()
