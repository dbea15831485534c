"""Writing every table and position to a file, as one consistent cut."""

from pathlib import Path
from typing import IO, NamedTuple

from streamproc.config.settings import Config
from streamproc.model.lanes import (
    GRAPH_LANE,
    is_ingest,
)
from streamproc.model.times import wall_clock_ms
from streamproc.operations.backup.file import Header, whole_or_absent, write_backup
from streamproc.operations.lanes.folder import Lanes
from streamproc.operations.lanes.open import open_lanes
from streamproc.stages.graph.rebuild import is_held
from streamproc.state.store import StateError
from streamproc.state.tables import State


class Exported(NamedTuple):
    lanes: int
    rows: int
    waiting: int
    """Messages on the internal topics, whose effect is in the rows."""


async def export_state(config: Config, state: Path | None, path: Path) -> Exported:
    with whole_or_absent(path) as file:
        if state is not None:
            # A reader of a folder sees one moment, and all stages commit together.
            async with open_lanes(config, state, take_over=False) as lanes:
                _require_settled(lanes)
                return _write(file, config, lanes, from_fleet=False, waiting=0)

        from streamproc.operations.backup.fleet_topics import absorb_waiting
        from streamproc.operations.lanes.fleet import open_fleet

        async with open_fleet(config, take_over=True) as fleet:
            _require_settled(fleet)
            waiting = await absorb_waiting(config, fleet)
            return _write(file, config, fleet, from_fleet=True, waiting=waiting)


def _require_settled(lanes: Lanes) -> None:
    if is_held(State(lanes.store(GRAPH_LANE))):
        raise StateError(
            "a rebuild or an import is under way, so the tables are not whole; let it finish, or "
            "run it again, and then export"
        )


def _write(
    file: IO[bytes], config: Config, lanes: Lanes, from_fleet: bool, waiting: int
) -> Exported:
    names = lanes.names
    positions = {n: lanes.position(n) if is_ingest(n) else None for n in names}
    header = Header(config.name, from_fleet, wall_clock_ms(), positions)
    rows = write_backup(file, header, ((name, lanes.rows(name)) for name in names))
    return Exported(len(names), rows, waiting)
