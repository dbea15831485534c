"""Writing every table and input offset to a backup file, as one consistent snapshot."""

from pathlib import Path
from typing import IO, NamedTuple

from streamproc.config.settings import Config
from streamproc.model.lanes import GRAPH_LANE, is_ingest
from streamproc.model.times import wall_clock_ms
from streamproc.operations.backup.file import BackupHeader, atomic_backup_file, write_backup
from streamproc.operations.backup.old_names import (
    forget_old_sink_rows,
    has_old_sink_rows,
    require_scrubbed,
)
from streamproc.operations.lanes.folder import Lanes
from streamproc.operations.lanes.open import open_lanes
from streamproc.operations.lanes.reader import temporary_copy
from streamproc.stages.graph.rebuild import is_rebuilding
from streamproc.state.store import StateError
from streamproc.state.tables import State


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
                _require_no_rebuild(lanes)
                require_scrubbed(lanes)
                if not has_old_sink_rows(lanes):
                    return _write(file, config, lanes, from_fleet=False, waiting=0)
                with temporary_copy(lanes) as copy:
                    old_items = await forget_old_sink_rows(Lanes(copy))
                    done = _write(file, config, Lanes(copy), from_fleet=False, waiting=0)
                    return done._replace(old_items=old_items)

        from streamproc.operations.backup.fleet_topics import absorb_waiting
        from streamproc.operations.lanes.fleet import open_fleet

        async with open_fleet(config, exclusive=True) as fleet:
            _require_no_rebuild(fleet)
            waiting = await absorb_waiting(config, fleet)
            require_scrubbed(fleet)
            old_items = await forget_old_sink_rows(fleet.local_copy())
            done = _write(file, config, fleet, from_fleet=True, waiting=waiting)
            return done._replace(old_items=old_items)


def _require_no_rebuild(lanes: Lanes) -> None:
    if is_rebuilding(State(lanes.store(GRAPH_LANE))):
        raise StateError(
            "a rebuild or an import is under way, so the tables are not whole; let it finish, or "
            "run it again, and then export"
        )


def _write(
    file: IO[bytes], config: Config, lanes: Lanes, *, from_fleet: bool, waiting: int
) -> Exported:
    names = lanes.names
    positions = {n: lanes.position(n) if is_ingest(n) else None for n in names}
    header = BackupHeader(
        name=config.name, from_fleet=from_fleet, time_ms=wall_clock_ms(), lanes=positions
    )
    rows = write_backup(file, header, ((name, lanes.rows(name)) for name in names))
    return Exported(len(names), rows, waiting)
