"""A worker's HTTP intake writes to the intake topic. It needs no lane, so no rebalance stops it."""

import asyncio
import logging
import uuid
from itertools import count

from streamproc.config.settings import Config
from streamproc.envelopes.headers import split_into_chunks
from streamproc.kafka.admin import Admin, open_admin
from streamproc.kafka.errors import KafkaFailure
from streamproc.kafka.writer import new_output_batch, open_writer
from streamproc.runtime.intake_queue import IntakeQueue
from streamproc.runtime.waits import Wait

_LOOK_SECONDS = 2
_SILENT_SECONDS = 5


async def write_intake(config: Config, partitions: int, inbox: IntakeQueue) -> None:
    topic, turns = config.intake.topic, count()
    wait = Wait("The intake", logging.WARNING)

    async def store(events: list[bytes]) -> None:
        outbox = new_output_batch()
        for event in events:
            pieces = split_into_chunks(None, event, (), uuid.uuid4().hex)
            outbox[topic, next(turns) % partitions] += [(None, *piece, None) for piece in pieces]
        await writer.write(outbox)

    while True:
        try:
            async with (
                open_admin(config.kafka) as admin,
                open_writer(config.kafka) as writer,
                asyncio.TaskGroup() as group,
            ):
                wait.end()
                group.create_task(inbox.deliver(store))
                group.create_task(_watch(admin, topic))
        except* KafkaFailure as failures:
            wait.report("Kafka", f", and answers 503: {failures.exceptions[0]}")
        await asyncio.sleep(_LOOK_SECONDS / 4)


async def _watch(admin: Admin, topic: str) -> None:
    """So that a worker that has lost Kafka is not ready, even while no event comes."""
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        try:
            async with asyncio.timeout(_SILENT_SECONDS):
                await admin.partition_counts([topic])
        except TimeoutError:
            raise KafkaFailure(f"no answer within {_SILENT_SECONDS} s") from None
