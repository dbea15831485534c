"""The private names of aiokafka's group members and metadata requests that we rely on."""

from functools import partial
from typing import Any

import aiokafka.client
import aiokafka.consumer.fetcher
from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.metadata import MetadataRequest


def rejoin(member: AIOKafkaConsumer) -> None:
    """Make a group member start a rebalance. Call it on the member's event loop."""
    member._coordinator.request_rejoin()


def can_rejoin(member: AIOKafkaConsumer) -> bool:
    """False once an error that aiokafka did not expect has ended its membership for good."""
    return not member._coordinator._coordination_task.done()


def never_create_topics() -> None:
    """Stop metadata requests from creating topics, as they can for one that was deleted.

    This applies to every client in the process, so it is for a worker and not for a library.
    """
    aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


async def describe_without_creating(admin: AIOKafkaAdminClient, topics: list[str]) -> Any:
    """Fetch topics' metadata. `describe_topics` makes some brokers create a missing topic."""
    response = await admin._send_request(MetadataRequest(topics, allow_auto_topic_creation=False))
    return response.to_object()
