"""The private names of aiokafka's clients, group members and metadata that we rely on."""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import aiokafka.client
import aiokafka.consumer.fetcher
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import CloseReason
from aiokafka.errors import KafkaConnectionError, NodeNotReadyError, RequestTimedOutError
from aiokafka.protocol.metadata import MetadataRequest


class AdminClient(AIOKafkaAdminClient):  # type: ignore[misc]
    """Asks another broker when one does not answer. aiokafka asks only one, chosen at random."""

    async def _send_request(self, request: Any, node_id: int | None = None) -> Any:
        if node_id is None:
            nodes = [broker.nodeId for broker in self._client.cluster.brokers()]
            for node in random.sample(nodes, len(nodes)):
                with suppress(KafkaConnectionError, NodeNotReadyError, RequestTimedOutError):
                    return await super()._send_request(request, node)
        return await super()._send_request(request, node_id)  # its error is the one to report


def abandon(client: AIOKafkaConsumer | AIOKafkaProducer) -> None:
    """End what an interrupted `stop` has left, which would reconnect and go on writing."""

    async def refuse(*_: object, **__: object) -> None:
        raise asyncio.CancelledError  # any other error would be retried

    if isinstance(client, AIOKafkaProducer):
        network, task = client.client, client._sender.sender_task
    else:
        network, task = client._client, client._fetcher and client._fetcher._fetch_task
    network._get_conn = refuse
    for each in filter(None, (task, network._sync_task)):
        each.cancel()
    for connection in network._conns.values():
        connection.close(CloseReason.SHUTDOWN)


def watch_heartbeats(member: AIOKafkaConsumer, on_answer: Callable[[], None]) -> None:
    """Call `on_answer` whenever the coordinator confirms that a started member is in its group."""
    stock_heartbeat = member._coordinator._do_heartbeat

    async def heartbeat() -> bool:
        is_member: bool = await stock_heartbeat()
        if is_member:
            on_answer()
        return is_member

    member._coordinator._do_heartbeat = heartbeat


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
