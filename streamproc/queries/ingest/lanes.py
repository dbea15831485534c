"""What each ingest lane has counted, and all the watermarks of one source."""

from itertools import islice
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from streamproc.config.settings import Config
from streamproc.model.lanes import (
    is_ingest,
    source_id_of,
)
from streamproc.queries.base import Query
from streamproc.stages.contract import UNFILTERED
from streamproc.stages.ingest.stage import NOTE_COUNTS, OUTCOME_COUNTS
from streamproc.stages.ingest.watermarks import WATERMARKS, StoredWatermark
from streamproc.state.store import Store
from streamproc.state.tables import State

MOST_MARKS_PER_LANE = 2_048


class LaneCounts(Struct):
    outcomes: dict[str, int]
    unfiltered: int
    marks: int
    alarms: int


class LanesQuery(Query[LaneCounts], frozen=True):
    answer_type: ClassVar[Any] = LaneCounts

    def wants(self, lane: str) -> bool:
        return is_ingest(lane)

    def answer(self, lane: str, store: Store, config: Config) -> LaneCounts:
        state = State(store)
        outcomes = {key.decode(): count for key, count in state[OUTCOME_COUNTS].scan()}
        counts = LaneCounts(outcomes, state[NOTE_COUNTS].get(UNFILTERED.encode()) or 0, 0, 0)
        for _, mark in state[WATERMARKS].scan():
            counts.marks += 1
            counts.alarms += mark.kept_after_restart > 0
        return counts


class SourceWatermarksQuery(Query[list[StoredWatermark]], frozen=True):
    """Each lane gives one more than the most, if it has it."""

    answer_type: ClassVar[Any] = list[StoredWatermark]
    source: str

    def wants(self, lane: str) -> bool:
        return is_ingest(lane) and source_id_of(lane) == self.source

    def answer(self, lane: str, store: Store, config: Config) -> list[StoredWatermark]:
        rows = islice(State(store)[WATERMARKS].scan(), MOST_MARKS_PER_LANE + 1)
        # Records' keys are not for every reader.
        return [replace(mark, keys_at_high=[]) for _, mark in rows]
