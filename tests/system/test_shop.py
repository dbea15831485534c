"""A real pipeline has one graph, from its events, its dbt artifacts, its query log or all three."""

import gzip
import json
from itertools import permutations

import pytest

from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.paths import SHOP

EXPECTED = json.loads((SHOP / "expected.json").read_text())
LOG = SHOP / "querylog" / "postgres-jsonlog.json.gz"
EVENTS = sorted((SHOP / "events").glob("0*"))
EXPORT = ("shop.finance.daily_sales", "/exports/daily_sales.csv")
"""Only Airflow knows of it, as no SQL makes it."""
FIRST_VERSION_ENDS = "2026-12-27 13:03"


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The paths of each source, for the pipeline's first version."""
    lines = gzip.decompress(LOG.read_bytes()).splitlines()
    first = (line for line in lines if json.loads(line)["timestamp"] < FIRST_VERSION_ENDS)
    log = write_lines(tmp_path_factory.mktemp("log") / "postgresql.json", *first)
    return {"events": EVENTS[:3], "artifacts": [SHOP / "dbt-artifacts"], "log": [log]}


def edges_after(state, *runs):
    for paths in runs:
        result = streamproc("run", *map(str, paths), "--state", str(state))
        assert result.exit_code == 0, result.stderr
    edges = json_lines(streamproc("edges", "--state", str(state)).stdout)
    return [edge | {"version": None} for edge in edges]  # versions depend on the order


def pairs(edges):
    return {(edge["source"]["name"], edge["target"]["name"]) for edge in edges}


def link(source, source_column, target, target_column, kind):
    """The expected links do not say which column an indirect one bears on."""
    return source, source_column, target, target_column if kind == "direct" else None


def links(edges):
    return {
        link(edge["source"]["name"], n["source"], edge["target"]["name"], n["target"], n["kind"])
        for edge in edges
        for n in edge["columns"]
    }


def servers(edges):
    return {edge[end]["namespace"] for edge in edges for end in ("source", "target")} - {"file"}


def assert_right(state, edges, tools, unseen=()):
    expected_pairs = {tuple(pair) for tool in tools for pair in EXPECTED[tool]["table_edges"]}
    assert pairs(edges) == expected_pairs - {*unseen}
    expected = {link(**each) for tool in tools for each in EXPECTED[tool]["column_links"]}
    assert {each for each in links(edges) - expected if each[3]} == set()
    assert expected - links(edges) == set()
    used = sorted({f"{table}.{column}" for table, column, _, _ in expected})
    listed = write_lines(state.parent / "used.txt", *map(str.encode, used))
    result = streamproc("check", "--from-file", str(listed), "--json", "--state", str(state))
    verdicts = [each["verdict"] for each in json.loads(result.stdout)["findings"]]
    assert dict(zip(used, verdicts, strict=True)) == dict.fromkeys(used, "breaks")


@pytest.mark.parametrize(
    ("source", "server", "tools", "unseen"),
    [
        ("events", EXPECTED["namespace"], ["dbt", "airflow"], []),
        ("artifacts", "postgres://default", ["dbt"], []),
        ("log", "postgres://default", ["dbt", "airflow"], [EXPORT]),
    ],
)
def test_each_source_alone(tmp_path, sources, source, server, tools, unseen):
    edges = edges_after(tmp_path / "state", sources[source])
    assert servers(edges) == {server}
    assert_right(tmp_path / "state", edges, tools, unseen)


@pytest.fixture(scope="module")
def from_all(tmp_path_factory, sources):
    state = tmp_path_factory.mktemp("all") / "state"
    return state, edges_after(state, [path for paths in sources.values() for path in paths])


def test_all_three_together(from_all):
    state, edges = from_all
    assert servers(edges) == {EXPECTED["namespace"]}
    assert_right(state, edges, ["dbt", "airflow"])


@pytest.mark.parametrize("order", [*permutations(["events", "artifacts", "log"])], ids="-".join)
def test_neither_order_nor_separate_runs_matter(tmp_path, sources, from_all, order):
    runs = [sources[source] for source in order]
    assert edges_after(tmp_path / "separate", *runs) == from_all[1]
    assert edges_after(tmp_path / "one", [path for run in runs for path in run]) == from_all[1]


@pytest.mark.parametrize(
    "runs",
    [[EVENTS], [[LOG]], [[LOG], EVENTS, [SHOP / "dbt-artifacts"]]],
    ids=["events", "log", "all, with the first version's artifacts last"],
)
def test_later_versions_replace_the_first(tmp_path, runs):
    edges = edges_after(tmp_path / "state", *runs)
    first = {tuple(pair) for tool in ("dbt", "airflow") for pair in EXPECTED[tool]["table_edges"]}
    lasting = {pair for pair in first if ".tmp_" not in "".join(pair)} - {EXPORT}
    lasting.remove(("shop.analytics.fct_orders", "shop.analytics.dim_customers"))
    assert {pair for pair in pairs(edges) if ".tmp_" not in "".join(pair)} - {EXPORT} == lasting
    into = {each[1::2] for each in links(edges) if each[2] == "shop.analytics.dim_customers"}
    copied = {(name, name) for name in ("customer_id", "customer_name", "country")}
    assert into == {*copied, ("email", "email_hash")}


def test_a_file_of_sql_read_with_no_options_joins_the_events(tmp_path, sources):
    query = b"create view reports.top as select * from analytics.revenue_by_category"
    edges = edges_after(
        tmp_path / "state", [write_lines(tmp_path / "top.sql", query)], sources["events"]
    )
    assert servers(edges) == {EXPECTED["namespace"]}
    into = {each[3] for each in links(edges) if each[2] == "shop.reports.top"}
    assert into == {"category", "day", "revenue"}
