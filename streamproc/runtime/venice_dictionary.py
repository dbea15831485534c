"""Reads a Venice version's zstd dictionary from the StartOfPush of its version topic."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from streamproc.config.kafka import Kafka
from streamproc.envelopes.venice import messages as wire
from streamproc.kafka.admin import open_admin
from streamproc.kafka.reader import open_reader
from streamproc.model.records import BadRecord

_FIRST_OFFSETS = 1_000  # only other control messages come before StartOfPush


def read_dictionary(kafka: Kafka, topic: str) -> bytes | None:
    """Block until Kafka has answered. None if the topic is gone, or starts with no dictionary."""
    with ThreadPoolExecutor(1) as thread:  # the caller's thread may have an event loop
        return thread.submit(asyncio.run, _read(kafka, topic)).result()


async def _read(kafka: Kafka, topic: str) -> bytes | None:
    async with open_admin(kafka) as admin:
        if not await admin.partition_counts([topic]):
            return None
    async with open_reader(kafka, topic, 0) as reader:
        span = (await reader.span())[:_FIRST_OFFSETS]
        reader.seek(span.start)
        schema = None
        while records := await reader.fetch_toward(span.stop):
            for record in records:
                if offered := dict(record.headers).get("vtp"):  # a newer envelope's schema
                    schema = wire.writer_schema(offered)
                with suppress(BadRecord):
                    known = wire.envelope_version(record.value) in wire.KNOWN_VERSIONS
                    message = wire.decode_message(
                        record.key, record.value, None if known else schema
                    )
                    if isinstance(message.payload, wire.StartOfPush):
                        return message.payload.dictionary
    return None
