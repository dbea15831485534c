"""Evidence that a source has been read past an upstream offset or time."""

from streamproc.config.settings import Config
from streamproc.goals.definitions import Evidence
from streamproc.goals.evidence.state_reader import StateReader
from streamproc.goals.partitions import GoalNode, GoalPartitions, WitnessError
from streamproc.goals.readiness import Observation
from streamproc.model.lanes import is_ingest, source_id_of
from streamproc.model.times import wall_clock_ms
from streamproc.queries.base import Query
from streamproc.stages.ingest.stored_watermark import MIN_GAP, StoredWatermark
from streamproc.stages.ingest.watermarks import WATERMARKS
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

_MAX_CLOCK_ERROR_MS = 3_600_000


class SourceProgressQuery(Query[list[StoredWatermark]], frozen=True):
    """Every watermark of one source."""

    source: str

    def wants(self, lane: str) -> bool:
        return is_ingest(lane) and source_id_of(lane) == self.source

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> list[StoredWatermark]:
        return [watermark.for_queries() for _, watermark in State(store)[WATERMARKS].scan()]


class WatermarkEvidence:
    """`{ watermark = ... }`: every lane that reads the upstream partition has passed the point."""

    def __init__(self, evidence: Evidence, state: StateReader) -> None:
        self._evidence = evidence
        self._source = evidence.watermark or ""
        self._state = state

    async def observe(self, partitions: GoalPartitions, nodes: list[GoalNode]) -> list[Observation]:
        by_lane = await self._state.ask_lanes(SourceProgressQuery(self._source))
        watermarks = [
            watermark
            for of_lane in by_lane.values()
            for watermark in of_lane
            if self._evidence.partition in (None, watermark.upstream.partition)
        ]
        if not watermarks:
            return [Observation(f"the source {self._source} has no such watermark")] * len(nodes)
        return [self._observe_node(partitions, node, watermarks) for node in nodes]

    def _observe_node(
        self, partitions: GoalPartitions, node: GoalNode, watermarks: list[StoredWatermark]
    ) -> Observation:
        if self._evidence.offset is None:
            assert node.window, "validation requires an offset or a time variable"
            point = "the end of the window"
            end_ms = node.window.end * 1000
            behind = [each for each in watermarks if not _has_passed_time(each, end_ms)]
        else:
            point = partitions.fill(str(self._evidence.offset), node)
            if not point.isdecimal():
                raise WitnessError(f'"{point}" is not an offset')
            behind = [each for each in watermarks if not _has_passed_offset(each, int(point))]
        if not behind:
            return Observation()
        share = f"{len(behind):,} of {len(watermarks):,} watermarks"
        return Observation(f"{share} of {self._source} have not reached {point}")


def _has_passed_offset(watermark: StoredWatermark, offset: int) -> bool:
    """Like a jump, a first record far beyond it counts only once the upstream has continued."""
    highest = watermark.high[0]
    if watermark.is_unconfirmed and highest - offset > MIN_GAP:
        return False
    # A record that still waits for chunks has raised the watermark, but has not been passed.
    return offset < highest if watermark.open_count else offset <= highest


def _has_passed_time(watermark: StoredWatermark, time_ms: int) -> bool:
    """A time that has yet to come is a mistake, and shows nothing."""
    return time_ms <= (watermark.latest_time_ms or 0) <= wall_clock_ms() + _MAX_CLOCK_ERROR_MS
