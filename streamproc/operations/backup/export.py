"""Writing every table and input offset to a backup file, as one consistent snapshot."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

from streamproc.config.settings import Config
from streamproc.model.lanes import GRAPH_LANE, is_ingest
from streamproc.model.times import wall_clock_ms
from streamproc.operations.backup.file import (
    BackupHeader,
    atomic_backup_file,
    read_backup,
    write_backup,
)
from streamproc.operations.backup.old_names import (
    forget_old_sink_rows,
    has_old_sink_rows,
    require_scrubbed,
)
from streamproc.operations.lanes.folder import Lanes, SnapshotLanes
from streamproc.operations.lanes.open import open_lanes
from streamproc.operations.lanes.reader import temporary_copy
from streamproc.stages.graph.rebuild import is_rebuilding
from streamproc.state.rocks import Database
from streamproc.state.store import StateError
from streamproc.state.tables import State

EXPORT_PATH = "/api/v1/state/export"


class Exported(NamedTuple):
    lanes: int
    rows: int
    waiting: int
    """How many messages waited on the internal topics. Their effect is in the rows."""
    old_items: int = 0
    """How many items of sinks are left out, because their names have credentials."""


async def export_state(config: Config, state: Path | None, path: Path) -> Exported:
    """Back up the state directory, or else the fleet, whose workers must be stopped."""
    with atomic_backup_file(path) as file:
        if state is not None:
            # No lock is needed: a reader sees one snapshot, and all stages commit together.
            async with open_lanes(config, state, exclusive=False) as lanes:
                return await _export_folder(file, config, lanes)

        from streamproc.operations.backup.fleet_topics import absorb_waiting
        from streamproc.operations.lanes.fleet import open_fleet

        async with open_fleet(config, exclusive=True) as fleet:
            _require_no_rebuild(fleet)
            waiting = await absorb_waiting(config, fleet)
            require_scrubbed(fleet)
            old_items = await forget_old_sink_rows(fleet.local_copy())
            return _write(file, config, fleet, old_items)._replace(waiting=waiting)


def export_snapshot(config: Config, database: Database, file: IO[bytes]) -> None:
    """Back up a database that this process is writing to. It blocks, so call it on a thread."""
    asyncio.run(_export_folder(file, config, SnapshotLanes(database)))


def save_export(chunks: Iterable[bytes], path: Path) -> Exported:
    """Save what a server sends. It gets its name only once it has been read back whole."""
    rows: Counter[str] = Counter()
    with atomic_backup_file(path) as file:
        file.writelines(chunks)
        file.flush()
        try:
            header = read_backup(Path(file.name), lambda lane, some: rows.update({lane: len(some)}))
        except StateError as error:
            raise StateError(str(error).replace(file.name, "what the server sent")) from None
    return Exported(len(header.lanes), rows.total(), 0, header.old_items)


async def _export_folder(file: IO[bytes], config: Config, lanes: Lanes) -> Exported:
    _require_no_rebuild(lanes)
    require_scrubbed(lanes)
    if not has_old_sink_rows(lanes):
        return _write(file, config, lanes, old_items=0)
    with temporary_copy(lanes) as copy:
        return _write(file, config, Lanes(copy), await forget_old_sink_rows(Lanes(copy)))


def _require_no_rebuild(lanes: Lanes) -> None:
    if is_rebuilding(State(lanes.store(GRAPH_LANE))):
        raise StateError(
            "a rebuild or an import is under way, so the tables are not whole; let it finish, or "
            "run it again, and then export"
        )


def _write(file: IO[bytes], config: Config, lanes: Lanes, old_items: int) -> Exported:
    names = lanes.names
    positions = {n: lanes.position(n) if is_ingest(n) else None for n in names}
    header = BackupHeader(config.name, lanes.is_fleet, wall_clock_ms(), positions, old_items)
    rows = write_backup(file, header, ((name, lanes.rows(name)) for name in names))
    return Exported(len(names), rows, 0, old_items)
