"""The benchmark's command. See docs/performance.md."""

import asyncio
import json
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks import embedded, goals, growth, latency, levelling, lineage, restore, view
from benchmarks.bench import Bench, Figures
from benchmarks.cluster import open_cluster
from streamproc.kafka.clients import silence_aiokafka
from tests.broker import Broker

SUITES = {
    "view": view.measure,
    "lineage": lineage.measure,
    "embedded": embedded.measure,
    "restore": restore.measure,
    "latency": latency.measure,
    "idle": latency.measure_idle,
    "growth": growth.measure,
    "workers": lineage.measure_workers,
    "levelling": levelling.measure,
    "goals": goals.measure,
}
PEERS = ("floor", "faust", "quix", "kafka_streams")

AT_LEAST = {
    "view_vs_faust": 50,
    "view_vs_quix": 6,
    "view_vs_kafka_streams": 0.7,
    "view_vs_floor": 0.6,
    "lineage_vs_faust": 10,
    "embedded_vs_json": 1.0,
    "embedded_cold_vs_json": 0.25,
    "restore_vs_faust": 25,
}
AT_MOST = {
    "view_memory_vs_kafka_streams": 0.5,
    "latency_p99_ms": 500,
    "idle_cpu_percent": 2,
    "growth_at_10x": 1.5,
    "growth_peak_mb": 1000,
    "impact_query_ms": 100,
}


def verdict(name: str, value: float) -> str:
    if name in AT_LEAST:
        return f"{'meets' if value >= AT_LEAST[name] else 'MISSES'} at least {AT_LEAST[name]}"
    if name in AT_MOST:
        return f"{'meets' if value <= AT_MOST[name] else 'MISSES'} at most {AT_MOST[name]}"
    return ""


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice([*SUITES]))
@click.option("--scale", type=click.FloatRange(0.001), default=1, help="Of each workload's size.")
@click.option("--rounds", type=click.IntRange(1), default=3, help="To take each median of.")
@click.option("--without", type=click.Choice(PEERS), multiple=True, help="Leave out this peer.")
def main(suites: tuple[str, ...], scale: float, rounds: int, without: tuple[str, ...]) -> None:
    """Measure streamproc beside its peers, on a broker of its own. The last line is JSON."""
    peers = [peer for peer in PEERS if peer not in without]

    async def measure(brokers: str, folder: Path) -> Figures:
        figures: Figures = {}
        silence_aiokafka()
        async with open_cluster(brokers) as cluster:
            for suite in dict.fromkeys(suites or SUITES):
                (folder / suite).mkdir()
                found = await SUITES[suite](Bench(cluster, folder / suite, scale, rounds, peers))
                for name, value in found.items():
                    print(f"  {name:<32} {value:>12,.2f}  {verdict(name, value)}", flush=True)
                figures |= found
        return figures

    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="streamproc-bench-")))
        (broker := Broker(folder)).start()
        stack.callback(broker.stop)
        figures = asyncio.run(measure(broker.address, folder))
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main(prog_name="scripts/bench")
