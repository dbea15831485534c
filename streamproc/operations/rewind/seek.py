"""Moving an ingest lane, with its watermarks and chunks as they were at the new position."""

import logging
from functools import partial

from msgspec.structs import replace

from streamproc.config.settings import Config, Source
from streamproc.kafka.reader import open_reader
from streamproc.model.records import Incoming, Origin
from streamproc.model.times import wall_clock_ms
from streamproc.operations.lanes.folder import Lanes
from streamproc.operations.rewind.inputs import (
    LaneInput,
    find_inputs,
    require_one_partition,
    source_of,
)
from streamproc.operations.rewind.overlay import Overlay
from streamproc.operations.rewind.plan import RewindPlan
from streamproc.operations.rewind.request import Point, RewindRefused
from streamproc.runtime.venice_retry import with_answers
from streamproc.stages.ingest.chunks import CHUNK_TABLES, ChunkBuffer, unfinished
from streamproc.stages.ingest.drop_runs import DropRuns
from streamproc.stages.ingest.restarts import RECOVERY, forget_restarts
from streamproc.stages.ingest.skips import SKIPS, stored_skips
from streamproc.stages.ingest.stage import IngestStage
from streamproc.stages.ingest.stored_watermark import StoredWatermark
from streamproc.stages.ingest.venice.store_info import StoreInfo
from streamproc.stages.ingest.venice.versions import VersionTracker, reopen_push
from streamproc.stages.ingest.venice.watermarks import WATERMARKS_AT_SWAP, VeniceWatermarks
from streamproc.stages.ingest.watermarks import (
    WATERMARK_TABLES,
    WATERMARKS,
    forget_watermark,
    upstream_key,
)
from streamproc.state.offsets import LanePosition
from streamproc.state.tables import State, table_of

log = logging.getLogger(__name__)


async def plan_moves(
    plan: RewindPlan, config: Config, lanes: Lanes, drafts: dict[str, Overlay], to: Point
) -> dict[str, LanePosition]:
    """Plan to move each lane to a point, and return the new positions of those that move."""
    inputs = await find_inputs(config, lanes, list(drafts))
    if not inputs:
        raise RewindRefused(
            "none of the chosen lanes reads a Kafka topic that exists and is configured. Files "
            "have no position: give them to `streamproc run` again, after --reset watermarks if "
            "they are dumps"
        )
    require_one_partition(inputs, to)
    positions = {}
    for each in inputs:
        target = await each.offset_of(config.kafka, to)
        if not each.span.start <= target <= each.span.stop:
            raise RewindRefused(
                f"{each} has no offset {target}: it starts at {each.span.start} and ends at "
                f"{each.span.stop}"
            )
        at = each.span.start if each.at is None else each.at
        lost = each.recreated or at < each.span.start
        # Only an offset, given on purpose, may skip records that could still be read.
        if not lost and (target == at or (target > at and to.kind != "offset")):
            continue
        positions[each.lane] = LanePosition(each.topic, target)
        plan.describe(each.lane, f"moves from {each}:{at} to {target} ({to})")
        if each.recreated or target < at:
            plan.describe(each.lane, *await _go_back(config, each, drafts[each.lane], target))
        else:
            plan.describe(each.lane, f"the {target - at:,} offsets between will never be read")
    return positions


async def _go_back(config: Config, place: LaneInput, draft: Overlay, target: int) -> list[str]:
    """Put the draft's watermarks and chunks back as they were at `target`, and describe that.

    No history of them is kept, and any earlier record may bear on them. So they are forgotten, and
    all that Kafka has before `target` is read again.
    """
    source = source_of(config, place.lane)
    assert source is not None
    lead_in = range(place.span.start, target)
    with draft.changing() as state:
        watermarks = [watermark for _, watermark in state[WATERMARKS].scan()]
        ahead = [each.upstream for each in watermarks if _was_raised_from(place, target, each)]
        for watermark in watermarks:
            if _was_raised_from(place, lead_in.start, watermark):
                _forget_topic(state, watermark, place)
            else:
                state[WATERMARKS].put(upstream_key(watermark.upstream), _without_drops(watermark))
        _chunks(config, state).discard_where(lambda c: _is_from(place, lead_in.start, c.origin))
        state[RECOVERY].delete(b"")
        lines = _forget_recreated_topic(source, place, state) if place.recreated else []
        lines += _reopen_push(state, place.topic, target)
    if lead_in:
        await _read_lead_in(config, source, place, draft, lead_in)
    with draft.changing() as state:
        for watermark in watermarks:
            if watermark.upstream not in ahead:
                _restore(state, watermark)

    state = State(draft)
    if ahead:
        lowered = len(
            {watermark.upstream for _, watermark in state[WATERMARKS].scan()}.intersection(ahead)
        )
        forgotten = len(ahead) - lowered
        lines.append(f"of its later watermarks, it lowers {lowered:,} and forgets {forgotten:,}")
    begun = [c.origin for c in unfinished(state) if _is_from(place, lead_in.start, c.origin)]
    if begun:
        lines.append(
            f"that is in the middle of a chunked value, begun at {min(begun)}; its earlier pieces "
            "are kept, so it will be whole"
        )
    if source.records_topic:
        lines.append(f'its records are forwarded to "{source.records_topic}" again')
    return lines


def _is_from(place: LaneInput, offset: int, origin: Origin) -> bool:
    """Say whether a record was read at or after `offset`. All of a recreated topic counts."""
    return origin.topic == place.topic and (place.recreated or origin.offset >= offset)


def _was_raised_from(place: LaneInput, offset: int, watermark: StoredWatermark) -> bool:
    return any(_is_from(place, offset, span.set_by) for span in watermark.spans)


def _without_drops(watermark: StoredWatermark) -> StoredWatermark:
    """Reading again counts them again."""
    return replace(watermark, drops=DropRuns())


def _forget_topic(state: State, watermark: StoredWatermark, place: LaneInput) -> None:
    """Put a watermark back to before the lane's topic. Only a Venice lane had one then."""
    forget_watermark(state, watermark.upstream)
    key = upstream_key(watermark.upstream)
    at_swap = state[WATERMARKS_AT_SWAP].get(key)
    if at_swap and not _was_raised_from(place, 0, at_swap):
        state[WATERMARKS].put(key, at_swap)


def _restore(state: State, watermark: StoredWatermark) -> None:
    """Keep a watermark that no later record has raised. It may know of records that are gone."""
    key = upstream_key(watermark.upstream)
    reread = state[WATERMARKS].get(key)
    if reread is None:
        state[WATERMARKS].put(key, replace(_without_drops(watermark), open_count=0))
    elif watermark.set_by != reread.set_by and watermark.high >= reread.high:
        state[WATERMARKS].put(
            key, replace(watermark, open_count=reread.open_count, drops=reread.drops)
        )


def _chunks(config: Config, state: State) -> ChunkBuffer:
    return ChunkBuffer(state, config.limits, wall_clock_ms())


def _forget_recreated_topic(source: Source, place: LaneInput, state: State) -> list[str]:
    if skips := stored_skips(state):
        state[SKIPS].put(b"", [skip for skip in skips if skip.topic != place.topic])
    forget_restarts(state, place.topic)
    if source.envelope == "venice":
        watermarks = VeniceWatermarks(state, [], wall_clock_ms())
        VersionTracker(source, state, watermarks, []).swap(place.topic, "it was recreated")
    return ["the topic was recreated, so the old one's watermarks, chunks and skips go"]


def _reopen_push(state: State, topic: str, target: int) -> list[str]:
    version = reopen_push(state, topic, target)
    if version is None:
        return []
    where = "before EndOfPush" if version.in_batch(target) else "at or before StartOfPush"
    if version.skips_batch:
        return [f"that is {where}; the batch is skipped, as it was at the swap"]
    return [f"that is {where}; the batch is read again from there, then every later write"]


async def _read_lead_in(
    config: Config, source: Source, place: LaneInput, draft: Overlay, offsets: range
) -> None:
    """Run the real stage, and keep nothing but its watermarks and chunks."""
    if source != config.intake:  # forwarding gives the same watermarks, and parses nothing
        source = replace(source, payload="records", records_topic="lead-in")
    stage = IngestStage(config, source, StoreInfo(source, config.kafka))
    trial = Overlay(draft)

    def process(batch: list[Incoming]) -> None:
        with trial.changing() as state:
            stage.process(batch, state, wall_clock_ms())

    async with open_reader(config.kafka, place.topic, place.partition) as reader:
        reader.seek(offsets.start)
        while records := await reader.fetch_toward(offsets.stop):
            batch = [record for record in records if record.offset < offsets.stop]
            with_answers(partial(process, batch), log.warning)
    kept = WATERMARK_TABLES | CHUNK_TABLES
    draft.update({key: row for key, row in trial.changes.items() if table_of(key) in kept})
