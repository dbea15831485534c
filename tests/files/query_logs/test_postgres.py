import csv
import gzip
import io
import json
from datetime import UTC, datetime

import pytest

from streamproc.config.settings import Limits
from streamproc.files import read_paths
from streamproc.files.query_logs import sessions, transactions
from streamproc.model.records import DeadLetter, Record
from tests.support.commands import streamproc
from tests.support.paths import FIXTURES, SHOP
from tests.support.query_logs import edges, jsonlog, one_session, records, tables

CSVLOG = FIXTURES / "query-logs" / "postgresql-15.csv.gz"
JSONLOG = FIXTURES / "query-logs" / "postgresql-15.json.gz"
"""One run of PostgreSQL 15.18 in Europe/Berlin wrote both, for psql and psycopg 3."""
EDGES = {"orders>totals", "orders>ids", "orders>kept", "totals>slow"}


@pytest.fixture
def log(tmp_path):
    def write(text):
        (tmp_path / "log").write_text(text)
        return tmp_path / "log"

    return write


def error(statement):
    return {"error_severity": "ERROR", "message": "no", "statement": statement}


def without_lines(found):
    return sorted(json.dumps(record | {"lines": None}) for record in found)


@pytest.mark.parametrize("path", [CSVLOG, JSONLOG])
def test_a_real_log_gives_edges_for_what_was_committed_and_uses_for_the_rest(path, tmp_path):
    state = str(tmp_path / "state")
    found = edges(path, "--state", state)
    assert {f"{a}>{b}".replace("store.sales.", "") for a, b in found} == EDGES
    links = found["store.sales.orders", "store.sales.ids"]["columns"]
    assert links == [{"source": "id", "target": "id", "kind": "direct"}]
    for column, code in {"buyer": 1, "note": 3, "coupon": 3, "spare": 0}.items():
        check = streamproc("check", "store.sales.orders", "--column", column, "--state", state)
        assert check.exit_code == code, check.output


def test_both_forms_give_the_same_records_and_together_count_once():
    assert without_lines(records(CSVLOG)) == without_lines(records(JSONLOG))
    assert without_lines(records(CSVLOG, JSONLOG)) == without_lines(records(JSONLOG))


def test_a_prepared_statement_counts_once_without_its_parameters():
    found = [record["sql"] for record in records(CSVLOG) if "$1" in record["sql"]]
    assert len(found) == len(set(found)) == 4
    assert not any("hunter2" in sql for sql in found)


def test_local_times_become_utc():
    (record,) = (each for each in records(CSVLOG) if "sales.slow select" in each["sql"])
    assert record["time"] == datetime(2026, 12, 31, 8, 30, 41, tzinfo=UTC).timestamp() * 1000 + 101


@pytest.mark.parametrize("columns", [23, 24, 26])
def test_csvlog_of_each_version(columns, log):
    text = io.StringIO()
    rows = csv.reader(io.StringIO(gzip.decompress(CSVLOG.read_bytes()).decode()))
    csv.writer(text).writerows(row[:columns] for row in rows)
    assert without_lines(records(log(text.getvalue()))) == without_lines(records(CSVLOG))


def test_a_session_is_followed_across_rotated_files_that_sort_newest_first(tmp_path):
    lines = gzip.decompress(JSONLOG.read_bytes()).splitlines(keepends=True)
    (tmp_path / "log.2.gz").write_bytes(gzip.compress(b"".join(lines[:12])))
    (tmp_path / "log.1").write_bytes(b"".join(lines[12:18]))
    (tmp_path / "log").write_bytes(b"".join(lines[18:]))
    assert tables(tmp_path) == EDGES


@pytest.mark.parametrize("path", [CSVLOG, JSONLOG])
def test_a_row_that_is_cut_off_spoils_no_other(path, log):
    lines = gzip.decompress(path.read_bytes()).decode().splitlines(keepends=True)
    lines[2] = lines[2][: lines[2].index("listening")] + "\n"
    items = list(read_paths([str(log("".join(lines)))], Limits()))
    assert [item.record.offset for item in items if isinstance(item, DeadLetter)] == [3]
    assert sum(isinstance(item, Record) for item in items) == len(records(path))


COPY = "insert into b (x) select x from a"
OTHER = "insert into d (x) select x from c"
ENDS = {"message": "disconnection: session time: 0:00:01.000"}


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        # With log_statement = mod, only the transaction's id shows what an error undid.
        ([(1, COPY), (1, OTHER), (1, error(OTHER))], set()),
        ([(1, COPY), (2, OTHER), (2, error(OTHER))], {"a>b"}),
        ([(1, COPY), (1, error("select 1 / 0"))], set()),
        ([(1, "begin"), (1, COPY), (1, "commit"), (1, error("commit"))], set()),
        ([(1, "begin"), (1, COPY), (1, OTHER), (1, error(OTHER)), (0, "commit")], set()),
        ([(1, "begin"), (1, COPY), (1, ENDS)], set()),
        ([(1, "begin"), (1, COPY)], {"a>b"}),
        ([(1, COPY), (2, "rollback")], {"a>b"}),
        ([(1, COPY), (0, {"error_severity": "FATAL", "message": "idle"})], {"a>b"}),
        ([(1, f"begin; {COPY}; rollback; {OTHER} where y = ';'")], {"c>d"}),
        (
            [
                *((1, "begin"), (1, COPY), (1, "savepoint s"), (1, OTHER), (1, error(OTHER))),
                *((1, "rollback to s"), (1, "commit")),
            ],
            {"a>b"},
        ),
        (
            [(1, {"message": "statement: execute p", "detail": f"prepare: prepare p as {COPY}"})],
            {"a>b"},
        ),
        ([(1, f"create procedure p() begin atomic {COPY}; {OTHER}; end"), (2, COPY)], {"a>b"}),
    ],
)
def test_only_what_took_effect_makes_edges(entries, expected, log):
    assert tables(log(jsonlog(*((1, *entry) for entry in entries)))) == expected


@pytest.mark.parametrize(
    ("before", "schema"),
    [
        ("set search_path = s", "s"),
        ("""SET SESSION search_path TO "$user", 's';""", "s"),
        ("select pg_catalog.set_config('search_path', 's', false)", "s"),
        ("begin; set local search_path to s; commit", "public"),
        ("begin; set search_path to s; rollback", "public"),
        ("set search_path to s; discard all", "public"),
    ],
)
def test_the_search_path_lasts_as_it_does_on_the_server(before, schema, log):
    assert set(edges(log(one_session(before, COPY)))) == {(f"db.{schema}.a", f"db.{schema}.b")}


def test_a_pooled_session_gives_small_scripts_that_follow_its_temporary_table(log):
    statements = ["create temp table t (x int)"]
    for number in range(30):
        statements += [
            "truncate t",
            f"insert into t select x from a{number % 3}",
            "select y from z",
        ]
        statements += [f"insert into b{number % 3} (x) select x from t"]
    path = log(one_session(*statements))
    assert max(len(record["lines"]) for record in records(path)) == 4
    assert tables(path) == {"a0>b0", "a1>b1", "a2>b2"}


@pytest.mark.parametrize(("new", "old"), [("b_new", "b_old"), ("b__dbt_tmp", "b__dbt_backup")])
def test_a_table_that_is_built_and_swapped_in_has_only_its_own_name(new, old, log):
    swap = [f"create table {new} as select x from a", "select y from z"]
    swap += [
        f"alter table b rename to {old}",
        f"alter table {new} rename to b",
        f"drop table {old}",
    ]
    assert tables(log(one_session(*swap))) == {"a>b"}


def test_a_temporary_table_that_was_rolled_back_lasts_as_long_as_its_transaction(log):
    undone = ["begin", "create temp table a as select x from c", COPY, "rollback"]
    path = log(jsonlog(*((1, 1, each) for each in undone), (1, 2, COPY)))
    assert [len(record["lines"]) for record in records(path)] == [1, 2, 1]
    assert tables(path) == {"a>b"}


def test_a_dump_that_never_commits_is_an_ordinary_read(log):
    path = log(jsonlog((1, 1, "begin"), (1, 1, "COPY a (x) TO stdout;"), (1, 1, ENDS)))
    assert [record.get("failed") for record in records(path)] == [None]


def test_a_snapshot_has_the_links_of_its_own_select():
    found = edges(SHOP / "querylog")
    assert not any(source == target for source, target in found)
    links = found["shop.analytics.stg_customers", "shop.snapshots.customers_snapshot"]["columns"]
    assert [(link["source"], link["target"]) for link in links] == [
        (name, name) for name in ("country", "customer_id", "email", "updated_at")
    ]


def test_a_dbt_test_that_stores_its_failures_is_a_reader(log):
    comment = '/* {"app": "dbt", "node_id": "test.shop.unique_a_x.1"} */ '
    statements = ["create table audit.t as (select x from a)", "select count(*) from audit.t"]
    path = log(one_session(*(comment + each for each in statements)))
    (record,) = records(path)
    assert (record["job"], record["sql"].strip()) == ("test.shop.unique_a_x.1", "(select x from a)")
    assert tables(path) == set()


def test_a_dead_letter_names_the_line_of_its_statement(log):
    comment = '/* {"app": "dbt", "node_id": "model.shop.b"} */\n'
    statements = [COPY, "begin", "insert into b\nselect\nx from (a", OTHER]
    result = streamproc("run", str(log(one_session(*(comment + each for each in statements)))))
    assert "line 3" in result.stderr


def test_what_is_held_is_bounded_and_still_reported(log, monkeypatch):
    monkeypatch.setattr(transactions, "_MAX_HELD_BYTES", 5_000)
    monkeypatch.setattr(sessions, "_MAX_HELD_BYTES", 5_000)
    entries = ((n, 1, f"create temp table t as select x from a{n}") for n in range(1, 101))
    path = log(jsonlog(*entries) + "broken\n")
    items = [i for i in read_paths([str(path)], Limits()) if isinstance(i, Record | DeadLetter)]
    assert len(items) == 101
    assert [type(item) for item in items].index(DeadLetter) > 80
