"""A fleet's lanes, restored from their changelogs into a temporary database."""

import asyncio
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import TypeVar

from streamproc.config.settings import Config
from streamproc.fleet.changelog.commit import ChangelogWriter
from streamproc.fleet.changelog.loss import is_lost
from streamproc.fleet.changelog.restore import CHANGELOG_ID_KEY, Changelog, restore
from streamproc.fleet.lane.loop import LaneLoop, ShutdownGuard
from streamproc.fleet.lane.steps import Step, StepInput, StepResult, graph_step, jobs_step
from streamproc.fleet.topics import Topics
from streamproc.kafka.admin import Admin, open_admin
from streamproc.kafka.clients import silence_aiokafka
from streamproc.kafka.errors import KafkaFailure, TopicError
from streamproc.kafka.reader import open_reader
from streamproc.kafka.throttle import Throttle
from streamproc.kafka.topic_specs import TopicNames
from streamproc.kafka.writer import OutputBatch, new_output_batch, open_writer
from streamproc.model.lanes import GRAPH_LANE, ingest_lane, jobs_lane
from streamproc.model.times import wall_clock_ms
from streamproc.operations.lanes.folder import NO_POSITION, Lanes
from streamproc.runtime.crash_marker import CrashMarker
from streamproc.runtime.lane_status import LaneStatus
from streamproc.state.folder import open_database
from streamproc.state.offsets import LanePosition
from streamproc.state.rocks import Changes, Database
from streamproc.state.store import FleetDataLost, NoState, StateError, StateInUse
from streamproc.state.tables import State

T = TypeVar("T")

_NEVER_STALE_MS = 2**62  # the copy is new, and is restored once


class FleetLanes(Lanes):
    """Reads a fleet's lanes from a restored copy, and commits to their changelogs."""

    is_fleet = True

    def __init__(
        self,
        database: Database,
        config: Config,
        inputs: Mapping[Changelog, str],
        writers: Mapping[str, ChangelogWriter],
        lost: Sequence[Changelog],
    ) -> None:
        super().__init__(database)
        self._config = config
        self._inputs = {log.lane: (topic, log.partition) for log, topic in inputs.items()}
        self._writers = writers
        self._topics = Topics(config)
        self.lost = lost
        """The changelogs that have lost their lane's state."""
        self.unsealed = [log for log in inputs if not self.store(log.lane).get(CHANGELOG_ID_KEY)]
        """Those that have no id: the lost ones, and those of lanes that have never committed."""
        self.skips_claims = False
        """Whether `catch_up` leaves out the graph's claims."""

    @property
    def names(self) -> list[str]:
        return list(self._inputs)

    def input_of(self, name: str) -> tuple[str, int] | None:
        configured, partition = self._inputs[name]
        position = self.position(name)
        topic = position.topic if position else configured
        return (topic, partition) if topic else None

    def local_copy(self) -> Lanes:
        """Give the restored copy, whose commits do not reach Kafka.

        Once it has been changed it differs from the changelogs, so commit no more through this
        object.
        """
        return Lanes(self._database)

    async def send(
        self, name: str, changes: Changes, output: OutputBatch, position: LanePosition | None = None
    ) -> None:
        """Commit changes and output in one transaction, as a worker commits a batch."""
        writer = self._writers[name]
        await writer.commit(changes, output, position or writer.position or NO_POSITION)

    async def refill(self, name: str, stale_keys: Iterable[bytes]) -> None:
        """Write the local rows of a lost lane to its changelog. It stays lost until `seal`."""
        position, store = self.position(name), self.store(name)
        self._writers[name].writes_id = False
        await self.commit(name, ((key, None) for key in stale_keys if store.get(key) is None))
        await self.commit(name, self.rows(name), position or NO_POSITION)

    async def seal(self, name: str) -> None:
        """Give a refilled changelog its id, so that workers accept it."""
        self._writers[name].writes_id = True
        await self.send(name, {}, new_output_batch())

    async def catch_up(self, name: str, start: int | None) -> None:
        """Process what waits for a jobs lane or the graph lane, exactly as its worker would."""
        config = self._config
        topic, partition = self._inputs[name]
        async with open_reader(config.kafka, topic, partition) as reader:
            span = await reader.span()
            start = max(start or 0, span.start)
            if start >= span.stop:
                return
            if not self._topics.partitions:
                async with open_admin(config.kafka) as admin:
                    await self._topics.create(admin)
            new_step = partial(jobs_step, config, self._topics, name)
            if name == GRAPH_LANE:
                new_step = partial(
                    graph_step, config, self._topics, name, skips_claims=self.skips_claims
                )
            writer, marker = self._writers[name], CrashMarker(self._database, name)
            loop = LaneLoop(
                writer, new_step, _run_step, ShutdownGuard(), config.name, marker, Throttle()
            )
            loop.start_reading(reader, start)
            while reader.position < span.stop:
                await loop.advance(reader)

    async def _write(self, name: str, changes: Changes, position: LanePosition | None) -> None:
        await self.send(name, changes, new_output_batch(), position)
        if position and position.offset is not None:
            offsets = {(position.topic, self._inputs[name][1]): position.offset}
            await self._writers[name].publish(self._config.name, offsets, None)


async def _run_step(step: Step, batch: StepInput, state: State) -> StepResult:
    return step(batch, state, wall_clock_ms())


@asynccontextmanager
async def open_fleet(
    config: Config, *, exclusive: bool, create: bool = False, replaces_lost: bool = False
) -> AsyncIterator[FleetLanes]:
    """Restore every lane of the fleet. The options are those of `open_lanes`.

    Only a caller that `replaces_lost` state is given a fleet that has lost some.
    """
    kafka = config.kafka
    with as_state_errors(config):
        async with open_admin(kafka) as admin:
            members = await admin.group_members(config.name) if exclusive else ()
            if members:
                raise StateInUse(
                    f'"{config.name}" has live workers: {", ".join(members)}; stop them first. '
                    "One that was killed counts until its session has timed out"
                )
            if create:
                await Topics(config).create(admin, replaces_lost=replaces_lost)
            marks = await admin.all_offset_metadata(config.name)
            inputs = await lane_inputs(admin, config, has_run=bool(marks) and not replaces_lost)
        async with AsyncExitStack() as stack:
            database = stack.enter_context(open_database())
            # Every lane is fenced before any is restored, so that together they are one snapshot.
            fenced = list(inputs) if exclusive else []
            producers = await _gather(
                stack.enter_async_context(open_writer(kafka, log.transactional_id))
                for log in fenced
            )
            await _gather(restore(kafka, log, database, LaneStatus("owner")) for log in inputs)
            lost = [log for log in inputs if is_lost(log, database, marks)]
            if lost and not replaces_lost:
                raise FleetDataLost(lost[0].loss)
            writers = {
                log.lane: ChangelogWriter(log, database, producer, LaneStatus("owner"))
                for log, producer in zip(fenced, producers, strict=True)
            }
            yield FleetLanes(database, config, inputs, writers, lost)


@contextmanager
def as_state_errors(config: Config) -> Iterator[None]:
    """Turn Kafka's failures into `StateError`. Use it on the command's event loop."""
    silence_aiokafka()
    try:
        yield
    except TopicError as error:
        raise StateError(str(error)) from None
    except KafkaFailure as error:
        raise StateError(f"Kafka at {config.kafka.brokers}: {error}") from None


async def lane_inputs(admin: Admin, config: Config, *, has_run: bool) -> dict[Changelog, str]:
    """Each lane's changelog and configured topic, upstream first. A Venice source has no topic."""
    names = TopicNames(config)
    stages: list[tuple[str, Callable[[int], str], str]] = [
        *(
            (names.ingest_changelog(source), partial(ingest_lane, source.id), source.topic)
            for source in config.all_sources
        ),
        (names.jobs_changelog, jobs_lane, names.jobs),
    ]
    counts = await admin.partition_counts([names.graph_changelog, *(log for log, _, _ in stages)])
    for needed in (names.jobs_changelog, names.graph_changelog):
        if needed not in counts and has_run:
            raise FleetDataLost(f'the topic "{needed}" was deleted')
        if needed not in counts:
            raise NoState(
                f'Kafka at {config.kafka.brokers} has no fleet named "{config.name}": the topic '
                f'"{needed}" is missing. For a folder, give --state'
            )
    inputs = {
        Changelog(changelog, n, _NEVER_STALE_MS, lane_name(n)): topic
        for changelog, lane_name, topic in stages
        for n in range(counts.get(changelog, 0))
    }
    return inputs | {Changelog(names.graph_changelog, 0, _NEVER_STALE_MS, GRAPH_LANE): names.graph}


async def _gather(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Await all calls concurrently. None is still running when a failure is raised."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]
