"""One lane's life on a worker: take over, then fetch, process and commit, until told to stop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from time import monotonic

from streamproc.config.settings import Config
from streamproc.fleet.changelog import Changelog, Owner, Position, take_over
from streamproc.fleet.steps import Result
from streamproc.fleet.topics import Topics
from streamproc.kafka.admin import TopicError
from streamproc.kafka.clients import KafkaFailure
from streamproc.kafka.reading import Reader, open_reader
from streamproc.model.records import Incoming
from streamproc.state.rocks import Database
from streamproc.state.tables import State

log = logging.getLogger(__name__)

_TICK_SECONDS = 1  # between the empty batches that let a stage do what is due
_PACE_SECONDS = 0.1  # a transaction right after another waits for its markers, and costs as much
_PUBLISH_SECONDS = 5
_REPUBLISH_SECONDS = 3600  # Kafka forgets a group's offset that is not committed again
_RETRY_SECONDS = 2  # longer than a heartbeat: a worker that lost the lane hears of it first
_FINISH_SECONDS = 10  # for the batch in flight, when the lane is told to stop

Process = Callable[[Sequence[Incoming], State], Awaitable[Result]]


class Lane:
    def __init__(
        self,
        config: Config,
        topics: Topics,
        database: Database,
        changelog: Changelog,
        topic: str,
        new_process: Callable[[], Process],
    ) -> None:
        self.name = changelog.lane
        self._config = config
        self._topics = topics
        self._database = database
        self._changelog = changelog
        self._input = (topic, changelog.partition)
        self._new_process = new_process
        self._busy = asyncio.Lock()
        self._stopping = False
        self.task = asyncio.create_task(self._run(), name=self.name)
        """It ends by itself only with an error that must end the worker."""

    async def stop(self) -> None:
        """A transaction that was left open would hold back readers until the next takeover."""
        self._stopping = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_FINISH_SECONDS), self._busy:
                pass
        self.task.cancel()
        await asyncio.wait([self.task])

    async def _run(self) -> None:
        kafka = self._config.kafka
        while not self._stopping:
            await self._topics.wait_for(*self._input)
            try:
                async with (
                    take_over(kafka, self._changelog, self._database) as owner,
                    open_reader(kafka, *self._input) as reader,
                ):
                    reader.seek(await self._starting_offset(owner, reader))
                    log.info(
                        "Lane %s runs, from %s:%d:%d.", self.name, *self._input, reader.position
                    )
                    await self._work(owner, reader)
            except KafkaFailure as failure:
                # Whether the last commit happened does not matter: the next restore tells.
                log.warning("Lane %s will be taken over again, after: %s", self.name, failure)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _starting_offset(self, owner: Owner, reader: Reader) -> int:
        topic, partition = self._input
        span = await reader.span()
        if (position := owner.position) is None:
            return span.start
        if position.topic != topic:
            log.warning('Lane %s leaves "%s" for "%s".', self.name, position.topic, topic)
            return span.start
        if span.start <= position.offset <= span.stop:
            return position.offset

        cause = (
            f"starts at {span.start}, so retention has deleted records that were not read"
            if position.offset < span.start
            else f"ends at {span.stop}, so the topic was recreated or truncated"
        )
        lost = f"Lane {self.name} is at {topic}:{partition}:{position.offset}, but it {cause}."
        if self._config.kafka.on_lost_input == "stop":
            raise TopicError(
                f'{lost} To go on from its first record, set kafka.on_lost_input = "continue".'
            )
        log.error("%s It goes on from offset %d.", lost, span.start)
        return span.start

    async def _work(self, owner: Owner, reader: Reader) -> None:
        process = self._new_process()  # what a stage remembers may be ahead of restored state
        tick_at, more = 0.0, False
        published, published_at = None, float("-inf")
        while not self._stopping:
            before = reader.position
            records: Sequence[Incoming] = ()
            if (until_tick := tick_at - monotonic()) > 0:
                records = await reader.read(0 if more else until_tick)
            started = monotonic()
            if not records:
                tick_at = started + _TICK_SECONDS

            async with self._busy:
                if self._stopping:
                    return
                more = await self._commit_batch(owner, process, records, before, reader.position)
                wait = _REPUBLISH_SECONDS if reader.position == published else _PUBLISH_SECONDS
                if started - published_at >= wait:
                    await owner.publish(self._config.name, self._input, reader.position)
                    published, published_at = reader.position, started

            if records and not (more or reader.behind):
                await asyncio.sleep(started + _PACE_SECONDS - monotonic())

    async def _commit_batch(
        self, owner: Owner, process: Process, records: Sequence[Incoming], start: int, end: int
    ) -> bool:
        """Says whether the stage has work left over."""
        state = State(owner.store)
        result = await process(records, state)
        changes = state.changes()
        if changes or result.outbox or end != start:
            await owner.commit(changes, result.outbox, Position(self._input[0], end))
        for warning in result.warnings:
            log.warning("Lane %s: %s", self.name, warning)
        return result.more
