"""The benchmark's command. See docs/performance.md."""

import asyncio
import json
import math
import signal
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

import click

from benchmarks import (
    change,
    embedded,
    goals,
    growth,
    latency,
    levelling,
    lineage,
    restore,
    sql,
    view,
)
from benchmarks.bench import Bench, Figures
from benchmarks.cluster import open_cluster
from streamproc.kafka.clients import silence_aiokafka
from tests.support.broker import Broker

SUITES = {
    "view": view.measure,
    "view_real": view.measure_real,
    "lineage": lineage.measure,
    "embedded": embedded.measure,
    "sql": sql.measure,
    "restore": restore.measure,
    "latency": latency.measure,
    "idle": latency.measure_idle,
    "growth": growth.measure,
    "workers": lineage.measure_workers,
    "levelling": levelling.measure,
    "goals": goals.measure,
    "change": change.measure,
}
PEERS = ("floor", "faust", "quix", "kafka_streams", "datahub")
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

AT_LEAST = {
    "view_vs_faust": 100,
    "view_vs_quix": 7,
    "view_vs_kafka_streams": 1.5,
    "view_real_vs_kafka_streams": 1.0,
    "venice_vs_floor": 0.35,
    "view_vs_floor": 0.6,
    "lineage_vs_faust": 10,
    "embedded_vs_json": 0.35,
    "embedded_real_vs_json": 1.0,
    "embedded_cold_vs_json": 0.06,
    "cold_two_cores_vs_one": 1.5,
    "sql_vs_datahub": 1.5,
    "restore_vs_faust": 25,
}
AT_MOST = {
    "view_memory_vs_kafka_streams": 0.5,
    "view_memory_vs_kafka_streams_small_heap": 1.0,
    "latency_p99_ms": 500,
    "idle_cpu_percent": 2,
    "growth_at_10x": 1.5,
    "growth_peak_mb": 600,
    "growth_worker_peak_mb": 600,
    "impact_query_ms": 60,
    "check_change_s": 3,
}


def verdict(name: str, value: float) -> str:
    """Whether a figure meets its target, in words. Empty if it has no target."""
    if name in AT_LEAST:
        return f"{'meets' if value >= AT_LEAST[name] else 'MISSES'} at least {AT_LEAST[name]}"
    if name in AT_MOST:
        return f"{'meets' if value <= AT_MOST[name] else 'MISSES'} at most {AT_MOST[name]}"
    return ""


def _stop(*_: object) -> NoReturn:
    """Raises at once: asyncio's own handler would wait for a suite that does not yield."""
    for number in _STOPS:
        signal.signal(number, lambda *_: None)  # a second one must not leave processes behind
    raise KeyboardInterrupt


@click.command(
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    epilog=f"Suites: {', '.join(SUITES)}. With none named, all run, which takes hours.",
)
@click.argument("suites", nargs=-1, type=click.Choice([*SUITES]), metavar="[SUITE]...")
@click.option("--scale", type=click.FloatRange(0.001), default=1, help="Of each workload's size.")
@click.option("--rounds", type=click.IntRange(1), default=3, help="To take each median of.")
@click.option("--without", type=click.Choice(PEERS), multiple=True, help="Leave out this peer.")
def main(suites: tuple[str, ...], scale: float, rounds: int, without: tuple[str, ...]) -> None:
    """Measure streamproc beside its peers, on a broker of its own. The last line is JSON."""
    if not math.isfinite(scale):
        raise click.BadParameter(f"{scale} is not a size.", param_hint="'--scale'")
    peers = [peer for peer in PEERS if peer not in without]
    is_rough = scale < 1
    if is_rough:
        print("Below --scale 1, figures can be far off, so none is held against its target.")

    async def measure(brokers: str, folder: Path) -> Figures:
        figures: Figures = {}
        silence_aiokafka()
        async with open_cluster(brokers) as cluster:
            for suite in dict.fromkeys(suites or SUITES):
                print(f"Running {suite} ...", flush=True)
                (folder / suite).mkdir()
                found = await SUITES[suite](Bench(cluster, folder / suite, scale, rounds, peers))
                for name, value in found.items():
                    judged = "" if is_rough else verdict(name, value)
                    print(f"  {name:<40} {value:>12,.2f}  {judged}", flush=True)
                figures |= found
        return figures

    for number in _STOPS:
        signal.signal(number, _stop)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="streamproc-bench-")))
        print("Starting Kafka ...", flush=True)
        broker = Broker(folder)
        stack.callback(broker.stop)
        broker.start()
        figures = asyncio.run(measure(broker.address, folder))
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main(prog_name="scripts/bench")
