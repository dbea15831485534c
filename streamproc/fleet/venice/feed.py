"""The feed of a Venice source's lanes: one topic after another, in step with the other lanes."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from streamproc.aio import interrupted_by
from streamproc.config.kafka import Kafka
from streamproc.fleet.lane.loop import LaneLoop
from streamproc.fleet.venice.version_watcher import VersionWatcher
from streamproc.kafka.errors import KafkaFailure
from streamproc.kafka.reader import PartitionReader, can_continue_at, open_reader
from streamproc.kafka.resume import starting_offset
from streamproc.model.lanes import ingest_lane
from streamproc.runtime.venice_swap import OldTopic, decide_swap
from streamproc.runtime.waits import Wait
from streamproc.stages.ingest.venice.signals import CaughtUp, Swap
from streamproc.state.offsets import LanePosition

log = logging.getLogger(__name__)

_END_POLL_SECONDS = 2  # between two requests for the end of a growing topic
_DELETION_POLL_SECONDS = 1


class VeniceFeed:
    """Feeds each lane of one Venice source from the store's versions, and swaps between them.

    For each topic, a lane takes these steps:

    1. It announces the topic to the other lanes, and waits until its own watcher shows that.
    2. It waits for the lanes that are still at an earlier topic, and then reads its partition
       until a swap is due and it has reached the end (`_VersionReader`).
    3. It commits the swap, with a position that names the new topic and no offset.

    The announcement follows the commit, so other lanes never learn of a swap that did not happen.
    A crash between the two only keeps them waiting until the next owner announces it.
    """

    def __init__(self, kafka: Kafka, watcher: VersionWatcher) -> None:
        self._kafka = kafka
        self._watcher = watcher

    async def run(self, loop: LaneLoop) -> None:
        wait = loop.new_wait()
        while True:
            topic = loop.position.topic
            await loop.announce_topic(topic)
            while self._watcher.swap_state.lanes.get(loop.partition) != topic:
                await loop.idle()

            swap = await _VersionReader(self._kafka, self._watcher, loop, wait).read_until_swap()
            wait.end()

            new_position = LanePosition(swap.topic, None)
            if topic:
                await loop.commit(swap, new_position)
                why = f", and resyncs because {swap.resync_because}" if swap.resync_because else ""
                log.info('Lane %s swapped from "%s" to "%s"%s.', loop.lane, topic, swap.topic, why)
            else:
                await loop.commit((), new_position)  # to the stage, a first topic is no swap


class _VersionReader:
    """Reads one lane's partition of one version's topic, until the lane should leave it."""

    def __init__(self, kafka: Kafka, watcher: VersionWatcher, loop: LaneLoop, wait: Wait) -> None:
        self._kafka = kafka
        self._watcher = watcher
        self._loop = loop
        self._wait = wait
        self._topic = loop.position.topic
        self._signalled_no_partition = False

    async def read_until_swap(self) -> Swap:
        while not (swap := await self._try_to_finish()):
            await self._loop.idle()
        return swap

    async def _try_to_finish(self) -> Swap | None:
        """Return the swap once the lane is done with the topic, or None if it must wait."""
        loop, topic, state = self._loop, self._topic, self._watcher.swap_state
        if topic not in state.partitions:  # it was deleted, or the lane has had no topic yet
            return self._swap_or_report_wait()

        has_opened = loop.position.offset is not None
        earlier_lanes = [] if has_opened else state.lanes_before(topic)
        if earlier_lanes:
            if state.was_rolled_back(topic):
                return self._due_swap()
            names = ", ".join(ingest_lane(self._watcher.source.id, n) for n in earlier_lanes)
            self._wait.report(f'other lanes to come to "{topic}"', f": {names}")
            return None

        if loop.partition < state.partitions[topic]:
            forwards = self._watcher.source.payload == "records"
            async with (
                self._fail_if_deleted(),
                open_reader(self._kafka, topic, loop.partition, forwards=forwards) as reader,
            ):
                return await self._read_partition(reader)

        if not self._signalled_no_partition:
            self._wait.end()
            await loop.commit(CaughtUp(has_partition=False), LanePosition(topic, 0))
            log.info('Lane %s idles: "%s" has no such partition.', loop.lane, topic)
            self._signalled_no_partition = True
        return self._due_swap()

    async def _read_partition(self, reader: PartitionReader) -> Swap:
        loop = self._loop
        span = await reader.span()
        # Venice empties a retired topic. So lost records are an error, which `starting_offset`
        # reports, only if the router confirms that the topic is still the current one.
        while not can_continue_at(span, loop.position.offset or 0) and not await self._is_current():
            if swap := self._swap_or_report_wait(lost_records=True):
                return swap
            await loop.idle()

        offset = await starting_offset(self._kafka, loop.lane, loop.position, reader)
        reader.seek(offset)
        await loop.commit((), reader.here())  # with an offset stored, it waits for no other lane
        self._wait.end()
        loop.start_reading(reader, offset)
        return await self._read_until_drained(reader, span.stop)

    async def _read_until_drained(self, reader: PartitionReader, end: int) -> Swap:
        """Read until a swap is due and the end is reached. Signal `CaughtUp` at each end."""
        loop = self._loop
        end_seen_at = monotonic()
        swap_when_end_seen = None
        caught_up = False
        while True:
            swap = self._due_swap()
            has_grown = caught_up and reader.position > end
            end_is_old = has_grown and monotonic() - end_seen_at >= _END_POLL_SECONDS
            # For leaving the topic, an end counts only if it was seen after the swap was.
            if swap != swap_when_end_seen or end_is_old:
                end = (await reader.span()).stop
                end_seen_at = monotonic()
                swap_when_end_seen = swap
                caught_up = False
            if reader.position >= end and not caught_up:
                await loop.commit(CaughtUp(), loop.position)
                caught_up = True

            if swap is None:
                self._wait.end()
            elif caught_up:
                return swap
            else:
                left = f" (records left: {end - reader.position:,})"
                self._wait.report(f'the end of "{self._topic}"', left)
            await loop.advance(reader)

    def _due_swap(self, *, lost_records: bool = False) -> Swap | None:
        """The swap that the lane should make next, or None if it has no topic to go to."""
        state = self._watcher.swap_state
        new_topic = state.next_after(self._topic)
        if new_topic is None:
            return None
        old = OldTopic(self._topic, state.partitions.get(self._topic), lost_records)
        return decide_swap([old], new_topic, state.partitions[new_topic])

    def _swap_or_report_wait(self, *, lost_records: bool = False) -> Swap | None:
        """For a topic that cannot be read: the swap, or else a report of what that waits for."""
        swap = self._due_swap(lost_records=lost_records)
        if swap is None:
            current = self._watcher.swap_state.current
            self._wait.report(f'the topic "{current}"' if current else "the router's version")
        return swap

    async def _is_current(self) -> bool:
        """Whether both the watcher's last state and a new request to the router name this topic."""
        if self._watcher.swap_state.current != self._topic:
            return False
        return await self._watcher.fetch_current_topic() == self._topic

    @asynccontextmanager
    async def _fail_if_deleted(self) -> AsyncIterator[None]:
        """Interrupt the block with a `KafkaFailure` if the topic is deleted.

        aiokafka would wait for a deleted topic to come back, even inside a transaction.
        """

        async def until_deleted() -> None:
            while self._topic in self._watcher.swap_state.partitions:
                await asyncio.sleep(_DELETION_POLL_SECONDS)

        try:
            async with interrupted_by(until_deleted):
                yield
        except TimeoutError:
            raise KafkaFailure(f'the topic "{self._topic}" was deleted') from None
