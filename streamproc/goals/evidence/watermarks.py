"""Evidence that a source has been read past a position."""

from collections.abc import Iterable
from typing import Any, ClassVar

from streamproc.config.settings import Config
from streamproc.goals.definitions import Evidence
from streamproc.goals.partitions import GoalPartitions, Node, WitnessError
from streamproc.goals.readiness import Found
from streamproc.model.lanes import (
    is_ingest,
    source_id_of,
)
from streamproc.queries.base import Query
from streamproc.stages.ingest.watermarks import WATERMARKS, StoredWatermark
from streamproc.state.store import Store
from streamproc.state.tables import State


class ProgressQuery(Query[list[StoredWatermark]], frozen=True):
    answer_type: ClassVar[Any] = list[StoredWatermark]
    source: str

    def wants(self, lane: str) -> bool:
        return is_ingest(lane) and source_id_of(lane) == self.source

    def answer(self, lane: str, store: Store, config: Config) -> list[StoredWatermark]:
        marks = [mark for _, mark in State(store)[WATERMARKS].scan()]
        for mark in marks:
            mark.keys_at_high = []  # records' keys are not for every reader
        return marks


def passed(
    evidence: Evidence, space: GoalPartitions, node: Node, lanes: Iterable[list[StoredWatermark]]
) -> Found:
    """Every lane that hears from that upstream partition must have passed it."""
    marks = [
        m for lane in lanes for m in lane if evidence.partition in (None, m.upstream.partition)
    ]
    if not marks:
        return Found(f"the source {evidence.watermark} has no such watermark")
    if evidence.offset is None:
        assert node.window
        behind = [m for m in marks if (m.latest_time_ms or 0) < node.window.end * 1000]
        aim = "the end of the window"
    else:
        if not (aim := space.fill(str(evidence.offset), node)).isdecimal():
            raise WitnessError(f'"{aim}" is not an offset')
        # A record that still waits for slices has been begun, and not passed.
        behind = [m for m in marks if m.high[0] - bool(m.open_count) < int(aim)]
    if behind:
        share = f"{len(behind):,} of {len(marks):,} watermarks"
        return Found(f"{share} of {evidence.watermark} have not reached {aim}")
    return Found()
