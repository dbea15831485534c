"""Replacing a deployment's tables with those of a backup. Every step is safe to repeat."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AsyncExitStack, suppress
from heapq import merge
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

from more_itertools import chunked

from streamproc.config.settings import Config
from streamproc.fleet.jobs_lanes import JOBS_LANES
from streamproc.model.lanes import DEAD_LETTER_LANE, GRAPH_LANE, is_jobs, jobs_lane
from streamproc.operations.backup.file import load_backup
from streamproc.operations.backup.import_plan import COPYING, EdgePolicy, ImportPlan, plan_import
from streamproc.operations.backup.repartition import repartition
from streamproc.operations.lanes.folder import NO_POSITION, Lanes, RowChange
from streamproc.operations.lanes.open import open_lanes
from streamproc.operations.tables import declared_tables
from streamproc.stages import scrub
from streamproc.stages.graph import alert_tables
from streamproc.stages.graph.rebuild import await_barriers
from streamproc.stages.graph.resolver import JOINS, RULES
from streamproc.stages.graph.retirements import RETIREMENTS
from streamproc.stages.graph.sightings import PAST
from streamproc.stages.jobs.scrub import is_unscrubbed
from streamproc.stages.remembered_settings import SETTINGS
from streamproc.state.folder import open_database
from streamproc.state.offsets import LanePosition
from streamproc.state.rocks import Database
from streamproc.state.store import NoState
from streamproc.state.tables import State, table_of

_REPARTITIONED = "repartitioned/"  # before the name of a new jobs lane, in the temporary database
_ROWS_PER_WRITE = 1_000
_HOLD_ID = "import"

# A rebuild keeps these tables too, though they do not say what was published.
_COME_WITH_CLAIMS = {RETIREMENTS.name, PAST.name}
_COME_WITH_A_NEW_GRAPH = {RULES.name, JOINS.name, SETTINGS.name, scrub.PROGRESS.name}
"""The rules and settings block a worker that was started without them."""


async def import_state(
    config: Config,
    state: Path | None,
    path: Path,
    show: Callable[[ImportPlan], None],
    *,
    apply: bool,
) -> None:
    """Import into the state directory, or else the fleet. Unless `apply`, only show the plan.

    The whole file is read and checked before anything is changed.
    """
    async with AsyncExitStack() as stack:
        temporary = stack.enter_context(open_database())
        header = load_backup(path, temporary)
        backup = Lanes(temporary)
        lanes = None
        with suppress(NoState):
            opened = open_lanes(config, state, exclusive=apply, create=apply, replaces_lost=True)
            lanes = await stack.enter_async_context(opened)
        plan = await plan_import(config, header, backup, lanes, is_fleet=state is None)
        _repartition_jobs(temporary, plan.jobs_lanes)
        show(plan)
        if apply:
            assert lanes
            await _apply(config, plan, backup, lanes)


def _repartition_jobs(temporary: Database, lanes: int) -> None:
    backup = Lanes(temporary)
    old = [name for name in backup.names if is_jobs(name)]
    # Every new lane gets a copy of some old lane's progress, so all must agree.
    if any(is_unscrubbed(State(backup.store(name))) for name in old):
        for name in old:
            state = State(backup.store(name))
            scrub.start_pass(state)
            temporary.write({name: state.changes()})
    rows = repartition(chain.from_iterable(map(backup.rows, old)), lanes)
    for batch in chunked(rows, _ROWS_PER_WRITE):
        changes: dict[str, dict[bytes, bytes]] = defaultdict(dict)
        for lane, key, value in batch:
            changes[_REPARTITIONED + jobs_lane(lane)][key] = value
        temporary.write(changes)


async def _apply(config: Config, plan: ImportPlan, backup: Lanes, lanes: Lanes) -> None:
    async def replace(lane: str, origin: str, position: LanePosition | None) -> None:
        await lanes.commit(lane, _difference(lanes.rows(lane), backup.rows(origin)), position)

    ends: dict[str, LanePosition] = {}
    if lanes.is_fleet:
        from streamproc.operations.backup.fleet_topics import internal_ends

        ends = await internal_ends(config, lanes)  # what waits there belongs to the old state

    # Until the last commit the graph publishes nothing, so half an import reaches no consumer.
    graph = State(lanes.store(GRAPH_LANE))
    await_barriers(graph, _HOLD_ID, barriers=1)
    if plan.edges is EdgePolicy.COPY:
        graph[COPYING].put(b"", True)
    guards = graph.changes()
    await lanes.commit(GRAPH_LANE, guards)

    for move in plan.moves:
        position = move.after
        if move.before and not move.after:
            position = NO_POSITION
        await replace(move.lane, move.lane, position)
    if not (lanes.is_fleet or plan.header.from_fleet):
        await replace(DEAD_LETTER_LANE, DEAD_LETTER_LANE, None)
    for lane in map(jobs_lane, range(plan.jobs_lanes)):
        await replace(lane, _REPARTITIONED + lane, ends.get(lane))

    kept, not_imported = _graph_tables_left_alone(plan.edges, guards)
    kept, not_imported = kept - alert_tables.NOT_IMPORTED, not_imported | alert_tables.NOT_IMPORTED
    old = (row for row in lanes.rows(GRAPH_LANE) if table_of(row[0]) not in kept)
    new = (row for row in backup.rows(GRAPH_LANE) if table_of(row[0]) not in not_imported)
    await lanes.commit(GRAPH_LANE, _difference(old, new), ends.get(GRAPH_LANE))

    graph = State(lanes.store(GRAPH_LANE))
    if lanes.is_fleet:
        graph[JOBS_LANES].put(b"", plan.jobs_lanes)
    if plan.edges is not EdgePolicy.COPY:
        await_barriers(graph, _HOLD_ID, barriers=0)  # the next start publishes the difference
    await lanes.commit(GRAPH_LANE, dict.fromkeys(guards) | graph.changes())


def _graph_tables_left_alone(
    edges: EdgePolicy, guards: Iterable[bytes]
) -> tuple[set[str], set[str]]:
    """Name the graph's tables that keep their rows, and those whose rows are not imported."""
    published = {table.name for table in declared_tables() if table.on_rebuild == "keep"}
    published -= _COME_WITH_CLAIMS
    kept = {table_of(key) for key in guards}
    if edges is EdgePolicy.KEEP:
        kept |= published
    if edges is EdgePolicy.REPUBLISH:
        return kept, kept | (published - _COME_WITH_A_NEW_GRAPH)
    return kept, kept


def _difference(
    old: Iterable[tuple[bytes, bytes]], new: Iterable[tuple[bytes, bytes]]
) -> Iterator[RowChange]:
    """Yield the changes that turn the old rows into the new. Both must be in key order."""
    tagged = merge(((k, False, v) for k, v in old), ((k, True, v) for k, v in new))
    for key, rows in groupby(tagged, itemgetter(0)):
        values = {is_new: value for _, is_new, value in rows}
        if values.get(True) != values.get(False):
            yield key, values.get(True)
