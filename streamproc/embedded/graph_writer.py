"""The graph's lane in a local database, for the sinks. They may work beside the stages' thread."""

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
    def __init__(self, database: Database) -> None:
        self._database = database

    def view(self) -> State:
        return State(self._database.snapshot().lane(GRAPH_LANE))

    async def commit(self, work: Callable[[State], T], letters: Sequence[DeadLetter] = ()) -> T:
        return await asyncio.to_thread(self._commit, work, letters)

    def _commit(self, work: Callable[[State], T], letters: Sequence[DeadLetter]) -> T:
        database = self._database
        with database.turn:
            graph, kept = (State(database.lane(lane)) for lane in (GRAPH_LANE, DEAD_LETTER_LANE))
            result = work(graph)
            for letter in letters:
                store_dead_letter(kept, letter, wall_clock_ms())
            database.write(
                {GRAPH_LANE: graph.changes(), DEAD_LETTER_LANE: kept.changes()}, sync=True
            )
            return result
