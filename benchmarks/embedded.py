"""`streamproc run --state`, against a loop that only calls `json.loads` on each line."""

import shutil
import sys
import time

from benchmarks.bench import OURS, Bench, Figures, Rates
from benchmarks.lineage_workload import Workload
from benchmarks.processes import STREAMPROC, folder_mb, run_to_end

_LOADS = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


async def measure(bench: Bench) -> Figures:
    return {
        "embedded_vs_json": await _ratio(bench, "embedded", bench.sized(200_000), 0.95),
        "embedded_cold_vs_json": await _ratio(bench, "cold embedded", bench.sized(30_000), 0),
    }


async def _ratio(bench: Bench, title: str, count: int, rerun_share: float) -> float:
    """Our events for each CPU-second, over the loop's. Both include starting the interpreter."""
    file, state, out = (bench.folder / name for name in ("events.jsonl", "state", "edges.jsonl"))
    workload = Workload(rerun_share)
    with file.open("wb") as lines:
        lines.writelines(event + b"\n" for _, event in workload.events(count))

    disk_mb = []

    async def run(contender: str) -> Rates:
        began = time.monotonic()
        if contender == OURS:
            used = run_to_end([*STREAMPROC, "run", file, "--state", state], out=out)
        else:
            used = run_to_end([sys.executable, "-c", _LOADS, file])
        rates = Rates(count / used.cpu_seconds, count / (time.monotonic() - began), used.peak_mb)
        assert out.read_bytes().count(b'"op":"add"') == workload.jobs
        disk_mb.append(folder_mb(state))
        shutil.rmtree(state, ignore_errors=True)
        return rates

    rates = await bench.in_turn(title, [OURS, "json"], run)
    print(f"{title}, state on disk: {max(disk_mb) * 1024 / count:.2f} KB an event")
    return rates[OURS].per_cpu_second / rates["json"].per_cpu_second
