"""Reading one partition's committed records."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from time import monotonic
from typing import Any, cast

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from streamproc import native
from streamproc.config.kafka import Kafka
from streamproc.kafka import fetch_budget
from streamproc.kafka.aiokafka_fetches import set_fetch_bytes
from streamproc.kafka.clients import close_client, kafka_call, new_consumer
from streamproc.kafka.errors import KafkaFailure, KafkaTimeout
from streamproc.model.digests import digest_of
from streamproc.model.record_batches import RecordBatch, RecordBatches
from streamproc.model.records import Incoming
from streamproc.state.offsets import Fingerprint, LanePosition

_MAX_RECORDS = 10_000  # a fetch is 1 MB, but compressed it can contain any number
_MARKER_SECONDS = 0.05
_UNANSWERED_SECONDS = 20  # several times as long as a broker holds a fetch that finds nothing
_FINGERPRINT_SECONDS = 1  # between two checks of the fingerprint, each of which costs a fetch


class PartitionReader:
    """Reads one partition's committed records, and notices if its topic is recreated.

    Offsets alone cannot show that, so it keeps a fingerprint of a record that it read, and checks
    from time to time that the record is still the same. It has a consumer to itself, so that it can
    wait or seek without delaying another reader.
    """

    def __init__(self, consumer: AIOKafkaConsumer, partition: TopicPartition) -> None:
        self._consumer = consumer
        self._partition = partition
        self.topic: str = partition.topic
        self.partition: int = partition.partition
        self.position = 0
        """The next offset. It also moves past transaction markers and aborted records."""
        self.behind = False
        """Whether the last read left records that are there to be read."""
        self.end: int | None = None
        """Where committed records ended, when that was last seen."""
        self.hidden = range(0)
        """The offsets that an open transaction keeps from this reader, once it has reached them."""
        self.was_answered = False
        """Whether a broker answered during the last read. If not, there may be unseen records."""
        self._fingerprint: Fingerprint | None = None
        self._next_check_at = float("-inf")
        self._answered_ms: int | None = None
        self._unanswered_seconds = 0.0

    def here(self) -> LanePosition:
        """The position to store with the records read, and to give `starting_offset` later."""
        return LanePosition(self.topic, self.position, self._fingerprint)

    async def span(self) -> range:
        """The offsets from the first that Kafka retains to the end of the committed records."""
        async with kafka_call():
            start = await self._consumer.beginning_offsets([self._partition])
            end = await self._consumer.end_offsets([self._partition])
        self.end = end[self._partition]
        return range(start[self._partition], end[self._partition])

    async def offset_at(self, time_ms: int) -> int | None:
        """The offset of the first record with this timestamp or a later one, if any."""
        async with kafka_call():
            found = await self._consumer.offsets_for_times({self._partition: time_ms})
        first = found[self._partition]
        return first.offset if first else None

    def seek(self, offset: int) -> None:
        self._consumer.seek(self._partition, offset)
        self.position = offset

    async def read(self, wait_seconds: float) -> Sequence[Incoming]:
        """The next records, as soon as there are any.

        A recreated topic, or an offset that is gone, is a `KafkaFailure`. With a new reader,
        `starting_offset` then tells which it was. So is a broker that has stopped answering.
        """
        return await self._verified(await self._fetch(wait_seconds, _MAX_RECORDS))

    async def read_toward(self, end: int) -> Sequence[Incoming]:
        """The next records, or none once the position has reached `end`."""
        return await self._verified(await self.fetch_toward(end))

    async def fetch_toward(self, end: int, max_records: int = _MAX_RECORDS) -> Sequence[Incoming]:
        """`read_toward`, without the check for a recreated topic."""
        async with kafka_call():
            while self.position < end:
                # aiokafka does not return for markers alone, so it is given little time.
                if records := await self._fetch(_MARKER_SECONDS, max_records):
                    return records
        return ()

    async def verify_fingerprint(self, fingerprint: Fingerprint | None) -> bool:
        """Adopt a fingerprint, or return False if it shows that the topic was recreated.

        A record that retention or compaction has deleted shows nothing, so its fingerprint passes.
        """
        if fingerprint is not None:
            self._consumer.pause(self._partition)  # the peek would throw a prefetch away
            span = await self.span()
            if fingerprint.offset >= span.stop:
                return False
            if fingerprint.offset >= span.start:
                found = await self._peek(fingerprint.offset)
                if (
                    found
                    and found.offset == fingerprint.offset
                    and _fingerprint_of(found) != fingerprint
                ):
                    return False
        self._fingerprint = fingerprint
        return True

    async def _verified(self, records: Sequence[Incoming]) -> Sequence[Incoming]:
        if records and monotonic() >= self._next_check_at:
            # The old fingerprint is verified first, so the new one is of the same topic.
            if not await self.verify_fingerprint(self._fingerprint):
                raise KafkaFailure(f'the topic "{self.topic}" was recreated')
            self._fingerprint = _fingerprint_of(records[-1])
            self._next_check_at = monotonic() + _FINGERPRINT_SECONDS
        return records

    async def _peek(self, offset: int) -> Incoming | None:
        """The first record at or after an offset. The position is left as it was."""
        position, behind, hidden = self.position, self.behind, self.hidden
        self.seek(offset)
        found = await self.fetch_toward(offset + 1, max_records=1)
        self._consumer.pause(self._partition)
        self.seek(position)
        self.behind, self.hidden = behind, hidden
        return found[0] if found else None

    async def _fetch(self, wait_seconds: float, max_records: int) -> Sequence[Incoming]:
        return cast(Sequence[Incoming], await self._fetch_items(wait_seconds, max_records))

    async def _fetch_items(self, wait_seconds: float, max_items: int) -> Sequence[Any]:
        consumer, partition = self._consumer, self._partition
        began = monotonic()
        async with kafka_call():
            consumer.resume(partition)
            try:
                fetched = await consumer.getmany(
                    timeout_ms=wait_seconds * 1000, max_records=max_items
                )
            except OffsetOutOfRangeError:
                place = f"{self.topic}:{self.partition}:{self.position}"
                raise KafkaFailure(f"Kafka no longer has the offset {place}") from None
            self.position = await consumer.position(partition)
        self._require_answers(min(monotonic() - began, wait_seconds))
        stable = consumer.last_stable_offset(partition) or 0
        self.behind = self.position < stable
        self.hidden = range(0) if self.behind else range(stable, consumer.highwater(partition) or 0)
        self.end = max(stable, self.end or 0)
        if fetched and not self.behind:
            # A prefetch would return with the very next record, and leave the ones after it to
            # wait for a batch of their own.
            consumer.pause(partition)
        return cast(Sequence[Any], fetched.get(partition, ()))

    def _require_answers(self, waited_seconds: float) -> None:
        """aiokafka gives no records and no error while its fetches fail, as on a quiet topic."""
        answered_ms = self._consumer.last_poll_timestamp(self._partition)
        self.was_answered = answered_ms != self._answered_ms
        if self.was_answered:
            self._answered_ms, self._unanswered_seconds = answered_ms, 0.0
            return
        self._unanswered_seconds += waited_seconds
        if self._unanswered_seconds >= _UNANSWERED_SECONDS:
            place = f"{self.topic}:{self.partition}"
            raise KafkaTimeout(f"no fetch of {place} was answered within {_UNANSWERED_SECONDS} s")


class _BatchReader(PartitionReader):
    """Gives whole record batches, for the kernel, in fetches as large as the budget allows."""

    def __init__(self, consumer: AIOKafkaConsumer, partition: TopicPartition) -> None:
        super().__init__(consumer, partition)
        self._expansion = 2.0  # how much of the budget a fetched byte took last time

    async def _fetch(self, wait_seconds: float, max_records: int) -> Sequence[Incoming]:
        is_peek = max_records == 1
        share = fetch_budget.share_of(self)
        set_fetch_bytes(self._consumer, 1 if is_peek else int(share / self._expansion), share)
        items = await self._fetch_items(wait_seconds, max_records)
        if not is_peek:
            fetch_budget.set_behind(self, self.behind)
        if not items:
            return ()
        self._consumer.pause(self._partition)  # a prefetch would be outside the budget
        batches = [item for item in items if type(item) is RecordBatch]
        if len(batches) < len(items):
            return [record for item in items for record in self._records_of(item)]
        if not is_peek:
            taken = sum(b.stop - b.start + b.count * fetch_budget.RECORD_BYTES for b in batches)
            self._expansion = max(taken / sum(batch.fetched_bytes for batch in batches), 1)
        return RecordBatches(self.topic, self.partition, batches)

    def _records_of(self, item: RecordBatch | Incoming) -> Sequence[Incoming]:
        if isinstance(item, RecordBatch):
            return RecordBatches(self.topic, self.partition, [item])
        return [item]


def _fingerprint_of(record: Incoming) -> Fingerprint:
    return Fingerprint(record.offset, digest_of((record.timestamp, record.key, record.value)))


@asynccontextmanager
async def open_reader(
    kafka: Kafka, topic: str, partition: int, poll_seconds: int = 1, *, forwards: bool = False
) -> AsyncIterator[PartitionReader]:
    """Open a reader of one partition. Call `seek` before the first read.

    For a source that `forwards` records, it gives `RecordBatches` if the kernel is in use.
    """
    whole_batches = forwards and not native.WHY_OFF
    consumer = new_consumer(kafka, poll_seconds, whole_batches=whole_batches)
    assigned = TopicPartition(topic, partition)
    reader = (_BatchReader if whole_batches else PartitionReader)(consumer, assigned)
    try:
        async with kafka_call():
            consumer.assign([assigned])
            await consumer.start()
        consumer.seek(assigned, 0)
        consumer.pause(assigned)
        await asyncio.sleep(0)  # aiokafka cannot stop a consumer whose tasks have not begun
        yield reader
    finally:
        fetch_budget.set_behind(reader, False)
        await close_client(consumer)


def can_continue_at(span: range, offset: int) -> bool:
    """Whether reading can continue at this offset, which may be the span's end."""
    return span.start <= offset <= span.stop
