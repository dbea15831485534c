"""Watching the router and Kafka for one Venice source, on behalf of all its lanes on a worker."""

import asyncio
import logging
from functools import partial

from streamproc.aio import in_daemon_thread
from streamproc.config.settings import Config, Source
from streamproc.fleet.topics import Topics
from streamproc.fleet.venice.swap_order import Standings
from streamproc.kafka.admin import Admin
from streamproc.runtime import venice_router
from streamproc.runtime.waits import Wait

_CALM_SECONDS = 2
_SWAPPING_SECONDS = 0.5


class VersionWatcher:
    def __init__(self, config: Config, topics: Topics, source: Source) -> None:
        self.source = source
        self.standings = Standings(None, {}, {})
        self._group = config.name
        self._topics = topics
        self._current = source.topic or None
        self._router_wait = Wait(f'The source "{source.id}"', logging.WARNING)
        self._topic_wait = Wait(f'The source "{source.id}"', logging.WARNING)

    async def watch_router(self) -> None:
        while self.source.store:
            await self.ask_for_current()
            await asyncio.sleep(_CALM_SECONDS)

    async def ask_for_current(self) -> str | None:
        """The current version's topic as of now, or None where the router names none."""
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
        self._current = None if version is None else self.source.topic_of_version(version)
        return self._current

    async def watch_kafka(self, admin: Admin) -> None:
        while True:
            self.standings = now = await self._look(admin)
            if now.current and now.current not in now.partitions:
                self._topic_wait.report(f'the topic "{now.current}"', ", which does not exist")
            else:
                self._topic_wait.end()
            calm = all(topic == (now.current or topic or "") for topic in now.lanes.values())
            await asyncio.sleep(_CALM_SECONDS if calm else _SWAPPING_SECONDS)

    async def _look(self, admin: Admin) -> Standings:
        changelog, current = self._topics.ingest_changelog(self.source), self._current
        notes = await admin.offset_notes(self._group, changelog)
        # A group coordinator that is still loading gives no notes, which must not hide a topic.
        named = {topic for topic in (current, *notes.values(), *self.standings.partitions) if topic}
        partitions = await admin.partition_counts([changelog, *named])
        lanes = max([self._topics.partitions[changelog], *partitions.values()])
        partitions.pop(changelog, None)
        await self._topics.grow(admin, changelog, lanes)
        return Standings(current, partitions, {n: notes.get(n) for n in range(lanes)})
