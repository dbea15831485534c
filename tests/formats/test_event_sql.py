"""The SQL in events: the shop's real dbt and Airflow, then other databases and unreadable text."""

import gzip
import json
import random

import pytest

from streamproc.config.settings import Limits
from streamproc.formats.parser import Parser
from streamproc.formats.sql import scripts
from tests.support.answers import finding, verdict
from tests.support.driver import Pipeline
from tests.support.parsing import HIVE, captured, encode
from tests.support.paths import SHOP

EXPECTED = json.loads((SHOP / "expected.json").read_text())
AFTER_THE_SHOP_MS = 1_799_000_000_000
POSTGRES = "postgres://db:5432"


def shop(*patterns):
    files = (file for each in patterns for file in sorted(SHOP.glob(f"{each}*")))
    return [
        json.loads(line) for f in files for line in gzip.decompress(f.read_bytes()).splitlines()
    ]


def graph_of(*events, rng=None):
    pipeline = Pipeline(rng=rng)
    pipeline.now_ms = AFTER_THE_SHOP_MS
    pipeline.send(*events)
    assert not pipeline.dead_letters
    return pipeline


def links(pipeline):
    return {
        (edge["source"]["name"], link["source"], edge["target"]["name"], link["target"])
        for edge in pipeline.edges()
        for link in edge["columns"]
    }


def jobs(pipeline):
    return {job["name"] for edge in pipeline.edges() for job in edge["jobs"]}


def event(sql, inputs, outputs, namespace=POSTGRES, engine="AIRFLOW", phase="COMPLETE", **facets):
    """`facets` are those of each output."""
    return {
        "eventType": phase,
        "eventTime": f"2026-12-27T00:00:0{int(phase != 'START')}Z",
        "run": {"runId": "1"},
        "job": {
            "namespace": "etl",
            "name": "load",
            "facets": {"jobType": {"integration": engine}, "sql": {"query": sql}},
        },
        "inputs": [{"namespace": namespace, "name": name} for name in inputs],
        "outputs": [{"namespace": namespace, "name": name, "facets": facets} for name in outputs],
    }


def copies(column, source, namespace=POSTGRES):
    field = {"namespace": namespace, "name": source, "field": column}
    return {"fields": {column: {"inputFields": [field]}}}


def columns(*names):
    return {"fields": [{"name": name, "type": "int"} for name in names]}


@pytest.mark.parametrize(
    ("files", "part"),
    [("events/01", "dbt"), ("events/02", "dbt"), ("events/alt", "dbt"), ("events/03", "airflow")],
)
def test_the_shops_events_give_its_lineage(files, part):
    pipeline = graph_of(*shop(files))
    assert pipeline.pairs() == set(map(tuple, EXPECTED[part]["table_edges"]))
    expected = {tuple(each.values())[:4] for each in EXPECTED[part]["column_links"]}
    if files in ("events/02", "events/alt"):  # the filter of an incremental run
        expected.add(("shop.analytics.stg_orders", "ordered_at", "shop.analytics.fct_orders", None))
    assert links(pipeline) == expected
    assert {verdict(pipeline, table, column) for table, column, _, _ in expected} == {"breaks"}
    unused = {
        "dbt": ("shop.analytics.stg_payments", "payment_id"),
        "airflow": ("shop.landing.web_orders", "user_agent"),
    }
    assert verdict(pipeline, *unused[part]) == "safe"


@pytest.mark.parametrize("files", ["events/0", "events/alt"])
def test_the_order_of_the_shops_events_does_not_matter(files):
    events = shop(files)
    in_order = graph_of(*events)
    rng = random.Random(1)
    rng.shuffle(events)
    shuffled = graph_of(*events, rng=rng)
    assert (shuffled.pairs(), links(shuffled)) == (in_order.pairs(), links(in_order))


def test_a_model_is_one_job_whichever_command_ran_it():
    pipeline = graph_of(*shop("events/alt", "events/01"))
    assert {name for name in jobs(pipeline) if "dim_" in name} == {"shop.dim_customers"}
    pipeline = graph_of(*shop("repro/run-vs-build"))
    assert pipeline.pairs() == {("shop.analytics.stg_customers", "shop.analytics.dim_customers")}


@pytest.mark.parametrize("files", ["events/01", "events/alt"])
def test_tests_and_exposures_are_readers(files):
    pipeline = graph_of(
        *(each for each in shop(files) if "dim_customers" not in each["job"]["name"])
    )
    tested = finding(
        pipeline, "shop.analytics.fct_orders", "customer_id" if "alt" in files else "order_id"
    )
    assert tested.verdict == "safe"  # a table's own tests go with it
    assert "test" in str(tested.tests)
    shown = finding(pipeline, "shop.analytics.revenue_by_category", "revenue")
    assert shown.verdict != "safe"
    assert "exposure.shop.weekly_revenue_dashboard" in str(shown)


def test_a_model_whose_queries_cannot_be_read_leaves_an_ephemeral_models_input_in_doubt():
    events = shop("events/alt")
    for each in events:
        if each["job"]["name"] == "model.shop.fct_orders.sql.1":
            each["job"]["facets"]["sql"]["query"] = each["job"]["facets"]["sql"]["query"][:480]
    pipeline = graph_of(*events)
    assert ("shop.analytics.stg_orders", "shop.analytics.fct_orders") in pipeline.pairs()
    assert verdict(pipeline, "shop.analytics.stg_payments", "method") == "unknown"


@pytest.mark.parametrize(
    ("namespace", "source", "target", "typed_source", "typed_target"),
    [
        (POSTGRES, "db.sales.Orders", "db.mart.t", 'Sales."Orders"', "T"),
        ("snowflake://org-acct", "DB.SALES.ORDERS", "DB.MART.T", "sales.orders", '"T"'),
        ("bigquery", "my-proj.sales.Orders", "my-proj.mart.t", "`my-proj.sales.Orders`", "mart.t"),
        ("redshift://c.eu-west-1:5439", "db.sales.orders", "db.mart.t", "ORDERS", '"mart"."t"'),
        ("databricks://host", "main.sales.orders", "main.mart.t", "`sales`.`Orders`", "t"),
        ("duckdb://shop.duckdb", "shop.main.orders", "shop.mart.t", "orders", '"shop".mart.t'),
        ("trino://host:8080", "lake.sales.orders", "lake.mart.t", "sales.ORDERS", "t"),
        ("mysql://host:3306", "sales.orders", "mart.t", "`orders`", "mart.t"),
        ("warehouse", "sales.orders", "mart.t", "db.sales.orders", "t"),
    ],
)
def test_names_in_the_sql_mean_the_events_own_datasets(
    namespace, source, target, typed_source, typed_target
):
    sql = f"INSERT INTO {typed_target} (a) SELECT x FROM {typed_source} WHERE y > 1"
    pipeline = graph_of(event(sql, [source], [target], namespace))
    assert pipeline.pairs() == {(source, target)}
    found = {(used.lower(), to and to.lower()) for _, used, _, to in links(pipeline)}
    assert found == {("x", "a"), ("y", None)}


def test_a_table_that_is_yet_to_be_made_is_not_taken_for_its_namesake():
    sql = "CREATE TABLE orders AS SELECT id FROM staging.orders"
    pipeline = graph_of(
        event(sql, ["db.staging.orders"], [], phase="START"),
        event(sql, ["db.staging.orders"], ["db.mart.orders"]),
    )
    assert links(pipeline) == {("db.staging.orders", "id", "db.mart.orders", "id")}


def test_a_cte_that_the_producer_took_for_a_table_is_no_dataset():
    sql = "INSERT INTO m.t (a) WITH source AS (SELECT a FROM s.x) SELECT a FROM source"
    lineage = copies("a", "db.public.source")
    pipeline = graph_of(
        event(sql, ["db.s.x", "db.public.source"], ["db.m.t"], columnLineage=lineage)
    )
    assert pipeline.pairs() == {("db.s.x", "db.m.t")}


def test_each_output_of_a_script_gets_only_its_own_inputs():
    sql = """CREATE TABLE st AS SELECT a FROM s.x; INSERT INTO m.t (a) SELECT a FROM st;
        DROP TABLE st; INSERT INTO m.log VALUES (1); TRUNCATE m.u; CREATE TABLE m.v (a int)"""
    outputs = ["db.public.st", "db.m.t", "db.m.log", "db.m.u", "db.m.v"]
    pipeline = graph_of(event(sql, ["db.s.x", "db.public.st"], outputs))
    assert pipeline.pairs() == {("db.s.x", "db.m.t")}


@pytest.mark.parametrize(
    ("dialect", "query"),
    [
        ("snowflake", "create or replace temporary view db.m.t__dbt_tmp as ({})"),
        ("duckdb", 'create temporary table "t__dbt_tmp20261227" as ({});'),
        ("postgres", "create table m.t__dbt_tmp (a int); insert into m.t__dbt_tmp (a) ({})"),
        ("bigquery", "create table db.m.t__dbt_tmp1 as ({}); drop table db.m.t__dbt_tmp1"),
        ("databricks", "create or replace table `db`.`m`.`t` using delta as {}"),
    ],
)
def test_a_models_query_is_found_however_its_adapter_builds_it(dialect, query):
    model = event("", ["db.s.x"], ["db.m.t"], f"{dialect}://host", "DBT")
    model["job"]["name"] = "model.shop.t"
    child = event(query.format("select a from db.s.x"), [], [], engine="DBT", phase="START")
    child["job"]["facets"]["jobType"]["jobType"] = "SQL"
    child["job"]["facets"]["sql"]["dialect"] = dialect
    child["run"] = {"runId": "2", "facets": {"parent": {"job": model["job"], "run": model["run"]}}}
    found = {tuple(map(str.lower, link)) for link in links(graph_of(model, child))}
    assert found == {("db.s.x", "a", "db.m.t", "a")}


def test_an_input_that_the_sql_does_not_name_keeps_its_edge():
    pipeline = graph_of(
        event("INSERT INTO m.t (a) SELECT a FROM s.x", ["db.s.x", "db.s.y"], ["db.m.t"])
    )
    assert pipeline.pairs() == {("db.s.x", "db.m.t"), ("db.s.y", "db.m.t")}


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO m.t (a) SELECT a FROM s.x WHERE (b >",
        "INSERT INTO m.t (a) SELECT a FROM s.x WHERE b = 'cut of",
        "INSERT INTO m.t (a) SELECT a FROM s.x WHERE {{ params.filter }}",
        "INSERT INTO m.t (a) SELECT a FROM s.x JOIN unlisted u USING (b)",
        "CALL load_everything()",
        "sql/load.sql",
    ],
)
def test_sql_that_is_not_read_leaves_the_events_lineage_in_doubt(sql):
    one = event(sql, ["db.s.x"], ["db.m.t"], columnLineage=copies("a", "db.s.x"))
    one["inputs"][0]["facets"] = {"schema": columns("a", "b")}
    pipeline = graph_of(one)
    assert links(pipeline) == {("db.s.x", "a", "db.m.t", "a")}
    assert verdict(pipeline, "db.s.x", "b") == "unknown"


def test_dbts_documented_columns_are_not_taken_for_a_whole_schema():
    one = event('select * from "db"."s"."x"', ["db.s.x"], ["db.m.t"], engine="DBT")
    schema = columns("a")
    one["inputs"][0]["facets"] = {"schema": schema}
    assert links(graph_of(one)) == {("db.s.x", "a", "db.m.t", "a")}
    schema["fields"][0]["description"] = ""
    assert links(graph_of(one)) == set()


def test_a_rerun_with_other_literals_is_not_parsed_and_has_equal_facts(monkeypatch):
    parser = Parser(HIVE, Limits())

    def facts(day):
        sql = f"INSERT INTO m.t (a) SELECT a FROM s.x WHERE day = '2026-12-{day}' AND n > {day}"
        (report,) = parser.parse(encode(event(sql, ["db.s.x"], ["db.m.t"]))).reports
        return report.facts

    first = facts(24)
    monkeypatch.delattr(scripts, "parsed_actions")
    assert first.statements
    assert facts(25).digest == first.digest


@pytest.mark.parametrize(("table", "added"), [("s.x", {"b"}), ("x", set()), ("s.view", set())])
def test_sparks_links_stay_and_gain_only_the_filters_of_the_same_table(table, added):
    sql = f"INSERT INTO m.t SELECT upper(other) FROM {table} WHERE b > 0"
    pipeline = graph_of(
        event(sql, ["s.x"], ["m.t"], HIVE, "SPARK", columnLineage=copies("a", "s.x", HIVE))
    )
    assert links(pipeline) == {("s.x", "a", "m.t", "a")} | {("s.x", c, "m.t", None) for c in added}


def test_hives_links_gain_the_columns_that_group_and_sort():
    records = map(json.loads, captured("hive.log.gz"))
    record = next(each for each in records if "GROUP BY c.country" in each["queryText"])
    whole_table = {(table, used) for table, used, _, to in links(graph_of(record)) if not to}
    assert {("shop.customers", "country"), ("shop.orders", "day")} <= whole_table
