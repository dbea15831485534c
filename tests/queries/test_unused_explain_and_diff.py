"""`streamproc unused`, `explain SOURCE TARGET` and `diff`."""

import time
from datetime import UTC, datetime

import pytest

from tests.support.answers import seconds
from tests.support.statements import select, spark, table
from tests.support.warehouse import NOW_S, days_ago


@pytest.fixture
def set_clock(monkeypatch):
    """Makes it that many days ago, for the graph's owner."""
    return lambda days: monkeypatch.setattr(time, "time_ns", lambda: days_ago(days) * 10**9)


def iso(days):
    return datetime.fromtimestamp(days_ago(days), UTC).isoformat()


def links(listed):
    return [(link["source"], link["target"]) for link in listed]


def copy(source, target, *columns, days, job="copy", **options):
    written = table(target, {column: [(source, column)] for column in columns})
    return spark(job, [source], [written], time_s=days_ago(days), **options)


def unused(answer):
    return {
        each["name"]: (seconds(each["last_written"]), seconds(each["last_read"]))
        for each in answer["datasets"]
    }


def test_one_table_of_the_warehouse_is_never_read(warehouse):
    answer = warehouse.json("unused")
    assert unused(answer) == {"mart.promo": (days_ago(120), None)}
    assert seconds(answer["watching_since"]) == days_ago(200)
    text = warehouse("unused").stdout
    assert "mart.promo" in text and "mart.board" not in text and iso(200)[:10] in text


def test_since_adds_the_tables_whose_jobs_and_readers_have_stopped(warehouse):
    assert unused(warehouse.json("unused", "--since", iso(2.5))) == {
        "mart.promo": (days_ago(120), None),
        "mart.sessions": (days_ago(3), days_ago(4)),
        "shop.clicks": (days_ago(200), days_ago(3)),
    }


def test_unused_is_unsure_of_a_time_before_it_watched(warehouse):
    assert warehouse.json("unused", "--since", "199d")["watched_throughout"]
    assert not warehouse.json("unused", "--since", "201d", exit_code=3)["watched_throughout"]


def test_a_read_of_a_tables_path_is_a_use_and_a_dropped_table_is_not_listed(folder):
    tables = [table("wh/a", symlink="db.a"), "db.b", "db.c", "db.d"]
    folder.run(spark("load", [], tables, time_s=days_ago(9)))
    assert set(unused(folder.json("unused"))) == {"db.a", "db.b", "db.c", "db.d"}
    folder.run(
        spark("notebook", ["wh/a"], time_s=NOW_S),
        select("ann", "db.b.x", time_s=NOW_S),
        spark("drop", [], [table("db.c", lifecycle="DROP")], time_s=NOW_S),
    )
    assert set(unused(folder.json("unused"))) == {"db.d"}


def test_an_edge_gives_its_job_its_spelling_and_its_line(warehouse):
    answer = warehouse.json("explain", "shop.orders", "mart.promo")
    (job,) = answer["jobs"]
    assert (answer["status"], job["name"], job["engine"]) == ("present", "promo", "spark")
    assert links(job["columns"]) == [("coupon", "code")]
    assert seconds(job["last_run"]["time"]) == days_ago(120)
    assert job["spelled"]["sources"] == [{"namespace": "s3://lake", "name": "wh/orders"}]
    assert job["event"].endswith("events.jsonl:4")
    text = warehouse("explain", "shop.orders", "mart.promo").stdout
    assert all(word in text for word in ("coupon", "wh/orders", "events.jsonl:4", iso(120)[:10]))


def test_a_hive_edge_gives_its_filter_and_join_columns(warehouse):
    (job,) = warehouse.json("explain", "shop.orders", "mart.revenue")["jobs"]
    assert links(job["columns"]) == [("amount", "total"), ("customer", None), ("status", None)]


@pytest.mark.parametrize("ends", [("shop.orders", "mart.board"), ("mart.board", "mart.revenue")])
def test_a_longer_path_or_the_other_way_is_no_edge(warehouse, ends):
    answer = warehouse.json("explain", *ends, exit_code=1)
    assert (answer["status"], answer["jobs"], answer["removed"]) == ("never", [], None)


def test_each_job_has_its_own_links_and_a_rerun_moves_only_the_latest(folder, set_clock):
    set_clock(9)
    folder.run(copy("db.a", "db.b", "x", days=10))
    set_clock(5)
    folder.run(copy("db.a", "db.b", "y", days=6, job="other"))
    set_clock(1)
    assert folder.run(select("ann", "db.b.x", time_s=0), copy("db.a", "db.b", "x", days=2)) == []
    answer = folder.json("explain", "db.a", "db.b")
    assert [seconds(answer[end]) for end in ("first_seen", "last_seen")] == [*map(days_ago, (9, 1))]
    assert [
        (job["name"], links(job["columns"]), job["last_run"]["id"], job["event"][-2:])
        for job in answer["jobs"]
    ] == [
        ("copy", [("x", "x")], f"run-{days_ago(2)}", ":2"),
        ("other", [("y", "y")], f"run-{days_ago(6)}", ":1"),
    ]


@pytest.mark.parametrize(
    ("status", "settings", "events"),
    [
        ("removed", "", [copy("db.other", "db.b", "x", days=6)]),
        ("removed", "", [copy("db.a", "db.b", "x", days=10, state="FAIL")]),
        ("suppressed", '[naming]\nsuppress = [{ source = "db.a", target = "db.b" }]', []),
        ("suppressed", '[naming]\nignore = ["db.a"]', []),
        ("expired", 'expire_after = "3d"', []),
    ],
)
def test_an_edge_that_is_gone_says_how_and_when(folder, set_clock, status, settings, events):
    set_clock(9)
    folder.run(copy("db.a", "db.b", "x", days=10))
    set_clock(5)
    folder.configure(settings)
    assert "remove" in [change["op"] for change in folder.run(*events)]
    set_clock(0)
    answer = folder.json("explain", "db.a", "db.b", exit_code=1)
    assert (answer["status"], seconds(answer["removed"])) == (status, days_ago(5))
    text = folder("explain", "db.a", "db.b")
    assert text.exit_code == 1 and status in text.stdout and iso(5)[:10] in text.stdout


@pytest.fixture
def changing(folder, set_clock):
    """The events arrive long after their times, and the newest first."""
    for days, events in {
        3: [copy("db.a", "db.c", "x", days=10)],
        2: [copy("db.a", "db.b", "y", days=20, job="b"), copy("db.tmp", "db.c", "x", days=20)],
        1: [copy("db.a", "db.b", "x", days=30, job="b"), copy("db.a", "db.c", "x", days=30)],
    }.items():
        set_clock(days)
        folder.run(*events)
    set_clock(0)
    return folder


def changes(answer):
    def columns(listed):
        return "".join(link["source"] for link in listed)

    return sorted(
        (
            f"{each['op']} {each['source']['name']} {each['target']['name']}",
            columns(each["columns_added"]),
            columns(each["columns_removed"]),
        )
        for each in answer["changes"]
    )


SWAPPED = ("update db.a db.b", "y", "x")


@pytest.mark.parametrize(
    ("span", "expected"),
    [
        (["40d"], [("add db.a db.b", "y", ""), ("add db.a db.c", "x", "")]),
        (["40d", "25d"], [("add db.a db.b", "x", ""), ("add db.a db.c", "x", "")]),
        (["25d", "15d"], [("add db.tmp db.c", "x", ""), ("remove db.a db.c", "", "x"), SWAPPED]),
        (["25d"], [SWAPPED]),
        ([iso(15)], [("add db.a db.c", "x", ""), ("remove db.tmp db.c", "", "x")]),
        (["5d"], []),
        (["310d", "300d"], []),
    ],
)
def test_diff_gives_the_net_change_by_event_time(changing, span, expected):
    assert changes(changing.json("diff", *span)) == expected


def test_diff_in_words(changing):
    done = changing("diff", "25d", "15d")
    *lines, summary = done.stdout.splitlines()
    assert sorted(line[0] for line in lines if not line.startswith(" ")) == ["+", "-", "~"]
    assert "1 added, 1 removed, 1 with other columns" in summary and done.exit_code == 0


def test_diff_says_when_its_start_is_no_longer_kept(changing):
    changing.configure('[limits]\nhistory = "15d"')
    changing.run(copy("db.old", "db.c", "x", days=40), copy("db.a", "db.c", "x", days=1))
    lost = changing.json("diff", "35d", exit_code=3)
    assert (lost["complete"], seconds(lost["lost_until"])) == (False, days_ago(20) - 1)
    assert len(changing.json("diff", "14d")["changes"]) == 2
    assert changing.json("upstream", "db.c", "--at=35d", exit_code=3)["lost_until"]
    done = changing("edges", "--at=35d")
    assert done.exit_code == 3 and "may be incomplete" in done.stderr


def test_traces_and_exports_at_a_past_time(changing):
    def sources(at):
        return [node["name"] for node in changing.json("upstream", "db.c", "--at", at)["nodes"]]

    assert [*map(sources, ("35d", "25d", iso(20), "5d"))] == [[], ["db.a"], ["db.tmp"], ["db.a"]]
    assert "db.c" in changing("downstream", "db.tmp", "--at=15d", "--format=mermaid").stdout
    assert "db.tmp" in changing("edges", "--at=15d", "--format=csv").stdout
    assert "db.tmp" not in changing("edges", "--at=25d", "--format=csv").stdout
