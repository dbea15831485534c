"""The threads on which a server runs queries, apart from its event loop and its intake."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from streamproc.config.settings import Config
from streamproc.queries.base import Answers, Query, ask_lanes
from streamproc.runtime.intake_first import Pace, answering
from streamproc.state.rocks import Database

A = TypeVar("A")

NOT_RUNNING = "it is being taken over or restored, or waits for Kafka"
"""Why a lane cannot be asked."""


class QueryThreads:
    """Runs a few queries at once, each on a snapshot. The others wait their turn."""

    def __init__(
        self, database: Database, lanes_here: Callable[[], list[str]], count: int = 2
    ) -> None:
        self._database = database
        self._lanes_here = lanes_here
        self._threads = ThreadPoolExecutor(count, thread_name_prefix="queries")
        # A query waits before it takes its snapshot, which keeps full write buffers in memory.
        self._free = asyncio.Semaphore(count)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    async def ask(self, query: Query[A], config: Config) -> Answers[A]:
        """Ask the lanes that are here now. Cancelling this ends the query at its next read."""
        wanted = list(filter(query.wants, self._lanes_here()))
        async with self._free:
            # With no `await` until the snapshot, these lanes are current in it.
            gone = set(wanted).difference(self._lanes_here())
            lanes = [lane for lane in wanted if lane not in gone]
            snapshot, pace = self._database.snapshot(), Pace()
            snapshot.before_read = pace.give_way
            work = self._threads.submit(answering()(ask_lanes), query, lanes, snapshot, config)
            try:
                answers = await asyncio.wrap_future(work)
            finally:
                pace.is_abandoned = True
        answers.unavailable |= dict.fromkeys(gone, NOT_RUNNING)
        return answers
