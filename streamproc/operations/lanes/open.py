"""Opening the lanes of a state directory or of a fleet."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from streamproc.config.settings import Config
from streamproc.operations.lanes.folder import Lanes
from streamproc.state.folder import open_database
from streamproc.state.rocks import Database
from streamproc.state.store import StateError, StateInUse


@asynccontextmanager
async def open_lanes(
    config: Config, state: Path | None, *, take_over: bool, create: bool = False
) -> AsyncIterator[Lanes]:
    """The folder's lanes, or else the fleet's. Only those that were taken over can be changed.

    `create` makes a folder or topics that are missing. Kafka's failures become `StateError`.
    """
    if state is None:
        from streamproc.operations.lanes.fleet import open_fleet

        async with open_fleet(config, take_over=take_over, create=create) as lanes:
            yield lanes
        return
    with ExitStack() as stack:
        if not create:
            _require_embedded_state(state)
        try:
            opened = open_database(state) if take_over else Database(state, read_only=True)
            database = stack.enter_context(opened)
        except StateInUse as error:
            raise StateInUse(f"{error}; stop it first") from None
        yield Lanes(database)


def _require_embedded_state(folder: Path) -> None:
    with Database(folder, read_only=True) as database:
        if database.is_replica():
            raise StateError(
                f"{folder} is a worker's folder, which is only a copy of some lanes; for the "
                "fleet, give --config and no --state"
            )
