"""Putting events and dumped records on topics, so that a worker reads them as `run` would."""

import re
import uuid
from collections import Counter
from contextlib import suppress

from streamproc.config.settings import MIB, Config
from streamproc.envelopes import headers as sp
from streamproc.kafka.admin import UNCOMPACTED, Admin, TopicError
from streamproc.kafka.writing import Message, Partition, Writer, new_outbox
from streamproc.model.records import FILE_PARTITION, MAX_MESSAGE_BYTES, BadRecord, Origin, Record

_FLUSH_BYTES = 4 * MIB
_RECORD_OVERHEAD_BYTES = 100
_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")


class Sender:
    def __init__(
        self, config: Config, topic: str | None, admin: Admin, writer: Writer, create: bool
    ) -> None:
        """Without a topic, events go to the intake topic and dumped records to their own."""
        self._config = config
        self._topic = topic
        self._create = create
        self._admin = admin
        self._writer = writer
        self._partitions: dict[str, int] = {}
        self._feeders: dict[tuple[Partition, sp.Upstream], str] = {}
        self._events = 0
        self._outbox = new_outbox()
        self._waiting: Counter[str] = Counter()
        self._waiting_bytes = 0
        self.sent: Counter[str] = Counter()
        """The records that Kafka has stored, by topic."""

    async def send(self, record: Record) -> None:
        """Raises BadRecord for one that no message could carry. Call `flush` after the last."""
        messages = _messages(record)
        topic, partition = await self._destination(record)
        self._outbox[topic, partition] += messages
        self._waiting[topic] += 1
        self._waiting_bytes += _RECORD_OVERHEAD_BYTES + _size(record)
        if self._waiting_bytes >= _FLUSH_BYTES:
            await self.flush()

    async def flush(self) -> None:
        outbox, self._outbox = self._outbox, new_outbox()
        waiting, self._waiting, self._waiting_bytes = self._waiting, Counter(), 0
        await self._writer.write(outbox)
        self.sent += waiting

    async def partitions_of(self, topic: str) -> int:
        if topic not in self._partitions:
            if not _TOPIC_NAME.fullmatch(topic):
                raise TopicError(f'"{topic[:300]}" cannot be the name of a topic')
            if self._create or topic == self._config.intake.topic:
                count = await self._admin.ensure(topic, self._config.kafka.partitions, UNCOMPACTED)
            elif not (count := (await self._admin.partition_counts([topic])).get(topic, 0)):
                raise TopicError(
                    f'the topic "{topic}" does not exist; add --create, or give another --topic'
                )
            self._partitions[topic] = count
        return self._partitions[topic]

    async def _destination(self, record: Record) -> Partition:
        if record.partition == FILE_PARTITION:
            topic = self._topic or self._config.intake.topic
            self._events += 1
            return topic, self._events % await self.partitions_of(topic)
        topic = self._topic or record.topic
        count = await self.partitions_of(topic)
        destination = (topic, record.partition % count)
        if record.headers:
            self._refuse_merging(record, destination)
        return destination

    def _refuse_merging(self, record: Record, destination: Partition) -> None:
        """One upstream's offsets ascend within a partition. Two in one would pass for replays."""
        topic, partition = destination
        headers = dict(record.headers)
        if partition != record.partition and (sp.OFFSET in headers or sp.CHUNK_ID in headers):
            raise TopicError(
                f"{Origin.of(record)} has a position or is a slice, so it must stay in partition "
                f'{record.partition}, which the topic "{topic}" lacks; send it to a topic with as '
                "many partitions as the one that was dumped"
            )
        position = None
        with suppress(BadRecord):  # it will be a dead letter, and move no watermark
            position = sp.read_position(headers)
        if position:
            feeder = self._feeders.setdefault((destination, position.upstream), record.topic)
            if feeder != record.topic:
                raise TopicError(
                    f'"{feeder}" and "{record.topic}" both have records of upstream partition '
                    f'{position.upstream.partition}, and merged in "{topic}" some would pass for '
                    "replays; send each to a topic of its own"
                )


def _messages(record: Record) -> list[Message]:
    key, value, headers = record.key, record.value, record.headers
    timestamp = None if record.timestamp is None or record.timestamp < 0 else record.timestamp
    if _size(record) + _RECORD_OVERHEAD_BYTES <= MAX_MESSAGE_BYTES:
        return [(key, value, headers, timestamp)]
    if any(name.startswith(sp.CHUNK_PREFIX) for name, _ in headers):
        raise BadRecord(
            "too large", f"it is a slice already, and is over {MAX_MESSAGE_BYTES:,} bytes"
        )
    return [(key, *piece, timestamp) for piece in sp.slices(key, value, headers, uuid.uuid4().hex)]


def _size(record: Record) -> int:
    headers = sum(len(name.encode()) + len(value or b"") + 10 for name, value in record.headers)
    return len(record.key or b"") + len(record.value or b"") + headers
