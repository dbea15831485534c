"""Drives the three stages, with one commit a batch."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from streamproc.config.settings import Config, Source
from streamproc.embedded.batches import Item, batches
from streamproc.embedded.results import Result, Totals
from streamproc.files.items import Idle
from streamproc.model.lanes import (
    DEAD_LETTER_LANE,
    EMBEDDED_JOBS_LANE,
    GRAPH_LANE,
    ingest_lane,
    is_ingest,
    partition_of,
    source_id_of,
)
from streamproc.model.messages import JobsMessage
from streamproc.model.records import DEAD_LETTER, FILE_PARTITION, DeadLetter, Incoming
from streamproc.model.times import wall_clock_ms
from streamproc.runtime.batch_stats import BatchStats
from streamproc.runtime.dead_letters import (
    dead_letter_key,
    expire_dead_letters,
    remove_dead_letter,
    store_dead_letter,
)
from streamproc.runtime.venice_retry import with_answers
from streamproc.stages.contract import Output, Stage
from streamproc.stages.graph.stage import GraphStage
from streamproc.stages.ingest.barriers import due_barriers
from streamproc.stages.ingest.chunks import Unfinished, unfinished
from streamproc.stages.ingest.redrive import Redrive
from streamproc.stages.ingest.stage import OUTCOME_COUNTS, IngestStage, process_readable
from streamproc.stages.ingest.venice.signals import CaughtUp, Signal
from streamproc.stages.ingest.venice.store_info import StoreInfo
from streamproc.stages.jobs.stage import JobsStage
from streamproc.state.offsets import LanePosition, position_row, stored_position
from streamproc.state.rocks import Database
from streamproc.state.tables import State

In = TypeVar("In")
Out = TypeVar("Out")

Positions = Mapping[str, LanePosition]
"""By lane: where it is in Kafka once the work is done."""
_NOWHERE: Positions = {}
SWEEP_EVERY_MS = 10_000
"""How often an ingest lane with no input is called, so that its unfinished chunks expire."""


class Runtime:
    """Takes batches of records through ingest, jobs and graph. Use it from one thread at a time.

    Each batch goes through three steps:

    1. The stages work on it. A crash here leaves no trace.
    2. `deliver` gets the result, and must have written it out when it returns. A crash after
       this repeats the result when the input is read again.
    3. Every lane's changes and the dead letters are committed together.

    If `deliver` or the commit raises, the state is as before, and the batch can be given again.
    """

    def __init__(
        self,
        database: Database,
        config: Config,
        deliver: Callable[[Result], None],
        clock_ms: Callable[[], int] = wall_clock_ms,
        *,
        serving: bool = False,
        on_commit: Callable[[float, BatchStats], None] | None = None,
    ) -> None:
        """When `serving`, no call takes long, so that events can come between any two.

        It then raises `MissingAnswer` and does not ask a Venice router, and leaves work that is
        left over to further calls, for as long as it `has_more`. `on_commit` is told how many
        seconds each write took.
        """
        self._serving = serving
        self._on_commit = on_commit
        self.totals = Totals()
        self._database = database
        self._config = config
        self._deliver = deliver
        self._clock_ms = clock_ms
        self._store_infos: dict[str, StoreInfo] = {}
        self._start_stages()

    def run(self, items: Iterable[Item | Idle]) -> None:
        """Process a stream to its end."""
        for batch in batches(items):
            self.process(batch)
        self.catch_up()

    def end_input(self, *, of_files: bool) -> None:
        """All input has been read, so a rebuild that waited for it may publish its difference."""
        self._next_sweep_ms = 0
        self._commit(_Work((), {}, _NOWHERE, files_ended=of_files))

    def catch_up(self) -> None:
        """Say that the input has no more for now, which lets a Venice resync finish."""
        if lanes := [n for n, stage in self._ingests.items() if stage.source.envelope == "venice"]:
            self.signal(CaughtUp(), lanes)

    def process(
        self, batch: Sequence[Incoming | DeadLetter] = (), positions: Positions = _NOWHERE
    ) -> None:
        """Commit a batch, then any work that it leaves over. An empty one does what is due."""
        self._commit(_Work(batch, {}, positions))

    def replay(self, letters: Sequence[DeadLetter]) -> None:
        """Process stored dead letters again. In the same commit, those that pass are removed."""
        batch = []
        for resent in (Redrive(letter.source, letter.record) for letter in letters):
            # A source that has gone on to another topic must not be led back to the old one.
            in_its_lane = self._config.source_of(resent.record.topic).id == resent.source
            batch.append(resent.unfiltered if in_its_lane else resent.wrapped())
        self._commit(_Work(batch, {}, _NOWHERE, replayed=[*map(dead_letter_key, letters)]))

    def signal(self, signal: Signal, lanes: Iterable[str], positions: Positions = _NOWHERE) -> None:
        self._commit(_Work((), dict.fromkeys(lanes, signal), positions))

    @property
    def has_more(self) -> bool:
        return bool(self._lanes_with_more)

    def positions(self, source: Source) -> dict[int, LanePosition]:
        """By partition: where the source's lanes are in Kafka."""
        lanes = [lane for lane in self._ingests if source_id_of(lane) == source.id]
        stored = {lane: stored_position(self._database.lane(lane)) for lane in lanes}
        return {partition_of(lane): at for lane, at in stored.items() if at}

    def _commit(self, work: "_Work") -> None:
        try:
            while self._step_with_answers(work) and not self._serving:
                work = _Work((), {}, _NOWHERE)
        except BaseException:
            self._start_stages()  # what they remember may be ahead of the state
            raise

    def _step_with_answers(self, work: "_Work") -> bool:
        def step() -> bool:
            with self._database.turn:
                return self._step(work)

        return step() if self._serving else with_answers(step, self._warn)

    def unfinished(self) -> Iterator[Unfinished]:
        """The chunked records that still wait for slices."""
        for lane in sorted(self._ingests):
            yield from unfinished(State(self._database.lane(lane)))

    def _start_stages(self) -> None:
        self._jobs = JobsStage(self._config)
        self._graph = GraphStage(self._config)
        self._ingests = {
            lane: self._new_ingest(self._source_of_lane(lane))
            for lane in self._database.lane_names()
            if is_ingest(lane)
        }
        self._lanes_with_more: set[str] = set()
        self._next_sweep_ms = 0

    def _step(self, work: "_Work") -> bool:
        """One commit. Says whether work is left over."""
        step, batch = _Step(self._database, self._clock_ms()), work.batch
        for lane in {*work.signals, *work.positions} - self._ingests.keys():
            self._ingests[lane] = self._new_ingest(self._source_of_lane(lane))
        if refused := [item for item in batch if isinstance(item, DeadLetter)]:
            step.refuse(self._open_lane("", FILE_PARTITION), refused)
        by_lane = self._route(item for item in batch if not isinstance(item, DeadLetter))
        admitted = [
            message
            for lane in sorted({*by_lane, *self._due_lanes(step.now_ms)})
            for message in step.ingest(lane, self._ingests[lane], by_lane.get(lane, ()))
        ]
        for lane, signal in work.signals.items():
            admitted += step.signal(lane, self._ingests[lane], signal)
        if work.files_ended:
            intake = step.state(ingest_lane(self._config.intake.id, 0))
            admitted += due_barriers(intake, files_ended=True)
        claims = step.call(EMBEDDED_JOBS_LANE, self._jobs, admitted)
        step.result.changes = step.call(GRAPH_LANE, self._graph, claims)

        step.file_letters(work.replayed, self._config.limits.dead_letter_age.ms)
        changes = step.state_changes()
        for lane, position in work.positions.items():
            changes.setdefault(lane, {}).update(position_row(position))
        self._deliver(step.result)
        if changes:
            began = time.monotonic()
            self._database.write(changes, sync=True)
            if self._on_commit:
                step.stats.reach_graph(claims)
                self._on_commit(time.monotonic() - began, step.stats)

        self.totals.add(step.result)
        self._lanes_with_more = step.lanes_with_more
        return bool(step.lanes_with_more)

    def _warn(self, message: str) -> None:
        self._deliver(Result(alarms=[message]))

    def _due_lanes(self, now_ms: int) -> Iterable[str]:
        if now_ms < self._next_sweep_ms:
            return self._lanes_with_more & self._ingests.keys()
        self._next_sweep_ms = now_ms + SWEEP_EVERY_MS
        return self._ingests

    def _route(self, records: Iterable[Incoming]) -> dict[str, list[Incoming]]:
        lanes: dict[tuple[str, int], str] = {}
        by_lane: dict[str, list[Incoming]] = defaultdict(list)
        for record in records:
            if (place := (record.topic, record.partition)) not in lanes:
                lanes[place] = self._open_lane(*place)
            by_lane[lanes[place]].append(record)
        return by_lane

    def _open_lane(self, topic: str, partition: int) -> str:
        if partition == FILE_PARTITION:
            source, partition = self._config.intake, 0
        else:
            source = self._config.source_of(topic)
        lane = ingest_lane(source.id, partition)
        if lane not in self._ingests:
            self._ingests[lane] = self._new_ingest(source)
        return lane

    def _new_ingest(self, source: Source) -> IngestStage:
        store_info = self._store_infos.setdefault(source.id, StoreInfo(source))
        return IngestStage(self._config, source, store_info)

    def _source_of_lane(self, lane: str) -> Source:
        source_id = source_id_of(lane)
        configured = (source for source in self._config.all_sources if source.id == source_id)
        return next(configured, Source(topic=source_id.removeprefix("topic:"), name=source_id))


class _Work(NamedTuple):
    batch: Sequence[Incoming | DeadLetter]
    signals: Mapping[str, Signal]
    positions: Positions
    files_ended: bool = False
    replayed: Sequence[bytes] = ()
    """The keys of the dead letters that the batch is made of."""


class _Step:
    """The work of one commit, while it is not yet durable."""

    def __init__(self, database: Database, now_ms: int) -> None:
        self.now_ms = now_ms
        self.result = Result()
        self.stats = BatchStats()
        self.lanes_with_more: set[str] = set()
        self._database = database
        self._states: dict[str, State] = {}

    def refuse(self, lane: str, letters: list[DeadLetter]) -> None:
        counts, key = self.state(lane)[OUTCOME_COUNTS], DEAD_LETTER.encode()
        counts.put(key, (counts.get(key) or 0) + len(letters))
        self.result.dead_letters += letters
        self.result.outcomes.update(DEAD_LETTER for _ in letters)

    def call(self, lane: str, stage: Stage[In, Out], batch: Sequence[In]) -> list[Out]:
        return self._take(lane, stage.process(batch, self.state(lane), self.now_ms))

    def ingest(self, lane: str, stage: IngestStage, batch: Sequence[Incoming]) -> list[JobsMessage]:
        return self._take(lane, process_readable(stage, batch, self.state(lane), self.now_ms))

    def signal(self, lane: str, stage: IngestStage, signal: Signal) -> list[JobsMessage]:
        return self._take(lane, stage.signal(signal, self.state(lane), self.now_ms))

    def _take(self, lane: str, output: Output[Out]) -> list[Out]:
        self.result.add(output)
        self.stats.count(source_id_of(lane), output.outcomes)
        if output.more:
            self.lanes_with_more.add(lane)
        return output.messages

    def file_letters(self, replayed: Sequence[bytes], age_ms: int) -> None:
        state = self.state(DEAD_LETTER_LANE)
        for key in replayed:
            remove_dead_letter(state, key)
        for letter in self.result.dead_letters:
            store_dead_letter(state, letter, self.now_ms)
        if expire_dead_letters(state, self.now_ms - age_ms):
            self.lanes_with_more.add(DEAD_LETTER_LANE)

    def state_changes(self) -> dict[str, dict[bytes, bytes | None]]:
        return {lane: rows for lane, state in self._states.items() if (rows := state.changes())}

    def state(self, lane: str) -> State:
        return self._states.setdefault(lane, State(self._database.lane(lane)))
