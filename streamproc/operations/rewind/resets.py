"""Resetting an ingest lane's tables, one watermark, or the note of a repair."""

from streamproc.config.settings import Config
from streamproc.envelopes.headers import Upstream
from streamproc.model.lanes import GRAPH_LANE, partition_of
from streamproc.model.records import FILE_PARTITION, Origin
from streamproc.model.times import wall_clock_ms
from streamproc.operations.lanes.folder import Lanes
from streamproc.operations.rewind.inputs import source_of
from streamproc.operations.rewind.overlay import Overlay
from streamproc.operations.rewind.plan import RewindPlan
from streamproc.operations.rewind.request import RewindRefused, WatermarkChange
from streamproc.stages.ingest.batch_log import NOTE_COUNTS, OUTCOME_COUNTS
from streamproc.stages.ingest.chunks import CHUNK_TABLES, ChunkBuffer
from streamproc.stages.ingest.restarts import Restart, add_restart
from streamproc.stages.ingest.skips import SKIPS
from streamproc.stages.ingest.venice.watermarks import WATERMARKS_AT_SWAP, begin_epoch
from streamproc.stages.ingest.watermarks import (
    WATERMARK_TABLES,
    WATERMARKS,
    forget_watermark,
    set_watermark,
    upstream_key,
)
from streamproc.state.lost_rows import LOST_ROWS, lost_rows
from streamproc.state.offsets import LanePosition
from streamproc.state.tables import State, table_of

INGEST_TABLES = {
    "watermarks": WATERMARK_TABLES | {WATERMARKS_AT_SWAP.name},
    "chunks": CHUNK_TABLES,
    "counts": frozenset({OUTCOME_COUNTS.name, NOTE_COUNTS.name}),
    "skips": frozenset({SKIPS.name}),
}
"""By the name that operators use. Tables that refer to each other go together."""

REPAIR = "repair"
"""The name by which operators reset the note that a repair lost rows."""


def plan_resets(
    plan: RewindPlan, config: Config, drafts: dict[str, Overlay], names: frozenset[str]
) -> None:
    """Empty, in each lane's draft, the tables that `names` select from `INGEST_TABLES`."""
    for lane, draft in drafts.items():
        if "chunks" in names:
            with draft.changing() as state:
                count = ChunkBuffer(state, config.limits, wall_clock_ms()).give_up_all()
            if count:
                plan.describe(lane, f"its unfinished records become dead letters ({count:,})")
        for name in sorted(names - {"chunks", REPAIR}):
            rows = draft.scan(b"\1", b"\xff")
            keys = [key for key, _ in rows if table_of(key) in INGEST_TABLES[name]]
            if keys:
                plan.describe(lane, f"its {name} are reset (rows: {len(keys):,})")
                draft.update(dict.fromkeys(keys))
                if name == "watermarks":
                    begin_epoch_if_venice(config, lane, draft)


def plan_repair_reset(plan: RewindPlan, lanes: Lanes) -> None:
    graph = State(lanes.store(GRAPH_LANE))
    if lost_rows(graph):
        graph[LOST_ROWS].delete(b"")
        plan.commit(GRAPH_LANE, graph.changes())
        plan.describe(GRAPH_LANE, "forgets that a repair lost rows, so `check` may say safe again")


def plan_watermark(
    plan: RewindPlan,
    config: Config,
    lanes: Lanes,
    drafts: dict[str, Overlay],
    moves: dict[str, LanePosition],
    change: WatermarkChange,
) -> None:
    """Set or reset one upstream's watermark in each draft that has it."""
    watermarks = [
        (lane, m) for lane, draft in drafts.items() for _, m in State(draft)[WATERMARKS].scan()
    ]
    found = [
        (lane, watermark) for lane, watermark in watermarks if change.matches(watermark.upstream)
    ]
    upstreams = {watermark.upstream for _, watermark in found}
    if len(upstreams) > 1:
        raise RewindRefused(
            "several upstreams have that partition; choose one with --upstream-topic, "
            f"--upstream-cluster or --upstream-epoch:{_listed(upstreams)}"
        )
    # The same command may have removed the watermark already, with --to or --reset.
    stored = {m.upstream for lane in drafts for _, m in State(lanes.store(lane))[WATERMARKS].scan()}
    if not found and (change.offset is not None or not any(map(change.matches, stored))):
        raise RewindRefused(
            f"no watermark matches upstream partition {change.partition}"
            f"{_listed({watermark.upstream for _, watermark in watermarks})}"
        )
    for lane, watermark in found:
        with drafts[lane].changing() as state:
            if change.offset is None:
                forget_watermark(state, watermark.upstream)
                _remember_reset(state, lanes, lane, moves, watermark.upstream)
                effect = "is reset, so its next record passes"
            else:
                set_watermark(
                    state, watermark.upstream, change.offset, _current_origin(lanes, lane, moves)
                )
                effect = f"is set to {change.offset}, so only later offsets pass"
        label = upstream_label(watermark.upstream)
        plan.describe(
            lane,
            f"the watermark of {label}, at {watermark.high[0]}, {effect}",
        )
        begin_epoch_if_venice(config, lane, drafts[lane])


def remember_resets(
    lanes: Lanes, drafts: dict[str, Overlay], moves: dict[str, LanePosition]
) -> None:
    """Record where `--reset watermarks` took effect, in each lane whose watermarks it changed."""
    for lane, draft in drafts.items():
        if any(table_of(key) == WATERMARKS.name for key in draft.changes):
            with draft.changing() as state:
                _remember_reset(state, lanes, lane, moves, None)


def _remember_reset(
    state: State, lanes: Lanes, lane: str, moves: dict[str, LanePosition], upstream: Upstream | None
) -> None:
    """Have a rebuild or an earlier rewind reset the watermark at the same place."""
    position = moves.get(lane) or lanes.position(lane)
    if position and position.offset:
        add_restart(state, Restart(position.topic, position.offset, upstream))
    if upstream:
        state[WATERMARKS_AT_SWAP].delete(upstream_key(upstream))


def _current_origin(lanes: Lanes, lane: str, moves: dict[str, LanePosition]) -> Origin:
    """Date a watermark set by hand from the lane's input offset, so that a rewind undoes it."""
    position = moves.get(lane) or lanes.position(lane)
    if position is None:
        return Origin("streamproc rewind", FILE_PARTITION, 0)
    return Origin(position.topic, partition_of(lane), position.offset or 0)


def begin_epoch_if_venice(config: Config, lane: str, draft: Overlay) -> None:
    source = source_of(config, lane)
    if source and source.envelope == "venice":
        with draft.changing() as state:
            begin_epoch(state)


def upstream_label(upstream: Upstream) -> str:
    return (
        f'upstream partition {upstream.partition} (topic "{upstream.topic}", cluster '
        f'"{upstream.cluster}", epoch "{upstream.epoch}")'
    )


def _listed(upstreams: set[Upstream]) -> str:
    return "".join(
        f"\n  there is {upstream_label(upstream)}" for upstream in sorted(upstreams)[:20]
    )
