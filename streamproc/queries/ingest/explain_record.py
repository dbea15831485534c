"""What became of one record, according to the outcome logs of the ingest lanes."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from streamproc.config.settings import Config
from streamproc.model.lanes import is_ingest, partition_of, source_id_of
from streamproc.model.records import BUFFERED, Origin
from streamproc.model.times import format_time
from streamproc.queries.base import Answers, Query
from streamproc.queries.endpoint import Deployment, Parameters, endpoint
from streamproc.queries.ingest.responses import UpstreamJson
from streamproc.queries.responses import Complete, Unavailable, coverage
from streamproc.stages.ingest import outcome_log
from streamproc.stages.ingest.outcomes import ChunkEnd, Reason, Watermark
from streamproc.state.offsets import stored_position
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

RecordStatus = Literal[
    "read", "no lane", "not read yet", "no record", "older than the log", "unavailable"
]


class RecordReading(Struct):
    """One time that a lane read the record. A rewind or a redrive adds another."""

    read_ms: int
    outcome: str
    reason: Reason
    redriven: bool
    """Whether an operator sent it again, through the intake topic."""
    chunk_end: ChunkEnd | None = None
    """For a chunk: how it left the buffer. None while it waits."""
    ended_by: int | None = None
    """The offset of the record that ended the chunk's wait, if a record did."""
    ended_as: str | None = None
    """That record's outcome, if the log still has it."""


class LaneReadings(Struct):
    readings: list[RecordReading]
    status_if_unread: RecordStatus | None
    """What it means if no lane has a reading. Only the record's own lane can say."""


class RecordQuery(Query[LaneReadings], frozen=True):
    """Every logged reading of the record at one offset."""

    topic: str
    partition: int
    offset: int

    @property
    def origin(self) -> Origin:
        return Origin(self.topic, self.partition, self.offset)

    def wants(self, lane: str) -> bool:
        # A redriven record may have been read by any lane of the intake.
        return is_ingest(lane) and (
            partition_of(lane) == self.partition or source_id_of(lane) == Config().intake.id
        )

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> LaneReadings:
        readings = list(self._readings(State(store)))
        return LaneReadings(readings, self._status_if_unread(lane, store, config))

    def _readings(self, state: State) -> Iterator[RecordReading]:
        for row in outcome_log.readings(state, self.origin):
            outcome = row.outcome_of(self.origin)
            reading = RecordReading(row.read_ms, outcome.name, outcome.reason, redriven=row.resent)
            attempt = outcome.reason.attempt
            end = outcome_log.end_of(state, attempt, row, self.offset) if attempt else None
            if end:
                reading.chunk_end = end.how
                reading.ended_by = end.offset
                if end.offset is not None:
                    reading.ended_as = self._outcome_before(state, end.offset, end.number)
            yield reading

    def _outcome_before(self, state: State, offset: int, log_number: int) -> str | None:
        """The last outcome of another offset that was logged before the given entry."""
        other = replace(self.origin, offset=offset)
        rows = outcome_log.readings(state, other)
        earlier = [row for row in rows if row.number < log_number]
        return earlier[-1].outcome_of(other).name if earlier else None

    def _status_if_unread(
        self, lane: str, store: KeyValueStore, config: Config
    ) -> RecordStatus | None:
        if partition_of(lane) != self.partition:
            return None
        logged = outcome_log.coverage(State(store), self.topic, self.partition)
        position = stored_position(store)
        source_id = source_id_of(lane)
        if position and position.topic == self.topic and position.offset is not None:
            next_offset = position.offset
        elif source_id == config.source_of(self.topic).id:
            next_offset = logged.highest + 1 if logged else 0
        elif logged and source_id != config.intake.id:
            # The lane has read this topic, though this configuration does not assign it.
            next_offset = logged.highest + 1
        else:
            return None

        if self.offset >= next_offset:
            return "not read yet"
        if logged is None or self.offset < logged.known_from:
            return "older than the log"
        return "no record"


class RecordExplanation(Struct):
    """What all lanes together know about one record."""

    origin: Origin
    status: RecordStatus
    readings: list[RecordReading]
    """Oldest first."""
    unavailable: dict[str, str]

    @classmethod
    def of(cls, query: RecordQuery, answers: Answers[LaneReadings]) -> Self:
        lanes = answers.by_lane.values()
        readings = [reading for lane in lanes for reading in lane.readings]
        readings.sort(key=lambda reading: reading.read_ms)
        of_own_lane = next((lane.status_if_unread for lane in lanes if lane.status_if_unread), None)
        status: RecordStatus
        if of_own_lane is None and answers.unavailable:
            # Its own lane may be among those that did not answer.
            status = "unavailable"
        elif readings:
            status = "read"
        else:
            status = of_own_lane or "no lane"
        return cls(query.origin, status, readings, answers.unavailable)


class DroppingWatermarkJson(Struct):
    """A watermark as it was when it dropped a record."""

    upstream: UpstreamJson
    offset: int
    index: int
    set_by: str

    @staticmethod
    def of(watermark: Watermark) -> "DroppingWatermarkJson":
        offset, index = watermark.high
        upstream = UpstreamJson.of(watermark.upstream)
        return DroppingWatermarkJson(upstream, offset, index, str(watermark.set_by))


class BufferedChunkJson(Struct):
    """What became of a chunk. `record` and `outcome` are those of the one that ended its wait."""

    state: ChunkEnd | Literal["waiting"]
    record: str | None
    outcome: str | None


class RecordReadingJson(Struct):
    """One time that the record was read. `resent` means that an operator sent it again."""

    time: str | None
    outcome: str
    redriven: bool = field(name="resent")
    reason: str | None
    message: str | None
    watermarks: list[DroppingWatermarkJson]
    chunk: BufferedChunkJson | None = field(name="piece")

    @staticmethod
    def of(origin: Origin, reading: RecordReading) -> "RecordReadingJson":
        chunk = None
        if reading.outcome == BUFFERED:
            chunk = BufferedChunkJson(reading.chunk_end or "waiting", None, reading.ended_as)
            if reading.ended_by is not None:
                chunk.record = str(replace(origin, offset=reading.ended_by))
        return RecordReadingJson(
            time=format_time(reading.read_ms),
            outcome=reading.outcome,
            redriven=reading.redriven,
            reason=reading.reason.reason or None,
            message=reading.reason.message or None,
            watermarks=[DroppingWatermarkJson.of(each) for each in reading.reason.watermarks],
            chunk=chunk,
        )


class RecordJson(Struct):
    """What became of a record, as `explain --json` prints it."""

    record: str
    status: RecordStatus
    readings: list[RecordReadingJson]
    unavailable: Unavailable

    @staticmethod
    def of(explanation: RecordExplanation) -> "RecordJson":
        origin = explanation.origin
        readings = [RecordReadingJson.of(origin, reading) for reading in explanation.readings]
        return RecordJson(str(origin), explanation.status, readings, explanation.unavailable)


class RecordResponse(RecordJson):
    """What became of a record."""

    complete: Complete


class _RecordParameters(Parameters, kw_only=True):
    topic: Annotated[str, Meta(pattern="^[A-Za-z0-9._-]{1,249}$")]
    partition: Annotated[int, Meta(ge=0, lt=2**31)]
    offset: Annotated[int, Meta(ge=0, lt=10**18)]


@endpoint("records/{topic}/{partition}/{offset}", "What became of a record")
async def get_record(deployment: Deployment, parameters: _RecordParameters) -> RecordResponse:
    """For operators: whether one Kafka record was admitted, dropped or rejected."""
    query = RecordQuery(parameters.topic, parameters.partition, parameters.offset)
    found = RecordJson.of(RecordExplanation.of(query, await deployment.ask(query)))
    return RecordResponse(found.record, found.status, found.readings, **coverage(found.unavailable))
