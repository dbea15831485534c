"""Distinct SQL: a first load on one core and on two, and our parser against DataHub's."""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from benchmarks.bench import OURS, PEER_PROGRAMS, Bench, Figures, Rates, installed
from benchmarks.processes import STREAMPROC, run_to_end
from benchmarks.sql_workload import Warehouse

_LOADED = 5_000
_TRACED = 500
_WARM_UP = 20


async def measure(bench: Bench) -> Figures:
    return await _first_load(bench) | await _tracing(bench)


async def _first_load(bench: Bench) -> Figures:
    """The wall time of the whole command. Every run must print the same edges."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        print("first load of SQL: not measured, since it needs two cores")
        return {}
    count = bench.sized(_LOADED)
    file, state, out = (bench.folder / name for name in ("sql.jsonl", "state", "edges.jsonl"))
    file.write_bytes(b"".join(record + b"\n" for record in Warehouse().records(count)))
    allowed = {"one core": cores[:1], "two cores": cores[:2]}
    graphs = set()

    async def run(contender: str) -> Rates:
        began = time.monotonic()
        with _only_on(allowed[contender]):
            used = run_to_end([*STREAMPROC, "run", file, "--state", state], out=out)
        rates = Rates(count / used.cpu_seconds, count / (time.monotonic() - began), used.peak_mb)
        shutil.rmtree(state)
        edges = [json.loads(line) for line in out.read_bytes().splitlines()]
        assert len({edge["target"]["name"] for edge in edges}) == count
        graphs.add(hash(json.dumps([(e["source"], e["target"], e["columns"]) for e in edges])))
        assert len(graphs) == 1
        return rates

    rates = await bench.in_turn("first load of SQL", [*allowed], run)
    return {"cold_two_cores_vs_one": rates["two cores"].per_second / rates["one core"].per_second}


@contextmanager
def _only_on(cores: Sequence[int]) -> Iterator[None]:
    """Confine this thread, and so the processes that it starts."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


async def _tracing(bench: Bench) -> Figures:
    """From a statement's text to its column links. Each side must find exactly the true ones."""
    warehouse, count = Warehouse(), bench.sized(_TRACED)
    queries = list(warehouse.queries(_WARM_UP + count))
    texts = [query.sql for query in queries]
    file, out = bench.folder / "workload.json", bench.folder / "links.json"
    workload = {"warm_up": texts[:_WARM_UP], "statements": texts[_WARM_UP:]}
    file.write_text(json.dumps({"schemas": warehouse.schemas, **workload}))

    async def run(contender: str) -> Rates:
        if contender == OURS:
            command = [sys.executable, PEER_PROGRAMS / "with_our_sql.py"]
        else:
            command = [installed("datahub") / "bin" / "python", PEER_PROGRAMS / "with_datahub.py"]
        used = run_to_end([*command, file], out=out)
        found = json.loads(out.read_bytes())
        for query, links in zip(queries[_WARM_UP:], found["links"], strict=True):
            assert links == query.links, (contender, query.sql, set(links) ^ set(query.links))
        return Rates(count / found["cpu_seconds"], count / found["seconds"], used.peak_mb)

    rates = await bench.in_turn("SQL to column links", bench.contenders("datahub"), run)
    figures = {"sql_per_cpu_second": rates[OURS].per_cpu_second}
    if "datahub" in rates:
        figures["sql_vs_datahub"] = rates[OURS].per_cpu_second / rates["datahub"].per_cpu_second
    return figures
