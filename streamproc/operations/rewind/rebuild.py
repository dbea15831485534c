"""Planning a rebuild, which saves and empties every stage, and reads all input again."""

import uuid
from collections.abc import Callable, Iterator
from functools import partial

from streamproc.config.settings import Config
from streamproc.model.lanes import EMBEDDED_JOBS_LANE, GRAPH_LANE, ingest_lane, is_ingest, is_jobs
from streamproc.model.messages import RunInfo
from streamproc.model.records import FILE_PARTITION, HTTP_TOPIC
from streamproc.model.reports import Symlink
from streamproc.operations.lanes.folder import Lanes
from streamproc.operations.rewind.inputs import (
    LaneInput,
    chosen_lanes,
    find_inputs,
    ingest_lanes,
    require_one_partition,
    source_of,
)
from streamproc.operations.rewind.lost_claims import lost_claims, stores_read_whole
from streamproc.operations.rewind.overlay import Overlay
from streamproc.operations.rewind.plan import RewindPlan
from streamproc.operations.rewind.request import RewindRefused, RewindRequest
from streamproc.operations.rewind.resets import plan_resets
from streamproc.operations.tables import is_kept_by_rebuild
from streamproc.stages.graph import rebuild
from streamproc.stages.graph.claim_reader import INDEXED_CLAIMS
from streamproc.stages.graph.resolver import SYMLINKS
from streamproc.stages.ingest.barriers import (
    due_barriers,
    send_barrier_after_files,
    send_barrier_at,
)
from streamproc.stages.ingest.restarts import forget_restarts
from streamproc.stages.ingest.skips import SKIPS, Skip, add_skip, stored_skips
from streamproc.stages.ingest.venice.keys import forget_generations
from streamproc.stages.jobs.rebuild import (
    await_input,
    discard_saved,
    has_credentials,
    mark_saved,
    save,
)
from streamproc.state.offsets import LanePosition
from streamproc.state.tables import State

_MAX_CAUSES_LISTED = 10


async def plan_rebuild(
    plan: RewindPlan, config: Config, lanes: Lanes, request: RewindRequest
) -> None:
    """Add a rebuild's steps to the plan.

    The graph keeps its published edges and stops publishing. Each ingest lane sends a barrier when
    it has read its input again. The jobs lanes then restore what was not read, unless the rebuild
    is forced, and the graph publishes only the difference.
    """
    rebuild_id = uuid.uuid4().hex
    graph = State(lanes.store(GRAPH_LANE))
    inputs = {each.lane: each for each in await find_inputs(config, lanes, lanes.names)}
    sources = [each for each in inputs.values() if is_ingest(each.lane)]
    jobs = [name for name in lanes.names if is_jobs(name)] or [EMBEDDED_JOBS_LANE]
    files = ingest_lane(config.intake.id, 0) if _has_file_input(config, lanes, graph) else None
    if rebuild.is_rebuilding(graph):
        plan.lines.append("A rebuild has not finished. This one starts over.")
    _describe_lost_claims(plan, config, graph, sources, force=request.force)
    drafts = await _drafts_with_skips(plan, config, lanes, sources, request)

    if files:
        # If this is interrupted once the claims are gone, only this shows that files were read.
        _await_files(plan, lanes, files, rebuild_id="")
    # The hold is first and the barriers are last, so that half a rebuild publishes nothing.
    rebuild.await_barriers(graph, rebuild_id, len(jobs))
    plan.commit(GRAPH_LANE, graph.changes())
    plan.describe(GRAPH_LANE, "keeps its edges, and is silent until all input has been read again")

    if not request.force and any(has_credentials(lanes.store(name)) for name in jobs):
        raise RewindRefused(
            "an earlier release stored names with credentials here. Process the state once, with "
            "`streamproc run --state` or the workers, which removes them, and then rebuild"
        )
    for name in (*jobs, GRAPH_LANE):
        if (queue := inputs.get(name)) and not request.force:
            # The events behind these messages may be gone, so they must be in what is saved.
            plan.catch_up(queue.lane, None if queue.recreated else queue.at)
            plan.describe(queue.lane, f"first processes what waits in {queue}")
    is_wanted = _is_worth_saving(config, sources, drafts)
    for name in jobs:
        symlinks = _symlinks(lanes) if name == jobs[0] else ()
        saving = partial(save, symlinks=symlinks, is_wanted=is_wanted)
        plan.change(name, discard_saved if request.force else saving)
        plan.change(name, mark_saved)

    is_kept = partial(is_kept_by_rebuild, force=request.force)
    # Jobs lanes go first: they would send updates to claims that the graph has forgotten.
    for name in (*jobs, GRAPH_LANE):
        skipped = inputs.get(name) if request.force else None
        if skipped:
            plan.commit(name, {}, LanePosition(skipped.topic, skipped.span.stop))
        plan.clear(name, is_kept)
        moves = f", and moves to the end of {skipped}" if skipped else ""
        plan.describe(
            name, f"works out its {'claims' if name == GRAPH_LANE else 'runs'} anew{moves}"
        )

    for name, draft in drafts.items():
        plan.clear(name, is_kept)
        plan.change(name, forget_generations)
        place = inputs.get(name)
        plan.commit(
            name, draft.changes, LanePosition(place.topic, place.span.start) if place else None
        )
        plan.describe(name, *_describe_ingest(config, name, place, State(draft)))
    barriers = len(sources) + (1 if files else 0)
    for name in jobs:
        plan.change(name, partial(await_input, rebuild_id=rebuild_id, barriers=barriers))
    for each in sources:
        state = State(lanes.store(each.lane))
        send_barrier_at(state, rebuild_id, each.topic, each.span.stop)
        plan.commit(each.lane, state.changes())
    if files:
        _await_files(plan, lanes, files, rebuild_id)
        plan.lines.append("Afterwards, give the files to ONE `streamproc run`.")


def _symlinks(lanes: Lanes) -> Iterator[Symlink]:
    """Those that the graph lane has when the first is asked for."""
    for _, symlink in State(lanes.store(GRAPH_LANE))[SYMLINKS].scan():
        yield symlink


def _is_worth_saving(
    config: Config, sources: list[LaneInput], drafts: dict[str, Overlay]
) -> Callable[[RunInfo], bool]:
    """A test that is false for the runs that must go even though they are not read again.

    A key that a whole Venice store lacks was deleted. And `--skip` may name offsets that are gone.
    """
    whole_stores = stores_read_whole(config, sources)
    gone = [
        (each.topic, each.partition, range(skip.start, min(skip.stop, each.span.start)))
        for each in sources
        for skip in stored_skips(State(drafts[each.lane]))
        if skip.topic == each.topic
    ]

    def is_wanted(run_info: RunInfo) -> bool:
        origin = run_info.origin
        return run_info.source not in whole_stores and not any(
            (origin.topic, origin.partition) == (topic, partition) and origin.offset in offsets
            for topic, partition, offsets in gone
        )

    return is_wanted


def _await_files(plan: RewindPlan, lanes: Lanes, lane: str, rebuild_id: str) -> None:
    state = State(lanes.store(lane))
    send_barrier_after_files(state, rebuild_id)
    plan.commit(lane, state.changes())


def _has_file_input(config: Config, lanes: Lanes, graph: State) -> bool:
    if lanes.is_fleet:
        return False
    intake = ingest_lane(config.intake.id, 0)
    origins = (claim.run_info.origin for _, claim in graph[INDEXED_CLAIMS].scan())
    without_topic = [name for name in ingest_lanes(lanes) if lanes.position(name) is None]
    return (
        bool(due_barriers(State(lanes.store(intake)), files_ended=True))
        or any(name != intake for name in without_topic)  # it has read a dump
        or any(each.partition == FILE_PARTITION and each.topic != HTTP_TOPIC for each in origins)
    )


def _describe_lost_claims(
    plan: RewindPlan, config: Config, graph: State, sources: list[LaneInput], *, force: bool
) -> None:
    if causes := lost_claims(config, graph, sources):
        plan.lines.append(f"Claims whose input may be gone: {causes.total():,}")
        listed = causes.most_common(_MAX_CAUSES_LISTED)
        plan.lines += [f"  {count:,} because {cause}" for cause, count in listed]
    plan.lines.append(
        "Whatever is not read again is REMOVED: lineage, symlinks, reads and partition writes."
        if force
        else "Whatever is not read again is kept. A rebuild with --force would remove it."
    )


async def _drafts_with_skips(
    plan: RewindPlan, config: Config, lanes: Lanes, sources: list[LaneInput], request: RewindRequest
) -> dict[str, Overlay]:
    """A draft of every ingest lane, with the changes to those tables that a rebuild keeps."""
    drafts = {name: Overlay(lanes.store(name)) for name in ingest_lanes(lanes)}
    chosen = chosen_lanes(lanes, request)
    resets = request.resets & {"counts", "skips"}
    plan_resets(plan, config, {name: drafts[name] for name in chosen}, resets)
    for each in sources:
        if each.recreated:
            with drafts[each.lane].changing() as state:
                state[SKIPS].delete(b"")
                forget_restarts(state, each.topic)
    inputs = [each for each in sources if each.lane in chosen]
    for first, last in request.skips:
        require_one_partition(inputs, first, last)
        found = False
        for each in inputs:
            start, stop = [await each.offset_of(config.kafka, point) for point in (first, last)]
            # Records that are yet to come must not be skipped.
            skip = Skip(each.topic, start, min(stop, each.span.stop))
            if skip.start < skip.stop:
                found = True
                with drafts[each.lane].changing() as state:
                    add_skip(state, skip)
        if not found:
            raise RewindRefused(
                f"Kafka has no record of the chosen lanes from {first} up to {last}"
            )
    return drafts


def _describe_ingest(config: Config, name: str, place: LaneInput | None, state: State) -> list[str]:
    if place is None:
        return ["forgets its watermarks and chunks"]
    span = place.span
    source = source_of(config, name)
    lines = [
        f"forgets its watermarks and chunks, and reads {place} from {span.start} to {span.stop}"
    ]
    lines += [f"skips {s.topic} from {s.start} up to {s.stop}" for s in stored_skips(state)]
    if source and source.records_topic:
        lines.append(f'its records are forwarded to "{source.records_topic}" again')
    return lines
