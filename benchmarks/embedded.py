"""`streamproc run --state`, against a loop that only calls `json.loads` on each line."""

import shutil
import sys
import time
from collections.abc import Callable, Iterable

from msgspec import json

from benchmarks.bench import OURS, Bench, Figures, Rates
from benchmarks.edges import Edges, embedded_edges
from benchmarks.lineage_workload import Workload
from benchmarks.processes import STREAMPROC, folder_mb, run_to_end
from benchmarks.real_workload import captured_events, rerun

_LOADS = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


_REAL_DAYS = 300
_NAME_PARTS = ("namespace", "name")


async def measure(bench: Bench) -> Figures:
    return {
        "embedded_vs_json": await _generated(bench, "embedded", bench.sized(200_000), 0.95),
        "embedded_real_vs_json": await _real(bench, max(bench.sized(_REAL_DAYS), 2)),
        "embedded_cold_vs_json": await _generated(bench, "cold embedded", bench.sized(30_000), 0),
    }


async def _generated(bench: Bench, title: str, count: int, rerun_share: float) -> float:
    workload = Workload(rerun_share)

    def check(changes: bytes) -> None:
        assert changes.count(b'"op":"add"') == workload.jobs

    return await _ratio(bench, title, (event for _, event in workload.events(count)), check)


async def _real(bench: Bench, days: int) -> float:
    """One run a day of each captured job. The graph must have all that the last day gives."""
    captured = captured_events()
    events = (event for ago in reversed(range(days)) for event in rerun(captured, ago))
    expected = embedded_edges(captured)

    def check(changes: bytes) -> None:
        edges = Edges()
        for line in changes.splitlines():
            change = json.decode(line)
            ends = [change[end][part] for end in ("target", "source") for part in _NAME_PARTS]
            edges.add(json.encode(ends), line)
        assert expected.items() <= edges.graph.items()

    return await _ratio(bench, "real embedded", events, check)


async def _ratio(
    bench: Bench, title: str, events: Iterable[bytes], check: Callable[[bytes], None]
) -> float:
    """Our events for each CPU-second, over the loop's. Both include starting the interpreter."""
    file, state, out = (bench.folder / name for name in ("events.jsonl", "state", "edges.jsonl"))
    count = 0
    with file.open("wb") as lines:
        for event in events:
            lines.write(event + b"\n")
            count += 1

    disk_mb = []

    async def run(contender: str) -> Rates:
        began = time.monotonic()
        if contender == OURS:
            used = run_to_end([*STREAMPROC, "run", file, "--state", state], out=out)
        else:
            used = run_to_end([sys.executable, "-c", _LOADS, file])
        rates = Rates(count / used.cpu_seconds, count / (time.monotonic() - began), used.peak_mb)
        check(out.read_bytes())
        disk_mb.append(folder_mb(state))
        shutil.rmtree(state, ignore_errors=True)
        return rates

    rates = await bench.in_turn(title, [OURS, "json"], run)
    print(f"{title}, state on disk: {max(disk_mb) * 1024 / count:.2f} KB an event")
    return rates[OURS].per_cpu_second / rates["json"].per_cpu_second
