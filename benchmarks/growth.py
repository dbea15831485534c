"""A graph of a million edges: its cost per event, its answers, and its lane in a fleet."""

import statistics
import time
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
        "impact_query_ms": await _impact_ms(bench, state),
    }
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


async def _impact_ms(bench: Bench, state: Path) -> float:
    """The median time of a downstream query over HTTP, among those that reach enough nodes."""
    port = free_port()
    times = []
    command = [*STREAMPROC, "serve", "--state", state, "--port", str(port)]
    with running(command, bench.folder / "serve") as process:
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as session:

            async def listens() -> bool:
                return not is_free(port)

            await process.until(listens)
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
