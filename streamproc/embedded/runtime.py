"""Takes each batch through the three stages, and commits all their changes in one write."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import NamedTuple

from msgspec.structs import replace

from streamproc.config.kafka import Kafka
from streamproc.config.settings import Config, Source
from streamproc.embedded.batches import Item, Reruns, batches
from streamproc.embedded.file_times import with_file_times
from streamproc.embedded.results import Result, Totals
from streamproc.embedded.transaction import Positions, Transaction
from streamproc.files.items import Idle
from streamproc.model.lanes import (
    EMBEDDED_JOBS_LANE,
    GRAPH_LANE,
    ingest_lane,
    is_ingest,
    partition_of,
    source_id_of,
)
from streamproc.model.messages import GraphMessage, JobsMessage
from streamproc.model.record_batches import RecordBatches
from streamproc.model.records import FILE_PARTITION, DeadLetter, Incoming
from streamproc.model.times import wall_clock_ms
from streamproc.runtime.batch_stats import BatchStats
from streamproc.runtime.crash_marker import CrashMarker, InProgress, RecordPlaces
from streamproc.runtime.dead_letters import (
    dead_letter_key,
)
from streamproc.runtime.poison import Bisection, Crash, Part, StageFailure, as_stage_failure
from streamproc.runtime.venice_retry import with_answers
from streamproc.stages.contract import BatchTooLarge
from streamproc.stages.graph.stage import GraphStage
from streamproc.stages.ingest.barriers import due_barriers
from streamproc.stages.ingest.chunks import Unfinished, unfinished
from streamproc.stages.ingest.redrive import Redrive
from streamproc.stages.ingest.stage import IngestStage
from streamproc.stages.ingest.venice.signals import CaughtUp, Signal
from streamproc.stages.ingest.venice.store_info import StoreInfo
from streamproc.stages.jobs.stage import JobsStage
from streamproc.state.offsets import LanePosition, stored_position
from streamproc.state.rocks import Changes, Database
from streamproc.state.tables import State

_NO_POSITIONS: Positions = {}

SWEEP_EVERY_MS = 10_000
"""How often an ingest lane with no input is called, so that its unfinished chunks expire."""


class _Input(NamedTuple):
    """All that one commit is to take in. With nothing given, the stages only do what is due."""

    batch: Sequence[Incoming | DeadLetter] = ()
    signals: Mapping[str, Signal] = {}
    """By ingest lane."""
    positions: Positions = _NO_POSITIONS
    files_ended: bool = False
    reruns: Reruns | None = None
    redriven_keys: Sequence[bytes] = ()
    """The keys of the stored dead letters that the batch is made of."""
    error: str | None = None
    """Why the batch's one record is to become a dead letter unread."""
    marking: Callable[[Part], AbstractContextManager[None]] = lambda _: nullcontext()
    """Marks a part of the batch as in progress."""

    def only(self, part: Part) -> "_Input":
        positions = self.positions
        if part.stop < len(self.batch) and not isinstance(
            rest := self.batch[part.stop], DeadLetter
        ):
            positions = {lane: replace(end, offset=rest.offset) for lane, end in positions.items()}
        return self._replace(
            batch=self.batch[part.start : part.stop],
            positions=positions,
            redriven_keys=self.redriven_keys[part.start : part.stop],
            error=part.error,
        )


class Runtime:
    """Takes batches of records through ingest, jobs and graph. Use it from one thread at a time.

    Each batch goes through three steps:

    1. The stages process it, with their changes kept in memory. A crash here leaves no trace.
    2. `deliver` gets the result, and must have written it out when it returns. After a crash here,
       the result is delivered again when the input is read again.
    3. Every lane's changes, the dead letters and any Kafka positions are committed in one write,
       which waits for the disk. From here on the batch has happened.

    Delivery comes first so that a crash can repeat a result, but never lose one. If `deliver` or
    the commit raises, the state is as before, and the batch can be given again. A batch on which a
    stage fails is committed in parts, as `runtime.poison` describes.

    There is no changelog, so there is nothing to restore and no checkpoint: the database is the
    only copy. Nor is there a fence, since only one process can open it for writing.
    """

    def __init__(
        self,
        database: Database,
        config: Config,
        deliver: Callable[[Result], None],
        clock_ms: Callable[[], int] = wall_clock_ms,
        *,
        serving: bool = False,
        reads_files: bool = False,
        on_commit: Callable[[float, BatchStats], None] | None = None,
    ) -> None:
        """With `serving`, each call makes one commit, so that events can come between any two.

        It then raises `MissingAnswer` instead of asking a Venice router, and leaves leftover work
        to further calls, for as long as it `has_more`. `on_commit` is told how many seconds each
        write took. `reads_files` says that the paths in its records are those of local files.
        """
        self.totals = Totals()
        self._database = database
        self._config = config
        self._deliver = deliver
        self._clock_ms = clock_ms
        self._serving = serving
        self._reads_files = reads_files
        self._on_commit = on_commit
        self._store_infos: dict[str, StoreInfo] = {}  # by source; they outlast the stages
        self._lanes_with_more: set[str] = set()
        self._marker_of = cache(partial(CrashMarker, database))
        self._start_stages()

    def run(self, items: Iterable[Item | Idle]) -> None:
        """Process a stream to its end."""
        reruns = Reruns()
        for batch in batches(items, reruns=reruns):
            self._commit(_Input(batch, reruns=reruns))
        self._signal_caught_up()

    def process(
        self, batch: Sequence[Incoming | DeadLetter] = (), positions: Positions = _NO_POSITIONS
    ) -> None:
        """Commit a batch, then any work that it leaves over. An empty one does what is due."""
        self._commit(_Input(batch, positions=positions))

    def process_fetched(
        self, records: Sequence[Incoming], lane: str, position: LanePosition
    ) -> None:
        """The same for records from Kafka, which come again after a crash that they caused."""
        self._store_info(self._source_of_lane(lane)).kafka = self._config.kafka
        marker, topic = self._marker_of(lane), position.topic
        places = RecordPlaces(records)
        given = _Input(
            records,
            positions={lane: position},
            marking=lambda part: marker.marking(InProgress.of(topic, places, part)),
        )
        with self._database.write_lock if marker.left else nullcontext():
            crash = marker.find_crash(topic, places, partial(self._try_parts, given))
        self._commit(given, crash)
        marker.committed(topic, position.offset or 0)

    def signal(
        self, signal: Signal, lanes: Iterable[str], positions: Positions = _NO_POSITIONS
    ) -> None:
        """Give a Venice signal to several ingest lanes, in one commit."""
        self._commit(_Input(signals=dict.fromkeys(lanes, signal), positions=positions))

    def replay(self, dead_letters: Sequence[DeadLetter]) -> None:
        """Process stored dead letters again. In the same commit, those that pass are removed."""
        batch = []
        for dead_letter in dead_letters:
            redrive = Redrive(dead_letter.source, dead_letter.record)
            # A source that has gone on to another topic must not be led back to the old one.
            in_its_lane = self._config.source_of(redrive.record.topic).id == redrive.source
            as_it_came = in_its_lane and not redrive.is_parsed
            batch.append(redrive.unfiltered if as_it_came else redrive.wrapped())
        keys = [dead_letter_key(dead_letter) for dead_letter in dead_letters]
        self._commit(_Input(batch, redriven_keys=keys))

    def end_input(self, *, of_files: bool) -> None:
        """Say that all input has been read, so that a rebuild that waited for it can finish.

        `of_files` says that the input included files, and that each was read in full.
        """
        self._next_sweep_ms = 0
        self._commit(_Input(files_ended=of_files))

    def reconfigure(self, config: Config) -> None:
        """Go on under other rules, as a restart would. The sources must be the same."""
        self._config = config
        self._start_stages()
        self.process()

    @property
    def has_more(self) -> bool:
        """Whether the last commit left work over, for a further call of `process`."""
        return bool(self._lanes_with_more)

    def positions(self, source: Source) -> dict[int, LanePosition]:
        """Where a source's lanes are in Kafka, by partition."""
        lanes = [lane for lane in self._ingests if source_id_of(lane) == source.id]
        stored = {lane: stored_position(self._database.lane(lane)) for lane in lanes}
        return {partition_of(lane): position for lane, position in stored.items() if position}

    def unfinished(self) -> Iterator[Unfinished]:
        """The records that still wait for some of their chunks."""
        for lane in sorted(self._ingests):
            yield from unfinished(State(self._database.lane(lane)))

    def _signal_caught_up(self) -> None:
        """Say that the input has no more for now, which lets a Venice resync finish."""
        lanes = [lane for lane, stage in self._ingests.items() if stage.source.envelope == "venice"]
        if lanes:
            self.signal(CaughtUp(), lanes)

    def _commit(self, given: _Input, crash: Crash | None = None) -> None:
        try:
            self._commit_in_parts(given, crash)
            while self._lanes_with_more and not self._serving:
                self._commit_in_parts(_Input())
        except BaseException:
            self._start_stages()  # the old ones may have cached what was not committed
            raise

    def _try_parts(self, given: _Input, parts: Sequence[Part]) -> None:
        draft = Transaction(self._database, self._clock_ms())
        for part in parts:
            with given.marking(part):
                self._run_stages(draft, given.only(part))

    def _commit_in_parts(self, given: _Input, crash: Crash | None = None) -> None:
        commit = self._commit_once if self._serving and not crash else self._commit_with_answers
        bisection = Bisection(len(given.batch), crash)
        for part in bisection:
            try:
                commit(given, part)
            except StageFailure as failure:
                bisection.failed(part, failure)
            except BatchTooLarge as excess:
                bisection.split(part, excess.pieces)
            else:
                continue
            self._start_stages()
            # After a `MissingAnswer`, the caller would repeat the parts that are committed.
            commit = self._commit_with_answers

    def _commit_with_answers(self, given: _Input, part: Part) -> None:
        with_answers(lambda: self._commit_once(given, part), self._warn)

    def _commit_once(self, given: _Input, part: Part) -> None:
        with self._database.write_lock:  # the sinks write to the graph lane from another thread
            # 1. Process.
            self._database.require_intact()
            with given.marking(part):
                transaction, to_graph, changes = self._process(given.only(part))

            # 2. Deliver.
            self._deliver(transaction.result)

            # 3. Commit.
            if changes:
                began = time.monotonic()
                self._database.write(changes, sync=True)
                if self._on_commit:
                    transaction.stats.record_graph_input(to_graph)
                    self._on_commit(time.monotonic() - began, transaction.stats)

            self.totals.add(transaction.result)
            self._lanes_with_more = transaction.lanes_with_more

    def _process(
        self, given: _Input
    ) -> tuple[Transaction, list[GraphMessage], Mapping[str, Changes]]:
        """Run the stages. Also return what the graph was sent, and the rows to write."""
        with as_stage_failure():
            transaction = Transaction(self._database, self._clock_ms())
            to_graph = self._run_stages(transaction, given)
            max_age_ms = self._config.limits.dead_letter_age.ms
            transaction.update_dead_letters(given.redriven_keys, max_age_ms)
            changes = transaction.changes(given.positions)
        return transaction, to_graph, changes

    def _run_stages(self, transaction: Transaction, given: _Input) -> list[GraphMessage]:
        to_jobs = self._ingest(transaction, given)
        if given.reruns:
            given.reruns.count(len(given.batch), to_jobs)
        to_graph = transaction.process(EMBEDDED_JOBS_LANE, self._jobs, to_jobs)
        transaction.result.changes = transaction.process(GRAPH_LANE, self._graph, to_graph)
        return to_graph

    def _ingest(self, transaction: Transaction, given: _Input) -> list[JobsMessage]:
        """Run every ingest lane that has input or is due, and return their messages."""
        for lane in {*given.signals, *given.positions} - self._ingests.keys():
            self._ingests[lane] = self._new_ingest(self._source_of_lane(lane))

        by_lane, rejected = self._route(given.batch)
        if rejected:
            lane = self._open_lane("", FILE_PARTITION)
            transaction.result.add(self._ingests[lane].reject(rejected, transaction.state(lane)))

        if given.error and by_lane:
            lane, [record] = by_lane.popitem()
            transaction.reject_unread(
                lane, record, given.error, self._ingests[lane].source, self._config.limits
            )
        messages: list[JobsMessage] = []
        for lane in sorted({*by_lane, *self._due_lanes(transaction.now_ms)}):
            messages += transaction.process(lane, self._ingests[lane], by_lane.get(lane, ()))
        for lane, signal in given.signals.items():
            messages += transaction.signal(lane, self._ingests[lane], signal)
        if given.files_ended:
            intake = transaction.state(ingest_lane(self._config.intake.id, 0))
            messages += due_barriers(intake, files_ended=True)
        return with_file_times(messages) if self._reads_files else messages

    def _start_stages(self) -> None:
        self._jobs = JobsStage(self._config)
        self._graph = GraphStage(self._config)
        self._ingests = {
            lane: self._new_ingest(self._source_of_lane(lane))
            for lane in self._database.lane_names()
            if is_ingest(lane)
        }
        self._lanes_with_more = set()
        self._next_sweep_ms = 0

    def _warn(self, message: str) -> None:
        self._deliver(Result(alarms=[message]))

    def _due_lanes(self, now_ms: int) -> Iterable[str]:
        """The ingest lanes to call even without input: all at a sweep, else those with more."""
        if now_ms < self._next_sweep_ms:
            return self._lanes_with_more & self._ingests.keys()
        self._next_sweep_ms = now_ms + SWEEP_EVERY_MS
        return self._ingests

    def _route(
        self, batch: Sequence[Incoming | DeadLetter]
    ) -> tuple[dict[str, Sequence[Incoming]], list[DeadLetter]]:
        """Group records by their ingest lane, and set apart what is already rejected."""
        if isinstance(batch, RecordBatches):
            return {self._open_lane(batch.topic, batch.partition): batch}, []
        lanes: dict[tuple[str, int], str] = {}
        by_lane: dict[str, list[Incoming]] = defaultdict(list)
        rejected = []
        for item in batch:
            if isinstance(item, DeadLetter):
                rejected.append(item)
                continue
            partition = (item.topic, item.partition)
            if partition not in lanes:
                lanes[partition] = self._open_lane(*partition)
            by_lane[lanes[partition]].append(item)
        return {**by_lane}, rejected

    def _open_lane(self, topic: str, partition: int) -> str:
        """The lane of a partition, started if it is new. Events from files share the intake's."""
        if partition == FILE_PARTITION:
            source = self._config.intake
            lane = ingest_lane(source.id, 0)
        else:
            source = self._config.source_of(topic)
            lane = ingest_lane(source.id, partition)
        if lane not in self._ingests:
            self._ingests[lane] = self._new_ingest(source)
        return lane

    def _new_ingest(self, source: Source) -> IngestStage:
        return IngestStage(self._config, source, self._store_info(source), bounded=True)

    def _store_info(self, source: Source) -> StoreInfo:
        """For a dump, Kafka is asked for a dictionary only if the configuration names brokers."""
        kafka = self._config.kafka
        named = kafka if kafka.brokers != Kafka().brokers else None
        return self._store_infos.setdefault(source.id, StoreInfo(source, named))

    def _source_of_lane(self, lane: str) -> Source:
        """The lane's configured source, or a plain one if the configuration does not have it."""
        source_id = source_id_of(lane)
        configured = (source for source in self._config.all_sources if source.id == source_id)
        return next(configured, Source(topic=source_id.removeprefix("topic:"), name=source_id))
