"""One lane's life on a worker: take over and work, again after each failure, until told to stop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from streamproc.config.settings import Config
from streamproc.fleet.changelog import Changelog, take_over
from streamproc.fleet.shift import Brake, Process, Shift
from streamproc.kafka.clients import KafkaFailure
from streamproc.state.rocks import Database

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2  # longer than a heartbeat: a worker that lost the lane hears of it first

Feed = Callable[[Shift], Awaitable[None]]
"""Decides what a lane reads, and keeps it working for as long as nothing fails."""


class Lane:
    def __init__(
        self,
        config: Config,
        database: Database,
        changelog: Changelog,
        feed: Feed,
        new_process: Callable[[], Process],
    ) -> None:
        self.name = changelog.lane
        self._config = config
        self._database = database
        self._changelog = changelog
        self._feed = feed
        self._new_process = new_process
        self._brake = Brake()
        self.task = asyncio.create_task(self._run(), name=self.name)
        """It ends by itself only with an error that must end the worker."""

    async def stop(self) -> None:
        await self._brake.pull()
        self.task.cancel()
        await asyncio.wait([self.task])

    async def _run(self) -> None:
        config = self._config
        while not self._brake.pulled:
            try:
                async with take_over(config.kafka, self._changelog, self._database) as owner:
                    process = self._new_process()  # what a stage remembers may be ahead of state
                    await self._feed(Shift(owner, process, self._brake, config.name))
            except KafkaFailure as failure:
                # Whether the last commit happened does not matter: the next restore tells.
                log.warning("Lane %s will be taken over again, after: %s", self.name, failure)
                await asyncio.sleep(_RETRY_SECONDS)
