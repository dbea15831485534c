"""Each contender filters, assembles and forwards the view workload."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import linear_regression
from typing import NamedTuple

from benchmarks.bench import OURS, Bench, Figures, Rates
from benchmarks.cluster import Message, new_name
from benchmarks.processes import Process
from benchmarks.view_workload import (
    RT_PARTITIONS,
    Tally,
    plain_messages,
    real_messages,
    venice_messages,
)

_VENICE = "streamproc_venice"
# The JVM is fastest with the heap that it picks, which is far more than it needs. So both are run.
_SMALL_HEAP = "kafka_streams_small_heap"
# A slower contender reads less, so that no run takes minutes. The JVM needs the most to warm up.
_RECORDS = {OURS: 9_000_000, "kafka_streams": 9_000_000, _SMALL_HEAP: 9_000_000}
_RECORDS |= {"floor": 3_000_000, "quix": 500_000, "faust": 50_000, _VENICE: 2_000_000}
_REAL_RECORDS = 1_500_000
_WARM_UP = 0.4
_IN_VENICE = {
    "envelope": "venice",
    "upstream_partitions": RT_PARTITIONS,
    "key_schema": '"string"',
    "value_schemas.1": '"string"',
}


class _Input(NamedTuple):
    topic: str
    expected: Tally
    everything: Tally


async def measure(bench: Bench) -> Figures:
    contenders = [*bench.contenders("floor", "faust", "quix", "kafka_streams"), _VENICE]
    if "kafka_streams" in contenders:
        contenders.append(_SMALL_HEAP)
    inputs: dict[int, _Input] = {}
    for name in contenders:
        if _RECORDS[name] not in inputs:
            workload = venice_messages if name == _VENICE else plain_messages
            inputs[_RECORDS[name]] = await _fill(bench, workload, bench.sized(_RECORDS[name]))
    rates = await bench.in_turn("view", contenders, lambda n: _run(bench, n, inputs[_RECORDS[n]]))
    for given in inputs.values():
        await bench.cluster.delete(given.topic)

    ours = rates.pop(OURS)
    figures = {"view_per_cpu_second": ours.per_cpu_second}
    venice = figures["view_venice_per_cpu_second"] = rates.pop(_VENICE).per_cpu_second
    if "floor" in rates:
        figures["venice_vs_floor"] = venice / rates["floor"].per_cpu_second
    for name, theirs in rates.items():
        figures[f"view_vs_{name}"] = ours.per_cpu_second / theirs.per_cpu_second
        if name in ("kafka_streams", _SMALL_HEAP):
            figures[f"view_memory_vs_{name}"] = ours.peak_mb / theirs.peak_mb
    return figures


async def measure_real(bench: Bench) -> Figures:
    given = await _fill(bench, real_messages, bench.sized(_REAL_RECORDS), lz4=True)
    contenders = bench.contenders("kafka_streams")
    rates = await bench.in_turn("view_real", contenders, lambda name: _run(bench, name, given))
    await bench.cluster.delete(given.topic)
    ours = rates.pop(OURS).per_cpu_second
    figures = {f"view_real_vs_{name}": ours / each.per_cpu_second for name, each in rates.items()}
    return {"view_real_per_cpu_second": ours, **figures}


@contextmanager
def forwarding(bench: Bench, contender: str, name: str, topic: str) -> Iterator[Process]:
    """Run a contender that forwards the topic's records, for the length of the block."""
    if contender in (OURS, _VENICE):
        source = {"name": "view", "topic": topic, "payload": "records"}
        source |= {"records_topic": f"{name}-out"} | (_IN_VENICE if contender == _VENICE else {})
        with bench.worker(bench.configure(name, source)) as worker:
            yield worker.process
    elif contender == _SMALL_HEAP:
        with bench.peer("kafka_streams", name, topic, "-Xmx128m") as process:
            yield process
    else:
        with bench.peer(contender, name, topic) as process:
            yield process


async def check_output(bench: Bench, process: Process, name: str, expected: Tally) -> None:
    """Wait for a contender's output, and check that it is exactly what is expected."""
    found = Tally()
    async with bench.cluster.following(f"{name}-out", lambda r: found.add(r.value)) as read:

        async def has_all() -> bool:
            while found.count < expected.count:
                before = found.count
                await read()
                if found.count == before:
                    return False
            return True

        await process.until(has_all)
        await read()
    assert vars(found) == vars(expected), f"{process.popen.args} gave another output"


async def _fill(
    bench: Bench,
    workload: Callable[[int, Tally], Iterator[Message]],
    count: int,
    *,
    lz4: bool = False,
) -> _Input:
    given = _Input(await bench.cluster.create(f"{new_name()}_v1"), Tally(), Tally())

    def tallied() -> Iterator[Message]:
        for message in workload(count, given.expected):
            given.everything.add(message.value)
            yield message

    await bench.cluster.fill(given.topic, tallied(), lz4=lz4)
    return given


async def _run(bench: Bench, contender: str, given: _Input) -> Rates:
    expected = given.everything if contender == "floor" else given.expected
    name = new_name()
    out = await bench.cluster.create(f"{name}-out")
    samples: list[tuple[int, float, float]] = []
    with forwarding(bench, contender, name, given.topic) as process:

        async def is_done() -> bool:
            written = await bench.cluster.written(out)
            samples.append((written, process.cpu_seconds(), time.monotonic()))
            return written >= expected.count

        await process.until(is_done)
        peak_mb = process.peak_mb()
        await check_output(bench, process, name, expected)
    await bench.cluster.delete(name)
    # Output comes a batch at a time, so a line through all the samples says more than its ends.
    warm = sum(written < _WARM_UP * expected.count for written, _, _ in samples)
    written, cpu, wall = zip(*samples[warm - 1 :], strict=True)
    read = [count * given.everything.count / expected.count for count in written]
    return Rates(linear_regression(cpu, read).slope, linear_regression(wall, read).slope, peak_mb)
