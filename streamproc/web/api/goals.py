"""The goals of the server's own tracks. Nothing here can define a satisfier or start one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from aiohttp.web import Request, StreamResponse
from msgspec import Meta, Struct

from streamproc.config.loading import ConfigError
from streamproc.goals.calendar_grid import cell_label, grid_of
from streamproc.goals.evidence.collect import EvidenceCollector
from streamproc.goals.evidence.marks import MarkChoice, set_mark
from streamproc.goals.evidence.state_reader import EvidenceError
from streamproc.goals.executions import ExecutionStore
from streamproc.goals.partitions import GoalNode, GoalPartitions, WitnessError, witness_text
from streamproc.goals.readiness import Readiness, ReadyState
from streamproc.goals.responses import GoalStatus, goal_status
from streamproc.goals.tracks import Track, choose_track, latest_versions, load_tracks, read_tracks
from streamproc.queries.endpoint import NO_GRAPH, ApiError, Parameters, Text, endpoint
from streamproc.queries.off_loop import off_loop
from streamproc.web.context import AppContext
from streamproc.web.endpoint import openapi_parameters, read_parameters
from streamproc.web.graph_lane import graph_writer_or_forward
from streamproc.web.route import json_response, route
from streamproc.web.state_holder import StateHolder

_UNREADABLE = {503: "A track or its evidence cannot be read."}
_ERRORS = {400: "No such track, goal or witness.", **_UNREADABLE}

_Day = Annotated[str, Meta(pattern=r"^(2[0-9]{3}-[0-9]{2}-[0-9]{2})?$")]


class _WitnessParameters(Parameters, kw_only=True):
    goal: Text
    track: Text = ""
    witness: Text = ""


class _CalendarParameters(_WitnessParameters, kw_only=True):
    until: Annotated[_Day, Meta(description="The last day to show; by default today.")] = ""


class _MarkParameters(_WitnessParameters, kw_only=True):
    mark: MarkChoice


class GoalJson(Struct):
    """A goal of the latest version of a track."""

    track: str
    version: str
    goal: str
    dataset: str | None
    zone: str
    choices: dict[str, tuple[str, ...]]


class GoalsResponse(Struct):
    """`unavailable` has the fault of each track file that could not be read."""

    goals: list[GoalJson]
    complete: bool
    unavailable: dict[str, str]


class CalendarCellJson(Struct):
    """One witness. It is `open` while its time window has not closed."""

    witness: str
    label: str
    status: ReadyState
    open: bool
    cause: str


class CalendarRowJson(Struct):
    label: str
    cells: list[CalendarCellJson]


class CalendarResponse(Struct):
    """`earlier` is the `until` that gives the rows before these."""

    earlier: str | None
    rows: list[CalendarRowJson]


@endpoint("goals", "The goals of the latest tracks", _UNREADABLE)
async def get_goals(context: StateHolder, parameters: Parameters) -> GoalsResponse:
    """A goal is a dataset whose partitions are waited for or built."""
    with _as_api_errors():
        tracks, faults = await off_loop(read_tracks, context.config.goals.tracks)
    goals = [
        GoalJson(
            track=track.id,
            version=track.version,
            goal=goal.name,
            dataset=goal.dataset,
            zone=goal.zone or track.zone,
            choices=GoalPartitions(track, goal).choices,
        )
        for track in latest_versions(tracks)
        for goal in track.goals
    ]
    return GoalsResponse(goals, not faults, {str(path): fault for path, fault in faults.items()})


@endpoint("goal-status", "Whether a witness is ready, and what blocks it", _ERRORS)
async def get_goal_status(context: StateHolder, parameters: _WitnessParameters) -> GoalStatus:
    """A witness is one partition of a goal, such as `day=2026-01-31`."""
    with _as_api_errors():
        track = await _chosen_track(context, parameters)
        partitions = GoalPartitions(track, track.goal(parameters.goal))
        roots = await off_loop(partitions.parse, parameters.witness)
        return goal_status(track, await _assess(context, track, roots), parameters.witness)


@endpoint("goal-calendar", "A goal's recent witnesses, in rows", _ERRORS)
async def get_calendar(context: StateHolder, parameters: _CalendarParameters) -> CalendarResponse:
    """It shows which of the goal's partitions are ready, day by day."""
    with _as_api_errors():
        track = await _chosen_track(context, parameters)
        partitions = GoalPartitions(track, track.goal(parameters.goal))
        grid = grid_of(partitions, parameters.witness, parameters.until)
        roots = [node for nodes in grid.rows.values() for node in nodes]
        verdicts = dict(zip(roots, await _assess(context, track, roots), strict=True))

    def cell(node: GoalNode) -> CalendarCellJson:
        readiness = verdicts[node]
        return CalendarCellJson(
            witness=witness_text(node.witness),
            label=cell_label(partitions, node),
            status=readiness.state,
            open=readiness.is_open,
            cause=readiness.cause,
        )

    rows = [
        CalendarRowJson(label, [cell(node) for node in nodes])
        for label, nodes in grid.rows.items()
        if nodes
    ]
    return CalendarResponse(grid.earlier, rows)


_MARK_OPERATION = {
    "operationId": "markGoal",
    "summary": "Overrule the evidence of one witness, which is written with its variables sorted",
    "parameters": openapi_parameters(_MarkParameters, ""),
    "responses": {"200": {"description": "It is stored."}, "503": {"description": NO_GRAPH[503]}},
}


@route("POST", "/api/v1/goal-marks", "admin", _MARK_OPERATION)
async def post_goal_mark(context: AppContext, request: Request) -> StreamResponse:
    given = read_parameters(request, _MarkParameters)
    now_us = time.time_ns() // 1000
    if graph_writer := await graph_writer_or_forward(context, request):
        await graph_writer.commit(
            lambda state: set_mark(
                state, given.track, given.goal, given.witness, given.mark, now_us
            )
        )
    return json_response({"mark": given.mark})


async def _chosen_track(context: StateHolder, parameters: _WitnessParameters) -> Track:
    """Tracks are read for each request, so a new version needs no restart."""
    tracks = await off_loop(load_tracks, context.config.goals.tracks, parameters.track)
    return choose_track(tracks, parameters.track, parameters.goal)


@contextmanager
def _as_api_errors() -> Iterator[None]:
    try:
        yield
    except (LookupError, WitnessError) as error:
        raise ApiError(400, str(error)) from None
    except (ConfigError, EvidenceError) as error:
        raise ApiError(503, str(error)) from None


async def _assess(context: StateHolder, track: Track, roots: list[GoalNode]) -> list[Readiness]:
    executions = ExecutionStore(context.config.goals.runs_folder(context.folder), track)
    return await EvidenceCollector(track, context.ask, executions).assess(roots)
