"""Weeks of reruns under a clock that is moved: memory and disk must level off."""

import os
import sys
from pathlib import Path

from msgspec import json

from benchmarks.bench import Bench, Figures
from benchmarks.lineage_workload import START_S, Workload
from benchmarks.processes import folder_mb, memory_mb, run_to_end
from streamproc.config.settings import Config
from streamproc.embedded import Runtime, open_database
from streamproc.model.records import FILE_PARTITION, Record

_WEEKS = 8
_JOBS = 1_000
_EVENTS_AN_HOUR = 1_500


async def measure(bench: Bench) -> Figures:
    """Run this module as a process of its own, so that only its memory is measured."""
    out, state = bench.folder / "weeks.json", bench.folder / "weeks"
    sizes = (str(bench.sized(count)) for count in (_JOBS, _EVENTS_AN_HOUR))
    run_to_end([sys.executable, "-m", __name__, state, *sizes], out=out)
    weeks = json.decode(out.read_bytes())
    figures = {}
    for what, sizes in weeks.items():
        print(f"levelling, most {what} in each week: {', '.join(f'{mb:.0f}' for mb in sizes)} MB")
        figures[f"{what}_growth_in_4_weeks"] = max(sizes[_WEEKS // 2 :]) / max(sizes[: _WEEKS // 2])
    return figures


def _run_weeks(state: Path, jobs: int, events_an_hour: int) -> dict[str, list[float]]:
    workload = Workload(rerun_share=1)
    now_ms = START_S * 1000
    weeks: dict[str, list[float]] = {"memory": [0] * _WEEKS, "disk": [0] * _WEEKS}
    with open_database(state) as database:
        runtime = Runtime(database, Config(), lambda _: None, lambda: now_ms)
        for hour in range(_WEEKS * 7 * 24):
            workload.time_s = now_ms // 1000
            now_ms += 3_600_000
            if hour:
                events = [event for _, event in workload.events(events_an_hour)]
            else:
                events = [event for _ in range(jobs) for event in workload.run(new=True)[1]]
            runtime.process([Record("", FILE_PARTITION, 0, None, None, each) for each in events])
            now = {"memory": memory_mb(os.getpid(), "VmRSS"), "disk": folder_mb(state)}
            for what, sizes in weeks.items():
                sizes[hour // (7 * 24)] = max(sizes[hour // (7 * 24)], now[what])
        assert not runtime.totals.dead_letters
    return weeks


if __name__ == "__main__":
    print(json.encode(_run_weeks(Path(sys.argv[1]), *map(int, sys.argv[2:]))).decode())
