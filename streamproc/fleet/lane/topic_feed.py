"""Feeding a lane from one topic."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from streamproc.config.kafka import Kafka
from streamproc.fleet.group.config_mismatch import Objection
from streamproc.fleet.lane.loop import REST_SECONDS, Shift
from streamproc.fleet.topics import Topics
from streamproc.kafka.reader import open_reader, starting_offset

_LOOK_SECONDS = 0.5


async def read_one_topic(
    kafka: Kafka,
    topics: Topics,
    topic: str,
    objection: Callable[[], Objection | None] | None,
    shift: Shift,
) -> None:
    """The lane commits nothing while there is an objection."""
    await _until_it_exists(topics, topic, shift)
    async with open_reader(kafka, topic, shift.partition, REST_SECONDS) as reader:
        shift.start_reading(
            reader, await starting_offset(kafka, shift.lane, shift.position, reader)
        )
        held = shift.new_wait(logging.WARNING)
        while True:
            await _until_it_exists(topics, topic, shift)
            while objection and (reason := objection()):
                held.report(*reason)
                await asyncio.sleep(_LOOK_SECONDS)
            held.end()
            await shift.advance(reader, may_rest=objection is None)


async def _until_it_exists(topics: Topics, topic: str, shift: Shift) -> None:
    wait = shift.new_wait()
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_SECONDS):
                await topics.wait_for(topic, shift.partition)
            return wait.end()
        wait.report(f'partition {shift.partition} of "{topic}"', ", which does not exist")
