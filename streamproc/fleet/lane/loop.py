"""One lane's loop, for as long as a worker owns it: fetch, process and commit, batch by batch."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from time import monotonic
from typing import TypeVar

from streamproc.aio import aligned, in_daemon_thread
from streamproc.fleet.changelog.commit import ChangelogWriter
from streamproc.fleet.lane.parts import BatchCutter
from streamproc.fleet.lane.steps import Step, StepInput, StepResult
from streamproc.kafka.reader import PartitionReader
from streamproc.kafka.throttle import Throttle
from streamproc.kafka.writer import OutputBatch, size_of
from streamproc.model.lanes import is_ingest, stage_of
from streamproc.model.records import Incoming
from streamproc.model.times import wall_clock_ms
from streamproc.runtime import metrics
from streamproc.runtime.crash_marker import CrashMarker, InProgress
from streamproc.runtime.intake_first import taking_in
from streamproc.runtime.poison import Bisection, Crash, Part, StageFailure, as_stage_failure
from streamproc.runtime.venice_retry import wait_for_answer
from streamproc.runtime.waits import Wait
from streamproc.stages.contract import BatchTooLarge
from streamproc.stages.ingest.venice.store_info import MissingAnswer
from streamproc.state.offsets import LanePosition
from streamproc.state.rocks import Changes
from streamproc.state.tables import State

log = logging.getLogger(__name__)

T = TypeVar("T")

# A tick is an empty batch, which lets a stage do what is due, such as expiry.
_TICK_SECONDS = 1
SLOW_TICK_SECONDS = 5  # for a lane that has had nothing to commit for this long

# A transaction right after another waits for that one's markers, and costs as much as a larger one.
_MIN_COMMIT_INTERVAL_SECONDS = 0.1
_IDLE_SECONDS = 0.2
_PUBLISH_SECONDS = 5
_REPUBLISH_SECONDS = 3600  # Kafka forgets a group's offset that is not committed again
_SHUTDOWN_SECONDS = 10  # for the batch in flight, when the lane is told to stop
_FIRST_ROUTER_PAUSE_SECONDS = 0.5
_LONGEST_ROUTER_PAUSE_SECONDS = 15


class ShutdownGuard:
    """Lets a lane run one transaction at a time, and stop between two.

    A transaction left open would block read-committed consumers until the next owner's fence.
    """

    def __init__(self) -> None:
        self._in_transaction = asyncio.Lock()
        self.stopping = False

    async def stop(self) -> None:
        """Allow no more transactions, and wait a limited time for the one in flight."""
        self.stopping = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_SHUTDOWN_SECONDS), self._in_transaction:
                pass

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """Wrap one transaction and the reads that it depends on. After `stop`, this cancels."""
        async with self._in_transaction:
            if self.stopping:
                raise asyncio.CancelledError
            yield


class LaneLoop:
    """Processes and commits one lane's batches: a `StreamTask`, in Kafka Streams' words.

    It lives from one `acquire` until a failure or a stop. The lane's feed drives it, by calling
    `advance` while there is a topic to read and `idle` while there is none.
    """

    def __init__(
        self,
        writer: ChangelogWriter,
        new_step: Callable[[], Step],
        run_step: Callable[[Step, StepInput, State], Awaitable[StepResult]],
        guard: ShutdownGuard,
        group_id: str,
        marker: CrashMarker,
        throttle: Throttle,
    ) -> None:
        self.lane = writer.changelog.lane
        self.partition = writer.changelog.partition
        self.position = writer.position or LanePosition("", None)
        """Where the lane reads next. The topic is empty before its first."""
        self.has_committed = asyncio.Event()
        """Set after the first batch, even one that had nothing to write."""
        self._writer = writer
        self._status = writer.status
        self._new_step = new_step
        self._step = new_step()
        self._run_step = run_step
        self._marker = marker
        self._throttle = throttle
        self._guard = guard
        self._group_id = group_id
        self._stage_has_more = False
        self._next_tick_at = 0.0
        self._committed_at = monotonic()
        self._announced_topic: str | None = None
        self._published: LanePosition | None = None
        self._published_at = float("-inf")

    def new_wait(self, level: int = logging.INFO) -> Wait:
        """A `Wait` that logs under this lane's name, and shows in its status."""
        return Wait(f"Lane {self.lane}", level, self._status)

    def start_reading(self, reader: PartitionReader, offset: int) -> None:
        """Seek to an offset, and make it the lane's position. Call it before `advance`."""
        reader.seek(offset)
        self.position = reader.here()
        self._status.record_commit(reader.topic, reader.position, reader.end)
        log.info("Lane %s runs, from %s:%d:%d.", self.lane, reader.topic, self.partition, offset)

    async def advance(self, reader: PartitionReader, *, may_tick_slowly: bool = False) -> None:
        """Fetch, process and commit the next records, or an empty batch when a tick is due.

        On a quiet topic, a call lasts until the next tick. So `may_tick_slowly` is only for a feed
        that has nothing to check between two calls.
        """
        records: Sequence[Incoming] = ()
        until_tick = self._next_tick_at - monotonic()
        if until_tick > 0:
            records = await reader.read(0 if self._stage_has_more else until_tick)
        started = monotonic()
        self._status.record_fetch(records)
        await self._commit_records(records, reader.here())
        if not records:  # counted from here, or slow ticks would leave no time to read
            is_slow = may_tick_slowly and monotonic() - self._committed_at > SLOW_TICK_SECONDS
            pause = aligned(SLOW_TICK_SECONDS) if is_slow else _TICK_SECONDS
            self._next_tick_at = monotonic() + pause
        self._status.record_commit(
            reader.topic, reader.position, reader.end, records, is_end_current=reader.was_answered
        )
        self._status.record_open_transaction(self.lane, reader.hidden)
        await self._publish_offset_if_due(reader)
        if records and not (self._stage_has_more or reader.behind):
            await asyncio.sleep(started + _MIN_COMMIT_INTERVAL_SECONDS - monotonic())

    async def idle(self) -> None:
        """Pass a moment with nothing to read. What is due, such as expiry, is still done."""
        if self._status.phase == "running":
            # What it had not read was of a topic that it has left.
            self._status.record_commit(self.position.topic, self.position.offset or 0, None)
            self._status.record_open_transaction(self.lane, range(0))
        if self._stage_has_more or monotonic() >= self._next_tick_at:
            self._next_tick_at = monotonic() + _TICK_SECONDS
            await self.commit((), self.position)
        await asyncio.sleep(0 if self._stage_has_more else _IDLE_SECONDS)

    async def commit(
        self, batch: StepInput, position: LanePosition, messages: InProgress | None = None
    ) -> None:
        """Run the stage on a batch, and commit its results with the position after it.

        If the stage lacks an answer from a Venice router, its changes are dropped, and the batch
        is run again once the router has answered. The lane can be stopped meanwhile.
        `messages` are those to suspect if the process dies in the stage.
        """
        while True:
            try:
                async with self._guard.transaction():
                    return await self._process_and_commit(batch, position, messages)
            except MissingAnswer as missing:
                await wait_for_answer(
                    missing,
                    self.new_wait(logging.WARNING),
                    first_pause=_FIRST_ROUTER_PAUSE_SECONDS,
                    longest_pause=_LONGEST_ROUTER_PAUSE_SECONDS,
                )

    def view(self) -> State:
        """The lane's committed state. Changes to it stay in memory."""
        return State(self._writer.store)

    async def commit_change(self, change: Callable[[State], T], output: OutputBatch) -> T:
        """Between two batches, commit a change that no input caused, and return what it returns."""
        async with self._guard.transaction():
            state = self.view()
            result = change(state)
            await self._writer.commit(state.changes(), output, self.position)
            return result

    async def announce_topic(self, topic: str) -> None:
        """Tell all the source's lanes which topic this one is at, through the group's offsets."""
        self._announced_topic = topic
        async with self._guard.transaction():
            await self._writer.publish(self._group_id, {}, topic)

    async def _commit_records(self, records: Sequence[Incoming], end: LanePosition) -> None:
        """Commit a batch whole, or else in parts, as `runtime.poison` describes."""
        if not records:
            return await self.commit(records, end)
        internal = not is_ingest(self.lane)
        if self._marker.left:
            cutter = BatchCutter(records, end, internal=internal)
            try_parts = partial(self._try_parts, end.topic, cutter)
            find_crash = partial(self._marker.find_crash, end.topic, cutter.places, try_parts)
            wait = self.new_wait(logging.DEBUG)
            wait.report("a trial of the batch that a process died in")
            crash = await in_daemon_thread(find_crash)
            wait.end()
            if crash:
                log.warning("Lane %s commits a batch in parts, since a process died.", self.lane)
            await self._commit_parts(end.topic, cutter, crash)
            return self._marker.committed(end.topic, end.offset or 0)
        last = (records[-1].offset, sys.maxsize if internal else 0)
        try:
            return await self.commit(
                records, end, InProgress(end.topic, (records[0].offset, 0), last)
            )
        except StageFailure as failure:
            log.warning("Lane %s commits a batch in parts, since %s.", self.lane, failure)
            pieces = 1
        except BatchTooLarge as excess:
            pieces = excess.pieces
        # Outside the handlers, since an exception keeps the failed batch's output in memory.
        self._step = self._new_step()  # the old stage may have cached what was not committed
        cutter = BatchCutter(records, end, internal=internal)
        return await self._commit_parts(end.topic, cutter, pieces=pieces)

    def _try_parts(self, topic: str, cutter: BatchCutter, parts: Sequence[Part]) -> None:
        draft = self.view()
        for part in parts:
            with self._marker.marking(InProgress.of(topic, cutter.places, part)):
                self._step(cutter.singles[part.start : part.stop], draft, wall_clock_ms())

    async def _commit_parts(
        self, topic: str, cutter: BatchCutter, crash: Crash | None = None, pieces: int = 1
    ) -> None:
        bisection = Bisection(cutter.size, crash, pieces)
        for part in bisection:
            try:
                await self.commit(*cutter.cut(part), InProgress.of(topic, cutter.places, part))
                self._status.record_part(self.position.offset)
            except StageFailure as failure:
                bisection.failed(part, failure)
                self._step = self._new_step()
            except BatchTooLarge as excess:
                bisection.split(part, excess.pieces)
                self._step = self._new_step()

    async def _process(
        self, batch: StepInput, state: State, messages: InProgress | None
    ) -> StepResult:
        def marked_step(batch: StepInput, state: State, now_ms: int) -> StepResult:
            with taking_in(), self._marker.marking(messages):
                return self._step(batch, state, now_ms)

        with as_stage_failure():
            return await self._run_step(marked_step, batch, state)

    async def _process_and_commit(
        self, batch: StepInput, position: LanePosition, messages: InProgress | None
    ) -> None:
        state = self.view()
        result = await self._process(batch, state, messages)
        with taking_in(), as_stage_failure(), self._marker.marking(messages):
            changes = state.changes()
        if messages and messages.first != messages.last:
            self._require_room(changes, result.output)
        if changes or result.output or position != self.position:
            began = monotonic()
            await self._writer.commit(changes, result.output, position)
            self._committed_at = monotonic()
            metrics.observe_commit(stage_of(self.lane), self._committed_at - began, result.stats)
        self.position = position
        self._stage_has_more = result.more
        self.has_committed.set()
        for warning in result.warnings:
            log.warning("Lane %s: %s", self.lane, warning)

    def _require_room(self, changes: Changes, output: OutputBatch) -> None:
        """Raise `BatchTooLarge` for what Kafka has lately been too slow to take in time."""
        if limit := self._throttle.max_bytes:
            size = size_of(output) + sum(len(key) + len(row or b"") for key, row in changes.items())
            if size > limit:
                raise BatchTooLarge(size / limit)

    async def _publish_offset_if_due(self, reader: PartitionReader) -> None:
        interval = _REPUBLISH_SECONDS if self.position == self._published else _PUBLISH_SECONDS
        if monotonic() - self._published_at >= interval:
            offsets = {(reader.topic, self.partition): reader.position}
            async with self._guard.transaction():
                await self._writer.publish(self._group_id, offsets, self._announced_topic)
            self._published = self.position
            self._published_at = monotonic()
