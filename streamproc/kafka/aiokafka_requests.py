"""Requests that aiokafka's admin client does not offer, and the private names that send them."""

from typing import Any

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.admin import CreateTopicsRequest
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.transaction import AddOffsetsToTxnRequest, InitProducerIdRequest
from aiokafka.protocol.types import Array, Boolean, Int16, Int32, Schema, String

_TEXT = String("utf-8")
_TRANSACTION_COORDINATOR = 1
_NO_PRODUCER = -1


class _MetadataResponse_v8(Response):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 8
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", Array(("node_id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT))),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        (
            "topics",
            Array(
                ("error_code", Int16),
                ("topic", _TEXT),
                ("is_internal", Boolean),
                (
                    "partitions",
                    Array(
                        ("error_code", Int16),
                        ("partition", Int32),
                        ("leader", Int32),
                        ("leader_epoch", Int32),
                        ("replicas", Array(Int32)),
                        ("isr", Array(Int32)),
                        ("offline_replicas", Array(Int32)),
                    ),
                ),
                ("operations", Int32),
            ),
        ),
        ("cluster_operations", Int32),
    )


class _MetadataRequest_v8(RequestStruct):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 8
    RESPONSE_TYPE = _MetadataResponse_v8
    SCHEMA = Schema(
        ("topics", Array(_TEXT)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_operations", Boolean),
        ("include_topic_operations", Boolean),
    )


class _MetadataRequest(Request[MetadataRequest_v4 | _MetadataRequest_v8]):  # type: ignore[misc]
    """Asks for topics' metadata without letting the broker create them."""

    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self._topics = topics

    def build(self, request_struct_class: Any) -> Any:
        if request_struct_class is _MetadataRequest_v8:
            return _MetadataRequest_v8(
                topics=self._topics,
                allow_auto_topic_creation=False,
                include_cluster_operations=False,
                include_topic_operations=True,
            )
        return request_struct_class(topics=self._topics, allow_auto_topic_creation=False)


async def describe_with_rights(admin: AIOKafkaAdminClient, topics: list[str]) -> Any:
    """Fetch topics' metadata. Since Kafka 2.3, `operations` has a bit for each that is allowed."""
    return (await admin._send_request(_MetadataRequest(topics))).to_object()


async def find_transaction_coordinator(admin: AIOKafkaAdminClient, transactional_id: str) -> Any:
    request = FindCoordinatorRequest(transactional_id, _TRANSACTION_COORDINATOR)
    return await admin._send_request(request)


async def try_starting_producer(
    admin: AIOKafkaAdminClient, transactional_id: str | None, timeout_ms: int
) -> int:
    """Ask any broker for a producer id, and return its error code. This fences the id's holder.

    A broker checks rights and the timeout first, even if it is not the id's coordinator.
    """
    request = InitProducerIdRequest(transactional_id, timeout_ms)
    return int((await admin._send_request(request)).error_code)


async def try_creating_topic(admin: AIOKafkaAdminClient, topic: str, timeout_ms: int) -> int:
    """Have any broker ask the controller whether it would create a topic. This creates none."""
    request = CreateTopicsRequest([(topic, 1, 1, [], [])], timeout_ms, validate_only=True)
    ((_, code, *_),) = (await admin._send_request(request)).topic_errors
    return int(code)


async def try_joining_transaction(
    admin: AIOKafkaAdminClient, transactional_id: str, group: str
) -> int:
    """Test the rights to a transactional id and a group, and return Kafka's error code.

    Kafka checks rights first, and a request with no producer can change nothing.
    """
    request = AddOffsetsToTxnRequest(transactional_id, _NO_PRODUCER, _NO_PRODUCER, group)
    return int((await admin._send_request(request)).error_code)
