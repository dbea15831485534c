"""Putting events and dumped records on topics, so that a worker reads them as `run` would."""

import re
from collections import Counter
from contextlib import suppress

from aiokafka.errors import MessageSizeTooLargeError, RecordListTooLargeError

from streamproc.config.settings import MIB, Config
from streamproc.envelopes import headers as sp
from streamproc.envelopes.venice.magic import looks_like_venice
from streamproc.kafka.admin import Admin, missing_acl_message
from streamproc.kafka.errors import KafkaFailure, TopicError
from streamproc.kafka.topic_specs import UNCOMPACTED, Acl, new_topic
from streamproc.kafka.writer import Partition, Writer, new_output_batch
from streamproc.model.records import FILE_PARTITION, MAX_MESSAGE_BYTES, BadRecord, Origin, Record
from streamproc.relay import Message, sliced

_FLUSH_BYTES = 4 * MIB
_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")


class Sender:
    """Writes records to Kafka in batches, and splits large ones into chunks.

    Without a `topic`, events go to the intake topic and dumped records to their own. `create` makes
    the topics that are missing.
    """

    def __init__(
        self, config: Config, topic: str | None, admin: Admin, writer: Writer, *, create: bool
    ) -> None:
        self._config = config
        self._topic = topic
        self._create = create
        self._admin = admin
        self._writer = writer
        self._partitions: dict[str, int] = {}
        # Which dumped topic was first sent to a destination, for `_refuse_merging`.
        self._topic_of_upstream: dict[tuple[Partition, sp.Upstream], str] = {}
        self._venice_topic_in: dict[str, str] = {}
        self._envelopes: dict[tuple[str, str], set[str]] = {}
        self._events = 0
        self._batch = new_output_batch()
        self._queued: Counter[str] = Counter()
        self._queued_bytes = 0
        self.sent: Counter[str] = Counter()
        """The records that Kafka has stored, by topic."""

    async def send(self, record: Record) -> None:
        """Queue a record. Call `flush` after the last.

        Raises `BadRecord` for one that no message could carry.
        """
        destination = await self._destination(record)
        topic, partition = destination
        timestamp = None if record.timestamp is None or record.timestamp < 0 else record.timestamp
        message = Message(topic, partition, record.key, record.value, record.headers, timestamp)
        venice = self._is_venice(record, topic)
        if record.partition != FILE_PARTITION:
            self._refuse_merging(record, destination, venice=venice)
        if venice and message.size > MAX_MESSAGE_BYTES:
            await self._send_whole(message, Origin.of(record))
            return
        self._queue(sliced(message))
        if self._queued_bytes >= _FLUSH_BYTES:
            await self.flush()

    async def flush(self) -> None:
        batch = self._batch
        queued = self._queued
        self._batch = new_output_batch()
        self._queued = Counter()
        self._queued_bytes = 0
        await self._writer.write(batch)
        self.sent += queued

    async def partitions_of(self, topic: str) -> int:
        """Count a topic's partitions. Raises `TopicError` if it cannot be written to."""
        if topic not in self._partitions:
            if not _TOPIC_NAME.fullmatch(topic):
                raise TopicError(f'"{topic[:300]}" cannot be the name of a topic')
            self._partitions[topic] = await self._find_or_create(topic)
        return self._partitions[topic]

    async def _find_or_create(self, topic: str) -> int:
        kafka = self._config.kafka
        admin = self._admin
        found = (await admin.describe([topic]))[topic]
        if not (found.partitions or found.hidden):
            if not (self._create or topic == self._config.intake.topic):
                raise TopicError(
                    f'the topic "{topic}" does not exist; add --create, or give another --topic'
                )
            brokers = await admin.broker_count()
            found = await admin.create(
                new_topic(kafka, brokers, topic, kafka.partitions, UNCOMPACTED)
            )
        if "Write" in found.denied:
            raise TopicError(missing_acl_message(kafka, Acl("topic", topic, ("Write",))))
        return found.partitions

    async def _destination(self, record: Record) -> Partition:
        if record.partition == FILE_PARTITION:
            topic = self._topic or self._config.intake.topic
            self._events += 1
            return topic, self._events % await self.partitions_of(topic)
        topic = self._topic or record.topic
        return topic, record.partition % await self.partitions_of(topic)

    def _queue(self, chunks: list[Message]) -> None:
        for m in chunks:
            self._batch[m.topic, m.partition].append((m.key, m.value, m.headers, m.timestamp))
            self._queued_bytes += m.size
        self._queued[chunks[0].topic] += 1

    async def _send_whole(self, message: Message, origin: Origin) -> None:
        """Send an oversized Venice message unsplit, and alone, so that an error can name it."""
        await self.flush()
        self._queue([message])
        try:
            await self.flush()
        except KafkaFailure as failure:
            if not isinstance(
                failure.__cause__, MessageSizeTooLargeError | RecordListTooLargeError
            ):
                raise
            raise TopicError(
                f'{origin} is about {message.size:,} bytes, more than the topic "{message.topic}" '
                "takes, and a Venice message cannot be sliced; raise the topic's "
                "max.message.bytes. Nothing after it was sent"
            ) from None

    def _is_venice(self, record: Record, topic: str) -> bool:
        declared = self._envelopes.get((record.topic, topic))
        if declared is None:
            sources = self._config.all_sources
            declared = {s.envelope for s in sources if s.reads(record.topic) or s.reads(topic)}
            self._envelopes[record.topic, topic] = declared
        return "venice" in declared if declared else looks_like_venice(record)

    def _refuse_merging(self, record: Record, destination: Partition, *, venice: bool) -> None:
        """Refuse to merge two ordered streams in one partition, where some would look replayed."""
        topic, partition = destination
        headers = dict(record.headers)
        if partition != record.partition and (
            venice or sp.OFFSET in headers or sp.CHUNK_ID in headers
        ):
            what = "is a Venice message" if venice else "has a position or is a slice"
            raise TopicError(
                f"{Origin.of(record)} {what}, so it must stay in partition {record.partition}, "
                f'which the topic "{topic}" lacks; send it to a topic with as many partitions as '
                "the one that was dumped"
            )
        if venice and self._venice_topic_in.setdefault(topic, record.topic) != record.topic:
            first_topic = self._venice_topic_in[topic]
            raise TopicError(
                f'"{first_topic}" and "{record.topic}" are both Venice topics, and merged in '
                f'"{topic}" some records would pass for replays; send each to a topic of its own'
            )
        position = None
        with suppress(BadRecord):  # it will be a dead letter, and move no watermark
            position = sp.read_position(headers)
        if position:
            first_topic = self._topic_of_upstream.setdefault(
                (destination, position.upstream), record.topic
            )
            if first_topic != record.topic:
                raise TopicError(
                    f'"{first_topic}" and "{record.topic}" both have records of upstream partition '
                    f'{position.upstream.partition}, and merged in "{topic}" some would pass for '
                    "replays; send each to a topic of its own"
                )
