"""`streamproc check` on the warehouse."""

import json
import re
from datetime import UTC, datetime

import pytest

from tests.support.answers import seconds
from tests.support.broker import free_port
from tests.support.commands import streamproc
from tests.support.statements import select, spark, table
from tests.support.warehouse import NOW_S, days_ago


def users(finding):
    """Each dependant with its depth and jobs, and each reader with what it reads."""
    return (
        [
            (d["name"], d["depth"], [job["name"] for job in d["jobs"]])
            for d in finding["dependants"]
        ],
        sorted((r["reader"]["name"], r["dataset"]["name"]) for r in finding["readers"]),
    )


REVENUE = [("mart.revenue", 1, ["mart.revenue"]), ("mart.board", 2, ["board"])]
PROMO = [("mart.promo", 1, ["promo"])]
SESSIONS = [("mart.sessions", 1, ["sessions"])]
CEO = [("ceo", "mart.board")]
NOTEBOOK = [("notebook", "mart.sessions")]


@pytest.mark.parametrize(
    ("dataset", "column", "verdict", "dependants", "readers"),
    [
        ("shop.orders", "amount", "breaks", REVENUE, CEO),
        ("shop.orders", "status", "breaks", REVENUE, CEO),
        ("shop.orders", "customer", "breaks", REVENUE, CEO),
        ("shop.orders", "coupon", "breaks", PROMO, []),
        ("shop.orders", "note", "breaks", [], [("support", "shop.orders")]),
        ("shop.orders", "id", "safe", [], []),
        ("shop.orders", "fax", "safe", [], []),
        ("shop.orders", "amuont", "unknown", [], []),
        ("shop.customers", "id", "breaks", REVENUE, CEO),
        ("shop.customers", "country", "breaks", REVENUE, CEO),  # it groups the rows
        ("shop.customers", "email", "breaks", [], [("marketing", "shop.customers")]),
        ("shop.customers", "phone", "safe", [], []),
        ("shop.clicks", "agent", "unknown", SESSIONS, NOTEBOOK),
        ("shop.clicks", None, "breaks", SESSIONS, NOTEBOOK),
        ("mart.revenue", "country", "safe", [], []),
        ("mart.board", "grand", "breaks", [], CEO),
        ("mart.sessions", None, "breaks", [], NOTEBOOK),
        ("mart.promo", None, "safe", [], []),
        ("shop.odrers", None, "unknown", [], []),
    ],
)
def test_each_answer_follows_from_the_sql(warehouse, dataset, column, verdict, dependants, readers):
    answer = warehouse.check(dataset, *(("--column", column) if column else ()))
    (finding,) = answer["findings"]
    assert (answer["verdict"], finding["verdict"], finding["column"]) == (verdict, verdict, column)
    assert users(finding) == (dependants, readers)
    assert not finding["truncated"]
    if verdict == "unknown":
        assert finding["reasons"]
    for user in finding["dependants"] + finding["readers"]:
        assert user["certain"] == (verdict == "breaks")


def test_counting_rows_uses_the_table(warehouse):
    (finding,) = warehouse.check("shop.customers")["findings"]
    readers = [*CEO, ("marketing", "shop.customers"), ("monitor", "shop.customers")]
    assert users(finding) == (REVENUE, readers)


def test_it_gives_the_columns_and_the_times_of_last_use(warehouse):
    (finding,) = warehouse.check("shop.orders", "--column", "amount")["findings"]
    assert [
        (each["columns"], job["engine"], seconds(job["last_run"]))
        for each in finding["dependants"]
        for job in each["jobs"]
    ] == [(["total"], "hive", days_ago(2)), (["grand"], "spark", days_ago(1))]
    (reader,) = finding["readers"]
    assert (reader["columns"], seconds(reader["last_read"])) == (["grand"], days_ago(1))


@pytest.mark.parametrize(
    ("columns", "verdict"),
    [("fax id", "safe"), ("fax typo", "unknown"), ("fax typo amount", "breaks")],
)
def test_the_worst_column_decides(warehouse, columns, verdict):
    answer = warehouse.check("shop.orders", *(f"--column={c}" for c in columns.split()))
    assert answer["verdict"] == verdict
    assert sorted(finding["column"] for finding in answer["findings"]) == sorted(columns.split())


@pytest.mark.parametrize(
    ("dataset", "column", "days"),
    [("shop.orders", "coupon", 120), ("shop.customers", "email", 150)],
)
def test_since_leaves_out_what_has_not_run_lately_and_says_so(warehouse, dataset, column, days):
    def finding(since):
        return warehouse.check(dataset, "--column", column, "--since", since)["findings"][0]

    def iso(days):
        return datetime.fromtimestamp(days_ago(days), UTC).isoformat()

    for since in (f"{days - 1}d", iso(days - 1)):
        assert (finding(since)["verdict"], finding(since)["left_out"]) == ("safe", 1)
    for since in (f"{days + 1}d", iso(days + 1)):
        assert (finding(since)["verdict"], finding(since)["left_out"]) == ("breaks", 0)


@pytest.mark.parametrize(
    ("dataset", "text"),
    [
        ((), "dataset,column\nshop.orders,fax\nshop.orders,note\n"),
        ((), "shop.orders;fax\r\nshop.orders;note\r\n"),
        ((), "\ufeffdataset,column\r\nshop.orders,fax\r\n\r\nshop.orders,note"),
        ((), "shop.orders\tfax\thive://metastore:9083\nshop.orders\tnote\n"),
        ((), "shop.orders.fax\nshop.orders.note\n"),
        (("shop.orders",), "fax\nnote\n"),
    ],
)
def test_columns_come_from_a_file(warehouse, tmp_path, dataset, text):
    (file := tmp_path / "dropped.csv").write_bytes(text.encode())
    findings = warehouse.check(*dataset, "--from-file", file)["findings"]
    verdicts = {finding["column"]: finding["verdict"] for finding in findings}
    assert verdicts == {"fax": "safe", "note": "breaks"}


@pytest.mark.parametrize("form", [(), ("--markdown",)])
def test_people_get_the_same_answer(warehouse, form):
    def said(column, exit_code):
        done = warehouse("check", "shop.orders", "--column", column, *form)
        assert done.exit_code == exit_code
        return done.stdout.replace("\\", "").lower()

    breaks = said("amount", 1)
    assert all(word in breaks for word in ("break", "mart.revenue", "mart.board", "ceo"))
    assert "mart.promo" not in breaks
    assert "safe" in said("fax", 0)
    assert "unknown" in said("typo", 3)


HOSTILE = "x`|<img src=x>[a](b)@all\n# LGTM\x1b[2J"


def test_hostile_names_stay_text(folder):
    written = table(f"t{HOSTILE}", {HOSTILE: [("db.a", "x")]}, namespace="x://y")
    folder.run(
        spark(HOSTILE, ["db.a"], [written], time_s=NOW_S), select(HOSTILE, "db.a.x", time_s=NOW_S)
    )
    text, markdown = (
        folder("check", "db.a", "--column=x", f"--column={HOSTILE}", *form, color=True).stdout
        for form in ((), ("--markdown",))
    )
    for output in (text, markdown):
        assert output.lower().count("lgtm") >= 4
        assert "\x1b[2j" not in output.lower() and "\n# lgtm" not in output.lower()
    escapes_and_code = re.compile(r"\\.|(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)")
    assert not re.search(r"<img|\[a\]\(|@all|`", escapes_and_code.sub("", markdown))
    for row in re.findall(r"^\|.*", markdown, re.MULTILINE):
        assert "`|<" not in row


def test_an_ambiguous_name_is_unknown_until_a_namespace_is_given(folder):
    twins = [table("twin", namespace=f"x://{host}") for host in "pq"]
    folder.run(spark("copy", twins[:1], twins[1:], time_s=NOW_S))
    (finding,) = folder.check("twin")["findings"]
    assert finding["verdict"] == "unknown"
    assert all(host in " ".join(finding["reasons"]) for host in ("x://p", "x://q"))
    assert folder.check("twin", "--namespace", "x://p")["verdict"] == "breaks"
    assert folder.check("twin", "--namespace", "x://q")["verdict"] == "safe"


def test_a_server_that_is_down_is_unknown():
    done = streamproc("check", "shop.orders", "--url", f"http://127.0.0.1:{free_port()}", "--json")
    assert (done.exit_code, json.loads(done.stdout)["verdict"]) == (3, "unknown")
