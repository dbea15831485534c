"""Planning `--recover`, which brings back the records that a watermark alarm is about."""

from streamproc.config.settings import Config
from streamproc.envelopes.headers import Upstream
from streamproc.model.lanes import partition_of
from streamproc.model.records import Origin
from streamproc.operations.lanes.folder import Lanes
from streamproc.operations.rewind.inputs import LaneInput, find_inputs
from streamproc.operations.rewind.overlay import Overlay
from streamproc.operations.rewind.plan import RewindPlan
from streamproc.operations.rewind.request import RewindRefused
from streamproc.operations.rewind.resets import begin_epoch_if_venice, upstream_label
from streamproc.stages.ingest.drop_runs import DropRun
from streamproc.stages.ingest.outcome_log import coverage
from streamproc.stages.ingest.restarts import RECOVERY, Recovery, Restart, add_restart
from streamproc.stages.ingest.watermarks import WATERMARKS, restart_watermark
from streamproc.state.offsets import LanePosition
from streamproc.state.tables import State

Runs = list[tuple[Upstream, DropRun]]


async def plan_recoveries(
    plan: RewindPlan, config: Config, lanes: Lanes, drafts: dict[str, Overlay]
) -> dict[str, LanePosition]:
    """Plan to read each alarming run of drops again, and return the lanes' new positions."""
    runs_by_lane = {lane: runs for lane, draft in drafts.items() if (runs := _runs(State(draft)))}
    if not runs_by_lane:
        if not any(State(draft)[RECOVERY].get(b"") for draft in drafts.values()):
            raise RewindRefused("no watermark of the chosen lanes has an alarm for dropped records")
        return {}
    inputs = {each.lane: each for each in await find_inputs(config, lanes, list(runs_by_lane))}
    positions = {}
    for lane, runs in runs_by_lane.items():
        place = inputs.get(lane)
        if place is None and lanes.position(lane):
            raise RewindRefused(f"{lane} reads a topic that is gone, or is not in --config")
        topic = place.topic if place else runs[-1][1].topic
        readable = [(of, run) for of, run in runs if run.topic == topic]
        if not readable or (place and place.recreated):
            raise RewindRefused(
                f'{lane} dropped the records of a topic "{runs[0][1].topic}" that it no longer '
                "reads. Use --reset watermarks, and have the producer send them again"
            )
        with drafts[lane].changing() as state:
            start = _begin_recovery(state, lane, place, readable)
        begin_epoch_if_venice(config, lane, drafts[lane])
        plan.describe(lane, *(_describe(upstream, run, place) for upstream, run in readable))
        if place:
            positions[lane] = LanePosition(topic, max(start, place.span.start))
            plan.describe(lane, f"reads {place} again from there, and outputs nothing else twice")
        else:
            plan.describe(lane, "was read from dumps: give the same ones to `streamproc run` next")
    return positions


def _runs(state: State) -> Runs:
    watermarks = (watermark for _, watermark in state[WATERMARKS].scan())
    return [(each.upstream, run) for each in watermarks for run in each.drops.alarming]


def _begin_recovery(state: State, lane: str, place: LaneInput | None, runs: Runs) -> int:
    """Restart the watermarks of these runs, and return the offset to read from."""
    topic, partition = runs[0][1].topic, partition_of(lane)
    for upstream, run in runs:
        add_restart(state, Restart(topic, run.first, upstream))
    for watermark in [watermark for _, watermark in state[WATERMARKS].scan()]:
        if starts := [run.first for upstream, run in runs if upstream == watermark.upstream]:
            restart_watermark(state, watermark, Origin(topic, partition, min(starts)))

    start = min(run.read_from for _, run in runs)
    if place and place.at is not None:
        until = place.at
    else:
        read = coverage(state, topic, partition)
        until = (read.highest if read else max(run.last for _, run in runs)) + 1
    earlier = state[RECOVERY].get(b"")
    if earlier and earlier.topic == topic:  # it has not finished
        until, runs = max(until, earlier.until), [*earlier.runs, *runs]
    state[RECOVERY].put(b"", Recovery(topic, until, runs))
    return start


def _describe(upstream: Upstream, run: DropRun, place: LaneInput | None) -> str:
    text = (
        f"takes {upstream_label(upstream)} as restarted at offset {run.first}, and brings back "
        f"the {run.count:,} records that it dropped from there to {run.last}"
    )
    if place and run.read_from < place.span.start:
        text += f", except those before {place.span.start}, which Kafka no longer has"
    return text
