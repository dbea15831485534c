"""Sending a record through the intake topic, with what it needs from its own partition."""

from collections.abc import AsyncIterator, Sequence
from zlib import crc32

from msgspec.structs import replace

from streamproc.config.settings import Config
from streamproc.envelopes.venice import messages as wire
from streamproc.kafka.admin import Admin
from streamproc.kafka.errors import TopicError
from streamproc.kafka.reader import Reader, open_reader
from streamproc.kafka.writer import OutputBatch
from streamproc.model.records import BadRecord, Incoming, Record
from streamproc.relay import Message, sliced
from streamproc.stages.ingest.redrive import Redrive

_START_OF_PUSH_WITHIN = 1_000  # offsets from the start of a partition


async def records_between(reader: Reader, start: int, stop: int) -> AsyncIterator[Incoming]:
    reader.seek(start)
    while records := await reader.fetch_toward(stop):
        for record in records:
            if record.offset >= stop:
                return
            yield record


def venice_message(record: Incoming) -> wire.Message | None:
    try:
        return wire.decode_message(record.key, record.value)
    except BadRecord:
        return None


class RedriveSender:
    def __init__(self, config: Config, admin: Admin) -> None:
        self._config = config
        self._admin = admin
        self._lanes = 0
        self._starts: dict[tuple[str, int], Sequence[Record]] = {}

    async def add(self, outbox: OutputBatch, resent: Redrive) -> None:
        """One partition's records keep their order, and a repeat meets the lane that had it."""
        intake, record = self._config.intake.topic, resent.record
        if not self._lanes:
            self._lanes = (await self._admin.partition_counts([intake])).get(intake, 0)
        if not self._lanes:
            raise TopicError(f'the topic "{intake}" does not exist; a worker creates it')
        place = (record.topic, record.partition)
        if resent.source_in(self._config).envelope == "venice":
            if place not in self._starts:
                self._starts[place] = await self._start_of_push(*place)
            resent = replace(resent, before=[*self._starts[place], *resent.before])
        lane = (crc32(record.topic.encode()) + record.partition) % self._lanes
        wrapped = resent.wrapped()
        pieces = sliced(Message(intake, lane, None, wrapped.value, wrapped.headers))
        outbox[intake, lane] += [(None, piece.value, piece.headers, None) for piece in pieces]

    async def _start_of_push(self, topic: str, partition: int) -> Sequence[Record]:
        """It says how values are chunked and compressed. Kafka may no longer have it."""
        if partition >= (await self._admin.partition_counts([topic])).get(topic, 0):
            return ()
        async with open_reader(self._config.kafka, topic, partition) as reader:
            span = (await reader.span())[:_START_OF_PUSH_WITHIN]
            async for record in records_between(reader, span.start, span.stop):
                if (found := venice_message(record)) and isinstance(
                    found.payload, wire.StartOfPush
                ):
                    return [Record.of(record)]
        return ()
