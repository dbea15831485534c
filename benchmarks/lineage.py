"""The lineage workload through all three stages, on one worker and on several."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from zlib import crc32

from benchmarks.bench import OURS, Bench, Figures, Rates, until_running
from benchmarks.cluster import PARTITIONS, Message, new_name
from benchmarks.edges import Edges, embedded_edges
from benchmarks.lineage_workload import Job, Workload
from benchmarks.processes import Process

_EVENTS = {OURS: 200_000, "faust": 20_000}
_COLD_EVENTS = 30_000
_WARM_UP = 0.1
_QUIET_SECONDS = 0.5
_QUIET_SHARE = 0.15

LANES = 3 * PARTITIONS + 1
"""A lane for each partition of the source, the intake and the jobs topic, and the graph lane."""


class _Input:
    """A workload in two parts, a warm-up and the rest, with the graph that it must give."""

    def __init__(self, count: int, rerun_share: float) -> None:
        workload = Workload(rerun_share)
        self.first = _partitioned(workload.events(round(count * _WARM_UP)))
        self.first_edges = workload.jobs
        self.rest = _partitioned(workload.events(count))
        self.expected = embedded_edges(message.value for message in self.first + self.rest)
        assert len(self.expected) == workload.jobs


def _partitioned(events: Iterable[tuple[Job, bytes]]) -> list[Message]:
    return [Message(crc32(job.name.encode()) % PARTITIONS, None, event) for job, event in events]


async def measure(bench: Bench) -> Figures:
    inputs = {name: _Input(bench.sized(_EVENTS[name]), 0.95) for name in bench.contenders("faust")}
    rates = await bench.in_turn("lineage", [*inputs], lambda name: _run(bench, inputs[name], name))
    figures = {"lineage_per_cpu_second": rates[OURS].per_cpu_second}
    if "faust" in rates:
        figures["lineage_vs_faust"] = rates[OURS].per_cpu_second / rates["faust"].per_cpu_second
    run = partial(_run, bench, _Input(bench.sized(_COLD_EVENTS), 0))
    cold = await bench.in_turn("cold lineage", [OURS], run)
    return figures | {"lineage_cold_per_cpu_second": cold[OURS].per_cpu_second}


async def measure_workers(bench: Bench) -> Figures:
    given = _Input(bench.sized(_EVENTS[OURS]), 0.95)
    rates = await bench.in_turn(
        "workers", "124", lambda count: _run(bench, given, OURS, int(count))
    )
    return {f"lineage_cpu_us_at_{n}_workers": 1e6 / rates[n].per_cpu_second for n in rates}


async def _run(bench: Bench, given: _Input, contender: str, workers: int = 1) -> Rates:
    """One measurement. A later stage may lag, so it lasts from one idle moment to the next."""
    cluster = bench.cluster
    name = new_name()
    edges = Edges()
    source = await cluster.create(f"{name}-in")
    out = await cluster.create(f"{name}-out", cleanup_policy="compact")
    with ExitStack() as stack:
        if contender == OURS:
            config = bench.configure(name, {"topic": source})
            fleet = [stack.enter_context(bench.worker(config, n)) for n in range(workers)]
            await until_running(fleet, LANES, LANES if workers > 1 else 0)
            processes = [worker.process for worker in fleet]
        else:
            processes = [stack.enter_context(bench.peer("faust_lineage", name, source))]
        async with cluster.following(out, edges.take) as read:

            async def work_through(messages: list[Message], count: int) -> tuple[float, float]:
                async def has_all() -> bool:
                    await read()
                    return len(edges.graph) >= count

                # Faust reads what is not yet committed, so its time includes the sending.
                sent = time.monotonic()
                await cluster.fill(source, messages, at_once=True)
                began = time.monotonic() if contender == OURS else sent
                await processes[0].until(has_all)
                cpu, idle_at = await _wait_until_idle(processes)
                return cpu, idle_at - began

            cpu_before, _ = await work_through(given.first, given.first_edges)
            cpu, seconds = await work_through(given.rest, len(given.expected))
            await read()
        peak_mb = max(process.peak_mb() for process in processes)
    await cluster.delete(name)
    assert edges.graph == given.expected, f"{contender} gave another graph"
    return Rates(len(given.rest) / (cpu - cpu_before), len(given.rest) / seconds, peak_mb)


async def _wait_until_idle(processes: Sequence[Process]) -> tuple[float, float]:
    """Wait until the processes are idle. Return their CPU-seconds and the time when that began."""
    while True:
        cpu, now = sum(process.cpu_seconds() for process in processes), time.monotonic()
        await asyncio.sleep(_QUIET_SECONDS)
        if sum(p.cpu_seconds() for p in processes) - cpu < _QUIET_SHARE * _QUIET_SECONDS:
            return cpu, now
