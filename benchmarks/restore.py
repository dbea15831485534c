"""How fast each contender restores a long changelog into an empty state directory."""

import json
import random
import time
from collections.abc import Iterator

from benchmarks.bench import OURS, Bench, Figures, Rates
from benchmarks.cluster import PARTITIONS, Message, new_name
from benchmarks.view import check_output, forwarding
from benchmarks.view_workload import Tally, position
from streamproc.envelopes.headers import Upstream
from streamproc.fleet.changelog.restore import CHANGELOG_ID_KEY
from streamproc.model.records import Origin
from streamproc.stages.ingest.watermarks import set_watermark
from streamproc.state.memory import memory_state

_ROWS = {OURS: 3_000_000, "faust": 200_000}
_CHANGELOGS = {OURS: "ingest-view-changelog", "faust": "marks-changelog"}


async def measure(bench: Bench) -> Figures:
    async def run(contender: str) -> Rates:
        """The rate of a restore, after subtracting the cost of a start with no rows."""
        rows = bench.sized(_ROWS[contender])
        bare, full = await _start(bench, contender, 0), await _start(bench, contender, rows)
        return Rates(rows / (full[0] - bare[0]), rows / (full[1] - bare[1]), full[2])

    rates = await bench.in_turn("restore", bench.contenders("faust"), run)
    figures = {"restore_per_cpu_second": rates[OURS].per_cpu_second}
    if "faust" in rates:
        figures["restore_vs_faust"] = rates[OURS].per_cpu_second / rates["faust"].per_cpu_second
    return figures


async def _start(bench: Bench, contender: str, rows: int) -> tuple[float, float, float]:
    """CPU-seconds, seconds and memory, until it has dropped a replay by its last row."""
    cluster = bench.cluster
    name = new_name()
    expected = Tally()
    changelog = f"{name}-{_CHANGELOGS[contender]}"
    await cluster.create(changelog, cleanup_policy="compact")
    await cluster.fill(changelog, _changelog(contender, rows))
    await cluster.create(f"{name}-out")
    source = await cluster.create(f"{name}-in")
    records = [
        Message(partition, b"rt-0", value, position(0, offset))
        for partition in range(PARTITIONS)
        for offset, value in [(1, b"replay"), (2, b"new")]
    ]
    for _ in range(PARTITIONS):
        expected.add(b"new")
    await cluster.fill(source, records)
    began = time.monotonic()
    with forwarding(bench, contender, name, source) as process:
        await check_output(bench, process, name, expected)
        used = process.cpu_seconds(), time.monotonic() - began, process.peak_mb()
    await cluster.delete(name)
    return used


def _changelog(contender: str, rows: int) -> Iterator[Message]:
    """Rows of about 100 bytes, with keys in no order. Faust's are JSON."""
    rng = random.Random(1)
    if contender == OURS:  # a changelog with no id has lost its beginning
        yield from (Message(n, CHANGELOG_ID_KEY, rng.randbytes(16)) for n in range(PARTITIONS))
    for number in range(rows):
        key, value = rng.randbytes(12).hex(), rng.randbytes(36).hex()
        yield Message(number % PARTITIONS, f'"{key}"'.encode(), f'"{value}"'.encode())
    state = memory_state()
    set_watermark(state, Upstream("", "0", "0", 0), 1, Origin("", 0, 0))
    for partition in range(PARTITIONS):
        if contender == OURS:
            yield from (Message(partition, *row) for row in state.changes().items())
        else:
            yield Message(partition, json.dumps(f"{partition}/rt-0/mark").encode(), b"1")
