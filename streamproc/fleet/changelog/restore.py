"""Copies a lane's changelog to the local database: once for an owner, continually for a standby.

Every local write of a lane includes a `Checkpoint`, so the rows and the offset that they reflect
cannot disagree, and an interrupted restore resumes. The local rows are wiped and restored from the
start in the two cases where continuing from the checkpoint could give wrong state:

- The changelog was recreated, so that its offsets mean something else, and has been given a state.
- The local rows are so old that compaction may have removed a delete that they have not seen.

If the changelog has no whole state, the local rows may be the last copy, and are left as they are.
"""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic

from msgspec import Struct, msgpack

from streamproc.config.kafka import Kafka
from streamproc.kafka.errors import KafkaFailure, TopicError
from streamproc.kafka.reader import PartitionReader, open_reader
from streamproc.model.times import wall_clock_ms
from streamproc.runtime.lane_status import LaneStatus
from streamproc.state.rocks import Database
from streamproc.state.store import CHECKPOINT_KEY, FORMAT_VERSION, FleetDataLost, StateError

log = logging.getLogger(__name__)

# No table's rows begin with a zero byte.
CHANGELOG_ID_KEY = b"\0birth"
"""Its random value tells the changelog from a recreated one. One that lacks it is not whole.

It is the first record, except after a salvage, which writes it last.
"""
FORMAT_KEY = b"\0format"
"""The newest state format that has been written to the changelog."""
_ID_OFFSET_KEY = b"\0birth-offset"  # only local: where the changelog has its id

_STANDBY_POLL_SECONDS = 1
_REFRESH_MS = 60_000  # between the checkpoints of a standby that has nothing to copy
_PROGRESS_LOG_SECONDS = 5
_CHECK_SECONDS = 3  # the next rebalance's lanes wait for this


class Changelog(Struct, frozen=True):
    """The Kafka partition that stores one lane's state."""

    topic: str
    partition: int
    tombstone_ms: int
    """The topic's `delete.retention.ms`: how long compaction keeps the record of a delete."""
    lane: str

    @property
    def transactional_id(self) -> str:
        """The same for every writer of this lane, so that each new one fences the last."""
        return f"{self.topic}-{self.partition}"

    @property
    def loss(self) -> str:
        """What to say if it no longer has the lane's state."""
        return (
            f"{self.topic}:{self.partition} has lost the state of the lane {self.lane}, so the "
            "topic was deleted, recreated or truncated"
        )


class Checkpoint(Struct, frozen=True):
    """How much of its changelog a lane's local rows reflect. It is stored by field name."""

    offset: int
    """The next offset to copy."""
    current_ms: int
    """The rows reflect every delete that was made before this time."""


async def restore(
    kafka: Kafka, changelog: Changelog, database: Database, status: LaneStatus
) -> None:
    """Bring the local rows up to where the changelog's committed records end now."""
    async with open_reader(kafka, changelog.topic, changelog.partition) as reader:
        await _Restorer(reader, changelog, database, status).restore()


async def run_standby(
    kafka: Kafka, changelog: Changelog, database: Database, status: LaneStatus
) -> None:
    """Keep a current copy of a lane that another worker runs, until a `KafkaFailure`.

    A standby only reads, so it fences nobody.
    """
    async with open_reader(kafka, changelog.topic, changelog.partition) as reader:
        restorer = _Restorer(reader, changelog, database, status)
        await restorer.restore()
        log.info("Lane %s has a standby here.", changelog.lane)
        while True:
            status.enter("running")  # again, to show that Kafka answers
            status.topic = changelog.topic
            status.position = reader.position
            status.end = reader.end
            await asyncio.sleep(_STANDBY_POLL_SECONDS)
            await restorer.catch_up()


def store_rows(
    database: Database,
    changelog: Changelog,
    rows: Mapping[bytes, bytes | None],
    checkpoint: Checkpoint,
) -> None:
    """Write committed rows locally, in one atomic write with the checkpoint that covers them.

    The write does not wait for the disk. If it is lost, so is its checkpoint, and the next restore
    copies the rows again.
    """
    database.write({changelog.lane: {**rows, CHECKPOINT_KEY: msgpack.encode(checkpoint)}})


def checkpoint_offset(database: Database, changelog: Changelog) -> int:
    """How far the local rows have copied a changelog: 0 if there are none."""
    checkpoint = stored_checkpoint(database, changelog)
    return checkpoint.offset if checkpoint else 0


def stored_format(database: Database, changelog: Changelog) -> int:
    """The format of a changelog, as far as the local rows have copied it: 0 if there are none."""
    return int(database.lane(changelog.lane).get(FORMAT_KEY) or 0)


def refuse_embedded_state(database: Database) -> None:
    """Refuse a state directory with rows that came from no changelog, and so have no other copy."""
    if any(database.lane(name).get(CHECKPOINT_KEY) is None for name in database.lane_names()):
        raise StateError(
            f"{database.folder} holds the state of `streamproc run`; give the worker a folder of "
            "its own"
        )


def stored_checkpoint(database: Database, changelog: Changelog) -> Checkpoint | None:
    stored = database.lane(changelog.lane).get(CHECKPOINT_KEY)
    return msgpack.decode(stored, type=Checkpoint) if stored else None


async def is_seen_whole(kafka: Kafka, database: Database, changelog: Changelog) -> bool:
    """Whether Kafka shows, within a moment, that a changelog has a lane's whole state."""
    with suppress(KafkaFailure, TopicError, TimeoutError):
        async with (
            asyncio.timeout(_CHECK_SECONDS),
            open_reader(kafka, changelog.topic, changelog.partition) as reader,
        ):
            return bool(await _find_id(reader, await reader.span(), database, changelog.lane))
    return False


async def _find_id(
    reader: PartitionReader, span: range, database: Database, lane: str
) -> bytes | None:
    last_found = int(database.lane(lane).get(_ID_OFFSET_KEY) or 0)
    reader.seek(last_found if last_found in span else span.start)
    first = await reader.fetch_toward(span.stop, max_records=1)
    if first and first[0].key == CHANGELOG_ID_KEY:
        return first[0].value
    reader.seek(span.start)
    while records := await reader.fetch_toward(span.stop):
        for record in records:
            if record.key == CHANGELOG_ID_KEY:
                return record.value
    return None


class _Restorer:
    """Copies one changelog partition into the local database, and reports its progress."""

    def __init__(
        self, reader: PartitionReader, changelog: Changelog, database: Database, status: LaneStatus
    ) -> None:
        self._reader = reader
        self._changelog = changelog
        self._database = database
        self._status = status

    async def restore(self) -> None:
        """Copy from the checkpoint, or from the start if that is not valid, to the present end."""
        reader, status, lane = self._reader, self._status, self._changelog.lane
        status.enter("restoring")
        status.restored = False
        # The time is taken first, so that every delete made before it lies within the span.
        began_ms = wall_clock_ms()
        span = await reader.span()
        checkpoint = await self._valid_checkpoint_or_wipe(span) or Checkpoint(span.start, began_ms)
        total = span.stop - checkpoint.offset
        status.restore_done = 0
        status.restore_total = total
        reader.seek(checkpoint.offset)

        started = logged_at = monotonic()
        copied = 0
        while count := await self._copy_next_batch(span.stop, checkpoint.current_ms):
            done = min(reader.position - checkpoint.offset, total)
            status.restore_done = done
            if done < total and (not copied or monotonic() - logged_at >= _PROGRESS_LOG_SECONDS):
                log.info("Lane %s restores: %s of %s offsets.", lane, f"{done:,}", f"{total:,}")
                logged_at = monotonic()
            copied += count
        if copied:
            seconds = monotonic() - started
            log.info("Lane %s restored %s records in %.1f s.", lane, f"{copied:,}", seconds)

        self._refresh_checkpoint(began_ms)
        status.restore_done = total
        status.restored = True
        status.enter("running")

    async def catch_up(self) -> None:
        """Copy what was committed since the last call."""
        began_ms = wall_clock_ms()
        end = (await self._reader.span()).stop
        checkpoint = stored_checkpoint(self._database, self._changelog)
        if end < self._reader.position or (checkpoint and self._is_stale(checkpoint, end)):
            await self.restore()
            return
        current_ms = checkpoint.current_ms if checkpoint else began_ms
        while await self._copy_next_batch(end, current_ms):
            pass
        self._refresh_checkpoint(began_ms)

    async def _valid_checkpoint_or_wipe(self, span: range) -> Checkpoint | None:
        """The local checkpoint, if it is safe to continue from. If not, wipe the lane's rows."""
        lane = self._changelog.lane
        local = stored_checkpoint(self._database, self._changelog)
        if local is None:
            return None
        local_id = self._database.lane(lane).get(CHANGELOG_ID_KEY)
        found_id = await _find_id(self._reader, span, self._database, lane) if local_id else None
        if local_id is None:
            reason = "is not whole"
        elif found_id is None:
            raise FleetDataLost(self._changelog.loss)
        elif found_id != local_id or local.offset > span.stop:
            reason = "is of another changelog"
        elif self._is_stale(local, span.stop):
            reason = "is older than the deletes that its changelog keeps"
        else:
            return local
        log.warning("Lane %s: its local state %s, and is restored afresh.", lane, reason)
        self._database.wipe(lane)
        return None

    def _is_stale(self, local: Checkpoint, end: int) -> bool:
        """Whether compaction may have removed deletes that the local rows have not seen."""
        behind = local.offset + 1 < end  # the one offset after a commit is its marker
        return behind and wall_clock_ms() - local.current_ms > self._changelog.tombstone_ms // 2

    async def _copy_next_batch(self, end: int, current_ms: int) -> int:
        """Copy one fetch, and return how many records it had: 0 once `end` is reached."""
        records = await self._reader.fetch_toward(end)
        if not records:
            return 0
        rows = {record.key or b"": record.value for record in records}
        version = int(rows.get(FORMAT_KEY) or 0)
        if version > FORMAT_VERSION:
            raise StateError(
                f'the topic "{self._changelog.topic}" holds state of format {version}, and this '
                f"release reads up to format {FORMAT_VERSION}; upgrade streamproc"
            )
        if CHANGELOG_ID_KEY in rows:
            offset = next(each.offset for each in records if each.key == CHANGELOG_ID_KEY)
            rows[_ID_OFFSET_KEY] = b"%d" % offset
        checkpoint = Checkpoint(self._reader.position, current_ms)
        store_rows(self._database, self._changelog, rows, checkpoint)
        return len(records)

    def _refresh_checkpoint(self, current_ms: int) -> None:
        """Record that the local rows have all that the changelog had at that time.

        It is written only now and then, but often enough that an idle copy never becomes stale.
        """
        stored = stored_checkpoint(self._database, self._changelog)
        refresh_ms = min(_REFRESH_MS, self._changelog.tombstone_ms // 8)
        if stored and current_ms - stored.current_ms >= refresh_ms:
            checkpoint = Checkpoint(self._reader.position, current_ms)
            store_rows(self._database, self._changelog, {}, checkpoint)
