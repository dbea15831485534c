"""One lane's life on a worker: own or shadow it, again after each failure, until told to stop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from streamproc.config.settings import Config
from streamproc.fleet.changelog.commit import take_over
from streamproc.fleet.changelog.restore import Changelog, shadow
from streamproc.fleet.group.members import GroupMetadata
from streamproc.fleet.lane.loop import Brake, Process, Shift
from streamproc.kafka.errors import KafkaFailure
from streamproc.runtime.lane_status import LaneStatus, Role
from streamproc.state.rocks import Database

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2  # longer than a heartbeat: a worker that lost the lane hears of it first
_LOOK_SECONDS = 0.2
_CANCEL_SECONDS = 5

Feed = Callable[[Shift], Awaitable[None]]
"""Decides what a lane reads, and keeps it working for as long as nothing fails."""


class Lane:
    def __init__(
        self,
        config: Config,
        database: Database,
        group_metadata: GroupMetadata,
        changelog: Changelog,
        role: Role,
        feed: Feed,
        new_process: Callable[[], Process],
    ) -> None:
        self.name = changelog.lane
        self.status = group_metadata.lanes[self.name] = LaneStatus(role)
        self._config = config
        self._database = database
        self._roster = group_metadata
        self._changelog = changelog
        self._feed = feed
        self._new_process = new_process
        self._brake = Brake()
        self.task = asyncio.create_task(self._run(), name=self.name)
        """It ends by itself only with an error that must end the worker."""

    async def stop(self) -> None:
        self._roster.lanes.pop(self.name, None)
        await self._brake.pull()
        while self.task.cancel():  # aiokafka can swallow a cancellation
            await asyncio.wait([self.task], timeout=_CANCEL_SECONDS)

    async def _run(self) -> None:
        status = self.status
        while not self._brake.pulled:
            try:
                if status.role == "owner":
                    await self._own()
                else:
                    await shadow(self._config.kafka, self._changelog, self._database, status)
            except KafkaFailure as failure:
                # Whether the last commit happened does not matter: the next restore tells.
                again = "taken over" if status.role == "owner" else "shadowed"
                log.warning("Lane %s will be %s again, after: %s", self.name, again, failure)
                status.restored = False
                status.enter("waiting", f"another try, after: {failure}")
                await asyncio.sleep(_RETRY_SECONDS)
                # The lane may be another's by now, and a takeover would fence that one.
                while self._roster.rebalancing:
                    status.enter("waiting", "the group to rebalance")
                    await asyncio.sleep(_LOOK_SECONDS)

    async def _own(self) -> None:
        config = self._config
        async with take_over(config.kafka, self._changelog, self._database, self.status) as owner:
            process = self._new_process()  # what a stage remembers may be ahead of state
            await self._feed(Shift(owner, process, self._brake, config.name))
