"""Sending a record to a fleet again, through the intake topic."""

from collections.abc import AsyncIterator, Sequence
from zlib import crc32

from msgspec.structs import replace

from streamproc.config.settings import Config
from streamproc.envelopes.venice import messages as wire
from streamproc.kafka.admin import Admin
from streamproc.kafka.errors import TopicError
from streamproc.kafka.reader import PartitionReader, open_reader
from streamproc.kafka.writer import GrowingOutputBatch
from streamproc.model.records import BadRecord, Incoming, Record
from streamproc.relay import Message, sliced
from streamproc.stages.ingest.redrive import Redrive

_START_OF_PUSH_WITHIN = 1_000
"""How many offsets at the start of a partition are searched for Venice's StartOfPush."""


async def records_between(
    reader: PartitionReader, start: int, stop: int
) -> AsyncIterator[Incoming]:
    """The reader's records from offset `start` up to, but not including, `stop`."""
    reader.seek(start)
    while records := await reader.fetch_toward(stop):
        for record in records:
            if record.offset >= stop:
                return
            yield record


def venice_message(record: Incoming) -> wire.VeniceMessage | None:
    """The record as a Venice message, or None if it is not a valid one."""
    try:
        return wire.decode_message(record.key, record.value)
    except BadRecord:
        return None


class RedriveSender:
    """Builds the intake messages that make a fleet process a record again."""

    def __init__(self, config: Config, admin: Admin) -> None:
        self._config = config
        self._admin = admin
        self._intake_partitions = 0
        """Zero until it has been looked up."""
        self._starts_of_push: dict[tuple[str, int], Sequence[Record]] = {}

    async def add(self, batch: GrowingOutputBatch, redrive: Redrive) -> None:
        """Add the record to `batch`, in chunks if it is large. The caller writes the batch."""
        intake = self._config.intake.topic
        record = redrive.record
        partition = await self._intake_partition_for(record)
        if redrive.source_in(self._config).envelope == "venice":
            place = (record.topic, record.partition)
            if place not in self._starts_of_push:
                self._starts_of_push[place] = await self._read_start_of_push(*place)
            redrive = replace(redrive, before=[*self._starts_of_push[place], *redrive.before])
        wrapped = redrive.wrapped()
        for chunk in sliced(Message(intake, partition, None, wrapped.value, wrapped.headers)):
            batch[intake, partition].append((None, chunk.value, chunk.headers, None))

    async def _intake_partition_for(self, record: Record) -> int:
        """The same for all records of one partition.

        That keeps them in order, and a record sent twice reaches the lane that can recognize it.
        """
        intake = self._config.intake.topic
        if not self._intake_partitions:
            self._intake_partitions = await self._partition_count(intake)
        if not self._intake_partitions:
            raise TopicError(f'the topic "{intake}" does not exist; a worker creates it')
        return (crc32(record.topic.encode()) + record.partition) % self._intake_partitions

    async def _read_start_of_push(self, topic: str, partition: int) -> Sequence[Record]:
        """The message that says how values are chunked and compressed, if Kafka still has it."""
        if partition >= await self._partition_count(topic):
            return ()
        async with open_reader(self._config.kafka, topic, partition) as reader:
            span = (await reader.span())[:_START_OF_PUSH_WITHIN]
            async for record in records_between(reader, span.start, span.stop):
                message = venice_message(record)
                if message and isinstance(message.payload, wire.StartOfPush):
                    return [Record.of(record)]
        return ()

    async def _partition_count(self, topic: str) -> int:
        return (await self._admin.partition_counts([topic])).get(topic, 0)
