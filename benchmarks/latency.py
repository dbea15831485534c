"""One worker's latency under a light load, and its CPU use when idle."""

import asyncio
import statistics
import time

from aiokafka import AIOKafkaProducer

from benchmarks.bench import Bench, Figures, until_running
from benchmarks.cluster import PARTITIONS, new_name
from benchmarks.edges import Edges
from benchmarks.lineage import LANES
from benchmarks.lineage_workload import Workload

_EVENTS_A_SECOND = 200
_IDLE_PARTITIONS = 32
_WARM_UP = 0.1


async def measure(bench: Bench) -> Figures:
    runs = [await _latencies_ms(bench) for _ in range(bench.rounds)]
    cuts = [statistics.quantiles(each, n=100, method="inclusive") for each in runs]
    return {f"latency_p{n}_ms": statistics.median(each[n - 1] for each in cuts) for n in (50, 99)}


async def _latencies_ms(bench: Bench) -> list[float]:
    """For each run, from when its last event was due to be sent until its new edge arrived."""
    cluster = bench.cluster
    name = new_name()
    edges = Edges()
    workload = Workload(rerun_share=0)
    source = await cluster.create(f"{name}-in")
    events = list(workload.events(bench.sized(30 * _EVENTS_A_SECOND)))
    due: dict[str, float] = {}

    async def send() -> None:
        async with AIOKafkaProducer(bootstrap_servers=cluster.brokers) as producer:
            began = time.monotonic()
            for number, (job, event) in enumerate(events):
                due[job.target] = began + number / _EVENTS_A_SECOND
                await asyncio.sleep(due[job.target] - time.monotonic())
                await producer.send(source, event, key=job.name.encode())

    with bench.worker(bench.configure(name, {"topic": source})) as worker:
        await until_running([worker], LANES)
        async with cluster.following(f"{name}-out", edges.take) as read:

            async def has_all() -> bool:
                await read()
                return len(edges.graph) == workload.jobs

            await asyncio.gather(send(), worker.process.until(has_all, pause_seconds=0))
    await cluster.delete(name)
    waits = [1000 * (edges.arrivals[target] - sent) for target, sent in due.items()]
    return waits[round(len(waits) * _WARM_UP) :]


async def measure_idle(bench: Bench) -> Figures:
    cluster, name = bench.cluster, new_name()
    source = await cluster.create(f"{name}-in", _IDLE_PARTITIONS)
    seconds = max(60 * bench.scale, 1)

    async def written() -> list[int]:
        return [await cluster.written(topic) for topic in sorted(await cluster.topics(name))]

    with bench.worker(bench.configure(name, {"topic": source})) as worker:
        await until_running([worker], LANES - PARTITIONS + _IDLE_PARTITIONS)
        await asyncio.sleep(5)  # each lane's first batch stores its position
        offsets, cpu = await written(), worker.process.cpu_seconds()
        await asyncio.sleep(seconds)
        cpu = worker.process.cpu_seconds() - cpu
        assert await written() == offsets, "an idle worker wrote to Kafka"
    await cluster.delete(name)
    return {"idle_cpu_percent": 100 * cpu / seconds}
