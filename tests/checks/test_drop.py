"""What makes a column safe, broken or unknown, one rule at a time."""

import pytest

from tests.support.answers import finding, settings, verdict
from tests.support.driver import DAY_MS, NOW_MS, Pipeline
from tests.support.events import hive_record
from tests.support.statements import DAY_S, hive, select, spark, table

NOW_S = NOW_MS // 1000
LAST_MONTH_MS = NOW_MS - 30 * DAY_MS
LONG_AGO_S = NOW_S - 100 * DAY_S


@pytest.fixture
def pipeline(tmp_path):
    """It knows db.a, with the columns x and y, and still hears from another job."""
    made = Pipeline(settings(tmp_path))
    made.send(spark("create", [], [table("db.a", schema=["x", "y"])], time_s=LONG_AGO_S))
    times_s = range(LONG_AGO_S, NOW_S + 1, 20 * DAY_S)
    made.send(*(spark("heartbeat", [], ["other.table"], time_s=time_s) for time_s in times_s))
    return made


def copy(column, *, job="copy", source="db.a", target="db.b", time_s=NOW_S, **options):
    written = table(target, {column: [(source, column)]})
    return spark(job, [source], [written], time_s=time_s, **options)


def verdicts(pipeline, since_ms=None):
    return [verdict(pipeline, "db.a", column, since_ms) for column in ("x", "y")]


def test_a_table_that_feeds_itself_depends_on_itself(pipeline):
    pipeline.send(copy("x", target="db.a"))
    assert verdicts(pipeline) == ["breaks", "safe"]
    assert verdict(pipeline, "db.a") == "breaks"


def test_one_jobs_links_do_not_vouch_for_another_job_on_the_same_edge(pipeline):
    pipeline.send(copy("x"))
    assert verdicts(pipeline) == ["breaks", "safe"]
    pipeline.send(spark("opaque", ["db.a"], ["db.b"], time_s=NOW_S))
    assert verdicts(pipeline) == ["breaks", "unknown"]


@pytest.mark.parametrize(
    ("used", "dropped", "expected"),
    [
        ("address", "address.city", "breaks"),
        ("address.city", "address", "breaks"),
        ("address.city", "address.zip", "safe"),
        ("address", "addressee", "safe"),
        ("addressee", "address", "safe"),
        ("address", "ADDRESS", "breaks"),
    ],
)
@pytest.mark.parametrize("by_reader", [False, True])
def test_a_struct_and_its_fields_depend_on_each_other(pipeline, used, dropped, expected, by_reader):
    columns = ["address", "address.city", "address.zip", "addressee"]
    pipeline.send(spark("alter", [], [table("db.a", schema=columns)], time_s=NOW_S))
    pipeline.send(select("ann", f"db.a.{used}", time_s=NOW_S) if by_reader else copy(used))
    assert verdict(pipeline, "db.a", dropped) == expected


def test_a_column_that_only_lineage_named_is_safe_once_the_job_stops_using_it(pipeline):
    assert verdict(pipeline, "db.a", "old") == "unknown"
    pipeline.send(copy("old", time_s=NOW_S - 40 * DAY_S))
    assert verdict(pipeline, "db.a", "old") == "breaks"
    pipeline.send(copy("x"))
    assert verdict(pipeline, "db.a", "old") == "safe"


def test_a_rerun_that_changes_nothing_counts_as_recent(pipeline):
    pipeline.send(copy("x", time_s=LONG_AGO_S), select("ann", "db.a.y", time_s=LONG_AGO_S))
    assert verdicts(pipeline, LAST_MONTH_MS) == ["safe", "safe"]
    assert pipeline.send(copy("x"), select("ann", "db.a.y", time_s=NOW_S)) == []
    assert verdicts(pipeline, LAST_MONTH_MS) == ["breaks", "breaks"]


def test_nothing_is_safe_in_a_time_when_no_job_was_heard_from(pipeline):
    assert verdict(pipeline, "db.a", "x", NOW_MS - DAY_MS) == "safe"
    assert verdict(pipeline, "db.a", "x", NOW_MS + DAY_MS) == "unknown"


def test_an_old_read_that_arrives_late_does_not_hide_a_recent_one(pipeline):
    pipeline.send(select("ann", "db.a.x", time_s=NOW_S))
    pipeline.send(select("ann", "db.a.x", "db.a.y", time_s=LONG_AGO_S))
    assert verdicts(pipeline, LAST_MONTH_MS) == ["breaks", "safe"]


def test_a_streaming_job_that_has_gone_quiet_may_still_be_running(pipeline):
    pipeline.send(copy("x", time_s=LONG_AGO_S, streaming=True, state="START"))
    assert verdicts(pipeline) == ["breaks", "safe"]
    assert verdict(pipeline, "db.a", "x", LAST_MONTH_MS) == "unknown"


def test_a_quiet_streaming_job_with_no_output_may_still_be_reading(pipeline):
    pipeline.send(spark("alerts", ["db.a"], time_s=LONG_AGO_S, streaming=True, state="START"))
    assert verdict(pipeline, "db.a") == "breaks"
    assert verdict(pipeline, "db.a", None, LAST_MONTH_MS) == "unknown"


def test_records_with_no_time_are_not_left_out(pipeline):
    pipeline.send(
        hive("INSERT INTO db.b SELECT x FROM db.a", {"db.b.x": ["db.a.x"]}),
        hive("SELECT y FROM db.a", {"y": ["db.a.y"]}),
    )
    assert verdicts(pipeline, LAST_MONTH_MS) == ["breaks", "breaks"]


def test_a_read_of_a_path_follows_a_late_symlink_until_the_path_is_ambiguous(pipeline):
    def link(name):
        return spark(f"link-{name}", [], [table("wh/a", symlink=name)], time_s=NOW_S)

    pipeline.send(spark("notebook", ["wh/a"], time_s=NOW_S))
    assert verdict(pipeline, "db.a") == "safe"
    pipeline.send(link("db.a"))
    assert verdict(pipeline, "db.a") == "breaks"
    pipeline.send(link("db.twin"))
    assert [verdict(pipeline, name) for name in ("db.a", "db.twin")] == ["unknown", "unknown"]


def test_a_job_that_reads_an_ambiguous_path_may_read_either_table(pipeline):
    for name in ("db.a", "db.twin"):
        pipeline.send(spark(f"link-{name}", [], [table("wh/a", symlink=name)], time_s=NOW_S))
    pipeline.send(copy("x", source="wh/a"))
    assert verdict(pipeline, "db.a", "x") == verdict(pipeline, "db.twin") == "unknown"


def test_reads_follow_a_changed_rule_and_its_undoing(pipeline, tmp_path):
    pipeline.send(select("ann", "db.a_2026.x", time_s=NOW_S))
    assert verdicts(pipeline) == ["safe", "safe"]
    pipeline.reconfigure(settings(tmp_path, "[naming]\nrewrites = [{ match = '_2026', to = '' }]"))
    pipeline.drain()
    assert verdicts(pipeline) == ["breaks", "safe"]
    pipeline.reconfigure(settings(tmp_path))
    pipeline.drain()
    assert verdicts(pipeline) == ["safe", "safe"]
    assert verdict(pipeline, "db.a_2026", "x") == "breaks"


def test_a_cycle_lists_each_table_once(pipeline):
    ring = ["db.a", "db.b", "db.c", "db.a"]
    pipeline.send(*(copy("x", source=ring[n], target=ring[n + 1]) for n in range(3)))
    for column in ("x", None):
        found = finding(pipeline, "db.a", column)
        assert (found.verdict, found.truncated) == ("breaks", False)
        depths = [(each.dataset.name, each.depth) for each in found.dependants]
        assert depths == [("db.b", 1), ("db.c", 2), ("db.a", 3)]
    assert verdict(pipeline, "db.a", "y") == "safe"


def test_a_later_run_with_links_does_not_vouch_for_an_earlier_run_with_no_output(pipeline):
    pipeline.send(spark("notebook", ["db.a"], time_s=NOW_S - 3600))
    assert verdicts(pipeline) == ["unknown", "unknown"]
    pipeline.send(copy("x", job="notebook"))
    assert verdicts(pipeline) == ["breaks", "unknown"]


def test_a_run_whose_output_comes_in_a_later_event_is_no_reader(pipeline):
    pipeline.send(spark("copy", ["db.a"], time_s=NOW_S))
    pipeline.send(copy("x", state="RUNNING"))
    assert verdicts(pipeline) == ["breaks", "safe"]


def test_a_view_is_never_safe_since_its_users_are_reported_as_its_tables(pipeline):
    pipeline.send(hive_record("CREATE VIEW db.v AS SELECT x FROM db.a", [("db.a.x", "db.v.x")]))
    pipeline.send(hive_record("CREATE TABLE db.t AS SELECT x FROM db.a", [("db.a.x", "db.t.x")]))
    assert [verdict(pipeline, name) for name in ("db.v", "db.t")] == ["unknown", "safe"]
    pipeline.advance(500 * DAY_MS)
    assert verdict(pipeline, "db.v", "x") == "unknown"


def test_a_column_that_lineage_passes_over_may_come_from_its_namesake(pipeline):
    for day, schema, expected in (40, ["x", "y"], "unknown"), (0, ["x", "loaded_at"], "safe"):
        written = table("db.b", {"x": [("db.a", "x")]}, schema=schema)
        pipeline.send(spark("copy", ["db.a"], [written], time_s=NOW_S - day * DAY_S))
        assert verdicts(pipeline) == ["breaks", expected]


@pytest.mark.parametrize("quoted", ['"y"', "`y`"])
def test_quotes_do_not_make_another_column(pipeline, quoted):
    pipeline.send(copy(quoted))
    assert verdicts(pipeline) == ["safe", "breaks"]
