"""Every private name of aiokafka that we rely on. Importing this module applies the patch."""

from functools import partial
from typing import Any

import aiokafka.client
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaError
from aiokafka.protocol.metadata import MetadataRequest

_stock_contains_abort_marker = PartitionRecords._contains_abort_marker


def _contains_abort_marker(self: Any, batch: Any) -> bool:
    """Compaction can leave a control batch empty, and stock aiokafka never gets past one."""
    try:
        return bool(_stock_contains_abort_marker(self, batch))
    except KafkaError:
        return False


PartitionRecords._contains_abort_marker = _contains_abort_marker


def never_create_topics() -> None:
    """A consumer's mere look for a deleted topic makes some brokers create it again.

    This holds for every client in the process, so it is for a worker and not for a library.
    """
    aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


async def describe_without_creating(admin: AIOKafkaAdminClient, topics: list[str]) -> Any:
    """`describe_topics` makes some brokers create a missing topic, with the wrong settings."""
    response = await admin._send_request(MetadataRequest(topics, allow_auto_topic_creation=False))
    return response.to_object()
