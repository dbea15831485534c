"""The graph lane of a fleet that holds a large graph: its ceiling, and its takeover."""

import time
from collections.abc import Iterable
from pathlib import Path

from benchmarks.bench import Bench, Figures, Worker, until_running
from benchmarks.cluster import Message, new_name
from benchmarks.edges import Edges
from benchmarks.large_graph import SOURCES, LargeGraph
from benchmarks.lineage import LANES
from benchmarks.processes import STREAMPROC, run_to_end
from streamproc.config.settings import Config
from streamproc.embedded.batches import batches
from streamproc.fleet.serde import pack
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.messages import Claimed, GraphMessage, Touched
from streamproc.model.records import FILE_PARTITION, Record
from streamproc.model.times import wall_clock_ms
from streamproc.stages.ingest.stage import IngestStage
from streamproc.stages.jobs.stage import JobsStage
from streamproc.state.memory import memory_state

_RERUNS = 50_000
_NEW_TABLES = 3_000


async def measure_graph_lane(bench: Bench, graph: LargeGraph, state: Path) -> Figures:
    """Import an embedded state into a fleet, and measure its throughput and its takeovers."""
    cluster = bench.cluster
    name = new_name()
    export = bench.folder / "large.state"
    source = {"topic": await cluster.create(f"{name}-in")}
    config = bench.configure(name, source)
    run_to_end([*STREAMPROC, "state", "export", export, "--state", state])
    run_to_end([*STREAMPROC, "state", "import", export, "--config", config, "--yes"])
    fleet = _Fleet(bench, graph, name)
    with bench.worker(config) as first:
        await until_running([first], LANES)
        await first.process.until(fleet.has_published_all)
        figures = await fleet.ceilings(first)
        figures["growth_worker_peak_mb"] = first.process.peak_mb()
        with bench.worker(config, 1) as second:
            await until_running([first, second], LANES, LANES)
            figures["takeover_with_standby_s"] = await fleet.takeover_seconds(first, second)
    config = bench.configure(name, source, "[worker]\nstandbys = 0")
    with bench.worker(config, 2) as first, bench.worker(config, 3) as second:
        await until_running([first, second], LANES)
        figures["takeover_without_standby_s"] = await fleet.takeover_seconds(first, second)
    await cluster.delete(name)
    return figures


class _Fleet:
    """Measures a fleet's graph lane by writing to its topic, so the other stages cost nothing."""

    def __init__(self, bench: Bench, graph: LargeGraph, name: str) -> None:
        self._bench = bench
        self._graph = graph
        self._name = name

    async def has_published_all(self) -> bool:
        return (
            await self._bench.cluster.written(f"{self._name}-out") >= self._graph.tables * SOURCES
        )

    async def ceilings(self, worker: Worker) -> Figures:
        graph, sized = self._graph, self._bench.sized
        await self._send(worker, self._new_tables(1))
        claims = (m for m in _to_graph(graph.reruns(sized(_RERUNS))) if isinstance(m, Claimed))
        touches = [Touched(claim.claimant, claim.target, claim.run_info) for claim in claims]
        touching = await self._send(worker, [*touches, *self._new_tables(1)])
        adding = await self._send(worker, self._new_tables(sized(_NEW_TABLES)))
        return {
            "graph_touches_per_cpu_second": len(touches) / touching,
            "graph_new_edges_per_cpu_second": sized(_NEW_TABLES) * SOURCES / adding,
        }

    async def takeover_seconds(self, *workers: Worker) -> float:
        """From `kill -9` of the lane's owner to the next edge change."""
        roles = [{lane["lane"]: lane["role"] for lane in await each.lanes()} for each in workers]
        owner, other = workers if roles[0].get(GRAPH_LANE) == "owner" else workers[::-1]
        await self._send(owner, self._new_tables(1))
        owner.process.popen.kill()
        began = time.monotonic()
        await self._send(other, self._new_tables(1))
        return time.monotonic() - began

    def _new_tables(self, count: int) -> list[GraphMessage]:
        return _to_graph(self._graph.grow(self._graph.tables + count))

    async def _send(self, worker: Worker, messages: list[GraphMessage]) -> float:
        """Send messages, and return the worker's CPU-seconds until their edges are committed."""
        cluster = self._bench.cluster
        edges = Edges()
        count = SOURCES * sum(isinstance(message, Claimed) for message in messages)
        records = [Message(0, key, value, headers) for key, value, headers, _ in pack(messages, "")]
        async with cluster.following(f"{self._name}-out", edges.take, from_end=True) as read:

            async def has_all() -> bool:
                await read()
                return len(edges.graph) >= count

            cpu = worker.process.cpu_seconds()
            await cluster.fill(f"{self._name}-graph", records, at_once=True)
            await worker.process.until(has_all, pause_seconds=0)
        return worker.process.cpu_seconds() - cpu


def _to_graph(events: Iterable[bytes]) -> list[GraphMessage]:
    """The messages that ingest and jobs stages with empty state make of these events."""
    config = Config()
    now_ms = wall_clock_ms()
    messages = []
    ingest, jobs = IngestStage(config, config.intake), JobsStage(config)
    records = (Record("", FILE_PARTITION, n, None, None, event) for n, event in enumerate(events))
    for batch in batches(records):
        admitted = ingest.process(batch, memory_state(), now_ms).messages
        messages += jobs.process(admitted, memory_state(), now_ms).messages
    return messages
