"""What each ingest lane has counted."""

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.lanes import is_ingest
from streamproc.queries.base import Query
from streamproc.stages.contract import UNFILTERED
from streamproc.stages.ingest.batch_log import NOTE_COUNTS, OUTCOME_COUNTS
from streamproc.stages.ingest.watermarks import WATERMARKS
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State


class LaneCounts(Struct):
    outcomes: dict[str, int]
    """Records by outcome. An outcome that no record had is missing."""
    unfiltered: int
    """Records that passed without being checked against a watermark."""
    watermarks: int = 0
    alarms: int = 0
    """Watermarks whose upstream seems to have restarted its offsets."""


class LanesQuery(Query[LaneCounts], frozen=True):
    """Each ingest lane's counters. It is cheap enough to poll."""

    def wants(self, lane: str) -> bool:
        return is_ingest(lane)

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> LaneCounts:
        state = State(store)
        counts = LaneCounts(
            outcomes={key.decode(): count for key, count in state[OUTCOME_COUNTS].scan()},
            unfiltered=state[NOTE_COUNTS].get(UNFILTERED.encode()) or 0,
        )
        for _, watermark in state[WATERMARKS].scan():
            counts.watermarks += 1
            if watermark.has_alarm:
                counts.alarms += 1
        return counts
