"""The graph lane of a fleet: its ceiling in events a day, and its takeover with a large graph."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from more_itertools import chunked

from benchmarks.bench import Bench, Figures, Worker, until_running
from benchmarks.cluster import Message, new_name
from benchmarks.edges import Edges
from benchmarks.large_graph import SOURCES, LargeGraph
from benchmarks.lineage import LANES
from benchmarks.lineage_workload import Workload
from benchmarks.processes import STREAMPROC, run_to_end
from streamproc.config.settings import Config
from streamproc.embedded import open_database
from streamproc.fleet.serde import pack
from streamproc.model.lanes import EMBEDDED_JOBS_LANE, GRAPH_LANE
from streamproc.model.records import FILE_PARTITION, Record
from streamproc.model.times import DAY_MS, wall_clock_ms
from streamproc.stages.ingest.stage import IngestStage
from streamproc.stages.jobs.stage import JobsStage
from streamproc.state.memory import memory_state
from streamproc.state.rocks import Database
from streamproc.state.tables import State

_RERUN_SHARE = 0.95
_NARROW_JOBS = 10_000
_NARROW_EVENTS = 50_000
_WIDE_EVENTS = 20_000

# Both are small, so that few reruns of one job meet in a batch and share their work.
_EVENTS_PER_JOBS_BATCH = 10
_EVENTS_PER_ROUND = 1_000


class _Round(NamedTuple):
    """What the graph lane is sent at once. It ends with a new job, whose edges show it is done."""

    records: list[Message]
    events: int
    new_edges: int


async def measure_graph_lane(bench: Bench, graph: LargeGraph, state: Path) -> Figures:
    """`state` is the embedded state of `graph`. Its jobs lane is changed."""
    export = bench.folder / "large.state"
    run_to_end([*STREAMPROC, "state", "export", export, "--state", state])
    with Database(state) as database:
        figures = await _measure_wide(bench, graph, export, _Upstream(database))
    with open_database() as database:
        return figures | await _measure_narrow(bench, _Upstream(database))


async def _measure_narrow(bench: Bench, upstream: "_Upstream") -> Figures:
    """In a fleet of its own, since its metastore would rename every table of the large graph."""
    workload, name = Workload(_RERUN_SHARE), new_name()

    def round_of(count: int, new_jobs: int) -> _Round:
        before = workload.jobs
        events = [event for _, event in workload.events(count)]
        events += (event for _ in range(new_jobs) for event in workload.run(new=True)[1])
        return upstream.round_of(events, workload.jobs - before)

    config = bench.configure(name, {"topic": await bench.cluster.create(f"{name}-in")})
    lane = _Lane(bench, name)
    with bench.worker(config, 4) as worker:
        await until_running([worker], LANES)
        await lane.send(worker, [round_of(0, bench.sized(_NARROW_JOBS))])
        rounds = [round_of(count, 1) for count in _round_sizes(bench.sized(_NARROW_EVENTS))]
        per_day = await lane.events_per_day(worker, rounds)
    await bench.cluster.delete(name)
    return {"graph_lane_narrow_events_per_day": per_day}


async def _measure_wide(
    bench: Bench, graph: LargeGraph, export: Path, upstream: "_Upstream"
) -> Figures:
    cluster, name = bench.cluster, new_name()

    def round_of(count: int) -> _Round:
        before = graph.tables
        events = [*graph.reruns(count, _RERUN_SHARE), *graph.grow(graph.tables + 1)]
        return upstream.round_of(events, (graph.tables - before) * SOURCES)

    async def has_published_all() -> bool:
        return await cluster.written(f"{name}-out") >= graph.tables * SOURCES

    async def takeover_seconds(*workers: Worker) -> float:
        """From `kill -9` of the lane's owner to the next edge change."""
        roles = [{each["lane"]: each["role"] for each in await w.lanes()} for w in workers]
        owner, other = workers if roles[0].get(GRAPH_LANE) == "owner" else workers[::-1]
        await lane.send(owner, [round_of(0)])
        after = round_of(0)
        owner.process.popen.kill()
        began = time.monotonic()
        await lane.send(other, [after])
        return time.monotonic() - began

    source = {"topic": await cluster.create(f"{name}-in")}
    config = bench.configure(name, source)
    run_to_end([*STREAMPROC, "state", "import", export, "--config", config, "--yes"])
    lane, figures = _Lane(bench, name), {}
    with bench.worker(config) as first:
        await until_running([first], LANES)
        await first.process.until(has_published_all)
        await lane.send(first, [round_of(0)])
        rounds = list(map(round_of, _round_sizes(bench.sized(_WIDE_EVENTS))))
        figures["graph_lane_wide_events_per_day"] = await lane.events_per_day(first, rounds)
        figures["growth_worker_peak_mb"] = first.process.peak_mb()
        with bench.worker(config, 1) as second:
            await until_running([first, second], LANES, LANES)
            figures["takeover_with_standby_s"] = await takeover_seconds(first, second)
    config = bench.configure(name, source, "[worker]\nstandbys = 0")
    with bench.worker(config, 2) as first, bench.worker(config, 3) as second:
        await until_running([first, second], LANES)
        figures["takeover_without_standby_s"] = await takeover_seconds(first, second)
    await cluster.delete(name)
    return figures


def _round_sizes(events: int) -> Iterable[int]:
    return map(len, chunked(range(events), _EVENTS_PER_ROUND))


class _Upstream:
    """The ingest and jobs stages, run here so that they cost the measured worker nothing."""

    def __init__(self, database: Database) -> None:
        config = Config()
        self._database = database
        self._ingest, self._jobs = IngestStage(config, config.intake), JobsStage(config)

    def round_of(self, events: list[bytes], new_edges: int) -> _Round:
        """Every message that the stages send the graph lane for these events."""
        sent = []
        records = (Record("", FILE_PARTITION, n, None, None, each) for n, each in enumerate(events))
        for batch in chunked(records, _EVENTS_PER_JOBS_BATCH):
            now_ms, state = wall_clock_ms(), State(self._database.lane(EMBEDDED_JOBS_LANE))
            admitted = self._ingest.process(batch, memory_state(), now_ms).messages
            messages = self._jobs.process(admitted, state, now_ms).messages
            self._database.write({EMBEDDED_JOBS_LANE: state.changes()})
            sent += (
                Message(0, key, value, headers) for key, value, headers, _ in pack(messages, "")
            )
        return _Round(sent, len(events), new_edges)


class _Lane:
    """Feeds a fleet's graph lane by writing to its topic."""

    def __init__(self, bench: Bench, name: str) -> None:
        self._cluster = bench.cluster
        self._name = name

    async def events_per_day(self, worker: Worker, rounds: list[_Round]) -> float:
        """At a whole core."""
        seconds = await self.send(worker, rounds)
        return sum(each.events for each in rounds) / seconds * DAY_MS / 1000

    async def send(self, worker: Worker, rounds: list[_Round]) -> float:
        """Send each round once the last is committed, and return the worker's CPU-seconds."""
        cluster, edges, expected = self._cluster, Edges(), 0
        async with cluster.following(f"{self._name}-out", edges.take, from_end=True) as read:

            async def has_all() -> bool:
                await read()
                return len(edges.graph) >= expected

            cpu = worker.process.cpu_seconds()
            for each in rounds:
                expected += each.new_edges
                await cluster.fill(f"{self._name}-graph", each.records, at_once=True)
                await worker.process.until(has_all, pause_seconds=0)
        return worker.process.cpu_seconds() - cpu
