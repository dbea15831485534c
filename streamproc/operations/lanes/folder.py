"""The lanes of a state directory, and the interface that a fleet's lanes share with them."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from more_itertools import constrained_batches

from streamproc.model.lanes import partition_of
from streamproc.state.offsets import POSITION_KEY, LanePosition, position_row, stored_position
from streamproc.state.rocks import Changes, Database
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import table_of

RowChange = tuple[bytes, bytes | None]
"""A key and its new value. None deletes the row."""

NO_POSITION = LanePosition("", None)
"""Committing this makes a lane like one that has never read anything."""

_MAX_COMMIT_BYTES = 4 * 1024 * 1024
_MAX_COMMIT_ROWS = 20_000


def row_bytes(row: RowChange) -> int:
    key, value = row
    return len(key) + len(value or b"")


class Lanes:
    """Reads and changes the state and input offset of each lane, by the lane's name.

    This class commits to its database. `FleetLanes` commits to changelogs instead.
    """

    is_fleet = False

    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def names(self) -> list[str]:
        return self._database.lane_names()

    def store(self, name: str) -> KeyValueStore:
        return self._database.lane(name)

    def rows(self, name: str) -> Iterator[tuple[bytes, bytes]]:
        """Scan the rows of every table in key order, leaving out the runtime's own."""
        return self.store(name).scan(b"\1", b"\xff")  # a table's name is UTF-8

    def position(self, name: str) -> LanePosition | None:
        """Return the committed input offset, or None if the lane has never had a topic."""
        position = stored_position(self.store(name))
        return position if position and position.topic else None

    def input_of(self, name: str) -> tuple[str, int] | None:
        """The topic and partition that the lane reads, if it reads Kafka."""
        position = self.position(name)
        return (position.topic, partition_of(name)) if position else None

    async def commit(
        self,
        name: str,
        changes: Changes | Iterable[RowChange],
        position: LanePosition | None = None,
    ) -> None:
        """Store changes, in several commits if they are many. A position goes with the last."""
        rows = changes.items() if isinstance(changes, Mapping) else changes
        batches = constrained_batches(
            rows, _MAX_COMMIT_BYTES, _MAX_COMMIT_ROWS, get_len=row_bytes, strict=False
        )
        pending: Changes = {}
        for batch in batches:
            if pending:
                await self._write(name, pending, None)
            pending = dict(batch)
        if pending or position:
            await self._write(name, pending, position)

    async def clear(self, name: str, keep: Callable[[str], bool]) -> None:
        """Delete the rows of each table that is not to be kept. The position stays."""
        await self.commit(name, ((k, None) for k, _ in self.rows(name) if not keep(table_of(k))))

    async def catch_up(self, name: str, start: int | None) -> None:
        """Process what earlier stages have sent a lane. In one process, nothing ever waits."""

    async def _write(self, name: str, changes: Changes, position: LanePosition | None) -> None:
        rows = dict(changes)
        if position:
            rows |= {POSITION_KEY: None} if position == NO_POSITION else position_row(position)
        self._database.write({name: rows}, sync=True)


class SnapshotLanes(Lanes):
    """Reads the lanes as they were at one moment, while other threads go on committing."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        with database.write_lock:  # so that no lane begins between the two
            self._names = database.lane_names()
            self._snapshot = database.snapshot()

    @property
    def names(self) -> list[str]:
        return self._names

    def store(self, name: str) -> KeyValueStore:
        return self._snapshot.lane(name)
