"""How long the whole command takes to judge 20 files of SQL against 100,000 edges."""

import json
import statistics
import subprocess
import time

from benchmarks.bench import Bench, Figures
from benchmarks.large_graph import LargeGraph, table_name
from benchmarks.processes import STREAMPROC, run_to_end

_TABLES = 10_000
_FILES = 20
_STATEMENTS = (
    "ALTER TABLE {table} DROP COLUMN column_1;",
    "ALTER TABLE {table} CHANGE COLUMN column_2 renamed string;",
    "ALTER TABLE {table} ADD COLUMNS (added string);",
    "CREATE VIEW {table}_view AS SELECT column_3, column_4 FROM {table} WHERE column_5 > 0;",
)


async def measure(bench: Bench) -> Figures:
    """The files change tables of every layer, so some changes reach thousands of tables."""
    state, folder = bench.folder / "state", bench.folder / "sql"
    run_to_end([*STREAMPROC, "run", "-", "--state", state], LargeGraph().grow(bench.sized(_TABLES)))
    folder.mkdir()
    for number in range(_FILES):
        place, layer = divmod(number, 5)
        sql = _STATEMENTS[place].format(table=table_name(layer + 1, place))
        (folder / f"change_{number}.sql").write_text(sql)
    command = [*STREAMPROC, "check", "--changed", folder, "--dialect=hive", "--state", state]
    seconds = []
    for _ in range(bench.rounds):
        began = time.perf_counter()
        done = subprocess.run([*command, "--json"], cwd=folder, capture_output=True)
        seconds.append(time.perf_counter() - began)
        answer = json.loads(done.stdout)
        assert len(answer["files"]) == _FILES
        assert answer["verdict"] == "breaks" or bench.scale < 1, answer["reasons"]
    print(f"change: {len(answer['consequences']):,} consequences")
    return {"check_change_s": statistics.median(seconds)}
