"""The ingest lanes' watermarks and unfinished chunked records, a page at a time."""

from collections.abc import Iterator
from heapq import nsmallest
from operator import itemgetter
from typing import Annotated

from more_itertools import countable
from msgspec import Meta, Struct, field

from streamproc.config.settings import Config
from streamproc.model.digests import digest_of
from streamproc.model.lanes import is_ingest, partition_of, source_id_of
from streamproc.model.records import Origin
from streamproc.model.times import wall_clock_ms
from streamproc.queries.base import MAX_PER_PAGE, Query
from streamproc.queries.endpoint import Deployment, Paged, endpoint
from streamproc.queries.ingest.responses import UpstreamJson
from streamproc.queries.listing import ListingQuery, read_page
from streamproc.queries.responses import PagedResponse, paging
from streamproc.runtime.dead_letters import origin_key
from streamproc.stages.ingest.chunks import UNKNOWN_COUNT, unfinished
from streamproc.stages.ingest.stored_watermark import StoredWatermark
from streamproc.stages.ingest.watermarks import WATERMARKS
from streamproc.state.keys import number_key
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State


class WatermarksQuery(ListingQuery[StoredWatermark], frozen=True):
    """A page of the watermarks of all sources."""

    stage = "ingest"

    def rows(self, state: State, start: bytes) -> Iterator[tuple[bytes, StoredWatermark]]:
        for key, watermark in state[WATERMARKS].scan(start=start):
            yield key, watermark.for_queries()


class WatermarkJson(Struct):
    """The highest offset of one upstream partition that one partition of a source has seen."""

    source: str
    partition: int
    upstream: UpstreamJson
    offset: int
    index: int
    set_by: str
    open_positions: int
    replays: int
    alarm: bool
    kept_after_restart: int
    dropped_in_doubt: int

    @staticmethod
    def of(lane: str, watermark: StoredWatermark) -> "WatermarkJson":
        offset, index = watermark.high
        return WatermarkJson(
            source=source_id_of(lane),
            partition=partition_of(lane),
            upstream=UpstreamJson.of(watermark.upstream),
            offset=offset,
            index=index,
            set_by=str(watermark.set_by),
            open_positions=watermark.open_count,
            replays=watermark.replays,
            alarm=watermark.has_alarm,
            kept_after_restart=watermark.kept_after_restart,
            dropped_in_doubt=watermark.dropped_in_doubt,
        )


class WatermarksResponse(PagedResponse):
    """One page of the watermarks."""

    watermarks: list[WatermarkJson]


@endpoint("watermarks", "A watermark for each view partition and upstream partition")
async def get_watermarks(deployment: Deployment, parameters: Paged) -> WatermarksResponse:
    """For operators: how far replayed Kafka records are dropped. It is not about data freshness."""
    rows, page = await read_page(deployment, WatermarksQuery, parameters)
    return WatermarksResponse([WatermarkJson.of(lane, row) for lane, row in rows], **page)


class UnfinishedSummary(Struct):
    """A record that still waits for chunks, without its key, headers or bytes."""

    origin: Origin
    arrived_ms: int
    chunks_received: int
    chunks_expected: int | None
    """None while the number is not known."""
    size: int


class OldestUnfinished(Struct):
    """The first of a lane's unfinished records, each after its key, and how many it has in all."""

    rows: list[tuple[bytes, UnfinishedSummary]]
    total: int


class ChunksQuery(Query[OldestUnfinished], frozen=True):
    """Each lane's unfinished records from the key `start` on, the oldest first.

    Their stored keys may contain a record's key, which a cursor must not reveal. So they are
    keyed here by when and where they were read. One beyond the limit starts the next page.
    """

    start: bytes = b""
    limit: int = MAX_PER_PAGE

    def wants(self, lane: str) -> bool:
        return is_ingest(lane)

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> OldestUnfinished:
        rows = countable(self._rows(lane, State(store)))
        from_start = (row for row in rows if row[0] >= self.start)
        limit = max(0, min(self.limit, MAX_PER_PAGE))
        oldest = nsmallest(limit + 1, from_start, key=itemgetter(0))
        return OldestUnfinished(oldest, rows.items_seen)

    @staticmethod
    def _rows(lane: str, state: State) -> Iterator[tuple[bytes, UnfinishedSummary]]:
        for each in unfinished(state):
            place = origin_key(each.origin) + digest_of((lane, each.first))
            summary = UnfinishedSummary(
                origin=each.origin,
                arrived_ms=each.arrived_ms,
                chunks_received=each.have,
                chunks_expected=None if each.count == UNKNOWN_COUNT else each.count,
                size=each.size,
            )
            yield number_key(each.arrived_ms) + place, summary


class UnfinishedJson(Struct):
    """A record that still waits for chunks. It has `pieces` of them, and `of` is the total."""

    source: str
    partition: int
    record: str
    chunks_received: int = field(name="pieces")
    chunks_expected: int | None = field(name="of")
    size: int = field(name="bytes")
    arrived_ms: int
    age_seconds: int

    @staticmethod
    def of(lane: str, summary: UnfinishedSummary) -> "UnfinishedJson":
        return UnfinishedJson(
            source=source_id_of(lane),
            partition=partition_of(lane),
            record=str(summary.origin),
            chunks_received=summary.chunks_received,
            chunks_expected=summary.chunks_expected,
            size=summary.size,
            arrived_ms=summary.arrived_ms,
            age_seconds=max(0, wall_clock_ms() - summary.arrived_ms) // 1000,
        )


class ChunksResponse(PagedResponse):
    """One page of the records that still wait for chunks, the oldest first."""

    chunks: list[UnfinishedJson]
    total: Annotated[int, Meta(description="Of all pages, in the lanes that could be read.")]


@endpoint("chunks", "The records that still wait for pieces")
async def get_chunks(deployment: Deployment, parameters: Paged) -> ChunksResponse:
    """For operators: large Kafka records of which only some pieces have arrived."""
    limit = parameters.limit
    answers = await deployment.ask(ChunksQuery(parameters.start(bytes, b""), limit))
    keyed = ((key, lane, row) for lane, own in answers.by_lane.items() for key, row in own.rows)
    rows = nsmallest(limit + 1, keyed, key=itemgetter(0))
    return ChunksResponse(
        [UnfinishedJson.of(lane, row) for _, lane, row in rows[:limit]],
        sum(own.total for own in answers.by_lane.values()),
        **paging(rows[limit][0] if len(rows) > limit else None, answers.unavailable),
    )
