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
    config: Config,
    state: Path | None,
    *,
    exclusive: bool,
    create: bool = False,
    replaces_lost: bool = False,
) -> AsyncIterator[Lanes]:
    """Open the lanes of the state directory, or else those of the configured fleet.

    They can be changed only if `exclusive`, which raises `StateInUse` while anything is running on
    them. `create` makes a missing directory or missing topics. Kafka's failures become
    `StateError`.
    """
    if state is None:
        from streamproc.operations.lanes.fleet import open_fleet

        async with open_fleet(
            config, exclusive=exclusive, create=create, replaces_lost=replaces_lost
        ) as lanes:
            yield lanes
        return
    with ExitStack() as stack:
        if not create:
            _require_embedded_state(state)
        try:
            opened = open_database(state) if exclusive else Database(state, read_only=True)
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
