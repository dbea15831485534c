"""Uses that make no live edge: `check` is never safe with one, and `unused` agrees."""

import random

import pytest

from streamproc.queries.datasets.unused import UnusedQuery, unused_report
from tests.support.answers import finding, settings, verdict
from tests.support.driver import DAY_MS, NOW_MS, Pipeline, shuffled_pipeline
from tests.support.statements import DAY_S, spark, table

NOW_S = NOW_MS // 1000


def started(folder, text=""):
    """A pipeline that knows db.a, with the columns x and y."""
    pipeline = Pipeline(settings(folder, text))
    pipeline.send(spark("create", [], [table("db.a", schema=["x", "y"])], time_s=NOW_S))
    return pipeline


def copy(days_ago, source="db.a", column="x", target="db.b", job="load", **options):
    written = table(target, {"value": [(source, column)]})
    return spark(job, [source], [written], time_s=NOW_S - days_ago * DAY_S, **options)


def heartbeats(days_ago):
    return [spark("beat", [], ["other.table"], time_s=NOW_S - day * DAY_S) for day in days_ago]


def unused(pipeline, since_ms=None):
    page = UnusedQuery(since_ms).answer("graph", pipeline.graph.store, pipeline.config)
    return unused_report(page, since_ms)


def answers(pipeline, since_ms=None):
    """The verdicts on db.a, its x and its y, and whether `unused` lists it."""
    verdicts = [verdict(pipeline, "db.a", column, since_ms) for column in (None, "x", "y")]
    return *verdicts, "db.a" in [each.name for each in unused(pipeline, since_ms).datasets]


MAY_USE_X = ("unknown", "unknown", "safe", False)
UNUSED = ("safe", "safe", "safe", True)

CASES = {
    "alternating inputs": ("", [copy(30), *(copy(day, "db.increment") for day in range(3))]),
    "never completed": ("", [copy(1, state="START")]),
    "failed": ("", [copy(1, state="START"), copy(1, state="FAIL")]),
    "failed with no start": ("", [copy(1, state="FAIL")]),
    "failed late": ("", [copy(1), copy(1, state="FAIL")]),
    "expired": ('expire_after = "7d"', [copy(20)]),
    "suppressed": ('[naming]\nsuppress = [{ source = "db.a", target = "db.b" }]', [copy(50)]),
    "ignored target": ('[naming]\nignore = ["db.b"]', [copy(50)]),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("order", ["together", "one by one", "backwards"])
def test_a_use_with_no_edge_is_not_safe_and_its_other_columns_are(tmp_path, case, order):
    text, events = CASES[case]
    pipeline = started(tmp_path, text)
    assert answers(pipeline) == UNUSED
    if order == "together":
        pipeline.send(*events)
    else:
        for event in events[:: -1 if order == "backwards" else 1]:
            pipeline.send(event)
    assert answers(pipeline) == MAY_USE_X
    assert "load used it on 2026-" in finding(pipeline, "db.a", "x").reasons[0]


def test_a_failed_run_with_no_column_lineage_may_use_any_column_of_its_inputs_only(tmp_path):
    pipeline = started(tmp_path)
    pipeline.send(spark("other", ["db.c"], ["db.b"], time_s=NOW_S, state="FAIL"))
    assert answers(pipeline) == UNUSED
    pipeline.send(spark("load", ["db.a"], time_s=NOW_S, state="FAIL"))
    assert answers(pipeline) == ("unknown", "unknown", "unknown", False)


def test_a_start_with_no_column_lineage_casts_no_doubt_on_a_job_that_reports_it(tmp_path):
    pipeline = started(tmp_path)
    for day in (1, 0):
        pipeline.send(spark("load", ["db.a"], ["db.b"], time_s=NOW_S - day * DAY_S, state="START"))
        if day:
            pipeline.send(copy(day))
        assert answers(pipeline) == ("breaks", "breaks", "safe", False)


def test_columns_that_alternate_all_count(tmp_path):
    pipeline = started(tmp_path)
    pipeline.send(copy(7, column="y"), copy(0))
    assert answers(pipeline) == ("breaks", "breaks", "unknown", False)


@pytest.mark.parametrize(
    ("used", "expected"),
    [([35], MAY_USE_X), ([36, 37], UNUSED), ([80, 170], MAY_USE_X), ([190, 280], UNUSED)],
)
def test_an_input_stops_counting_once_the_job_has_run_long_enough_without_it(
    tmp_path, used, expected
):
    pipeline = started(tmp_path)
    pipeline.send(*map(copy, used), copy(0, "db.new"))
    assert answers(pipeline) == expected


def test_since_says_how_far_back_a_use_counts(tmp_path):
    pipeline = started(tmp_path)
    pipeline.send(*heartbeats(range(0, 100, 3)), copy(60), copy(0, "db.new"))
    assert answers(pipeline, NOW_MS - 90 * DAY_MS) == MAY_USE_X
    assert answers(pipeline, NOW_MS - 30 * DAY_MS) == UNUSED


def test_a_quiet_stream_into_an_ignored_table_may_still_run(tmp_path):
    pipeline = started(tmp_path, '[naming]\nignore = ["db.b"]')
    pipeline.send(*heartbeats(range(10)), copy(60, streaming=True, state="START"))
    assert answers(pipeline, NOW_MS - 5 * DAY_MS) == MAY_USE_X


def test_a_rerun_on_the_same_day_stores_no_use_and_uses_expire(tmp_path):
    pipeline = started(tmp_path)
    pipeline.send(copy(0))
    before = dict(pipeline.graph.store.rows)
    pipeline.send(spark("load", ["db.a"], copy(0)["outputs"], time_s=NOW_S - 1))
    changed = {key for key, row in pipeline.graph.store.rows.items() if before.get(key) != row}
    assert not any(key.startswith(b"input-use") for key in changed)
    pipeline.advance(402 * DAY_MS)
    tables = pipeline.graph.store.tables() + pipeline.jobs[0].store.tables()
    assert not [name for name in tables if name.startswith(("input-use", "uses-sent"))]


def test_days_whose_uses_have_expired_no_longer_count_as_watched(tmp_path):
    pipeline = started(tmp_path, '[limits]\nreads = "80d"')
    for day in range(0, 120, 2):
        pipeline.now_ms = NOW_MS + day * DAY_MS
        written = [table("db.a", schema=["x", "y"])]
        pipeline.send(spark("create", [], written, time_s=NOW_S + day * DAY_S))
    assert verdict(pipeline, "db.a", "x", pipeline.now_ms - 80 * DAY_MS) == "safe"
    assert verdict(pipeline, "db.a", "x", pipeline.now_ms - 100 * DAY_MS) == "unknown"


def test_since_longer_than_what_was_watched_is_unknown(tmp_path):
    pipeline = started(tmp_path)
    pipeline.send(*heartbeats(range(4)))
    assert verdict(pipeline, "db.a", "x", NOW_MS - 2 * DAY_MS) == "safe"
    found = finding(pipeline, "db.a", "x", NOW_MS - 90 * DAY_MS)
    assert found.verdict == "unknown"
    assert "less than --since covers" in found.reasons[0]


@pytest.mark.parametrize("seed", range(4))
def test_what_was_watched_does_not_depend_on_order_or_batches(seed):
    pipeline = shuffled_pipeline(seed) if seed else Pipeline()
    events = [copy(day) for day in range(101)]
    random.Random(seed).shuffle(events)
    pipeline.send(*events)
    span = UnusedQuery().answer("graph", pipeline.graph.store, pipeline.config).observed
    assert (span.first_ms, span.last_ms) == (NOW_MS - 100 * DAY_MS, NOW_MS)
    assert unused(pipeline, NOW_MS - 90 * DAY_MS).watched_throughout


@pytest.mark.parametrize("stray", [0, 180, 220, 300, 3000])
def test_one_stray_time_does_not_stretch_what_was_watched(stray):
    pipeline = Pipeline()
    pipeline.send(*heartbeats([200, 201, 202, 203, stray]))
    span = UnusedQuery().answer("graph", pipeline.graph.store, pipeline.config).observed
    assert (span.first_ms, span.last_ms) == (NOW_MS - 203 * DAY_MS, NOW_MS - 200 * DAY_MS)


def test_a_monthly_job_is_watched_from_its_first_run():
    pipeline = Pipeline()
    pipeline.send(*heartbeats([0, 31, 61, 92]))
    assert unused(pipeline, NOW_MS - 90 * DAY_MS).watched_throughout
