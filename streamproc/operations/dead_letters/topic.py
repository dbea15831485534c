"""The dead letters of a fleet, on their topic.

Kafka cannot delete a single record. So a dead letter that was replayed or purged is followed by
a marker: a message with no value, whose header has the dead letter's offset.
"""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Sequence
from contextlib import aclosing, suppress
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from streamproc.config.settings import MIB, Config
from streamproc.envelopes.headers import read_number
from streamproc.kafka.admin import Admin
from streamproc.kafka.errors import TopicError
from streamproc.kafka.reader import open_reader
from streamproc.kafka.writer import GrowingOutputBatch, Writer, new_output_batch
from streamproc.model.dumps import load_dead_letter
from streamproc.model.records import BadRecord, Origin, Record
from streamproc.operations.dead_letters.newer_values import newer_values
from streamproc.operations.dead_letters.redrive import RedriveSender, records_between
from streamproc.operations.dead_letters.store import NoSuchDeadLetter, PurgeResult, SentToIntake
from streamproc.queries.ingest.dead_letters import (
    DeadLetterPage,
    DeadLettersQuery,
    DeadLetterSummary,
    RawDeadLetter,
)
from streamproc.queries.ingest.naming_dead_letters import NameCounter
from streamproc.queries.unprocessed import NamingDeadLetters
from streamproc.relay import Joiner, Message, sliced
from streamproc.runtime.dead_letters import origin_key
from streamproc.stages.ingest.redrive import Redrive

_MARKER_HEADER = "sp-settled-offset"

_TRANSACTION_BYTES = 4 * MIB
_OVERHEAD_BYTES = 1024
"""Counted for each dead letter beside its value, so that many tiny ones fill a transaction too."""

_MAX_RECENT_OFFSETS = 10_000
_MAX_RECENT_BYTES = 128 * MIB


class _Copy(NamedTuple):
    """One occurrence of a dead letter on the topic. A record read twice may be rejected twice."""

    partition: int
    start: int
    """Reading from this offset yields all its chunks."""
    offset: int
    summary: DeadLetterSummary


class TopicStore:
    """A `DeadLetterStore` over the dead-letter topic. Call `load` before any other method.

    It keeps only the summaries in memory, and reads the topic again for a dead letter's bytes.
    """

    def __init__(self, config: Config, admin: Admin) -> None:
        self.unavailable: dict[str, str] = {}
        self._config = config
        self._admin = admin
        self._topic = config.kafka.dead_letter_topic
        self._copies: dict[str, list[_Copy]] = defaultdict(list)
        """The copies that have no marker, by id. The last one represents the dead letter."""
        self._ends: dict[int, int] = {}
        """Where each partition ended when it was loaded. Nothing later is read or deleted."""

    async def load(self) -> None:
        """Read the topic to find the dead letters that have not been replayed or purged."""
        counts = await self._admin.partition_counts([self._topic])
        if self._topic not in counts:
            raise TopicError(
                f'the topic "{self._topic}" does not exist; give the --config of a fleet that has '
                "run, or --state for an embedded state"
            )
        for partition in range(counts[self._topic]):
            for copy in await self._unmarked_copies(partition):
                self._copies[copy.summary.id].append(copy)

    async def summaries(self) -> list[DeadLetterSummary]:
        return [copies[-1].summary for copies in self._copies.values()]

    async def page(self, query: DeadLettersQuery) -> DeadLetterPage:
        """Answer the query as a state directory would, in the order of origin and then id."""
        rows = [
            (origin_key(summary.origin) + summary.id.encode(), summary)
            for summary in await self.summaries()
        ]
        return query.page_of(sorted(rows, key=itemgetter(0)))

    async def count_naming(self, names: list[list[str]]) -> NamingDeadLetters:
        """For each list of names, count the dead letters that have one of them."""
        counter = NameCounter(names)
        async for raw in self._read_raw(list(self._copies)):
            counter.add(raw.dead_letter)
        return counter.result()

    async def get(self, dead_letter_id: str) -> RawDeadLetter:
        if dead_letter_id not in self._copies:
            raise NoSuchDeadLetter.with_id(dead_letter_id)
        found = [raw async for raw in self._read_raw([dead_letter_id])]
        if not found:
            raise NoSuchDeadLetter(f"{dead_letter_id} has just expired")
        return found[0]

    async def _unmarked_copies(self, partition: int) -> Collection[_Copy]:
        by_offset: dict[int, _Copy] = {}
        async for start, record in self._whole_records(partition, 0):
            with suppress(BadRecord):  # another program wrote this message
                if record.value is None:
                    by_offset.pop(read_number(dict(record.headers), _MARKER_HEADER), None)
                else:
                    summary = DeadLetterSummary.of(load_dead_letter(record.value), record.timestamp)
                    by_offset[record.offset] = _Copy(partition, start, record.offset, summary)
        return by_offset.values()

    async def _read_raw(self, ids: Sequence[str]) -> AsyncIterator[RawDeadLetter]:
        async for copy, record in self._read_records(ids):
            yield RawDeadLetter(copy.summary, load_dead_letter(record.value or b""))

    async def _read_records(self, ids: Sequence[str]) -> AsyncIterator[tuple[_Copy, Record]]:
        """Read these dead letters in one pass a partition, leaving out those that have expired."""
        wanted: dict[int, dict[int, _Copy]] = defaultdict(dict)
        for dead_letter_id in ids:
            latest = self._copies[dead_letter_id][-1]
            wanted[latest.partition][latest.offset] = latest
        for partition, by_offset in wanted.items():
            start = min(copy.start for copy in by_offset.values())
            async with aclosing(self._whole_records(partition, start)) as records:
                async for _, record in records:
                    if copy := by_offset.pop(record.offset, None):
                        yield copy, record
                    if not by_offset:
                        break

    async def _whole_records(
        self, partition: int, start: int
    ) -> AsyncGenerator[tuple[int, Record], None]:
        """Each record with its chunks joined, after an offset from which it can be read again."""
        # A dump line is base64, and may contain a record that was rejected for its size.
        joiner = Joiner(max_bytes=max(256 * MIB, 4 * self._config.limits.event_bytes))
        async with open_reader(self._config.kafka, self._topic, partition) as reader:
            span = await reader.span()
            end = self._ends.setdefault(partition, span.stop)
            async for message in records_between(reader, max(start, span.start), end):
                safe_offset = joiner.safe_offsets().get((self._topic, partition), message.offset)
                for joined in joiner.add(message):
                    if isinstance(joined, Record):
                        yield safe_offset, joined


class RecentTopicStore(TopicStore):
    """A `TopicStore` that reads a bounded part of each partition, for use in a request.

    `unavailable` names each partition that was read only in part.
    """

    async def _whole_records(
        self, partition: int, start: int
    ) -> AsyncGenerator[tuple[int, Record], None]:
        async with open_reader(self._config.kafka, self._topic, partition) as reader:
            span = await reader.span()
        if len(span) > _MAX_RECENT_OFFSETS:
            start = start or span.stop - _MAX_RECENT_OFFSETS
            self._report_gap(partition, f"only its last {_MAX_RECENT_OFFSETS:,} offsets were read")
        size = 0
        async with aclosing(super()._whole_records(partition, start)) as records:
            async for safe_offset, record in records:
                if size > _MAX_RECENT_BYTES:
                    reason = f"only {_MAX_RECENT_BYTES // MIB} MiB of it were read"
                    self._report_gap(partition, reason)
                    return
                size += len(record.value or b"")
                yield safe_offset, record

    def _report_gap(self, partition: int, reason: str) -> None:
        remedy = "`streamproc dead-letters --config` reads it all"
        self.unavailable[f"{self._topic}:{partition}"] = f"{reason}; {remedy}"


class _Transactions:
    """Writes any number of dead letters' messages, in transactions of a bounded size."""

    def __init__(self, writer: Writer) -> None:
        self.batch = new_output_batch()
        self._writer = writer
        self._bytes = 0

    async def count(self, size: int) -> None:
        """Call it once all of one dead letter's messages are in `batch`."""
        self._bytes += size + _OVERHEAD_BYTES
        if self._bytes >= _TRANSACTION_BYTES:
            await self.commit()

    async def commit(self) -> None:
        if self.batch:
            await self._writer.commit(self.batch)
        self.batch, self._bytes = new_output_batch(), 0


class WritableTopicStore(TopicStore):
    """A `WritableDeadLetterStore` over the dead-letter topic.

    Open the transactional `writer` before `load`. That fences any other command that is changing
    the topic, so all of its markers are read and no dead letter is replayed by both.
    """

    def __init__(self, config: Config, admin: Admin, writer: Writer) -> None:
        super().__init__(config, admin)
        self._writer = writer

    async def purge(self, selected: Sequence[DeadLetterSummary]) -> PurgeResult:
        """Mark the dead letters, and erase their bytes.

        Kafka deletes only from the start of a partition, so earlier ones are moved to its end.
        """
        if not selected:
            return PurgeResult()
        markers = new_output_batch()
        for summary in selected:
            self._add_markers(markers, summary.id)
        await self._writer.commit(markers)

        ids = {summary.id for summary in selected}
        if not await self._admin.delete_before(self._topic, self._first_kept_offsets(ids)):
            return PurgeResult(bytes_remain=len(ids))
        if in_the_way := self._kept_before(ids):
            await self._move_to_end(in_the_way)
            first_kept = self._first_kept_offsets({*ids, *in_the_way})
            if not await self._admin.delete_before(self._topic, first_kept):
                return PurgeResult(bytes_remain=len(ids))
        return PurgeResult()

    async def replay(self, selected: Sequence[DeadLetterSummary]) -> SentToIntake:
        """Send each dead letter to the intake topic, in the same transaction as its markers."""
        sender = RedriveSender(self._config, self._admin)
        transactions = _Transactions(self._writer)
        sent = 0
        async for summary, dead_letter in self._read_raw([each.id for each in selected]):
            await sender.add(transactions.batch, Redrive(dead_letter.source, dead_letter.record))
            self._add_markers(transactions.batch, summary.id)
            await transactions.count(summary.size)
            sent += 1
        await transactions.commit()
        return SentToIntake(sent)

    async def superseded(self, selected: Sequence[DeadLetterSummary]) -> dict[Origin, Origin]:
        forwarding = {source.id for source in self._config.sources if source.records_topic}
        ids = [summary.id for summary in selected if summary.source in forwarding]
        records = [replace(raw.dead_letter.record, value=None) async for raw in self._read_raw(ids)]
        rejected = {summary.origin for summary in await self.summaries()}
        return await newer_values(self._config, self._admin, records, rejected)

    async def _move_to_end(self, ids: Sequence[str]) -> None:
        """Write the dead letters again with their times, each in its markers' transaction."""
        transactions = _Transactions(self._writer)
        async for copy, record in self._read_records(ids):
            message = Message(self._topic, copy.partition, record.key, record.value, record.headers)
            for chunk in sliced(message):
                output = (chunk.key, chunk.value, chunk.headers, record.timestamp)
                transactions.batch[self._topic, copy.partition].append(output)
            self._add_markers(transactions.batch, copy.summary.id)
            await transactions.count(message.size)
        await transactions.commit()

    def _add_markers(self, batch: GrowingOutputBatch, dead_letter_id: str) -> None:
        for copy in self._copies[dead_letter_id]:
            headers = [(_MARKER_HEADER, b"%d" % copy.offset)]
            marker = (dead_letter_id.encode(), None, headers, None)
            batch[self._topic, copy.partition].append(marker)

    def _kept_before(self, purged_ids: Collection[str]) -> list[str]:
        """The ids of the other dead letters that begin before a purged one ends."""
        last_purged: dict[int, int] = defaultdict(lambda: -1)
        for dead_letter_id in purged_ids:
            for copy in self._copies[dead_letter_id]:
                last_purged[copy.partition] = max(last_purged[copy.partition], copy.offset)
        return [
            dead_letter_id
            for dead_letter_id, copies in self._copies.items()
            if dead_letter_id not in purged_ids
            and any(copy.start <= last_purged[copy.partition] for copy in copies)
        ]

    def _first_kept_offsets(self, purged_ids: Collection[str]) -> dict[int, int]:
        """For each partition, the lowest offset that a remaining dead letter still needs."""
        first_kept = dict(self._ends)
        for dead_letter_id, copies in self._copies.items():
            if dead_letter_id in purged_ids:
                continue
            for copy in copies:
                first_kept[copy.partition] = min(first_kept[copy.partition], copy.start)
        return first_kept
