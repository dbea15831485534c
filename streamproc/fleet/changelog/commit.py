"""The commit protocol, by which each input record takes effect exactly once.

A lane's input position is a row of its state, and its state is a partition of a changelog topic.
So one Kafka transaction can hold a batch's output, its state changes and the position after it.

`acquire` makes a worker the lane's only writer, and `ChangelogWriter.commit` commits one batch.
"""

import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from streamproc.config.kafka import Kafka
from streamproc.fleet.changelog.restore import (
    CHANGELOG_ID_KEY,
    FORMAT_KEY,
    Changelog,
    Checkpoint,
    checkpoint_offset,
    restore,
    store_rows,
    stored_format,
)
from streamproc.kafka.aiokafka_batches import OutgoingMessage
from streamproc.kafka.throttle import Throttle
from streamproc.kafka.writer import OutputBatch, Partition, Writer, open_writer
from streamproc.model.times import wall_clock_ms
from streamproc.runtime.lane_status import LaneStatus
from streamproc.state.offsets import LanePosition, position_row, stored_position
from streamproc.state.rocks import Changes, Database
from streamproc.state.store import FORMAT_VERSION, FleetDataLost


class ChangelogWriter:
    """The one writer of a lane's state, until another acquires it or a `KafkaFailure` occurs.

    After a failure it is unknown whether the last commit happened. Drop the writer and `acquire`
    the lane again: the restore finds out.
    """

    def __init__(
        self, changelog: Changelog, database: Database, writer: Writer, status: LaneStatus
    ) -> None:
        self.changelog = changelog
        self.status = status
        self._database = database
        self._writer = writer
        self.store = database.lane(changelog.lane)
        """The lane's committed rows."""
        self.position = stored_position(self.store)
        """The committed input position. None until the changelog's first commit."""
        self.writes_id = self.store.get(CHANGELOG_ID_KEY) is None
        """Whether the next commit gives the changelog its id, which says that it is whole."""

    async def commit(self, changes: Changes, output: OutputBatch, position: LanePosition) -> None:
        """Make a batch's state changes, its output and the input position durable together.

        1. Send the output and the changed rows in a transaction, and wait until Kafka has
           acknowledged them all. After a crash here, the next owner's fence aborts the
           transaction. No read-committed consumer sees any of it, and the batch is read again.
        2. Commit the transaction. From here on the batch has happened. After a crash here, the
           local database is behind the changelog, and the next restore supplies the missing rows.
        3. Write the same rows and a new checkpoint to the local database, in one write.

        The local database comes last so that it never has a row that the changelog lacks.
        """
        rows: dict[bytes, bytes | None] = {}
        if self.writes_id:
            rows[CHANGELOG_ID_KEY] = uuid.uuid4().bytes
        if stored_format(self._database, self.changelog) < FORMAT_VERSION:
            # It comes before this format's first row, so that an older release stops at it.
            rows[FORMAT_KEY] = b"%d" % FORMAT_VERSION
        rows |= changes
        rows |= position_row(position)

        changelog = self.changelog
        partition = (changelog.topic, changelog.partition)
        records: list[OutgoingMessage] = [(key, value, (), None) for key, value in rows.items()]
        began_ms = wall_clock_ms()  # a pause after the commit must not make the rows look newer
        ends = await self._writer.commit({**output, partition: records})  # steps 1 and 2
        went_back = ends[partition] - len(records) < checkpoint_offset(self._database, changelog)
        store_rows(self._database, changelog, rows, Checkpoint(ends[partition], began_ms))
        self.position = position
        self.writes_id = False
        if went_back:
            raise FleetDataLost(changelog.loss)

    async def publish(self, group: str, offsets: Mapping[Partition, int], note: str | None) -> None:
        """Commit offsets to the consumer group, for lag tools. No lane ever resumes from them.

        `note` becomes the metadata of the group's offset of this changelog partition, where lanes
        on other workers can read it. The other offsets name the changelog once it has a state, so
        that its loss can be told from a new lane.
        """
        mark = self.changelog.transactional_id if self.position else ""
        with_metadata = {partition: (offset, mark) for partition, offset in offsets.items()}
        if note is not None:
            end = checkpoint_offset(self._database, self.changelog)
            with_metadata[self.changelog.topic, self.changelog.partition] = (end, note)
        await self._writer.commit_offsets(group, with_metadata)


@asynccontextmanager
async def acquire(
    kafka: Kafka,
    changelog: Changelog,
    database: Database,
    status: LaneStatus | None = None,
    throttle: Throttle | None = None,
) -> AsyncIterator[ChangelogWriter]:
    """Become a lane's only writer, with its whole state in the local database.

    1. Fence. Starting a producer with the lane's transactional id ends the previous owner's open
       transaction, and makes Kafka refuse its later ones. This, and not the group's assignment,
       is what stops a worker that wakes from a long pause from committing stale work.
    2. Restore. It comes second because only after the fence can the changelog no longer grow.

    A crash in either step does no harm: the next owner repeats both.
    """
    status = status or LaneStatus("owner")
    status.enter("fencing")
    async with open_writer(kafka, changelog.transactional_id, throttle) as writer:
        await restore(kafka, changelog, database, status)
        try:
            yield ChangelogWriter(changelog, database, writer, status)
        finally:
            status.restored = False
