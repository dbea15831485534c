"""The commit protocol: fence, restore, commit. Whoever follows it owns a lane's state."""

import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from streamproc.config.kafka import Kafka
from streamproc.fleet.changelog.restore import (
    BIRTH_KEY,
    FORMAT_KEY,
    Changelog,
    Checkpoint,
    copied_offset,
    restore,
    store_rows,
)
from streamproc.kafka.aiokafka_internals import Message
from streamproc.kafka.writer import OutputBatch, Partition, Writer, open_writer
from streamproc.model.times import wall_clock_ms
from streamproc.runtime.lane_status import LaneStatus
from streamproc.state.offsets import LanePosition, position_row, stored_position
from streamproc.state.rocks import Changes, Database
from streamproc.state.store import FORMAT_VERSION


class ChangelogWriter:
    """The one writer of a lane's state, until another takes over or a `KafkaFailure` occurs."""

    def __init__(
        self, changelog: Changelog, database: Database, writer: Writer, status: LaneStatus
    ) -> None:
        self.changelog = changelog
        self.status = status
        self._database = database
        self._writer = writer
        self.store = database.lane(changelog.lane)
        self.position = stored_position(self.store)

    async def commit(self, changes: Changes, outbox: OutputBatch, position: LanePosition) -> None:
        """Make changes, output and position durable together, and then copy them to disk."""
        rows: dict[bytes, bytes | None] = {}
        if self.position is None:
            rows = {BIRTH_KEY: uuid.uuid4().bytes, FORMAT_KEY: b"%d" % FORMAT_VERSION}
        rows |= changes
        rows |= position_row(position)

        changelog = self.changelog
        partition = (changelog.topic, changelog.partition)
        records: list[Message] = [(key, value, (), None) for key, value in rows.items()]
        began_ms = wall_clock_ms()  # a pause after the commit must not make the rows look newer
        ends = await self._writer.commit({**outbox, partition: records})
        store_rows(self._database, changelog, rows, Checkpoint(ends[partition], began_ms))
        self.position = position

    async def publish(self, group: str, offsets: Mapping[Partition, int], note: str | None) -> None:
        """Show offsets to lag tools, and a note to other lanes. We never resume from either."""
        noted = {partition: (offset, "") for partition, offset in offsets.items()}
        if note is not None:
            end = copied_offset(self._database, self.changelog)
            noted[self.changelog.topic, self.changelog.partition] = (end, note)
        await self._writer.commit_offsets(group, noted)


@asynccontextmanager
async def take_over(
    kafka: Kafka, changelog: Changelog, database: Database, status: LaneStatus | None = None
) -> AsyncIterator[ChangelogWriter]:
    status = status or LaneStatus("owner")
    status.enter("fencing")
    # Fencing comes first: after it, the changelog's end can no longer move.
    async with open_writer(kafka, f"{changelog.topic}-{changelog.partition}") as writer:
        await restore(kafka, changelog, database, status)
        try:
            yield ChangelogWriter(changelog, database, writer, status)
        finally:
            status.restored = False
