"""The commit protocol: fence, restore, commit. Whoever follows it owns a lane's state."""

import logging
import time
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from msgspec import Struct, msgpack

from streamproc.config.kafka import Kafka
from streamproc.kafka.reading import Reader, open_reader
from streamproc.kafka.writing import Message, Outbox, Partition, Writer, open_writer
from streamproc.state.positions import Position, position_row, stored_position
from streamproc.state.rocks import Changes, Database
from streamproc.state.store import CHECKPOINT_KEY, FORMAT_VERSION, StateError

log = logging.getLogger(__name__)

# No table's rows begin with a zero byte.
_BIRTH = b"\0birth"  # random, and the changelog's first record: tells it from a recreated one
_FORMAT = b"\0format"


class _Checkpoint(Struct, frozen=True):
    offset: int
    """The folder holds the changelog up to here."""
    current_ms: int
    """It has seen every delete that was made before this time."""


class Changelog(Struct, frozen=True):
    """The partition that holds one lane's state. The local database is a copy that trails it."""

    topic: str
    partition: int
    tombstone_ms: int
    lane: str


class Owner:
    """The one writer of a lane's state, until another takes over or a `KafkaFailure` occurs."""

    def __init__(self, changelog: Changelog, database: Database, writer: Writer) -> None:
        self.changelog = changelog
        self._database = database
        self._writer = writer
        self.store = database.lane(changelog.lane)
        self.position = stored_position(self.store)

    async def commit(self, changes: Changes, outbox: Outbox, position: Position) -> None:
        """Make changes, output and position durable together, and then copy them to disk."""
        rows: dict[bytes, bytes | None] = {}
        if self.position is None:
            rows = {_BIRTH: uuid.uuid4().bytes, _FORMAT: b"%d" % FORMAT_VERSION}
        rows |= changes
        rows |= position_row(position)

        changelog = self.changelog
        partition = (changelog.topic, changelog.partition)
        records: list[Message] = [(key, value, (), None) for key, value in rows.items()]
        ends = await self._writer.commit({**outbox, partition: records})
        _store(self._database, changelog, rows, _Checkpoint(ends[partition], now_ms()))
        self.position = position

    async def publish(self, group: str, offsets: Mapping[Partition, int], note: str | None) -> None:
        """Show offsets to lag tools, and a note to other lanes. We never resume from either."""
        noted = {partition: (offset, "") for partition, offset in offsets.items()}
        if note is not None:
            stored = self.store.get(CHECKPOINT_KEY)
            end = msgpack.decode(stored, type=_Checkpoint).offset if stored else 0
            noted[self.changelog.topic, self.changelog.partition] = (end, note)
        await self._writer.commit_offsets(group, noted)


@asynccontextmanager
async def take_over(kafka: Kafka, changelog: Changelog, database: Database) -> AsyncIterator[Owner]:
    # Fencing comes first: after it, the changelog's end can no longer move.
    async with open_writer(kafka, f"{changelog.topic}-{changelog.partition}") as writer:
        async with open_reader(kafka, changelog.topic, changelog.partition) as reader:
            await _restore(reader, changelog, database)
        yield Owner(changelog, database, writer)


def check_folder(database: Database) -> None:
    """Restoring would overwrite state that has no changelog, and so no other copy."""
    if any(database.lane(name).get(CHECKPOINT_KEY) is None for name in database.lane_names()):
        raise StateError(
            f"{database.folder} holds the state of `streamproc run`; give the worker a folder of "
            "its own"
        )


def now_ms() -> int:
    return time.time_ns() // 1_000_000


async def _restore(reader: Reader, changelog: Changelog, database: Database) -> None:
    span = await reader.span()
    store = database.lane(changelog.lane)
    checkpoint = _Checkpoint(span.start, now_ms())
    if stored := store.get(CHECKPOINT_KEY):
        local = msgpack.decode(stored, type=_Checkpoint)
        reader.seek(span.start)
        first = await reader.read_toward(span.stop)
        if not first or first[0].value != store.get(_BIRTH) or local.offset > span.stop:
            _discard(database, changelog, "is of another changelog")
        elif _may_have_missed_deletes(local, span.stop, changelog.tombstone_ms):
            _discard(database, changelog, "is older than the deletes that its changelog keeps")
        else:
            checkpoint = local

    reader.seek(checkpoint.offset)
    while records := await reader.read_toward(span.stop):
        rows = {record.key or b"": record.value for record in records}
        _store(database, changelog, rows, _Checkpoint(reader.position, checkpoint.current_ms))

    if (version := int(store.get(_FORMAT) or 0)) > FORMAT_VERSION:
        raise StateError(
            f'the topic "{changelog.topic}" holds state of format {version}, and this release '
            f"reads up to format {FORMAT_VERSION}; upgrade streamproc"
        )


def _may_have_missed_deletes(local: _Checkpoint, end: int, tombstone_ms: int) -> bool:
    behind = local.offset + 1 < end  # the one offset after a commit is its marker
    return behind and now_ms() - local.current_ms > tombstone_ms // 2


def _discard(database: Database, changelog: Changelog, reason: str) -> None:
    log.warning("Lane %s: its local state %s, and is restored afresh.", changelog.lane, reason)
    database.wipe(changelog.lane)


def _store(
    database: Database,
    changelog: Changelog,
    rows: Mapping[bytes, bytes | None],
    checkpoint: _Checkpoint,
) -> None:
    database.write({changelog.lane: {**rows, CHECKPOINT_KEY: msgpack.encode(checkpoint)}})
