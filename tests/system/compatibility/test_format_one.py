"""State from before reads were kept.

`state.export` is what commit 9c25a46 made of `events.jsonl`, and `edges.jsonl` what it printed:
db.a.x feeds db.b.y, db.b feeds db.c by table, and a run with no output reads db.c.
"""

import pytest

from tests.support.paths import FIXTURES
from tests.support.statements import DAY_S, select, spark, table
from tests.support.warehouse import NOW_S

FIXTURE = FIXTURES / "format-1"


@pytest.fixture
def old(folder):
    done = folder("state", "import", FIXTURE / "state.export", "--yes")
    assert done.exit_code == 0, done.output
    return folder


def test_it_has_the_same_edges_before_and_after_a_run(old):
    edges = (FIXTURE / "edges.jsonl").read_text()
    assert old("edges").stdout == edges
    assert old.run() == []
    assert old("edges").stdout == edges


def test_nothing_is_safe_until_enough_has_been_watched(old):
    for _ in ("as it was", "after a run with no events"):
        answer = old.check("db.c")
        assert (answer["verdict"], answer["watching_since"]) == ("unknown", None)
        assert old.check("db.a", "--column", "x")["verdict"] == "breaks"
        assert old.check("db.b", "--column", "y")["verdict"] == "unknown"
        old.run()
    old.run(select("ann", "db.other.x", time_s=NOW_S))
    answer = old.check("db.c")
    assert answer["verdict"] == "unknown" and answer["watching_since"]
    assert not old.json("unused", exit_code=3)["watched_throughout"]
    old.run(*(select("ann", "db.other.x", time_s=NOW_S - days * DAY_S) for days in (12, 24, 36)))
    assert old.check("db.c")["verdict"] == "safe"
    assert old.json("unused")["watched_throughout"]


def test_new_runs_replace_old_claims_and_old_symlinks_apply_to_new_reads(old):
    (change,) = old.run(
        spark("copy", ["db.a"], [table("db.b", {"y": [("db.a", "w")]})], time_s=NOW_S),
        spark("notebook", ["wh/c"], time_s=NOW_S),
    )
    assert (change["op"], change["version"]) == ("update", 2)
    assert old.check("db.a", "--column", "w")["verdict"] == "breaks"
    assert old.check("db.a", "--column", "x")["verdict"] != "breaks"
    assert old.check("db.c")["verdict"] == "breaks"


def test_an_old_edge_is_explained(old):
    answer = old.json("explain", "db.a", "db.b")
    (job,) = answer["jobs"]
    assert (answer["status"], job["name"], len(job["columns"])) == ("present", "copy", 1)
    assert answer["first_seen"] and job["last_run"]["time"]


def test_health_is_unknown_until_runs_arrive(old):
    def status(name, exit_code):
        return old.json("health", name, exit_code=exit_code)["status"]

    for _ in ("as it was", "after a run with no events"):
        assert [status(name, 3) for name in ("db.a", "db.b", "db.c")] == ["unknown"] * 3
        assert old.json("describe", "db.b")["runs"] == []
        old.run()
    old.run(spark("copy", ["db.a"], ["db.b"], time_s=NOW_S - 60))
    assert (status("db.b", 0), status("db.c", 3)) == ("ok", "unknown")
    old.run(spark("copy", ["db.a"], ["db.b"], time_s=NOW_S - 30) | {"eventType": "FAIL"})
    assert (status("db.b", 1), status("db.c", 1)) == ("failed", "stale")
