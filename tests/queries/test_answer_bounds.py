"""Answers and the record of reads stay within their limits."""

import pytest

from tests.support.answers import finding, settings, verdict
from tests.support.driver import DAY_MS, NOW_MS, Pipeline
from tests.support.statements import select, spark, table

NOW_S = NOW_MS // 1000
NEIGHBOURS = 10_000
MAX_READERS = 200


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """10,000 tables feed db.hub, whose column x feeds 10,000 more. Only the last one uses z."""
    pipeline = Pipeline(settings(tmp_path_factory.mktemp("hub")))
    sources = [f"up.t{n:05}" for n in range(NEIGHBOURS)]
    written = table("db.hub", {"x": [(source, "x") for source in sources]}, schema=["x", "y", "z"])
    targets = [table(f"down.t{n:05}", {"x": [("db.hub", "x")]}) for n in range(NEIGHBOURS - 1)]
    targets.append(table("down.zz", {"x": [("db.hub", "x")], "z": [("db.hub", "z")]}))
    pipeline.send(
        spark("gather", sources, [written], time_s=NOW_S),
        spark("scatter", ["db.hub"], targets, time_s=NOW_S),
    )
    return pipeline


def test_ten_thousand_dependants_fit_in_the_limit_and_one_more_does_not(hub):
    whole, cut = finding(hub, "db.hub", "x"), finding(hub, "up.t00007", "x")
    assert (whole.verdict, whole.truncated, len(whole.dependants)) == ("breaks", False, NEIGHBOURS)
    assert (cut.verdict, cut.truncated) == ("breaks", True)
    assert len(cut.dependants) <= NEIGHBOURS


def test_many_neighbours_hide_neither_a_use_nor_the_lack_of_one(hub):
    assert [each.dataset.name for each in finding(hub, "db.hub", "z").dependants] == ["down.zz"]
    assert verdict(hub, "db.hub", "y") == "safe"


def test_a_walk_that_is_cut_short_is_never_safe(tmp_path):
    pipeline = Pipeline(settings(tmp_path, "[limits]\ntraversal_nodes = 3"))
    opaque = [spark(f"job{n}", ["db.a"], [f"db.t{n}"], time_s=NOW_S) for n in range(9)]
    pipeline.send(spark("create", [], [table("db.a", schema=["x"])], time_s=NOW_S), *opaque)
    found = finding(pipeline, "db.a", "x")
    assert (found.verdict, found.truncated) == ("unknown", True)
    assert len(found.dependants) <= 3


def size(pipeline):
    stores = [lane.store.rows for lane in (*pipeline.jobs, pipeline.graph)]
    return sum(map(len, stores)), sum(len(value) for rows in stores for value in rows.values())


def test_readers_level_off_and_the_oldest_still_count(tmp_path):
    pipeline = Pipeline(settings(tmp_path))
    pipeline.send(
        spark("create", [], [table("db.a", schema=["rare", "x", "y"])], time_s=NOW_S - 9999),
        select("first", "db.a.rare", time_s=NOW_S - 9999),
    )
    sizes = []
    for start in range(1000, 2500, 500):
        users = range(start, start + 500)
        pipeline.send(*(select(f"user{n}", "db.a.x", time_s=NOW_S - 9999 + n) for n in users))
        pipeline.advance(8 * DAY_MS)  # runs are remembered for a week
        sizes.append(size(pipeline))
    assert sizes[2][0] <= sizes[0][0] + 5 and sizes[2][1] <= sizes[0][1] * 1.1, sizes
    readers = [each.reader.name for each in finding(pipeline, "db.a").readers]
    assert len(readers) <= MAX_READERS + 1 and "user2499" in readers and "first" not in readers
    assert [verdict(pipeline, "db.a", c) for c in ("rare", "x", "y")] == ["breaks"] * 2 + ["safe"]


@pytest.mark.parametrize(("text", "days"), [("", 400), ('[limits]\nreads = "30d"', 30)])
def test_reads_and_names_are_forgotten_after_their_time(tmp_path, text, days):
    pipeline = Pipeline(settings(tmp_path, text))
    pipeline.send(*(select(f"user{n}", f"gone.t{n}.x", time_s=NOW_S) for n in range(50)))
    pipeline.send(spark("notebook", [table("gone.t0", schema=["y"])], time_s=NOW_S))
    pipeline.advance((days - 2) * DAY_MS)
    assert verdict(pipeline, "gone.t0", "x") == "breaks"
    pipeline.send(select("ann", "kept.t.x", time_s=pipeline.now_ms // 1000))
    pipeline.advance(10 * DAY_MS)
    assert verdict(pipeline, "gone.t0", "x") == verdict(pipeline, "gone.t0") == "unknown"
    assert verdict(pipeline, "kept.t", "x") == "breaks"
    for lane in (*pipeline.jobs, pipeline.graph):
        assert [key for key, value in lane.store.rows.items() if b"gone." in key + value] == []


def test_reads_put_nothing_on_the_edges_output(folder):
    (added,) = folder.run(spark("copy", ["db.a"], ["db.b"], time_s=NOW_S))
    reads = [select("ann", "db.b.x", time_s=None), spark("notebook", ["db.a"], time_s=NOW_S)]
    assert folder.run(*reads) == []
    assert len(folder("edges").stdout.splitlines()) == added["version"] == 1
    assert folder.check("db.b", "--column", "x")["verdict"] == "breaks"
