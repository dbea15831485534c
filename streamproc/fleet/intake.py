"""Writes the events that a worker accepts over HTTP to the intake topic.

This needs no lane, so a rebalance does not interrupt it.
"""

import asyncio
import logging
import uuid
from collections.abc import Iterator
from functools import partial
from itertools import cycle

from streamproc.config.settings import Config
from streamproc.envelopes.headers import split_into_chunks
from streamproc.kafka.admin import Admin, open_admin
from streamproc.kafka.errors import KafkaFailure
from streamproc.kafka.writer import Partition, Writer, new_output_batch, open_writer
from streamproc.runtime.intake_queue import IntakeQueue
from streamproc.runtime.waits import Wait

_RETRY_SECONDS = 0.5
_PROBE_INTERVAL_SECONDS = 2
_PROBE_TIMEOUT_SECONDS = 10  # time to find one broker silent, and ask another


async def write_intake(config: Config, partitions: int, queue: IntakeQueue) -> None:
    """Write the queue's events to each partition in turn, and reconnect after any failure."""
    topic = config.intake.topic
    round_robin = cycle((topic, partition) for partition in range(partitions))
    wait = Wait("The intake", logging.WARNING)
    while True:
        try:
            async with (
                open_admin(config.kafka) as admin,
                open_writer(config.kafka) as writer,
                asyncio.TaskGroup() as group,
            ):
                wait.end()
                group.create_task(queue.deliver(partial(_write_events, writer, round_robin)))
                group.create_task(_probe_kafka(admin, topic))
        except* KafkaFailure as failures:
            wait.report("Kafka", f", and answers 503: {failures.exceptions[0]}")
        await asyncio.sleep(_RETRY_SECONDS)


async def _write_events(
    writer: Writer, partitions: Iterator[Partition], events: list[bytes]
) -> None:
    output = new_output_batch()
    for event in events:
        chunks = split_into_chunks(None, event, (), uuid.uuid4().hex)
        output[next(partitions)] += [(None, value, headers, None) for value, headers in chunks]
    await writer.write(output)


async def _probe_kafka(admin: Admin, topic: str) -> None:
    """Fail once Kafka stops answering, so that the worker is not ready even if no event comes."""
    while True:
        await asyncio.sleep(_PROBE_INTERVAL_SECONDS)
        try:
            async with asyncio.timeout(_PROBE_TIMEOUT_SECONDS):
                await admin.partition_counts([topic])
        except TimeoutError:
            raise KafkaFailure(f"no answer within {_PROBE_TIMEOUT_SECONDS} s") from None
