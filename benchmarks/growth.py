"""A graph of a million edges: its cost per event, its answers, and its lane in a fleet."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from benchmarks.bench import Bench, Figures
from benchmarks.graph_lane import measure_graph_lane
from benchmarks.large_graph import SOURCES, LargeGraph, table_name
from benchmarks.processes import STREAMPROC, folder_mb, run_to_end, running
from tests.support.broker import free_port, is_free

_TABLES = 100_000
_EVENTS = 10_000
_ROOTS = 60
_REACH = 1_000
_POSTS = 30
_EVENTS_PER_POST = 20
_SLOW_QUESTIONS = (
    f"downstream?dataset={table_name(0, 0)}",
    f"downstream?dataset={table_name(0, 1)}&column=column_1",
    "jobs?text=none",
    "search?q=column_3",
)


async def measure(bench: Bench) -> Figures:
    graph = LargeGraph()
    state = bench.folder / "large"
    seconds, peaks = [], []
    for tables in bench.sized(_TABLES / 10), bench.sized(_TABLES):
        peaks.append(run_to_end([*STREAMPROC, "run", "-", "--state", state], graph.grow(tables)))
        seconds.append(_seconds_per_event(bench, graph, state))
        print(f"growth: {seconds[-1] * 1e6:,.0f} µs an event at {tables * SOURCES:,} edges")
    figures = {
        "growth_at_10x": seconds[1] / seconds[0],
        "growth_peak_mb": max(used.peak_mb for used in peaks),
        "growth_disk_mb": folder_mb(state),
    }
    async with _serving(bench, state) as session:
        figures["impact_query_ms"] = await _impact_ms(bench, session)
        figures["intake_with_questions_vs_without"] = await _intake_share(bench, graph, session)
    return figures | await measure_graph_lane(bench, graph, state)


def _seconds_per_event(bench: Bench, graph: LargeGraph, state: Path) -> float:
    """CPU time with 95% reruns, less that of a run with no events."""
    file = bench.folder / "reruns.jsonl"
    count = bench.sized(_EVENTS)
    seconds = []
    for _ in range(bench.rounds):
        file.write_bytes(b"\n".join(graph.reruns(count, 0.95)))
        bare = run_to_end([*STREAMPROC, "run", "--state", state])
        full = run_to_end([*STREAMPROC, "run", file, "--state", state])
        seconds.append((full.cpu_seconds - bare.cpu_seconds) / count)
    return statistics.median(seconds)


@asynccontextmanager
async def _serving(bench: Bench, state: Path) -> AsyncIterator[aiohttp.ClientSession]:
    port = free_port()
    command = [*STREAMPROC, "serve", "--state", state, "--port", str(port)]
    with running(command, bench.folder / "serve") as process:
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as session:

            async def listens() -> bool:
                return not is_free(port)

            await process.until(listens)
            yield session


async def _impact_ms(bench: Bench, session: aiohttp.ClientSession) -> float:
    """The median time of a downstream query over HTTP, among those that reach enough nodes."""
    times = []
    for place in range(_ROOTS):
        began = time.monotonic()
        if await _nodes_downstream(session, table_name(0, place)) >= _REACH * bench.scale:
            times.append(1000 * (time.monotonic() - began))
    return statistics.median(times)


async def _nodes_downstream(session: aiohttp.ClientSession, table: str) -> int:
    """Count the nodes within three edges downstream, over every page of the answer."""
    nodes, cursor = 0, ""
    while cursor is not None:
        query = {"dataset": table, "depth": "3", "limit": "1000", "cursor": cursor}
        async with session.get("/api/v1/downstream", params=query) as answer:
            if answer.status == 404:  # a small graph may not have it
                return 0
            page = await answer.json()
        nodes += len(page["nodes"])
        cursor = page["next"]
    return nodes


async def _intake_share(bench: Bench, graph: LargeGraph, session: aiohttp.ClientSession) -> float:
    """One producer's rate while four clients ask slow questions, against its rate alone."""

    async def seconds_to_post() -> float:
        bodies = [b"\n".join(graph.reruns(_EVENTS_PER_POST)) for _ in range(bench.sized(_POSTS))]
        began = time.monotonic()
        for body in bodies:
            async with session.post("/api/v1/lineage/batch", data=body) as answer:
                answer.raise_for_status()
        return time.monotonic() - began

    async def keep_asking(question: str, stop: asyncio.Event) -> None:
        while not stop.is_set():
            async with session.get(f"/api/v1/{question}") as answer:
                await answer.read()
                assert answer.status in (200, 404), question  # a small graph may not have it

    await seconds_to_post()  # to warm up
    shares = []
    for _ in range(bench.rounds):
        alone, stop = await seconds_to_post(), asyncio.Event()
        async with asyncio.TaskGroup() as clients:
            for question in _SLOW_QUESTIONS:
                clients.create_task(keep_asking(question, stop))
            shares.append(alone / await seconds_to_post())
            stop.set()
    return statistics.median(shares)
