"""Copying a lane's changelog to the local database: once for an owner, or on and on."""

import asyncio
import logging
from collections.abc import Mapping
from time import monotonic

from msgspec import Struct, msgpack

from streamproc.config.kafka import Kafka
from streamproc.kafka.reader import Reader, open_reader
from streamproc.model.times import wall_clock_ms
from streamproc.runtime.lane_status import LaneStatus
from streamproc.state.rocks import Database
from streamproc.state.store import CHECKPOINT_KEY, FORMAT_VERSION, StateError

log = logging.getLogger(__name__)

# No table's rows begin with a zero byte.
BIRTH_KEY = b"\0birth"  # random, and the changelog's first record: tells it from a recreated one
FORMAT_KEY = b"\0format"

_SHADOW_SECONDS = 1  # between a standby's looks at its changelog
_REFRESH_MS = 60_000  # between the checkpoints of a standby that has nothing to copy
_PROGRESS_SECONDS = 5


class Changelog(Struct, frozen=True):
    """The partition that holds one lane's state. The local database is a copy that trails it."""

    topic: str
    partition: int
    tombstone_ms: int
    lane: str


class Checkpoint(Struct, frozen=True):
    offset: int
    """The folder holds the changelog up to here."""
    current_ms: int
    """It has seen every delete that was made before this time."""


async def restore(
    kafka: Kafka, changelog: Changelog, database: Database, status: LaneStatus
) -> None:
    async with open_reader(kafka, changelog.topic, changelog.partition) as reader:
        await _Copier(reader, changelog, database, status).restore()


async def shadow(
    kafka: Kafka, changelog: Changelog, database: Database, status: LaneStatus
) -> None:
    """Follow a lane that another worker runs, until a `KafkaFailure`."""
    async with open_reader(kafka, changelog.topic, changelog.partition) as reader:
        copier = _Copier(reader, changelog, database, status)
        await copier.restore()
        log.info("Lane %s has a standby here.", changelog.lane)
        while True:
            status.topic, status.position, status.end = changelog.topic, reader.position, reader.end
            await asyncio.sleep(_SHADOW_SECONDS)
            await copier.keep_up()


def store_rows(
    database: Database,
    changelog: Changelog,
    rows: Mapping[bytes, bytes | None],
    checkpoint: Checkpoint,
) -> None:
    database.write({changelog.lane: {**rows, CHECKPOINT_KEY: msgpack.encode(checkpoint)}})


def copied_offset(database: Database, changelog: Changelog) -> int:
    checkpoint = _stored_checkpoint(database, changelog)
    return checkpoint.offset if checkpoint else 0


def check_folder(database: Database) -> None:
    """Restoring would overwrite state that has no changelog, and so no other copy."""
    if any(database.lane(name).get(CHECKPOINT_KEY) is None for name in database.lane_names()):
        raise StateError(
            f"{database.folder} holds the state of `streamproc run`; give the worker a folder of "
            "its own"
        )


def _stored_checkpoint(database: Database, changelog: Changelog) -> Checkpoint | None:
    stored = database.lane(changelog.lane).get(CHECKPOINT_KEY)
    return msgpack.decode(stored, type=Checkpoint) if stored else None


class _Copier:
    def __init__(
        self, reader: Reader, changelog: Changelog, database: Database, status: LaneStatus
    ) -> None:
        self._reader = reader
        self._changelog = changelog
        self._database = database
        self._status = status

    async def restore(self) -> None:
        reader, status, lane = self._reader, self._status, self._changelog.lane
        status.enter("restoring")
        status.restored = False
        asked_ms, span = wall_clock_ms(), await reader.span()
        checkpoint = await self._trusted_checkpoint(span) or Checkpoint(span.start, asked_ms)
        total = span.stop - checkpoint.offset
        status.restore_done, status.restore_total = 0, total
        reader.seek(checkpoint.offset)
        started = logged_at = monotonic()
        copied = 0
        while count := await self._copy_some(span.stop, checkpoint.current_ms):
            status.restore_done = done = min(reader.position - checkpoint.offset, total)
            if done < total and (not copied or monotonic() - logged_at >= _PROGRESS_SECONDS):
                log.info("Lane %s restores: %s of %s offsets.", lane, f"{done:,}", f"{total:,}")
                logged_at = monotonic()
            copied += count
        if copied:
            seconds = monotonic() - started
            log.info("Lane %s restored %s records in %.1f s.", lane, f"{copied:,}", seconds)
        self._note_current(asked_ms)
        status.restore_done, status.restored = total, True
        status.enter("running")

    async def keep_up(self) -> None:
        asked_ms, end = wall_clock_ms(), (await self._reader.span()).stop
        checkpoint = _stored_checkpoint(self._database, self._changelog)
        if end < self._reader.position or (checkpoint and self._is_stale(checkpoint, end)):
            await self.restore()
            return
        while await self._copy_some(end, checkpoint.current_ms if checkpoint else asked_ms):
            pass
        self._note_current(asked_ms)

    async def _trusted_checkpoint(self, span: range) -> Checkpoint | None:
        """The folder's, unless its rows had to be wiped."""
        reader, lane = self._reader, self._changelog.lane
        if (local := _stored_checkpoint(self._database, self._changelog)) is None:
            return None
        reader.seek(span.start)
        first = await reader.fetch_toward(span.stop, most=1)
        birth = self._database.lane(lane).get(BIRTH_KEY)
        if not first or first[0].value != birth or local.offset > span.stop:
            reason = "is of another changelog"
        elif self._is_stale(local, span.stop):
            reason = "is older than the deletes that its changelog keeps"
        else:
            return local
        log.warning("Lane %s: its local state %s, and is restored afresh.", lane, reason)
        self._database.wipe(lane)
        return None

    def _is_stale(self, local: Checkpoint, end: int) -> bool:
        """Whether compaction may have removed deletes that the folder has not seen."""
        behind = local.offset + 1 < end  # the one offset after a commit is its marker
        return behind and wall_clock_ms() - local.current_ms > self._changelog.tombstone_ms // 2

    async def _copy_some(self, end: int, current_ms: int) -> int:
        if not (records := await self._reader.fetch_toward(end)):
            return 0
        rows = {record.key or b"": record.value for record in records}
        if (version := int(rows.get(FORMAT_KEY) or 0)) > FORMAT_VERSION:
            raise StateError(
                f'the topic "{self._changelog.topic}" holds state of format {version}, and this '
                f"release reads up to format {FORMAT_VERSION}; upgrade streamproc"
            )
        checkpoint = Checkpoint(self._reader.position, current_ms)
        store_rows(self._database, self._changelog, rows, checkpoint)
        return len(records)

    def _note_current(self, asked_ms: int) -> None:
        """The folder has everything that the changelog held at that time."""
        stored = _stored_checkpoint(self._database, self._changelog)
        refresh_ms = min(_REFRESH_MS, self._changelog.tombstone_ms // 8)
        if stored and asked_ms - stored.current_ms >= refresh_ms:
            checkpoint = Checkpoint(self._reader.position, asked_ms)
            store_rows(self._database, self._changelog, {}, checkpoint)
