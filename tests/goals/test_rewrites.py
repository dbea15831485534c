"""A witness is not ready, or is stale, when its data or that of a need has changed under it."""

import json
import os
from itertools import pairwise, permutations
from pathlib import Path
from tempfile import mkdtemp

import pytest

from tests.support.commands import streamproc
from tests.support.driver import DAY_MS, Pipeline
from tests.support.events import dataset, hive_record, run_event

TRACK = """
name = "t"
[variables]
n = {}
[[goals]]
name = "raw"
dataset = "db.raw"
variables = ["dt"]
[[goals]]
name = "report"
dataset = "db.report"
variables = ["dt"]
[[goals]]
name = "table"
dataset = "db.table"
needs = []
[[goals]]
name = "summary"
dataset = "db.summary"
needs = [{ goal = "table" }]
"""
FIRST, SECOND = "20260301", "20260302"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.toml").write_text(TRACK)


def write(at, days=(FIRST,), change=None, table="db.raw", source="db.log", sql=None, **options):
    output = dataset(table or "unused", lifecycle=change)
    if days:
        partitions = [{"dimensions": {"dt": day}} for day in days]
        output["outputFacets"] = {"subset": {"outputCondition": {"partitions": partitions}}}
    options = {"run": f"r{at}", "job": table} | options
    event = run_event([source] if source else [], [output] if table else [], at=at, **options)
    if sql:
        event["job"]["facets"]["sql"] = {"query": sql}
    return event


def report(at, **options):
    return write(at, table="db.report", source="db.raw", run="report", **options)


def scheduled(event, day):
    event["run"]["facets"] = {"nominalTime": {"nominalStartTime": f"2026-03-0{day}T00:00:00Z"}}
    return event


def feed(*batches):
    state = mkdtemp(dir=".") + "/s"
    for batch in batches:
        text = "\n".join(map(json.dumps, batch))
        assert streamproc("run", "-", "--state", state, input=text).exit_code == 0
    return "--state", state


def status(goal, day, *where):
    witness = [f"dt={day}"] if day else []
    result = streamproc("goals", "status", goal, *witness, "--track", "t.toml", "--json", *where)
    return json.loads(result.stdout)["status"]


def days_ready(where):
    return [status("raw", day, *where) == "ready" for day in (FIRST, SECOND)]


BOTH = write(0, (FIRST, SECOND))
DROP_PARTITION = "alter table db.raw drop if exists\npartition (dt='2026-03-01')"
INSERT_PARTITION = "INSERT OVERWRITE TABLE db.raw PARTITION (dt='2026-03-01') SELECT 1"
CASES = {
    "failed overwrite": ([write(5, change="OVERWRITE", state="FAIL")], [False, True]),
    "overwrite under way": ([write(5, change="OVERWRITE", state="START")], [False, True]),
    "failure that names nothing": (
        [
            write(5, change="OVERWRITE", state="START"),
            write(6, table=None, job="db.raw", run="r5", state="ABORT"),
        ],
        [False, True],
    ),
    "late failure": (
        [write(5, change="OVERWRITE"), write(5, change="OVERWRITE", state="FAIL")],
        [False, True],
    ),
    "partition named only at the end": (
        [write(5, (), "OVERWRITE", state="START"), write(6, run="r5")],
        [True, True],
    ),
    "failed append": ([write(5, state="START"), write(6, run="r5", state="FAIL")], [True, True]),
    "truncation": ([write(5, (), "TRUNCATE", source=None)], [False, False]),
    "failed truncation": ([write(5, (), "TRUNCATE", source=None, state="FAIL")], [True, True]),
    "truncated partition": ([write(5, change="TRUNCATE", source=None)], [False, True]),
    "dropped partition": ([write(5, change="DROP", source=None)], [False, True]),
    "script that empties and fills": (
        [write(5, source=None, sql="TRUNCATE db.raw; INSERT INTO db.raw VALUES (1)")],
        [True, False],
    ),
    "whole overwrite": ([write(5, (), "OVERWRITE")], [False, False]),
    "Hive's whole overwrite": (
        [hive_record("INSERT OVERWRITE TABLE db.raw SELECT 1", [("a.b.x", "db.raw.x")], at=5)],
        [False, False],
    ),
    "Spark's overwrite of a partition": (
        [write(5, (), "OVERWRITE", sql=INSERT_PARTITION)],
        [True, True],
    ),
    "Spark's failed overwrite of a partition": (
        [write(5, (), "OVERWRITE", sql=INSERT_PARTITION, state="FAIL")],
        [False, True],
    ),
    "Spark's truncation of a partition": (
        [write(5, (), "TRUNCATE", source=None, sql="TRUNCATE TABLE raw PARTITION (dt=20260301)")],
        [False, True],
    ),
    "Spark's drop of a partition": (
        [write(5, table=None, source=None, job="ddl", sql=DROP_PARTITION)],
        [False, True],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_what_a_later_run_leaves_ready(case):
    events, expected = CASES[case]
    assert days_ready(feed([BOTH, *events])) == expected
    backwards = [[event] for event in reversed([BOTH, *events])]
    assert days_ready(feed(*backwards)) == expected
    assert days_ready(feed([write(9, (FIRST, SECOND)), BOTH, *events])) == [True, True]


def test_a_dropped_range_takes_only_its_partitions():
    drop = write(5, table=None, source=None, job="ddl", sql=DROP_PARTITION.replace("=", "<="))
    assert days_ready(feed([BOTH, drop])) == [False, True]


def test_a_scheduled_overwrite_stands_for_its_window():
    runs = [scheduled(write(day, (), "OVERWRITE"), day) for day in (1, 2)]
    assert days_ready(feed(runs)) == [True, True]
    failure = scheduled(write(5, (), "OVERWRITE", state="FAIL"), 2)
    assert days_ready(feed([*runs, failure])) == [True, False]


def test_a_need_that_is_rewritten_during_the_run_makes_it_stale_in_any_order():
    for events in permutations([report(10, state="START"), write(15), report(20)]):
        assert status("report", FIRST, *feed([write(0)], *([each] for each in events))) == "stale"
    assert status("report", FIRST, *feed([write(0), report(10, state="START"), report(20)])) == (
        "ready"
    )


def test_a_run_that_read_half_an_overwrite_is_stale():
    overwrite = write(5, change="OVERWRITE", state="START")
    assert status("report", FIRST, *feed([write(0), overwrite, report(20)])) == "stale"
    assert status("report", FIRST, *feed([write(0), overwrite, report(3)])) == "ready"


def test_one_run_may_write_both_a_witness_and_its_need():
    both = write(20, run="report")
    both["outputs"] += report(20)["outputs"]
    start = write(10, run="report", state="START")
    assert status("report", FIRST, *feed([report(0), start, both])) == "ready"


def test_a_goal_without_variables_follows_the_same_rules():
    def table(at, change=None, **options):
        return write(at, (), change, "db.table", **options)

    for later, expected in (
        (table(5, "OVERWRITE"), "ready"),
        (table(5, "OVERWRITE", state="FAIL"), "not ready"),
        (table(5, "TRUNCATE", source=None), "not ready"),
    ):
        assert status("table", None, *feed([table(0), later])) == expected
    summary = [
        write(at, (), table="db.summary", run="s", state=state)
        for at, state in ((20, "COMPLETE"), (10, "START"))
    ]
    assert status("summary", None, *feed(summary[:1], [table(15)], summary[1:])) == "stale"


def test_hive_says_when_a_statement_began():
    query = "INSERT OVERWRITE TABLE db.report PARTITION (dt='20260301') SELECT 1"
    statement = hive_record(query, [("db.raw.x", "db.report.x")], at=10) | {"duration": 10_000}
    Path("c.toml").write_text('[hive]\nnamespace = "hive://metastore:9083"')
    text = "\n".join(map(json.dumps, [write(15), statement]))
    streamproc("run", "-", "--state", "s", "--config", "c.toml", input=text)
    assert status("report", FIRST, "--state", "s", "--config", "c.toml") == "stale"


def hive_insert(clause, at):
    query = f"INSERT {clause} SELECT x FROM db.log"
    return hive_record(query, [("db.log.x", "db.raw.x")], at=at)


def explained(goal, day, where):
    return streamproc("goals", "status", goal, f"dt={day}", "--track", "t.toml", *where).stdout


def test_a_dynamic_partition_is_not_ready_and_the_answer_says_why():
    where = feed([hive_insert("OVERWRITE TABLE db.raw PARTITION (dt)", 5)])
    assert status("raw", FIRST, *where) == "not ready"
    assert "unknown which partitions" in explained("raw", FIRST, where)


@pytest.mark.parametrize(
    ("clauses", "expected"),
    [
        (["OVERWRITE TABLE db.raw PARTITION (dt)"], "stale"),
        (["INTO db.raw"], "stale"),
        (["INTO db.raw PARTITION (region='eu', dt)"], "stale"),
        (["INTO db.raw PARTITION (dt)", f"INTO db.raw PARTITION (dt={SECOND})"], "stale"),
        ([f"INTO db.raw PARTITION (dt={SECOND}, hour)"], "ready"),
    ],
)
def test_what_was_built_before_a_dynamic_write_that_may_have_changed_it(clauses, expected):
    events = [write(0), report(10), *(hive_insert(c, 20 + n) for n, c in enumerate(clauses))]
    where = feed(events)
    assert status("report", FIRST, *where) == expected
    assert ("unknown whether" in explained("report", FIRST, where)) == (expected == "stale")
    assert status("report", FIRST, *feed([write(0), *events[2:], report(30)])) == "ready"


def test_a_run_may_write_many_partitions():
    days = [FIRST, *(f"3{n:07}" for n in range(3_000))]
    start, end = write(0, days[:1_500], state="START"), write(1, days[1_500:], run="r0")
    assert status("raw", FIRST, *feed([start], [end])) == "ready"
    failure = write(1, (), run="r0", state="FAIL")
    assert status("raw", FIRST, *feed([start], [end], [failure])) == "not ready"

    pipeline = Pipeline()
    pipeline.send(write(0, days[:1_100], "OVERWRITE"))
    pipeline.advance(401 * DAY_MS)
    assert not pipeline.jobs[0].store.tables()["run-partition"]
    assert not pipeline.graph.store.tables()["partition-clearing"]


def test_needs_that_the_traversal_limit_cuts_off_give_no_answer():
    chain = ["db.raw", *(f"db.t{n}" for n in range(5))]
    steps = [run_event([a], [b], job=b) for a, b in pairwise(chain)]
    where = feed([*steps, write(1, table="db.report", source="db.t4"), write(5)])
    assert status("report", FIRST, *where) == "stale"
    Path("c.toml").write_text("[limits]\ntraversal_nodes = 2")
    words = ("report", f"dt={FIRST}", "--track", "t.toml", "--config", "c.toml", *where)
    result = streamproc("goals", "status", *words)
    assert result.exit_code == 3
    assert "limits.traversal_nodes" in result.output


def paths(command="true", evidence='{ path = "out/${dt}" }'):
    Path("t.toml").write_text(
        'name = "t"\n[[goals]]\nname = "in"\nevidence = [{ path = "in" }]\n'
        '[[goals]]\nname = "out"\nvariables = ["dt"]\nneeds = [{ goal = "in" }]\n'
        f'evidence = [{evidence}]\nsatisfier = {{ command = ["sh", "-c", "{command}"] }}\n'
    )
    Path("other.toml").write_text('[goals]\nruns = "elsewhere"')
    file("in", 100)


def file(name, time):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("x")
    os.utime(name, (time, time))


def satisfy(*where):
    return streamproc("goals", "satisfy", "out", f"dt={FIRST}", "--track", "t.toml", *where)


def test_a_folder_is_as_old_as_its_oldest_data_file():
    paths()
    file(f"out/{FIRST}/part-0", 90)
    file(f"out/{FIRST}/_SUCCESS", 110)
    assert status("out", FIRST) == "stale"
    file(f"out/{FIRST}/part-0", 105)
    file(f"out/{FIRST}/_temporary/0/part-1", 50)
    assert status("out", FIRST) == "ready"


def test_a_folder_that_an_overwrite_has_emptied_is_no_evidence():
    paths()
    Path(f"out/{FIRST}").mkdir(parents=True)
    assert status("out", FIRST) == "not ready"
    file(f"out/{FIRST}/_temporary/0/part-1", 200)
    assert status("out", FIRST) == "not ready"


@pytest.mark.parametrize("evidence", ['{ path = "out/${dt}" }', "{ mark = true }"])
def test_a_need_that_is_rewritten_while_the_satisfier_runs_makes_it_stale(evidence):
    rewrite = "[ -e once ] || { sleep 0.05; touch once in; }"
    paths(f"{rewrite}; mkdir -p out; touch out/{FIRST}", evidence)
    where = feed([write(0)])
    assert satisfy(*where).exit_code == 1
    assert status("out", FIRST, *where) == "stale"
    if "path" in evidence:
        assert status("out", FIRST, "--config", "other.toml") == "stale"
    assert satisfy(*where).exit_code == 0


def test_files_of_a_failed_run_count_for_no_process():
    paths(f"mkdir -p out; touch out/{FIRST}; [ -e fixed ]")
    assert satisfy().exit_code == 1
    assert status("out", FIRST, "--config", "other.toml") == "not ready"
    Path("fixed").touch()
    assert satisfy("--config", "other.toml").exit_code == 0
    assert status("out", FIRST) == "ready"
