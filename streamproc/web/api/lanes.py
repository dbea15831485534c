"""The JSON views that are cheap enough to poll: lanes, a source's marks, and the latest changes."""

import asyncio
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict

from streamproc.model.edges import dataset_as_json, job_as_json
from streamproc.model.lanes import (
    partition_of,
    source_id_of,
)
from streamproc.model.records import OUTCOMES
from streamproc.model.times import format_time
from streamproc.queries.base import MOST_PER_PAGE, Answers
from streamproc.queries.graph.changes import Change, LatestChangesQuery
from streamproc.queries.ingest.lanes import MOST_MARKS_PER_LANE, LanesQuery, SourceWatermarksQuery
from streamproc.stages.ingest.watermarks import StoredWatermark
from streamproc.web.context import AppContext
from streamproc.web.endpoint import COVERAGE, Json, Parameters, Text, coverage, endpoint, list_of
from streamproc.web.graph_lane import NO_GRAPH, ask_graph

_CELL = ["upstream", "offset", "replays", "open_positions", "kept_after_restart", "set_by"]


class _Source(Parameters, kw_only=True):
    source: Annotated[Text, Meta(min_length=1, description="As `lanes` names it.")]


class _Latest(Parameters, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=MOST_PER_PAGE)] = 100


def _place(lane: str) -> tuple[str, int]:
    return source_id_of(lane), partition_of(lane)


async def _lanes(context: AppContext, asked: Parameters) -> Json:
    answers = await context.ask(LanesQuery())
    lanes = []
    for lane in sorted(answers.by_lane, key=_place):
        (source, partition), counts = _place(lane), answers.by_lane[lane]
        outcomes = {outcome: counts.outcomes.get(outcome, 0) for outcome in OUTCOMES}
        lanes.append(
            {"source": source, "partition": partition, **asdict(counts), "outcomes": outcomes}
        )
    runtime = "fleet" if context.lanes.expected() else "embedded"
    return {"runtime": runtime, "lanes": lanes, **coverage(answers.unavailable)}


async def _grid(context: AppContext, asked: _Source) -> Json:
    return await asyncio.to_thread(_as_grid, await context.ask(SourceWatermarksQuery(asked.source)))


def _as_grid(answers: Answers[list[StoredWatermark]]) -> Json:
    """Cells are arrays, as a large source has tens of thousands."""
    lanes = {lane: marks[:MOST_MARKS_PER_LANE] for lane, marks in answers.by_lane.items()}
    upstreams = sorted({mark.upstream for marks in lanes.values() for mark in marks})
    columns = {upstream: number for number, upstream in enumerate(upstreams)}

    def cell(mark: StoredWatermark) -> list[int | str]:
        counts = mark.replays, mark.open_count, mark.kept_after_restart
        return [columns[mark.upstream], mark.high[0], *counts, str(mark.set_by)]

    cut = {
        lane: f"only its first {MOST_MARKS_PER_LANE:,} marks are given; `watermarks` lists them all"
        for lane, marks in answers.by_lane.items()
        if len(marks) > MOST_MARKS_PER_LANE
    }
    return {
        "upstreams": [*map(asdict, upstreams)],
        "cell": _CELL,
        "rows": [
            {"partition": _place(lane)[1], "cells": [*map(cell, lanes[lane])]}
            for lane in sorted(lanes, key=_place)
        ],
        **coverage(answers.unavailable | cut),
    }


async def _changes(context: AppContext, asked: _Latest) -> Json:
    return {"changes": [*map(_change, await ask_graph(context, LatestChangesQuery(asked.limit)))]}


def _change(change: Change) -> Json:
    return {
        "time": format_time(change.time_ms),
        "op": change.op,
        "version": change.version,
        "source": dataset_as_json(change.source),
        "target": dataset_as_json(change.target),
        "links_added": change.links_added,
        "links_removed": change.links_removed,
        "jobs": [*map(job_as_json, change.jobs)],
    }


_LANES = list_of(
    source="string",
    partition="integer",
    outcomes="object",
    unfiltered="integer",
    marks="integer",
    alarms="integer",
)
_GRID = {
    "upstreams": list_of(topic="string", cluster="string", epoch="string", partition="integer"),
    "cell": {"const": _CELL, "description": "A cell's items. The first is an index of upstreams."},
    "rows": list_of(partition="integer", cells="array"),
    **COVERAGE,
}
_CHANGES = list_of(
    time="string",
    op="string",
    version="integer",
    source="object",
    target="object",
    links_added="integer",
    links_removed="integer",
    jobs="array",
)

ROUTES = [
    endpoint(
        "lanes",
        "What each partition of each source has counted",
        Parameters,
        _lanes,
        {"runtime": {"enum": ["embedded", "fleet"]}, "lanes": _LANES, **COVERAGE},
    ),
    endpoint("watermark-grid", "All the watermarks of one source", _Source, _grid, _GRID),
    endpoint(
        "changes",
        "The latest edge changes, newest first",
        _Latest,
        _changes,
        {"changes": _CHANGES},
        NO_GRAPH,
    ),
]
