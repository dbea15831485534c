"""What `upstream`, `downstream` and `edges` print."""

import json

import pytest

from streamproc.model.datasets import Dataset
from streamproc.state.rocks import Database
from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.runtime_events import event, load, named

HOSTILE = Dataset("kafka://k:9092", "[red]x\x1b[2J\ny")


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Asks while the state is held open for writing."""
    with Database(tmp_path_factory.mktemp("state")) as database:
        load(
            database,
            event("orders", "revenue", "amount>total", "status~"),
            event("revenue", "report"),
            event("orders", "report", "id>id"),
            event("report", "export"),
            event(Dataset("hive://a:9083", "db.twin"), Dataset("hive://b:9083", "db.twin")),
            event("clean", HOSTILE, job="job\x07"),
        )
        yield lambda *arguments: streamproc(*arguments, "--state", str(database.folder))


def shape(result):
    return result.stdout.replace(" shop://db", "").splitlines()


def test_edges_are_sorted_by_key_and_have_no_op(ask):
    edges = json_lines(ask("edges").stdout)
    keys = [(*edge["target"].values(), *edge["source"].values()) for edge in edges]
    assert len(keys) == 6 and keys == sorted(keys)
    assert set(edges[0]) == {"version", "source", "target", "columns", "jobs"}


def test_a_tree_unfolds_each_dataset_once(ask):
    lines = shape(ask("downstream", "orders"))
    assert lines == [
        "orders",
        "├─ report  orders-to-report",
        "│  └─ export  report-to-export",
        "└─ revenue  orders-to-revenue",
        "   └─ report  revenue-to-report  (continued elsewhere)",
        "",
        "3 datasets downstream.",
    ]


def test_a_column_tree_shows_filters_and_where_it_ends(ask):
    assert shape(ask("downstream", "orders", "--column", "status"))[:3] == [
        "status of orders",
        "└─ every column of revenue  (indirect)  orders-to-revenue",
        "   └─ report  (column lineage ends)  revenue-to-report",
    ]


def test_json_is_one_object(ask):
    answer = json.loads(ask("upstream", "export", "--depth", "1", "--json").stdout)
    assert answer["nodes"] == [{**named("report"), "depth": 1}]
    assert [(e["source"], e["target"]) for e in answer["edges"]] == [
        (named("report"), named("export"))
    ]
    assert (answer["deeper"], answer["truncated"]) == (True, False)


def test_the_configured_limit_truncates(ask, tmp_path):
    config = write_lines(str(tmp_path / "c.toml"), b"[limits]", b"traversal_nodes = 1")
    assert "Truncated" in ask("downstream", "orders", "--config", config).stdout


@pytest.mark.parametrize(
    ("arguments", "exit_code", "advice"),
    [
        (["revenu"], 1, "Did you mean:\n  revenue\n"),
        (["qqq"], 1, "edges --state"),
        (["db.twin"], 2, "db.twin --namespace hive://b:9083"),
        (["revenue", "--column", "totl"], 1, "Did you mean:\n  total"),
        (["revenue", "--column", "qqq"], 1, "These are named:\n  total"),
        (["revenue", "--column", ""], 2, "empty"),
        (["caf\udce9"], 2, "UTF-8"),
    ],
)
def test_a_wrong_name_gets_advice(ask, arguments, exit_code, advice):
    result = ask("upstream", *arguments)
    assert (result.exit_code, result.stdout) == (exit_code, "")
    assert advice in result.stderr


def test_names_from_events_stay_text(ask):
    line = ask("downstream", "clean").stdout.splitlines()[1]
    assert line == r"└─ [red]x\x1b[2J\ny kafka://k:9092  job\x07"
    assert ask("upstream", "[red]x").stderr.replace("\n", "").isprintable()
