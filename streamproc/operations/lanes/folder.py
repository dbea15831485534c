"""Every lane of a deployment, to read or to change, whichever runtime it belongs to."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from streamproc.model.lanes import (
    partition_of,
)
from streamproc.state.offsets import POSITION_KEY, LanePosition, position_row, stored_position
from streamproc.state.rocks import Changes, Database
from streamproc.state.store import Store
from streamproc.state.tables import table_of

Row = tuple[bytes, bytes | None]

NOWHERE = LanePosition("", None)
"""Commit this, and the lane is like one that has never read."""

_COMMIT_BYTES = 4 * 1024 * 1024
_COMMIT_ROWS = 20_000


class Lanes:
    """Those of an embedded folder. `FleetLanes` commits to changelogs instead."""

    is_fleet = False

    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def names(self) -> list[str]:
        return self._database.lane_names()

    def store(self, name: str) -> Store:
        return self._database.lane(name)

    def rows(self, name: str) -> Iterator[tuple[bytes, bytes]]:
        """Those of every table, without the runtime's own."""
        return self.store(name).scan(b"\1", b"\xff")  # a table's name is UTF-8

    def position(self, name: str) -> LanePosition | None:
        """None if the lane has never had a topic."""
        position = stored_position(self.store(name))
        return position if position and position.topic else None

    def input_of(self, name: str) -> tuple[str, int] | None:
        """The topic and partition that the lane reads, if it reads Kafka."""
        position = self.position(name)
        return (position.topic, partition_of(name)) if position else None

    async def commit(
        self, name: str, changes: Changes | Iterable[Row], position: LanePosition | None = None
    ) -> None:
        """Many changes take several commits, in their order. A new position goes with the last."""
        part: dict[bytes, bytes | None] = {}
        size = 0
        for key, value in changes.items() if isinstance(changes, Mapping) else changes:
            if size >= _COMMIT_BYTES or len(part) >= _COMMIT_ROWS:
                await self._write(name, part, None)
                part, size = {}, 0
            part[key] = value
            size += len(key) + len(value or b"")
        if part or position:
            await self._write(name, part, position)

    async def clear(self, name: str, keep: Callable[[str], bool]) -> None:
        """Delete the rows of each table that is not to be kept. The position stays."""
        await self.commit(name, ((k, None) for k, _ in self.rows(name) if not keep(table_of(k))))

    async def _write(self, name: str, changes: Changes, position: LanePosition | None) -> None:
        rows = dict(changes)
        if position:
            rows |= {POSITION_KEY: None} if position == NOWHERE else position_row(position)
        self._database.write({name: rows}, sync=True)
