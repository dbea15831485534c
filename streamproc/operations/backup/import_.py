"""Making a deployment's tables those of an export. Each step is harmless to do twice."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AsyncExitStack, suppress
from heapq import merge
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path

from streamproc.config.settings import Config
from streamproc.model.lanes import DEAD_LETTER_LANE, GRAPH_LANE, is_jobs, jobs_lane
from streamproc.operations.backup.file import load_backup
from streamproc.operations.backup.import_plan import COPYING, Edges, ImportPlan, plan_import
from streamproc.operations.backup.repartition import spread
from streamproc.operations.lanes.folder import NOWHERE, Lanes, Row
from streamproc.operations.lanes.open import open_lanes
from streamproc.operations.tables import declared_tables
from streamproc.stages.graph.rebuild import hold
from streamproc.stages.graph.resolver import RULES
from streamproc.state.folder import open_database
from streamproc.state.offsets import LanePosition
from streamproc.state.rocks import Database
from streamproc.state.store import NoState
from streamproc.state.tables import State, table_of

_SPREAD = "spread/"  # before the name of a new jobs lane, in the scratch database
_SPREAD_ROWS = 1_000
_HOLD_ID = "import"


async def import_state(
    config: Config,
    state: Path | None,
    path: Path,
    show: Callable[[ImportPlan], None],
    *,
    apply: bool,
) -> None:
    async with AsyncExitStack() as stack:
        scratch = stack.enter_context(open_database())
        header, export = load_backup(path, scratch), Lanes(scratch)
        lanes = None
        with suppress(NoState):
            opened = open_lanes(config, state, take_over=apply, create=apply)
            lanes = await stack.enter_async_context(opened)
        plan = await plan_import(config, header, export, lanes, is_fleet=state is None)
        _spread_jobs(scratch, plan.jobs_lanes)
        show(plan)
        if apply:
            assert lanes
            await _apply(config, plan, export, lanes)


def _spread_jobs(scratch: Database, lanes: int) -> None:
    export = Lanes(scratch)
    old = [name for name in export.names if is_jobs(name)]
    rows = spread(chain.from_iterable(map(export.rows, old)), lanes)
    while some := list(islice(rows, _SPREAD_ROWS)):
        changes: dict[str, dict[bytes, bytes]] = defaultdict(dict)
        for lane, key, value in some:
            changes[_SPREAD + jobs_lane(lane)][key] = value
        scratch.write(changes)


async def _apply(config: Config, plan: ImportPlan, export: Lanes, lanes: Lanes) -> None:
    async def replace(lane: str, origin: str, position: LanePosition | None) -> None:
        await lanes.commit(lane, _difference(lanes.rows(lane), export.rows(origin)), position)

    ends: dict[str, LanePosition] = {}
    if lanes.is_fleet:
        from streamproc.operations.backup.fleet_topics import internal_ends

        ends = await internal_ends(config, lanes)  # what waits there is of the state that goes

    graph = State(lanes.store(GRAPH_LANE))
    hold(graph, _HOLD_ID, 1)
    if plan.edges is Edges.COPIED:
        graph[COPYING].put(b"", True)
    guards = graph.changes()
    await lanes.commit(GRAPH_LANE, guards)

    for move in plan.moves:
        await replace(move.lane, move.lane, move.after or (NOWHERE if move.before else None))
    if not (lanes.is_fleet or plan.header.from_fleet):
        await replace(DEAD_LETTER_LANE, DEAD_LETTER_LANE, None)
    for lane in map(jobs_lane, range(plan.jobs_lanes)):
        await replace(lane, _SPREAD + lane, ends.get(lane))

    published = {table.name for table in declared_tables() if table.on_rebuild == "keep"}
    kept = {*map(table_of, guards), *(published if plan.edges is Edges.KEPT else ())}
    # The rules stay with a new graph: they hold back a worker that was started without them.
    unwanted = kept | (published - {RULES.name} if plan.edges is Edges.ANEW else set())
    old = (row for row in lanes.rows(GRAPH_LANE) if table_of(row[0]) not in kept)
    new = (row for row in export.rows(GRAPH_LANE) if table_of(row[0]) not in unwanted)
    await lanes.commit(GRAPH_LANE, _difference(old, new), ends.get(GRAPH_LANE))

    graph = State(lanes.store(GRAPH_LANE))
    if plan.edges is not Edges.COPIED:
        hold(graph, _HOLD_ID, 0)
    await lanes.commit(GRAPH_LANE, dict.fromkeys(guards) | graph.changes())


def _difference(
    old: Iterable[tuple[bytes, bytes]], new: Iterable[tuple[bytes, bytes]]
) -> Iterator[Row]:
    """The changes that turn one into the other. Both are in key order."""
    tagged = merge(((k, False, v) for k, v in old), ((k, True, v) for k, v in new))
    for key, rows in groupby(tagged, itemgetter(0)):
        values = {is_new: value for _, is_new, value in rows}
        if values.get(True) != values.get(False):
            yield key, values.get(True)
