"""Feeding a lane from a Venice source: one topic after another, in step with the other lanes."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from streamproc.config.kafka import Kafka
from streamproc.fleet.lane.loop import Shift
from streamproc.fleet.venice.version_watcher import VersionWatcher
from streamproc.kafka.errors import KafkaFailure
from streamproc.kafka.reader import Reader, has_fingerprint, open_reader, starting_offset
from streamproc.model.lanes import (
    ingest_lane,
)
from streamproc.runtime.waits import Wait
from streamproc.stages.ingest.venice.signals import CaughtUp, Swap
from streamproc.state.offsets import LanePosition

log = logging.getLogger(__name__)

_END_SECONDS = 2  # between two looks at where a growing topic ends
_DELETION_SECONDS = 1


async def follow(kafka: Kafka, versions: VersionWatcher, shift: Shift) -> None:
    wait = shift.new_wait()
    while True:
        topic = shift.position.topic
        await shift.announce(topic)  # a crash just before this only keeps the others waiting
        while versions.standings.lanes.get(shift.partition) != topic:
            await shift.idle()
        swap = await _Stay(kafka, versions, shift, wait).until_swap()
        wait.end()
        await shift.commit(swap if topic else (), LanePosition(swap.topic, None))
        if topic:
            why = f", and resyncs because {swap.resync_because}" if swap.resync_because else ""
            log.info('Lane %s swapped from "%s" to "%s"%s.', shift.lane, topic, swap.topic, why)


class _Stay:
    """A lane's time at one topic. Each step gives a swap once the lane is done there."""

    def __init__(self, kafka: Kafka, versions: VersionWatcher, shift: Shift, wait: Wait) -> None:
        self._kafka = kafka
        self._versions = versions
        self._shift = shift
        self._wait = wait
        self._topic = shift.position.topic
        self._told_of_no_partition = False

    async def until_swap(self) -> Swap:
        while not (swap := await self._step()):
            await self._shift.idle()
        return swap

    async def _step(self) -> Swap | None:
        shift, topic, standings = self._shift, self._topic, self._versions.standings
        if topic not in standings.partitions:
            return self._leave_unread(f'"{topic}" was deleted')
        if shift.position.offset is None and (before := standings.lanes_before(topic)):
            if standings.was_called_off(topic):
                return self._swap()
            lanes = ", ".join(ingest_lane(self._versions.source.id, n) for n in before)
            self._wait.report(f'other lanes to come to "{topic}"', f": {lanes}")
            return None

        if shift.partition < standings.partitions[topic]:
            async with (
                self._unless_deleted(),
                open_reader(self._kafka, topic, shift.partition) as reader,
            ):
                return await self._read(reader)
        if not self._told_of_no_partition:
            self._wait.end()
            await shift.commit(CaughtUp(has_partition=False), LanePosition(topic, 0))
            log.info('Lane %s idles: "%s" has no such partition.', shift.lane, topic)
            self._told_of_no_partition = True
        return self._swap()

    async def _read(self, reader: Reader) -> Swap:
        shift, topic = self._shift, self._topic
        span = await reader.span()
        # Venice empties a retired topic, so the router has the last word before a loss stops us.
        while (
            not has_fingerprint(span, shift.position.offset or 0) and not await self._is_current()
        ):
            if swap := self._leave_unread(f'"{topic}" lost records that were not read'):
                return swap
            await shift.idle()
        offset = await starting_offset(self._kafka, shift.lane, shift.position, reader)
        reader.seek(offset)
        await shift.commit((), reader.here())  # from here on it waits for no other lane
        self._wait.end()
        shift.start_reading(reader, offset)

        end, end_seen_at, caught_up = span.stop, monotonic(), False
        planned = None
        while True:
            swap = self._swap()
            grown = caught_up and reader.position > end
            if swap != planned or (grown and monotonic() - end_seen_at >= _END_SECONDS):
                # The old topic's end counts only if it was seen after the swap was.
                end, end_seen_at, caught_up = (await reader.span()).stop, monotonic(), False
                planned = swap
            if reader.position >= end and not caught_up:
                await shift.commit(CaughtUp(), shift.position)
                caught_up = True
            if swap is None:
                self._wait.end()
            elif caught_up:
                return swap
            else:
                left = f" (records left: {end - reader.position:,})"
                self._wait.report(f'the end of "{topic}"', left)
            await shift.advance(reader)

    def _swap(self, resync_because: str | None = None) -> Swap | None:
        standings = self._versions.standings
        if (new := standings.next_after(self._topic)) is None:
            return None
        before, after = standings.partitions.get(self._topic), standings.partitions[new]
        if before != after and not resync_because:
            resync_because = f"the partition count changed from {before} to {after}"
        return Swap(new, resync_because)

    def _leave_unread(self, resync_because: str) -> Swap | None:
        if not (swap := self._swap(resync_because)):
            current = self._versions.standings.current
            self._wait.report(f'the topic "{current}"' if current else "the router's version")
        return swap

    async def _is_current(self) -> bool:
        versions = self._versions
        return versions.standings.current == self._topic == await versions.ask_for_current()

    @asynccontextmanager
    async def _unless_deleted(self) -> AsyncIterator[None]:
        """aiokafka waits for a deleted topic to come back, even inside a transaction."""

        async def watch() -> None:
            while self._topic in self._versions.standings.partitions:
                await asyncio.sleep(_DELETION_SECONDS)
            deadline.reschedule(0)

        watcher = asyncio.create_task(watch())
        try:
            async with asyncio.timeout(None) as deadline:
                yield
        except TimeoutError:
            raise KafkaFailure(f'the topic "{self._topic}" was deleted') from None
        finally:
            watcher.cancel()
