"""What became of one record, from the logs of the ingest lanes."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from streamproc.config.settings import Config
from streamproc.model.lanes import (
    is_ingest,
    partition_of,
    source_id_of,
)
from streamproc.model.records import BUFFERED, Origin
from streamproc.model.times import format_time
from streamproc.queries.base import Answers, Query
from streamproc.stages.ingest import outcome_log
from streamproc.stages.ingest.outcomes import ChunkEnd, Reason
from streamproc.state.offsets import stored_position
from streamproc.state.store import Store
from streamproc.state.tables import State

Status = Literal[
    "read", "no lane", "not read yet", "no record", "older than the log", "unavailable"
]


class Reading(Struct):
    read_ms: int
    outcome: str
    why: Reason
    resent: bool
    """An operator sent it again, through the intake topic."""
    ending: ChunkEnd | None = None
    """Of a piece that no longer waits."""
    ended_by: int | None = None
    ended_as: str | None = None
    """The offset and the outcome of the record that ended the wait."""


class LaneAnswer(Struct):
    readings: list[Reading]
    absent: Status | None
    """What it means if there are no readings. None unless this is the record's own lane."""


class RecordQuery(Query[LaneAnswer], frozen=True):
    answer_type = LaneAnswer

    topic: str
    partition: int
    offset: int

    def wants(self, lane: str) -> bool:
        """Any intake lane may have been sent the record again."""
        return is_ingest(lane) and (
            partition_of(lane) == self.partition or source_id_of(lane) == Config().intake.id
        )

    def answer(self, lane: str, store: Store, config: Config) -> LaneAnswer:
        return LaneAnswer(list(self._readings(State(store))), self._absent(lane, store, config))

    def _readings(self, state: State) -> Iterator[Reading]:
        for row in outcome_log.readings(state, Origin(self.topic, self.partition, self.offset)):
            reading = Reading(row.read_ms, *row.fate_of(self.offset), row.resent)
            attempt = reading.why.attempt
            if attempt and (end := outcome_log.end_of(state, attempt, row, self.offset)):
                reading.ending, reading.ended_by = end.how, end.offset
                if end.offset is not None:
                    ender = Origin(self.topic, self.partition, end.offset)
                    rows = [r for r in outcome_log.readings(state, ender) if r.number < end.number]
                    reading.ended_as = rows[-1].fate_of(end.offset)[0] if rows else None
            yield reading

    def _absent(self, lane: str, store: Store, config: Config) -> Status | None:
        covered = outcome_log.coverage(State(store), self.topic, self.partition)
        position = stored_position(store)
        at = position.offset if position and position.topic == self.topic else None
        is_its_source = source_id_of(lane) == config.source_of(self.topic).id
        has_read_it = at is not None or (covered and source_id_of(lane) != config.intake.id)
        if not (partition_of(lane) == self.partition and (is_its_source or has_read_it)):
            return None
        if self.offset >= (at if at is not None else covered.highest + 1 if covered else 0):
            return "not read yet"
        if covered is None or self.offset < covered.known_from:
            return "older than the log"
        return "no record"


class Story(Struct):
    origin: Origin
    status: Status
    readings: list[Reading]
    unavailable: dict[str, str]


def story_of(query: RecordQuery, answers: Answers[LaneAnswer]) -> Story:
    lanes = answers.by_lane.values()
    readings = sorted((r for lane in lanes for r in lane.readings), key=lambda r: r.read_ms)
    own = next((lane.absent for lane in lanes if lane.absent), None)
    status: Status = own or "no lane"
    if own is None and answers.unavailable:
        status = "unavailable"
    elif readings:
        status = "read"
    origin = Origin(query.topic, query.partition, query.offset)
    return Story(origin, status, readings, answers.unavailable)


def story_as_json(story: Story) -> dict[str, object]:
    return {
        "record": str(story.origin),
        "status": story.status,
        "readings": [_reading_as_json(story.origin, reading) for reading in story.readings],
        "unavailable": story.unavailable,
    }


def _reading_as_json(origin: Origin, reading: Reading) -> dict[str, object]:
    ender = None if reading.ended_by is None else str(replace(origin, offset=reading.ended_by))
    piece = {"state": reading.ending or "waiting", "record": ender, "outcome": reading.ended_as}
    return {
        "time": format_time(reading.read_ms),
        "outcome": reading.outcome,
        "resent": reading.resent,
        "reason": reading.why.reason or None,
        "message": reading.why.message or None,
        "watermarks": [
            {
                "upstream": asdict(mark.upstream),
                "offset": mark.high[0],
                "index": mark.high[1],
                "set_by": str(mark.set_by),
            }
            for mark in reading.why.watermarks
        ],
        "piece": piece if reading.outcome == BUFFERED else None,
    }
