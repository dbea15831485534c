"""Every Kafka client is made here, so that all of them connect in the same way."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import IllegalOperation, KafkaError

from streamproc.aio import firm_timeout
from streamproc.config.kafka import Kafka
from streamproc.config.settings import KIB
from streamproc.kafka.aiokafka_fetches import WholeBatches, as_own_records
from streamproc.kafka.aiokafka_internals import AdminClient, abandon
from streamproc.kafka.connection import connector
from streamproc.kafka.errors import KafkaFailure, KafkaTimeout
from streamproc.model.errors import name_in_words

REQUEST_SECONDS = 30
TIMEOUT_REFUSED = (
    "kafka.transaction_timeout is above the brokers' transaction.max.timeout.ms; "
    "lower the first, or raise the second"
)
_CLOSE_SECONDS = 2
_BATCH_BYTES = 512 * KIB  # a larger message gets a record batch to itself
_DENIALS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)


@asynccontextmanager
async def kafka_call(seconds: float = REQUEST_SECONDS) -> AsyncIterator[None]:
    """Give aiokafka a deadline, since it retries for ever, and give its errors one type."""
    cancellations = _cancellations()
    try:
        async with firm_timeout(seconds):  # aiokafka can swallow a cancellation
            yield
    except TimeoutError:
        raise KafkaTimeout(f"no answer within {seconds:g} s") from None
    except asyncio.CancelledError:
        if _cancellations() > cancellations:
            raise
        # aiokafka lets that of its own tasks escape, which would end the caller with no error.
        raise KafkaFailure("the client cancelled a request") from None
    except errors.InvalidTransactionTimeout as error:
        raise KafkaFailure(TIMEOUT_REFUSED) from error
    except _DENIALS as error:
        raise KafkaFailure(
            f"{_in_words(error)}; `streamproc validate --kafka` prints the command that grants "
            "the right"
        ) from error
    except (KafkaError, IllegalOperation, AssertionError) as error:  # a fenced producer raises all
        if "Unable to bootstrap" in str(error):  # the rest of its text is Python's
            raise KafkaFailure("no broker in kafka.brokers can be reached") from error
        raise KafkaFailure(_in_words(error)) from error


def _in_words(error: Exception) -> str:
    """aiokafka's own text begins with the name of the class."""
    kind = name_in_words(type(error)).removeprefix("kafka ")
    details = (_in_words(each) if isinstance(each, Exception) else each for each in error.args)
    return ": ".join(str(each) for each in (kind, *details) if each)


def _cancellations() -> int:
    task = asyncio.current_task()
    return task.cancelling() if task else 0


def _connection_options(kafka: Kafka) -> dict[str, Any]:
    security = connector(kafka.tls, kafka.sasl).client_options()
    return {"bootstrap_servers": kafka.servers, "client_id": "streamproc", **security}


def new_admin(kafka: Kafka) -> AIOKafkaAdminClient:
    return AdminClient(**_connection_options(kafka))


def new_producer(kafka: Kafka, transactional_id: str | None) -> AIOKafkaProducer:
    return AIOKafkaProducer(
        **_connection_options(kafka),
        enable_idempotence=True,
        transactional_id=transactional_id,
        transaction_timeout_ms=kafka.transaction_timeout.ms,
        max_batch_size=_BATCH_BYTES,
        retry_backoff_ms=20,
    )


def new_consumer(
    kafka: Kafka, poll_seconds: int = 1, *, whole_batches: bool = False
) -> AIOKafkaConsumer:
    """A consumer that is in no group, sees only committed records, and never resets its offset.

    The broker answers a fetch that finds nothing after `poll_seconds`. A seek waits behind it.
    """
    return AIOKafkaConsumer(
        **_connection_options(kafka),
        isolation_level="read_committed",
        auto_offset_reset="none",
        value_deserializer=WholeBatches() if whole_batches else as_own_records,
        fetch_max_wait_ms=poll_seconds * 1000,
        consumer_timeout_ms=60_000,  # how often its fetcher wakes with nothing to do
    )


def new_offset_client(kafka: Kafka) -> AIOKafkaConsumer:
    """A consumer that only asks for offsets. Its first try always lacks the topic's metadata."""
    return AIOKafkaConsumer(**_connection_options(kafka), retry_backoff_ms=10)


def new_group_member(kafka: Kafka, group: str, assignor: object) -> AIOKafkaConsumer:
    """A consumer that joins the group. It has no static id, so that it leaves when it stops."""
    return AIOKafkaConsumer(
        **_connection_options(kafka),
        group_id=group,
        partition_assignment_strategy=[assignor],
        enable_auto_commit=False,
        session_timeout_ms=kafka.session_timeout.ms,
        heartbeat_interval_ms=min(1000, kafka.session_timeout.ms // 3),
        rebalance_timeout_ms=REQUEST_SECONDS * 1000,
        metadata_max_age_ms=2000,  # a new topic or partition is assigned only once it is seen
        consumer_timeout_ms=60_000,
    )


async def close_client(client: AIOKafkaConsumer | AIOKafkaProducer) -> None:
    """Close a client promptly. `stop` raises its last error again, or waits for a dead broker."""
    try:
        with suppress(KafkaFailure):
            async with kafka_call(_CLOSE_SECONDS):
                await client.stop()
    finally:
        abandon(client)


def silence_aiokafka() -> None:
    """Turn off aiokafka's own reports of errors. Call it on the event loop.

    aiokafka logs every retry of every client, and leaves a copy of an error in futures that nothing
    awaits. A failure that lasts is raised as well, and we report that.
    """

    def report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if not isinstance(context.get("exception"), KafkaError):
            loop.default_exception_handler(context)

    asyncio.get_running_loop().set_exception_handler(report)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
