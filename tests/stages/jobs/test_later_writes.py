"""Which earlier writes to a table still count after a later one."""

import random

import pytest

from streamproc.model.claims import Target, in_part
from streamproc.model.datasets import Dataset
from streamproc.queries.graph.trace import Node
from streamproc.queries.graph.traversal import traverse
from streamproc.queries.graph.view import GraphView
from streamproc.state.keys import slot_key, target_in, text_key
from tests.support.driver import DAY_MS, HOUR_MS, Pipeline, shuffled_pipeline
from tests.support.events import METASTORE, START_S, dataset, hive_record, run_event


def write(source, at, *, to="t", change=None, job="etl", engine="spark", sql=None, **run):
    """`run` may have a `parent`, a `dag`, a `session`, a `notebook`, a `job_id` and a `state`."""
    event = run_event(
        [f"db.{source}"] if source else [],
        [dataset(f"db.{to}", lifecycle=change)],
        job=job,
        run=f"run{at}",
        at=at,
        state=run.get("state", "COMPLETE"),
    )
    event["job"]["facets"]["jobType"]["integration"] = engine
    if sql:
        event["job"]["facets"]["sql"] = {"query": sql}
    facets = event["run"]["facets"] = {}
    if "parent" in run:
        facets["parent"] = {"run": {"runId": run["parent"]}, "job": {"namespace": "a", "name": "b"}}
    if "dag" in run:
        root = {"run": {"runId": f"dag{at}"}, "job": {"namespace": "a", "name": run["dag"]}}
        facets["parent"] = {**root, "root": root}
        if run.get("has_root", True):
            facets["parent"]["job"] = {"namespace": "a", "name": job}
        else:
            del facets["parent"]["root"]
    if "session" in run:
        facets["hive_session"] = {"sessionId": run["session"]}
    if "notebook" in run or "job_id" in run:
        properties = {
            "spark.databricks.notebook.path": run.get("notebook"),
            "spark.databricks.job.id": run.get("job_id"),
        }
        facets["environment-properties"] = {"environment-properties": properties}
    return event


def trino(source, at, sql):
    job = f"20260302_020100_{abs(at):05}_k3x9a"
    event = write(source, at, job=job, engine="trino", sql=f"{sql} SELECT * FROM db.{source}")
    for each in (*event["inputs"], *event["outputs"]):
        each["namespace"] = "trino://sql:8080"
    return event


def trino_drop(at):
    event = trino(None, at, "")
    event["job"]["facets"]["sql"] = {"query": "DROP TABLE db.t"}
    return event | {"outputs": []}


def replaces(source, at):
    return trino(source, at, "CREATE OR REPLACE TABLE db.t AS")


def hive_overwrite(source, at, *, is_empty=False):
    links = [] if is_empty else [(f"db.{source}.x", "db.t.x")]
    return hive_record(f"INSERT OVERWRITE TABLE db.t SELECT x FROM db.{source}", links, at=at)


def sources(pipeline):
    return "".join(sorted(source[3:] for source, target in pipeline.pairs() if target == "db.t"))


def checkout(commit):
    return f"/Repos/.internal/1f_commits/{commit * 40}/load"


AFTER_A_PAUSE = [(-7 * 3600, "a"), (1, "b"), (2, "c")]

HISTORIES = {
    "one parent run": ("ab", [write("a", 1, parent="p"), write("b", 2, parent="p")]),
    "two parent runs": ("b", [write("a", 1, parent="p"), write("b", 2, parent="q")]),
    "the last write is left out": (
        "a",
        [write("a", 1, parent="p"), write("b", 2, parent="p"), write("a", 3, parent="q")],
    ),
    "parent runs overlap": (
        "ab",
        [write(s, at, parent=p) for at, (s, p) in enumerate(["ap", "aq", "bq", "cq", "bp"])],
    ),
    "one write fails": (
        "a",
        [
            write("a", 1, parent="p"),
            *(write("b", 2, parent="p", state=s) for s in ("COMPLETE", "FAIL")),
        ],
    ),
    "a replacement within a parent run": (
        "bc",
        [
            write(s, at, parent="p", engine="x", change="OVERWRITE" if s == "b" else None)
            for at, s in enumerate("abc")
        ],
    ),
    "overwrites of partitions that are not named": (
        "ab",
        [write(s, at, parent="p", change="OVERWRITE") for at, s in enumerate("ab")],
    ),
    "an overwrite after a long pause": (
        "bc",
        [write(s, at, parent="p", change="OVERWRITE") for at, s in AFTER_A_PAUSE],
    ),
    "appends after a long pause": ("abc", [write(s, at, parent="p") for at, s in AFTER_A_PAUSE]),
    "a notebook runs again on its cluster": (
        "bc",
        [write(s, at, parent="p", notebook="/x") for at, s in AFTER_A_PAUSE],
    ),
    "Hive sessions": (
        "bc",
        [write(s, at, engine="hive", session=p) for at, (s, p) in enumerate(["ap", "bq", "cq"])],
    ),
    "a Hive session overwrites after a long pause": (
        "bc",
        [
            write(s, at, engine="hive", session="p", sql=f"INSERT OVERWRITE TABLE db.t FROM db.{s}")
            for at, s in AFTER_A_PAUSE
        ],
    ),
    "overwrites of partitions": (
        "ab",
        [
            write(
                s,
                at,
                parent="p",
                change="OVERWRITE",
                sql=f"INSERT OVERWRITE TABLE db.t PARTITION (r='{s}') SELECT x FROM db.{s}",
            )
            for at, s in enumerate("ab")
        ],
    ),
    "mapped tasks with SQL": (
        "ab",
        [
            write(s, at, parent="p", engine="airflow", sql=f"INSERT INTO db.t SELECT x FROM db.{s}")
            for at, s in enumerate("ab")
        ],
    ),
    "a task defines its table again": (
        "b",
        [
            write(
                s,
                at,
                parent="p",
                engine="airflow",
                sql=f"CREATE TABLE db.t AS SELECT x FROM db.{s}",
            )
            for at, s in enumerate("ab")
        ],
    ),
    "notebooks": (
        "bc",
        [write("a", 1, notebook="/x"), write("b", 2, notebook="/y"), write("c", 3, notebook="/x")],
    ),
    "Databricks jobs": (
        "bc",
        [write("a", 1, job_id="1"), write("b", 2, job_id="2"), write("c", 3, job_id="1")],
    ),
    "a notebook from Git": (
        "b",
        [
            write("a", 1, notebook=checkout("a"), job_id="1"),
            write("b", 2, notebook=checkout("b"), job_id="2"),
        ],
    ),
    "DAGs start applications of one name": (
        "bc",
        [write(s, at, dag=dag) for at, (s, dag) in enumerate(["ax", "by", "cx"])],
    ),
    "tasks are the parents, with no root": (
        "bc",
        [write(s, at, dag=d, has_root=False) for at, (s, d) in enumerate(["ax", "by", "cx"])],
    ),
    "a DAG's run follows one that names no DAG": ("b", [write("a", 1), write("b", 2, dag="x")]),
    "an application is its own root": (
        "b",
        [write("a", 1, job="my_app.t", dag="MyApp", has_root=False), write("b", 2, job="my_app.t")],
    ),
    "DAGs trigger one Airflow task": (
        "b",
        [write(s, at, engine="airflow", dag=s) for at, s in enumerate("ab")],
    ),
    "Hive creates a table twice, and reports no drop": (
        "ab",
        [
            write(s, at, engine="hive", session=s, sql=f"CREATE TABLE db.t AS SELECT x FROM db.{s}")
            for at, s in enumerate("ab")
        ],
    ),
    "Trino stages and drops": (
        "ab",
        [
            trino("a", 1, "CREATE TABLE db.t AS"),
            trino_drop(2),
            trino("b", 3, "CREATE TABLE db.t AS"),
        ],
    ),
    "Trino drops yesterday's table to create it again": (
        "b",
        [
            trino("a", -86_400, "CREATE TABLE db.t AS"),
            trino_drop(2),
            trino("b", 3, "CREATE TABLE db.t AS"),
        ],
    ),
    "Trino replaces": (
        "bc",
        [
            trino("a", 1, "CREATE TABLE db.t AS"),
            trino("b", 2, "/* x */ create or replace table db.t as"),
            trino("c", 3, "INSERT INTO db.t"),
        ],
    ),
    "Trino replaces what it inserted": ("b", [trino("a", 1, "INSERT INTO db.t"), replaces("b", 2)]),
    "an insert runs again after the replacement": (
        "ab",
        [
            trino("a", 1, "INSERT INTO db.t"),
            replaces("b", 2),
            trino("a", 3, "INSERT INTO db.t"),
            replaces("b", 4),
        ],
    ),
    "an insert has stopped for over 35 days": (
        "b",
        [
            replaces("b", -40 * 86_400),
            trino("a", -36 * 86_400, "INSERT INTO db.t"),
            replaces("b", 1),
        ],
    ),
    "a monthly insert": (
        "ab",
        [
            replaces("b", -40 * 86_400),
            trino("a", -31 * 86_400, "INSERT INTO db.t"),
            replaces("b", 1),
        ],
    ),
    "Trino inserts into a staging table": (
        "ab",
        [trino("a", 1, "INSERT INTO db.t"), trino_drop(2), replaces("b", 3)],
    ),
    "Hive reports an overwrite after an empty one": (
        "b",
        [hive_overwrite("a", 1, is_empty=True), hive_overwrite("b", 2)],
    ),
    "an empty Hive write may name a view": (
        "ab",
        [hive_overwrite("a", 1), hive_overwrite("b", 2, is_empty=True)],
    ),
    "Trino inserts": ("ab", [trino("a", 1, "INSERT INTO db.t"), trino("b", 2, "INSERT INTO db.t")]),
    "Trino may create nothing": (
        "ab",
        [
            trino("a", 1, "CREATE TABLE db.t AS"),
            trino("b", 2, "CREATE TABLE IF NOT EXISTS db.t AS"),
        ],
    ),
    "jobs replace in turn": (
        "b",
        [write(s, at, job=s, engine="bigquery", change="OVERWRITE") for at, s in enumerate("ab")],
    ),
    "a replacement becomes an append": (
        "ab",
        [
            write("a", 1, job="a", engine="x", change="OVERWRITE"),
            write("b", 2, job="b", engine="x", change="OVERWRITE"),
            write("b", 3, job="b", engine="x"),
        ],
    ),
    "a replacement reads its target": (
        "at",
        [write(s, at, job=s, engine="x", change="OVERWRITE") for at, s in enumerate("at")],
    ),
    "Spark may overwrite partitions": (
        "ab",
        [write(s, at, job=s, change="OVERWRITE") for at, s in enumerate("ab")],
    ),
    "Spark replaces": (
        "b",
        [
            write(s, at, job=f"{s}.atomic_replace_table_as_select.t", change="OVERWRITE")
            for at, s in enumerate("ab")
        ],
    ),
    "staging tables are replaced and dropped": (
        "ab",
        [
            write("a", 1, job="a.replace_table", change="OVERWRITE", parent="p"),
            write(None, 2, job="a.drop", change="DROP", parent="p"),
            write("b", 3, job="b.replace_table", change="OVERWRITE", parent="q"),
        ],
    ),
}


@pytest.mark.parametrize("name", HISTORIES)
def test_the_writes_that_count_are_the_same_in_any_order_and_once_runs_are_forgotten(name):
    expected, events = HISTORIES[name]
    for seed in range(4):
        pipeline = shuffled_pipeline(seed)
        for event in random.Random(seed).sample(events, len(events)) if seed else events:
            pipeline.send(event)
        assert sources(pipeline) == expected
        assert pipeline.send(*events) == []
        assert pipeline.advance(8 * DAY_MS) == []


def test_a_parent_run_under_way_removes_nothing_until_it_has_been_quiet():
    pipeline = Pipeline()

    def run(parent, regions):
        now = pipeline.now_ms // 1000 - START_S
        events = (write(s, now + at, parent=parent) for at, s in enumerate(regions))
        return [change for event in events for change in pipeline.send(event)]

    run("first", "abc")
    for day in range(12):
        assert pipeline.advance(DAY_MS) + run(f"day{day}", "abc") == []
    assert pipeline.advance(20 * DAY_MS) + run("last", "ab") == []
    assert pipeline.advance(5 * HOUR_MS) == []
    (change,) = pipeline.advance(2 * HOUR_MS)
    assert (change["op"], change["source"]["name"]) == ("remove", "db.c")
    assert pipeline.jobs[0].store.tables()["claim"] == 3


def test_a_daily_replacement_and_append_with_new_query_ids_change_and_store_nothing_new():
    pipeline = Pipeline()
    for day in range(10):
        changes = pipeline.send(trino("a", 2 * day, "CREATE OR REPLACE TABLE db.t AS"))
        changes += pipeline.send(trino("b", 2 * day + 1, "INSERT INTO db.t"))
        assert len(changes) == (0 if day else 2)
    assert pipeline.jobs[0].store.tables()["slot"] == 2


def sql_record(at, query):
    return {"sql": query, "dialect": "hive", "namespace": METASTORE, "time": START_S + at}


@pytest.mark.parametrize("as_sql", [False, True])
def test_pipelines_that_stage_in_one_table_each_day_keep_their_edges_and_stop_growing(as_sql):
    pipeline, slots = Pipeline(), []
    for day in range(38):
        changes = []
        for hour, source in ((0, "a"), (1, "b"), (13, "c")):
            at = (day - 40) * 86_400 + hour * 3600
            create = trino(source, at, "CREATE TABLE db.t AS")
            for number, event in enumerate((create, trino_drop(at + 1))):
                query = event["job"]["facets"]["sql"]["query"]
                changes += pipeline.send(sql_record(at + number, query) if as_sql else event)
        assert (sources(pipeline), len(changes)) == ("abc", 0 if day else 3)
        slots.append(pipeline.jobs[0].store.tables()["slot"])
    assert slots[-1] == slots[-2]


@pytest.mark.parametrize("second", ["CREATE TABLE db.t AS", "INSERT OVERWRITE TABLE db.t"])
def test_a_table_that_sql_replaces_and_does_not_drop_loses_its_source(second):
    pipeline = Pipeline()
    pipeline.send(sql_record(1, "CREATE TABLE db.t AS SELECT x FROM db.a"))
    pipeline.send(sql_record(2, f"{second} SELECT x FROM db.b"))
    assert sources(pipeline) == "b"


def test_a_slots_key_gives_back_its_target():
    claimant, target = text_key("job", "a", "b"), Target(Dataset("n", "l"))
    for each in (target, Target(target.dataset, is_note=True), in_part(target, "notebook")):
        assert target_in(slot_key(claimant, each), claimant) == each


def staging(source, target, at, *, change="CREATE", drops=True):
    yield write(source, at, job=f"{source}.fill", change=change)
    yield write("t", at + 1, to=target, job=f"{source}.read")
    if drops:
        yield write(None, at + 2, job=f"{source}.drop", change="DROP")


def reached(events, root, direction="downstream"):
    pipeline = Pipeline()
    pipeline.send(*events)
    graph = GraphView(pipeline.graph.store)
    trace = traverse(graph, Node(Dataset(METASTORE, f"db.{root}")), direction, 100)
    return "".join(sorted(node.dataset.name[3:] for node in trace.depths))


@pytest.mark.parametrize("how", [{}, {"drops": False}, {"change": None}])
def test_a_trace_keeps_apart_the_tables_that_had_one_name(how):
    events = [*staging("a", "x", 0, **how), *staging("b", "y", 10, **how)]
    assert (reached(events, "a"), reached(events, "b")) == ("atx", "bty")
    assert (reached(events, "y", "upstream"), reached(events, "t")) == ("bty", "txy")
    assert reached([*events, write("a", 20, to="b")], "a") == "abtxy"


def test_a_trace_goes_on_where_a_name_may_be_of_one_table():
    events = [*staging("a", "x", 0, change=None, drops=False), *staging("b", "y", 10, drops=False)]
    assert reached(events, "a") == "atxy"  # the first job may append again before `y` is next read

    day = [
        write("a", 0, job="a", change="CREATE"),
        write("t", 1, to="x", job="x"),
        write("b", 2, job="b"),
        write("t", 3, to="y", job="y"),
        write(None, 4, job="drop", change="DROP"),
    ]
    under_way = [write("a", 10, job="a", change="CREATE"), write("t", 11, to="x", job="x")]
    assert reached(day + under_way, "a") == "atxy"
