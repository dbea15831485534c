"""Polls the router and Kafka for the state of one Venice source."""

import asyncio
import logging
from functools import partial

from streamproc.aio import in_daemon_thread
from streamproc.config.settings import Config, Source
from streamproc.fleet.topics import Topics
from streamproc.fleet.venice.swap_order import SwapState
from streamproc.kafka.admin import Admin
from streamproc.runtime import venice_router
from streamproc.runtime.venice_swap import RollbackDelay, why_missing
from streamproc.runtime.waits import Wait

_POLL_SECONDS = 2
_POLL_DURING_SWAP_SECONDS = 0.5


class VersionWatcher:
    """Keeps `swap_state` current for all the lanes of one Venice source on this worker.

    The worker runs `watch_router` and `watch_kafka` side by side, so that a router which does not
    answer delays no news of the other lanes.
    """

    def __init__(self, config: Config, topics: Topics, source: Source) -> None:
        self.source = source
        self.swap_state = SwapState(current=None, partitions={}, lanes={})
        self._group_id = config.name
        self._topics = topics
        self._current = source.topic or None
        self._rollback = RollbackDelay(source)
        self._rollback_wait = Wait(f'The source "{source.id}"')
        self._router_wait = Wait(f'The source "{source.id}"', logging.WARNING)
        self._topic_wait = Wait(f'The source "{source.id}"', logging.WARNING)

    async def watch_router(self) -> None:
        """Poll for the current version. For a source with a fixed topic, this returns at once."""
        while self.source.store:
            await self.fetch_current_topic()
            await asyncio.sleep(_POLL_SECONDS)

    async def fetch_current_topic(self) -> str | None:
        """Ask the router for the current version's topic. None if it is down, or names none."""
        if not self.source.store:
            return self._current
        version = None
        try:
            version = await in_daemon_thread(partial(venice_router.current_version, self.source))
        except venice_router.RouterError as error:
            self._router_wait.report("the router", f", and its lanes keep their topics: {error}")
        else:
            if version is None:
                self._router_wait.report(f'a version of the store "{self.source.store}"')
            else:
                self._router_wait.end()
                self._rollback.note(version)
        self._current = None if version is None else self.source.topic_of_version(version)
        return self._current

    async def watch_kafka(self, admin: Admin) -> None:
        """Poll for the topics that exist, and for the one that each lane has announced."""
        while True:
            state = await self._read_swap_state(admin)
            self.swap_state = state
            if state.current and state.current not in state.partitions:
                detail = f", which does not exist{why_missing(self.source)}"
                self._topic_wait.report(f'the topic "{state.current}"', detail)
            else:
                self._topic_wait.end()
            await asyncio.sleep(_POLL_SECONDS if _is_settled(state) else _POLL_DURING_SWAP_SECONDS)

    async def _read_swap_state(self, admin: Admin) -> SwapState:
        changelog = self._topics.ingest_changelog(self.source)
        announced = await admin.offset_metadata(self._group_id, changelog)
        current = self._current
        # A group coordinator that is still loading gives no offsets, which must not hide a topic.
        candidates = (current, *announced.values(), *self.swap_state.partitions)
        known = {topic for topic in candidates if topic}
        partitions = await admin.partition_counts([changelog, *known])
        # The version with the most partitions decides how many lanes the source needs.
        lanes = max([self._topics.partitions[changelog], *partitions.values()])
        partitions.pop(changelog, None)
        if doubt := self._rollback.doubt(partitions):
            self._rollback_wait.report(doubt)
        else:
            self._rollback_wait.end()
        if doubt or current != self._current:  # an answer that came meanwhile was not judged
            current = None
        await self._topics.grow_changelog(admin, changelog, lanes)
        return SwapState(current, partitions, {n: announced.get(n) for n in range(lanes)})


def _is_settled(state: SwapState) -> bool:
    """Whether every lane has announced its topic, and none has a swap to make."""
    if state.current:
        return all(topic == state.current for topic in state.lanes.values())
    return None not in state.lanes.values()
