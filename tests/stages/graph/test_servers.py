"""Tables of an unnamed server join the only named one that fits, in any order."""

import json
from itertools import permutations

import pytest

from streamproc.config.rules import Naming
from streamproc.config.settings import Config
from streamproc.formats.sql.dialects import DIALECTS
from streamproc.model.datasets import Dataset
from streamproc.naming.servers import kind_of, unnamed_server
from streamproc.sinks.atlas.mappings import assets_of, built_in
from tests.support.commands import streamproc, write_lines
from tests.support.driver import Pipeline, fold, shuffled_pipeline
from tests.support.runtime_events import event

ONE, TWO, UNNAMED = "postgres://one:5432", "postgres://two:5432", "postgres://default"


def reads(namespace, name, *links):
    """A job of its own, which copies the table to `out`."""
    return json.loads(event(Dataset(namespace, name), "out", *links, job=f"{namespace} {name}"))


def sources(pipeline):
    return {"{namespace} {name}".format(**edge["source"]) for edge in pipeline.edges()}


def in_every_order(*tables):
    """The nodes of these tables, which must not depend on their order."""
    results = []
    for seed, order in enumerate(permutations(tables)):
        pipeline = shuffled_pipeline(seed)
        for table in order:
            pipeline.send(reads(*table.split(" ", 1)))
        assert fold(pipeline.changes) == pipeline.edges()
        results.append(sources(pipeline))
    assert all(each == results[0] for each in results)
    return results[0]


@pytest.mark.parametrize(
    ("dialect", "name", "node"),
    [
        ("postgresql", "shop.sales.t", f"{ONE} shop.sales.t"),
        ("postgres", "sales.t", f"{ONE} shop.sales.t"),
        ("postgres", "t", f"{ONE} shop.public.t"),
        ("postgres", "sales.t", f'{ONE} "a.b".sales.t'),
        ("redshift", "Shop.Sales.T", "redshift://c.eu:5439 shop.sales.t"),
        ("mysql", "shop.t", "mysql://db:3306 shop.t"),
        ("mysql", "t", "mysql://db:3306 shop.t"),
        ("snowflake", "shop.sales.t", "snowflake://org-acct SHOP.SALES.T"),
        ("bigquery", "proj.sales.T", "bigquery proj.sales.T"),
        ("databricks", "Main.sales.t", "databricks://adb-1.net main.sales.t"),
        ("databricks", "main.sales.t", "unitycatalog://uc main.sales.t"),
        ("spark", "sales.t", "hive://ms:9083 sales.t"),
        ("spark", "sales.t", "spark://thrift:10001 sales.t"),
        ("duckdb", "shop.main.T", "duckdb:///data/Shop.duckdb shop.main.t"),
        ("trino", "Lake.sales.t", "trino://t:8080 lake.sales.t"),
        ("tsql", "shop.dbo.t", "mssql://db:1433 shop.dbo.t"),
        ("ansi", "sales.t", f"{ONE} shop.sales.t"),
        ("ansi", "t", f"{ONE} shop.sales.t"),
        ("ansi", "sales.t", "snowflake://org-acct SHOP.SALES.T"),
        ("ansi", "sales.t", "bigquery proj.sales.t"),
        ("ansi", "sales.t", f"{UNNAMED} shop.sales.t"),
    ],
)
def test_a_table_is_one_node(dialect, name, node):
    assert in_every_order(f"{unnamed_server(dialect)} {name}", node) == {node}


def test_of_several_servers_each_database_joins_the_only_one_that_has_it():
    named = {f"{ONE} shop.s.a", f"{TWO} crm.s.a"}
    nodes = in_every_order(*named, f"{UNNAMED} shop.x.b", f"{UNNAMED} other.s.c")
    assert nodes == {*named, f"{ONE} shop.x.b", f"{UNNAMED} other.s.c"}


def test_generic_sql_follows_a_manifest_to_its_server():
    nodes = in_every_order(f"{ONE} shop.s.a", f"{UNNAMED} shop.x.b", "sql://default x.b")
    assert nodes == {f"{ONE} shop.s.a", f"{ONE} shop.x.b"}


APART = [
    (f"{UNNAMED} shop.s.t", f"{ONE} shop.s.t", f"{TWO} shop.s.u"),
    ("sql://default s.t", f"{ONE} shop.s.t", "mysql://db:3306 s.u"),
    ("sql://default t", f"{ONE} shop.s.t", f"{ONE} shop.x.u"),
    (f"{ONE} s.t", f"{ONE} shop.s.t", f"{ONE} crm.s.u"),
    (
        "awsathena://athena.eu-west-1.amazonaws.com awsdatacatalog.s.t",
        "arn:aws:glue:eu-west-1:1 table/s/t",
        "arn:aws:glue:us-east-1:1 table/s/t",
    ),
]


@pytest.mark.parametrize(
    "tables",
    [*APART, (f"{UNNAMED} shop.s.t", "mysql://db:3306 s.t"), ("sql://default x.t", f"{ONE} a.s.t")],
)
def test_nothing_is_guessed(tables):
    assert in_every_order(*tables) == set(tables)


@pytest.mark.parametrize("tables", APART)
def test_a_table_that_may_have_two_nodes_is_unknown_and_no_other(tmp_path, tables):
    written = (event("x", Dataset(*table.split()), job=table) for table in tables)
    state = ("--state", str(tmp_path / "state"))
    streamproc("run", str(write_lines(tmp_path / "events", *written)), *state)
    results = [streamproc("check", table.replace(" ", "/"), *state) for table in tables]
    assert [each.exit_code for each in results] == [3, 3, 0]
    assert all("may be the same table as" in each.stdout for each in results[:2])


def test_the_alias_that_status_offers_settles_it(tmp_path):
    written = (event("x", Dataset(*table.split()), job=table) for table in APART[0])
    state = ("--state", str(tmp_path / "state"))
    streamproc("run", str(write_lines(tmp_path / "events", *written)), *state)
    (hint,) = json.loads(streamproc("status", "--json", *state).stdout)["hints"]
    config = write_lines(tmp_path / "c.toml", b"[naming]", hint.partition("as in: ")[2].encode())
    assert "Hint" not in streamproc("run", *state, "--config", str(config)).stderr
    assert streamproc("check", "shop.s.t", *state).exit_code == 0


def test_an_alias_decides_the_server_and_short_names_are_still_completed():
    pipeline = Pipeline(Config(naming=Naming(aliases={UNNAMED: TWO})))
    pipeline.send(reads(ONE, "shop.s.a"), reads(TWO, "crm.s.a"))
    pipeline.send(reads(UNNAMED, "shop.x.b"), reads(UNNAMED, "s.a"))
    assert sources(pipeline) == {f"{ONE} shop.s.a", f"{TWO} crm.s.a", f"{TWO} shop.x.b"}


@pytest.mark.parametrize(
    ("namespace", "columns"),
    [
        ("snowflake://a", ["ID"]),
        ("redshift://a", ["id"]),
        ("duckdb://a.db", ["id"]),
        ("hive://a", ["id"]),
        (ONE, ["Id", "id"]),
    ],
)
def test_columns_have_one_case_where_the_server_folds_it(namespace, columns):
    pipeline = Pipeline()
    pipeline.send(reads(namespace, "a.b.c", "id>x", "Id>x"))
    (edge,) = pipeline.edges()
    assert [link["source"] for link in edge["columns"]] == columns


def test_no_catalog_name_has_the_unnamed_server_as_its_host():
    assets = assets_of(Dataset(UNNAMED, "shop.s.t"), built_in("purview"))
    assert [asset.qualified_name for asset in assets] == [f"{UNNAMED}/shop.s.t"]


def test_a_state_of_format_2_gets_its_names_folded_without_any_event(monkeypatch):
    pipeline = Pipeline()
    with monkeypatch.context() as as_in_format_2:
        as_in_format_2.setattr("streamproc.naming.servers._LOWER_CASE_TABLES", set())
        pipeline.send(reads("trino://t", "lake.s.Orders"))
    assert sources(pipeline) == {"trino://t:8080 lake.s.Orders"}
    store = pipeline.graph.store
    store.commit({key: None for key in store.rows if key.startswith((b"servers", b"scrub"))})
    pipeline.reconfigure(Config())
    pipeline.drain()
    assert sources(pipeline) == {"trino://t:8080 lake.s.orders"}


def test_every_dialect_has_a_server_that_can_be_joined():
    assert [name for name in DIALECTS if not kind_of(unnamed_server(name))] == []
