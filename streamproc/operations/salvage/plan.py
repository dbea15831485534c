"""What a salvage does. A refilled changelog gets its id last, so half a salvage starts no lane."""

from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from streamproc.config.settings import Config
from streamproc.fleet.changelog.restore import Changelog
from streamproc.kafka.admin import open_admin
from streamproc.kafka.inspection import inspect_kafka
from streamproc.model.lanes import GRAPH_LANE, is_ingest, is_jobs
from streamproc.model.times import format_time
from streamproc.operations.lanes.fleet import FleetLanes, as_state_errors, open_fleet
from streamproc.operations.lanes.folder import NO_POSITION, Lanes
from streamproc.operations.rewind.inputs import find_inputs
from streamproc.operations.rewind.plan import RewindPlan
from streamproc.operations.rewind.rebuild import plan_rebuild
from streamproc.operations.rewind.request import RewindRequest
from streamproc.operations.salvage.copies import load_copy, load_graph_claims, newest_copy
from streamproc.operations.salvage.published import adopt_published
from streamproc.stages.graph.rebuild import await_barriers, is_rebuilding
from streamproc.state.folder import open_database
from streamproc.state.offsets import LanePosition
from streamproc.state.rocks import Database
from streamproc.state.tables import State


async def missing_topics(config: Config) -> list[str]:
    """Those of the fleet's own topics that do not exist."""
    with as_state_errors(config):
        async with open_admin(config.kafka) as admin:
            inspection = await inspect_kafka(admin, config)
    return [topic.name for topic in inspection.needs.topics if topic.name not in inspection.counts]


@asynccontextmanager
async def open_salvage(
    config: Config, folders: Sequence[Path], *, apply: bool
) -> AsyncIterator[tuple[RewindPlan, Lanes]]:
    """Give the plan, and the lanes to run its steps on. The workers' `folders` are only read."""
    with ExitStack() as stack:
        copies = [stack.enter_context(Database(each, read_only=True)) for each in folders]
        remains = Lanes(stack.enter_context(open_database()))
        async with open_fleet(config, exclusive=apply, create=apply, replaces_lost=True) as fleet:
            yield await _plan(config, fleet, copies, remains), fleet


async def _plan(
    config: Config, fleet: FleetLanes, copies: Sequence[Database], remains: Lanes
) -> RewindPlan:
    plan = RewindPlan()
    lost = _lost_changelogs(fleet, copies)
    for changelog in lost:
        await _plan_refill(plan, config, fleet, changelog, copies, remains)
    for changelog in lost:
        if is_jobs(changelog.lane):
            count = sum(map(is_jobs, fleet.names))
            await load_graph_claims(changelog.lane, count, fleet.local_copy())

    later_stages = [name for name in fleet.names if not is_ingest(name)]
    gaps = [
        each
        for each in await find_inputs(config, fleet, later_stages)
        if each.recreated or (each.at is not None and each.at < each.span.start)
    ]
    graph = State(fleet.store(GRAPH_LANE))
    if gaps or is_rebuilding(graph) or any(each.lane in later_stages for each in lost):
        # Once the gaps are closed, only this hold tells a second try that a rebuild is owed.
        await_barriers(graph, "salvage", barriers=1)
        plan.commit(GRAPH_LANE, graph.changes())
        for gap in gaps:
            plan.describe(gap.lane, f"has lost messages that waited in {gap}")
            plan.commit(gap.lane, {}, LanePosition(gap.topic, gap.span.start))
        fleet.skips_claims = True
        await plan_rebuild(plan, config, fleet, RewindRequest(rebuild=True))
        for source in await find_inputs(config, fleet, list(filter(is_ingest, fleet.names))):
            if source.span.start:
                plan.lines.append(
                    f"Kafka no longer has {source} before {source.span.start}. What only the lost "
                    "records knew of those events is GONE, until you send them again."
                )

    async def seal(_: Lanes) -> None:
        for changelog in lost:
            await fleet.seal(changelog.lane)

    if lost:
        plan.steps.append(seal)
    return plan


def _lost_changelogs(fleet: FleetLanes, copies: Sequence[Database]) -> list[Changelog]:
    """Those that are known to be lost, and the empty ones whose lane may well have had a state."""
    has_run = bool(fleet.lost) or len(fleet.unsealed) < len(fleet.names)
    return [
        each
        for each in fleet.unsealed
        if each in fleet.lost or newest_copy(each, copies) or (has_run and not is_ingest(each.lane))
    ]


async def _plan_refill(
    plan: RewindPlan,
    config: Config,
    fleet: FleetLanes,
    changelog: Changelog,
    copies: Sequence[Database],
    remains: Lanes,
) -> None:
    """Put what can be saved of a lane in the fleet's local copy, and plan to write it to Kafka."""
    lane, local = changelog.lane, fleet.local_copy()
    await remains.commit(lane, ((key, b"") for key, _ in local.rows(lane)))
    await local.clear(lane, keep=lambda _: False)
    await local.commit(lane, {}, NO_POSITION)
    if copy := newest_copy(changelog, copies):
        folder, current_ms = copy
        await load_copy(lane, folder, local)
        origin = f"gets its copy of {format_time(current_ms)} from {folder.folder}"
    else:
        origin = f"no directory has a copy, so {_without_copy(lane)}"
    plan.describe(lane, f"has lost its changelog, and {origin}")
    if lane == GRAPH_LANE:
        count = await adopt_published(config, local)
        plan.describe(lane, f'takes {count:,} edge changes from "{config.kafka.edges_topic}"')
    plan.steps.append(lambda _: fleet.refill(lane, (key for key, _ in remains.rows(lane))))


def _without_copy(lane: str) -> str:
    if is_ingest(lane):
        return "it forgets its skipped ranges, and reads and forwards its topic from the start"
    if lane == GRAPH_LANE:
        return "its history and goal marks are lost, and each sink delivers everything again"
    return "it takes its claims from the graph, and its runs from the events"
