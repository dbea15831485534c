"""All watermarks of one source: a row for each of its partitions, a column for each upstream."""

from itertools import islice
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from streamproc.config.settings import Config
from streamproc.model.lanes import is_ingest, partition_of, source_id_of
from streamproc.queries.base import Answers, Query
from streamproc.queries.endpoint import Deployment, Parameters, Text, endpoint
from streamproc.queries.ingest.responses import UpstreamJson
from streamproc.queries.off_loop import off_loop
from streamproc.queries.responses import PartialResponse, coverage
from streamproc.stages.ingest.stored_watermark import StoredWatermark
from streamproc.stages.ingest.watermarks import WATERMARKS
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

MAX_WATERMARKS_PER_LANE = 2_048


class SourceWatermarksQuery(Query[list[StoredWatermark]], frozen=True):
    """The watermarks of a source's lanes. One beyond the limit shows that a lane has more."""

    source: str

    def wants(self, lane: str) -> bool:
        return is_ingest(lane) and source_id_of(lane) == self.source

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> list[StoredWatermark]:
        rows = islice(State(store)[WATERMARKS].scan(), MAX_WATERMARKS_PER_LANE + 1)
        return [watermark.for_queries() for _, watermark in rows]


class GridCell(NamedTuple):
    """One watermark. It is an array, since a large source has tens of thousands."""

    upstream: int
    offset: int
    replays: int
    open_positions: int
    kept_after_restart: int
    set_by: str
    dropped_in_doubt: int


class GridRowJson(Struct):
    """The watermarks of one partition of the source."""

    partition: int
    cells: list[GridCell]


class WatermarkGridResponse(PartialResponse):
    """All the watermarks of one source."""

    upstreams: list[UpstreamJson]
    cell: Annotated[
        tuple[str, ...],
        Meta(
            description="A cell's items. The first is an index of upstreams.",
            extra_json_schema={"const": list(GridCell._fields)},
        ),
    ]
    rows: list[GridRowJson]


class _GridParameters(Parameters, kw_only=True):
    source: Annotated[Text, Meta(min_length=1, description="As `lanes` names it.")]


@endpoint("watermark-grid", "All the watermarks of one source")
async def get_watermark_grid(
    deployment: Deployment, parameters: _GridParameters
) -> WatermarkGridResponse:
    """For operators: the Kafka offsets up to which replays are dropped."""
    answers = await deployment.ask(SourceWatermarksQuery(parameters.source))
    return await off_loop(_grid, answers)


def _grid(answers: Answers[list[StoredWatermark]]) -> WatermarkGridResponse:
    shown = {lane: found[:MAX_WATERMARKS_PER_LANE] for lane, found in answers.by_lane.items()}
    upstreams = sorted({watermark.upstream for found in shown.values() for watermark in found})
    columns = {upstream: index for index, upstream in enumerate(upstreams)}
    rows = [
        GridRowJson(
            partition_of(lane),
            [_cell(watermark, columns[watermark.upstream]) for watermark in shown[lane]],
        )
        for lane in sorted(shown, key=partition_of)
    ]
    reason = f"only its first {MAX_WATERMARKS_PER_LANE:,} marks are given"
    truncated = {
        lane: f"{reason}; `watermarks` lists them all"
        for lane, found in answers.by_lane.items()
        if len(found) > MAX_WATERMARKS_PER_LANE
    }
    return WatermarkGridResponse(
        upstreams=[UpstreamJson.of(upstream) for upstream in upstreams],
        cell=GridCell._fields,
        rows=rows,
        **coverage(answers.unavailable | truncated),
    )


def _cell(watermark: StoredWatermark, column: int) -> GridCell:
    return GridCell(
        upstream=column,
        offset=watermark.high[0],
        replays=watermark.replays,
        open_positions=watermark.open_count,
        kept_after_restart=watermark.kept_after_restart,
        set_by=str(watermark.set_by),
        dropped_in_doubt=watermark.dropped_in_doubt,
    )
