"""The feed of every lane but a Venice source's: it reads one topic for ever."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from streamproc.fleet.context import WorkerContext
from streamproc.fleet.group.config_mismatch import (
    BlockedReason,
    outdated_reason,
    unconfigured_reason,
)
from streamproc.fleet.lane.loop import SLOW_TICK_SECONDS, LaneLoop
from streamproc.kafka.reader import open_reader
from streamproc.kafka.resume import starting_offset
from streamproc.model.lanes import GRAPH_LANE

_POLL_SECONDS = 0.5


class TopicFeed:
    """Feeds each lane from its own partition of one topic, and waits while that does not exist."""

    def __init__(
        self,
        worker: WorkerContext,
        topic: str,
        blocked_reason: Callable[[], BlockedReason | None] | None = None,
        *,
        may_tick_slowly: bool = True,
        forwards: bool = False,
    ) -> None:
        """`blocked_reason` is asked before each batch. While it gives one, none is processed.

        Without `may_tick_slowly`, an idle lane notices a reason sooner. `forwards` says that the
        topic is a source's whose records are forwarded.
        """
        self._may_tick_slowly = may_tick_slowly
        self._forwards = forwards
        self._worker = worker
        self._kafka = worker.config.kafka
        self._topics = worker.topics
        self._topic = topic
        self._blocked_reason = blocked_reason

    async def run(self, loop: LaneLoop) -> None:
        kafka = self._kafka
        await self._wait_for_partition(loop)
        async with open_reader(
            kafka, self._topic, loop.partition, SLOW_TICK_SECONDS, forwards=self._forwards
        ) as reader:
            offset = await starting_offset(kafka, loop.lane, loop.position, reader)
            loop.start_reading(reader, offset)
            blocked = loop.new_wait(logging.WARNING)
            while True:
                await self._wait_for_partition(loop)  # the topic may have been deleted
                while reason := self._why_blocked(loop.lane):
                    blocked.report(reason.waits_for, reason.detail)
                    await asyncio.sleep(_POLL_SECONDS)
                blocked.end()
                await loop.advance(reader, may_tick_slowly=self._may_tick_slowly)

    def _why_blocked(self, lane: str) -> BlockedReason | None:
        worker = self._worker
        reason = self._blocked_reason() if self._blocked_reason else None
        if reason:
            return reason
        store = worker.database.lane(lane)
        if worker.config_changed_ms is None:
            return unconfigured_reason(worker.config, store)
        if self._blocked_reason is None:  # it forwards records, to which no rule applies
            return None
        section = "naming" if lane == GRAPH_LANE else "jobs"
        return outdated_reason(worker.config, worker.config_changed_ms, store, section)

    async def _wait_for_partition(self, loop: LaneLoop) -> None:
        wait = loop.new_wait()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._topics.wait_for_partition(self._topic, loop.partition)
                wait.end()
                return
            wait.report(f'partition {loop.partition} of "{self._topic}"', ", which does not exist")
