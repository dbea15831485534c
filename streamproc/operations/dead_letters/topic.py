"""The dead letters of a fleet, on their topic.

A topic cannot lose one record, so a letter that was replayed or purged is followed by a marker:
a message with no value, whose header has the letter's offset.
"""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Sequence
from contextlib import aclosing, suppress
from typing import NamedTuple

from streamproc.config.settings import MIB, Config
from streamproc.envelopes.headers import read_number
from streamproc.kafka.admin import Admin
from streamproc.kafka.errors import TopicError
from streamproc.kafka.reader import open_reader
from streamproc.kafka.writer import OutputBatch, Writer, new_output_batch
from streamproc.model.dumps import load_dead_letter
from streamproc.model.records import BadRecord, DeadLetter, Record
from streamproc.operations.dead_letters.redrive import RedriveSender, records_between
from streamproc.relay import Joiner
from streamproc.runtime.dead_letters import DeadLetterSummary
from streamproc.stages.ingest.redrive import Redrive

SETTLED_HEADER = "sp-settled-offset"

_TRANSACTION_BYTES = 4 * MIB

_LETTER_OVERHEAD_BYTES = 1024


class _Copy(NamedTuple):
    """A record that is read twice may be rejected twice."""

    partition: int
    start: int
    """Reading from here gives all its slices."""
    offset: int
    listed: DeadLetterSummary


class Topic:
    def __init__(self, config: Config, admin: Admin) -> None:
        self._config = config
        self._admin = admin
        self._name = config.kafka.dead_letter_topic
        self._copies: dict[str, list[_Copy]] = defaultdict(list)
        self._ends: dict[int, int] = {}

    @property
    def letters(self) -> list[DeadLetterSummary]:
        return [copies[-1].listed for copies in self._copies.values()]

    async def read(self) -> None:
        counts = await self._admin.partition_counts([self._name])
        if self._name not in counts:
            raise TopicError(
                f'the topic "{self._name}" does not exist; give the --config of a fleet that has '
                "run, or --state for an embedded state"
            )
        for partition in range(counts[self._name]):
            live: dict[int, _Copy] = {}
            async for start, record in self._whole_records(partition, 0):
                with suppress(BadRecord):  # not written by us
                    if record.value is None:
                        live.pop(read_number(dict(record.headers), SETTLED_HEADER), None)
                    else:
                        listed = DeadLetterSummary.of(
                            load_dead_letter(record.value), record.timestamp
                        )
                        live[record.offset] = _Copy(partition, start, record.offset, listed)
            for copy in live.values():
                self._copies[copy.listed.id].append(copy)

    async def contents(
        self, chosen: Sequence[DeadLetterSummary]
    ) -> AsyncIterator[tuple[DeadLetterSummary, DeadLetter]]:
        wanted: dict[int, dict[int, _Copy]] = defaultdict(dict)
        for listed in chosen:
            copy = self._copies[listed.id][-1]
            wanted[copy.partition][copy.offset] = copy
        for partition, copies in wanted.items():
            start = min(copy.start for copy in copies.values())
            async with aclosing(self._whole_records(partition, start)) as records:
                async for _, record in records:
                    if found := copies.pop(record.offset, None):
                        yield found.listed, load_dead_letter(record.value or b"")
                    if not copies:
                        break

    async def replay(self, chosen: Sequence[DeadLetterSummary], writer: Writer) -> int:
        """A letter is sent and marked in one transaction. Gives how many were."""
        resender = RedriveSender(self._config, self._admin)
        outbox, size, count = new_output_batch(), 0, 0
        async for listed, letter in self.contents(chosen):
            await resender.add(outbox, Redrive(letter.source, letter.record))
            self._mark(outbox, listed)
            count += 1
            if (size := size + listed.size + _LETTER_OVERHEAD_BYTES) >= _TRANSACTION_BYTES:
                await writer.commit(outbox)
                outbox, size = new_output_batch(), 0
        if outbox:
            await writer.commit(outbox)
        return count

    async def purge(self, chosen: Sequence[DeadLetterSummary], writer: Writer) -> tuple[int, bool]:
        """Gives how many have their bytes left in the topic, and whether deleting was allowed."""
        outbox, ids = new_output_batch(), {listed.id for listed in chosen}
        for listed in chosen:
            self._mark(outbox, listed)
        await writer.commit(outbox)
        before = self._first_kept(ids)
        if not await self._admin.delete_before(self._name, before):
            return len(ids), False
        left = (any(c.offset >= before[c.partition] for c in self._copies[each]) for each in ids)
        return sum(left), True

    def _first_kept(self, purged: Collection[str]) -> dict[int, int]:
        first = dict(self._ends)
        for letter_id, copies in self._copies.items():
            for copy in () if letter_id in purged else copies:
                first[copy.partition] = min(first[copy.partition], copy.start)
        return first

    def _mark(self, outbox: OutputBatch, listed: DeadLetterSummary) -> None:
        for copy in self._copies[listed.id]:
            headers = [(SETTLED_HEADER, b"%d" % copy.offset)]
            outbox[self._name, copy.partition].append((listed.id.encode(), None, headers, None))

    async def _whole_records(
        self, partition: int, start: int
    ) -> AsyncGenerator[tuple[int, Record], None]:
        # A dump line is base64, and may hold a record that was refused for its size.
        joiner = Joiner(max_bytes=max(256 * MIB, 4 * self._config.limits.event_bytes))
        async with open_reader(self._config.kafka, self._name, partition) as reader:
            span = await reader.span()
            end = self._ends.setdefault(partition, span.stop)
            async for message in records_between(reader, max(start, span.start), end):
                first = joiner.safe_offsets().get((self._name, partition), message.offset)
                for joined in joiner.add(message):
                    if isinstance(joined, Record):
                        yield first, joined


_OFFSETS_PER_PARTITION = 10_000

_BYTES_PER_PARTITION = 128 * MIB

_REMEDY = "`streamproc dead-letters --config` reads it all"


class RecentTopic(Topic):
    def __init__(self, config: Config, admin: Admin) -> None:
        super().__init__(config, admin)
        self.unread: dict[str, str] = {}
        """The partitions that were read only in part, and why."""

    async def _whole_records(
        self, partition: int, start: int
    ) -> AsyncGenerator[tuple[int, Record], None]:
        place, size = f"{self._name}:{partition}", 0
        async with open_reader(self._config.kafka, self._name, partition) as reader:
            span = await reader.span()
        if len(span) > _OFFSETS_PER_PARTITION:
            start = start or span.stop - _OFFSETS_PER_PARTITION
            why = f"only its last {_OFFSETS_PER_PARTITION:,} offsets were read"
            self.unread[place] = f"{why}; {_REMEDY}"
        async with aclosing(super()._whole_records(partition, start)) as records:
            async for first, record in records:
                if size > _BYTES_PER_PARTITION:
                    why = f"only {_BYTES_PER_PARTITION // MIB} MiB of it were read"
                    self.unread[place] = f"{why}; {_REMEDY}"
                    return
                size += len(record.value or b"")
                yield first, record
