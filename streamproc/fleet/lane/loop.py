"""A lane's work from one takeover to the next: fetch, process and commit, a batch at a time."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from time import monotonic
from typing import TypeVar

from streamproc.fleet.changelog.commit import ChangelogWriter
from streamproc.fleet.lane.steps import Result, Work
from streamproc.kafka.reader import Reader
from streamproc.kafka.writer import OutputBatch
from streamproc.model.lanes import stage_of
from streamproc.model.records import Incoming
from streamproc.runtime import metrics
from streamproc.runtime.venice_router import wait_for_answer
from streamproc.runtime.waits import Wait
from streamproc.stages.ingest.venice.store_info import MissingAnswer
from streamproc.state.offsets import LanePosition
from streamproc.state.tables import State

log = logging.getLogger(__name__)

T = TypeVar("T")

_TICK_SECONDS = 1  # between the empty batches that let a stage do what is due
REST_SECONDS = 5  # the same, for a lane that has had nothing to commit for so long
_PACE_SECONDS = 0.1  # a transaction right after another waits for its markers, and costs as much
_IDLE_SECONDS = 0.2
_PUBLISH_SECONDS = 5
_REPUBLISH_SECONDS = 3600  # Kafka forgets a group's offset that is not committed again
_FINISH_SECONDS = 10  # for the batch in flight, when the lane is told to stop
_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 15

Process = Callable[[Work, State], Awaitable[Result]]


class Brake:
    """Stops a lane between transactions. An open one would hold back readers until a takeover."""

    def __init__(self) -> None:
        self._busy = asyncio.Lock()
        self.pulled = False

    async def pull(self) -> None:
        self.pulled = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_FINISH_SECONDS), self._busy:
                pass

    @asynccontextmanager
    async def held_off(self) -> AsyncIterator[None]:
        async with self._busy:
            if self.pulled:
                raise asyncio.CancelledError
            yield


class Shift:
    def __init__(self, owner: ChangelogWriter, process: Process, brake: Brake, group: str) -> None:
        self.lane = owner.changelog.lane
        self.partition = owner.changelog.partition
        self.position = owner.position or LanePosition("", None)
        self._owner = owner
        self._process = process
        self._brake = brake
        self._group = group
        self._more = False  # the stage has work left over
        self._tick_at = 0.0
        self._committed_at = monotonic()
        self._note: str | None = None
        self._published: LanePosition | None = None
        self._published_at = float("-inf")
        self.has_committed = asyncio.Event()

    def new_wait(self, level: int = logging.INFO) -> Wait:
        return Wait(f"Lane {self.lane}", level, self._owner.status)

    def start_reading(self, reader: Reader, offset: int) -> None:
        reader.seek(offset)
        self.position = reader.here()
        self._owner.status.reach(reader.topic, reader.position, reader.end)
        log.info("Lane %s runs, from %s:%d:%d.", self.lane, reader.topic, self.partition, offset)

    async def advance(self, reader: Reader, *, may_rest: bool = False) -> None:
        """Commit the next records, or an empty batch when one is due.

        `may_rest` is for a caller that has nothing to look out for between two calls.
        """
        records: Sequence[Incoming] = ()
        if (until_tick := self._tick_at - monotonic()) > 0:
            records = await reader.read(0 if self._more else until_tick)
        started = monotonic()
        if not records:
            rests = may_rest and started - self._committed_at > REST_SECONDS
            self._tick_at = started + (REST_SECONDS if rests else _TICK_SECONDS)
        status = self._owner.status
        status.take(records)
        await self.commit(records, reader.here())
        status.reach(reader.topic, reader.position, reader.end, records)
        await self._publish(reader)
        if records and not (self._more or reader.behind):
            await asyncio.sleep(started + _PACE_SECONDS - monotonic())

    async def idle(self) -> None:
        """Pass a moment with nothing to read. What is due, such as expiry, is still done."""
        if (status := self._owner.status).phase == "running":
            status.oldest_ms = None  # what it had not read was of a topic that it has left
        if self._more or monotonic() >= self._tick_at:
            self._tick_at = monotonic() + _TICK_SECONDS
            await self.commit((), self.position)
        await asyncio.sleep(0 if self._more else _IDLE_SECONDS)

    async def commit(self, work: Work, position: LanePosition) -> None:
        """Make durable what the stage makes of the work, and the position after it."""
        while True:
            try:
                async with self._brake.held_off():
                    return await self._commit(work, position)
            except MissingAnswer as missing:
                wait = self.new_wait(logging.WARNING)
                await wait_for_answer(
                    missing, wait, _FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS
                )

    def view(self) -> State:
        return State(self._owner.store)

    async def amend(self, work: Callable[[State], T], outbox: OutputBatch) -> T:
        """Commit a change that no input caused."""
        async with self._brake.held_off():
            result = work(state := self.view())
            await self._owner.commit(state.changes(), outbox, self.position)
            return result

    async def announce(self, note: str) -> None:
        """Leave a note for the other lanes, on the group's offset of this lane's changelog."""
        self._note = note
        async with self._brake.held_off():
            await self._owner.publish(self._group, {}, note)

    async def _commit(self, work: Work, position: LanePosition) -> None:
        state = State(self._owner.store)
        result = await self._process(work, state)
        changes = state.changes()
        if changes or result.outbox or position != self.position:
            began = monotonic()
            await self._owner.commit(changes, result.outbox, position)
            self._committed_at = ended = monotonic()
            metrics.note_commit(stage_of(self.lane), ended - began, result.stats)
        self.position, self._more = position, result.more
        self.has_committed.set()
        for warning in result.warnings:
            log.warning("Lane %s: %s", self.lane, warning)

    async def _publish(self, reader: Reader) -> None:
        wait = _REPUBLISH_SECONDS if self.position == self._published else _PUBLISH_SECONDS
        if monotonic() - self._published_at >= wait:
            offsets = {(reader.topic, self.partition): reader.position}
            async with self._brake.held_off():
                await self._owner.publish(self._group, offsets, self._note)
            self._published, self._published_at = self.position, monotonic()
