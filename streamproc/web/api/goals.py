"""The goals of the server's own tracks. Nothing here can define a satisfier or start one."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import date, datetime
from typing import Annotated, Literal

from aiohttp.web import Request, StreamResponse
from msgspec import Meta

from streamproc.config.loading import ConfigError
from streamproc.goals.evidence.collect import EvidenceError, Observer
from streamproc.goals.evidence.writes import set_marks
from streamproc.goals.executions import Executions
from streamproc.goals.partitions import GoalPartitions, Node, WitnessError, witness_text
from streamproc.goals.periods import DAY, HOUR, Calendar, Window
from streamproc.goals.readiness import Status, answer_of
from streamproc.goals.tracks import Track, choose, latest, load_folder
from streamproc.web.context import AppContext
from streamproc.web.endpoint import (
    Json,
    Parameters,
    Text,
    described,
    endpoint,
    list_of,
    read_parameters,
)
from streamproc.web.graph_lane import NO_GRAPH, at_the_graphs_owner
from streamproc.web.route import ApiError, Route, json_response

_Day = Annotated[str, Meta(pattern=r"^(2[0-9]{3}-[0-9]{2}-[0-9]{2})?$")]


class _Asked(Parameters, kw_only=True):
    goal: Text
    track: Text = ""
    witness: Text = ""


class _Page(_Asked, kw_only=True):
    until: Annotated[_Day, Meta(description="The last day to show; by default today.")] = ""


class _Mark(_Asked, kw_only=True):
    mark: Literal["ready", "not-ready", "none"]


@asynccontextmanager
async def _tracks(context: AppContext) -> AsyncIterator[list[Track]]:
    """They are read for each request, so a new version needs no restart."""
    try:
        yield await asyncio.to_thread(load_folder, context.config.goals.tracks)
    except (LookupError, WitnessError) as error:
        raise ApiError(400, str(error)) from None
    except (ConfigError, EvidenceError) as error:
        raise ApiError(503, str(error)) from None


async def _statuses(context: AppContext, track: Track, roots: list[Node]) -> list[Status]:
    observer = Observer(
        track, context.ask, Executions(context.config.goals.runs_folder(context.folder), track)
    )
    statuses = await observer.statuses(await observer.model(), roots, int(time.time()))
    return [statuses[root] for root in roots]


async def _goals(context: AppContext, asked: Parameters) -> Json:
    async with _tracks(context) as tracks:
        return {
            "goals": [
                {
                    "track": track.id,
                    "version": track.version,
                    "goal": goal.name,
                    "dataset": goal.dataset,
                    "zone": goal.zone or track.zone,
                    "choices": GoalPartitions(track, goal).choices,
                }
                for track in latest(tracks)
                for goal in track.goals
            ]
        }


async def _status(context: AppContext, asked: _Asked) -> Json:
    async with _tracks(context) as tracks:
        track = choose(tracks, asked.track, asked.goal)
        roots = await asyncio.to_thread(
            GoalPartitions(track, track.goal(asked.goal)).read, asked.witness
        )
        return answer_of(track, await _statuses(context, track, roots), asked.witness)


async def _calendar(context: AppContext, asked: _Page) -> Json:
    async with _tracks(context) as tracks:
        track = choose(tracks, asked.track, asked.goal)
        space = GoalPartitions(track, track.goal(asked.goal))
        rows, earlier = _rows(space, asked)
        roots = [node for nodes in rows.values() for node in nodes]
        statuses = dict(zip(roots, await _statuses(context, track, roots), strict=True))

    def cell(node: Node) -> Json:
        own = statuses[node]
        return {
            "witness": witness_text(node.witness),
            "label": _label(space, node),
            "status": own.state,
            "open": own.is_open,
            "cause": own.cause,
        }

    return {
        "earlier": earlier,
        "rows": [
            {"label": label, "cells": [*map(cell, nodes)]} for label, nodes in rows.items() if nodes
        ],
    }


def _rows(space: GoalPartitions, asked: _Page) -> tuple[dict[str, list[Node]], str | None]:
    """A row is the next larger unit: a day of hours, a month of days, a year of months."""
    if not space.calendar:
        return {"": space.read(asked.witness)}, None
    seconds = space.calendar.seconds
    _, size, count, label = next(grid for grid in _GRIDS if seconds >= grid[0])
    try:
        until = (
            datetime.combine(
                date.fromisoformat(asked.until), datetime.max.time(), space.zone
            ).timestamp()
            if asked.until
            else time.time()
        )
    except ValueError:
        raise WitnessError("until: there is no such day") from None
    units = Calendar(size, space.zone)
    last = units.at(min(int(until), space.life.end - 1))
    first = units.shifted(last, 1 - count)
    rows = {
        datetime.fromtimestamp(row.start, space.zone).strftime(label): [
            node
            for node in space.within(row, asked.witness)
            if node.window and node.window.start >= row.start
        ]
        for row in units.over(Window(first.start, last.end))
    }
    before = datetime.fromtimestamp(first.start - 1, space.zone).date().isoformat()
    return rows, before if first.start > space.life.start else None


_GRIDS = (
    (7 * DAY, 360 * DAY, 2, "%Y"),
    (DAY, 30 * DAY, 3, "%b %Y"),
    (HOUR, DAY, 14, "%a %Y-%m-%d"),
    (60, HOUR, 24, "%Y-%m-%d %H:00 %z"),
    (1, 60, 10, "%Y-%m-%d %H:%M"),
)


def _label(space: GoalPartitions, node: Node) -> str:
    if not (node.window and space.calendar):
        return witness_text(node.witness) or node.goal
    formats = ((30 * DAY, "%b"), (7 * DAY, "%V"), (DAY, "%d"), (HOUR, "%H"), (60, "%M"), (1, "%S"))
    text = next(text for least, text in formats if space.calendar.seconds >= least)
    return datetime.fromtimestamp(node.window.start, space.zone).strftime(text)


async def _mark(context: AppContext, request: Request) -> StreamResponse:
    asked, now_us = read_parameters(request, _Mark), time.time_ns() // 1000
    if graph_writer := await at_the_graphs_owner(context, request):
        await graph_writer.commit(
            lambda state: set_marks(
                state, asked.track, asked.goal, [asked.witness], asked.mark, now_us
            )
        )
    return json_response({"mark": asked.mark})


_WRONG = {400: "No such track, goal or witness.", 503: "A track or its evidence cannot be read."}
_MARKING = {
    "operationId": "markGoal",
    "summary": "Overrule the evidence of one witness, which is written with its variables sorted",
    "parameters": described(_Mark, ""),
    "responses": {"200": {"description": "It is stored."}, "503": {"description": NO_GRAPH[503]}},
}

ROUTES = [
    endpoint(
        "goals",
        "The goals of the latest tracks",
        Parameters,
        _goals,
        {"goals": list_of(track="string", goal="string")},
        {503: _WRONG[503]},
    ),
    endpoint(
        "goal-status",
        "Whether a witness is ready, and what blocks it",
        _Asked,
        _status,
        {"status": {"type": "string"}, "cause": {"type": "string"}},
        _WRONG,
    ),
    endpoint(
        "goal-calendar",
        "A goal's recent witnesses, in rows",
        _Page,
        _calendar,
        {"rows": list_of(label="string", cells="array")},
        _WRONG,
    ),
    Route("POST", "/api/v1/goal-marks", "admin", _mark, _MARKING),
]
