"""How the sinks read and change the graph lane of an embedded database."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

from streamproc.model.lanes import DEAD_LETTER_LANE, GRAPH_LANE
from streamproc.model.records import DeadLetter
from streamproc.model.times import wall_clock_ms
from streamproc.runtime.dead_letters import store_dead_letter
from streamproc.state.rocks import Database
from streamproc.state.tables import State

T = TypeVar("T")


class EmbeddedGraphWriter:
    """The `LaneWriter` of the graph lane. It may be used while another thread runs the stages.

    It reads from snapshots, and commits under the lock that the runtime takes for each batch.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def view(self) -> State:
        return State(self._database.snapshot().lane(GRAPH_LANE))

    async def commit(self, work: Callable[[State], T], letters: Sequence[DeadLetter] = ()) -> T:
        commit = asyncio.get_running_loop().run_in_executor(None, self._commit, work, letters)
        try:
            return await asyncio.shield(commit)
        except asyncio.CancelledError:
            await asyncio.wait([commit])  # or a task that replaces this one might repeat its work
            raise

    def _commit(self, work: Callable[[State], T], letters: Sequence[DeadLetter]) -> T:
        database = self._database
        with database.write_lock:
            graph = State(database.lane(GRAPH_LANE))
            dead_letter_state = State(database.lane(DEAD_LETTER_LANE))
            result = work(graph)
            for dead_letter in letters:
                store_dead_letter(dead_letter_state, dead_letter, wall_clock_ms())
            database.write(
                {GRAPH_LANE: graph.changes(), DEAD_LETTER_LANE: dead_letter_state.changes()},
                sync=True,
            )
            return result
