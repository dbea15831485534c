"""Failed, late and recovered: one alert of each for an incident, and none for history."""

import pytest

from streamproc.queries.status.alerts import alerts_status
from streamproc.stages.graph.alert_tables import OPEN_INCIDENTS
from streamproc.stages.graph.rebuild import await_barriers
from tests.support.alerting import Alerting, brief, reach, rule

HOUR = 3600
JOBS = {
    "load": (["db.raw"], ["db.a", "db.a2"]),
    "clean": (["db.a"], ["db.b"]),
    "report": (["db.b"], ["db.c"]),
    "other": (["db.raw"], ["db.x"]),
}
HOURLY = '[[health.rhythms]]\njob = "%s"\nevery = "1h"\ngrace = "10m"\n'


def run(world, job, state="COMPLETE", ago=0):
    world.run(job, *JOBS[job], state, ago)


@pytest.fixture
def started(tmp_path):
    async def started(toml=""):
        world = Alerting(tmp_path, rule() + toml)
        for job in JOBS:
            run(world, job, ago=120)
        await world.start()
        return world

    return started


async def test_an_incident_is_one_alert_and_one_recovery(started):
    world = await started()
    run(world, "clean", "FAIL")  # the effect arrives before its cause
    await world.wait(20)
    run(world, "load", "FAIL", ago=30)
    (alert,) = await world.sent()
    assert brief([alert]) == [("failed", "db.a")]
    assert {(each["job"]["name"], each["error"]) for each in alert["causes"]} == {
        ("load", "disk full")
    }
    assert (reach(alert), alert["reach_count"]) == (["db.a2", "db.b", "db.c"], 3)

    run(world, "report", "FAIL")
    run(world, "load", "FAIL")
    await world.start()
    assert await world.sent() == []

    run(world, "load")
    (recovery,) = await world.sent(after=600)
    assert (recovery["kind"], recovery["recovers"]) == ("recovered", alert["id"])
    run(world, "clean")
    await world.wait()
    run(world, "report")
    assert await world.sent() == []
    assert not list(world.view()[OPEN_INCIDENTS].scan())

    run(world, "load", "FAIL")
    (again,) = await world.sent()
    assert len({alert["id"], recovery["id"], again["id"]}) == 3


async def test_a_cause_that_arrives_after_the_alert_joins_it(started):
    world = await started()
    run(world, "clean", "FAIL")
    (alert,) = await world.sent()
    run(world, "load", "FAIL", ago=90)
    assert await world.sent() == []
    run(world, "load")
    run(world, "clean")
    assert [each["recovers"] for each in await world.sent()] == [alert["id"]]


@pytest.mark.parametrize("repair_takes", [60, HOUR])
async def test_an_effect_that_outlasts_its_cause_gets_its_own_alert(started, repair_takes):
    world = await started()
    run(world, "load", "FAIL", ago=9)
    run(world, "clean", "FAIL", ago=5)
    run(world, "report", "FAIL")
    assert brief(await world.sent(after=repair_takes)) == [("failed", "db.a")]
    run(world, "load")
    assert brief(await world.sent(after=HOUR)) == [("recovered", "db.a")]
    assert brief(await world.sent(after=180)) == [("failed", "db.b")]


async def test_a_job_that_stays_late_after_its_cause_gets_its_own_alert(started):
    world = await started(HOURLY % "clean")
    run(world, "load", "FAIL")
    assert brief(await world.sent(after=2 * HOUR)) == [("failed", "db.a")]
    run(world, "load")
    assert brief(await world.sent(after=HOUR)) == [("recovered", "db.a")]
    assert brief(await world.sent(after=180)) == [("late", "db.b")]


async def test_a_new_failure_below_one_that_was_history_is_sent(started):
    world = await started()
    world.run("source", ["db.far"], ["db.raw"], "FAIL", ago=HOUR)
    assert await world.sent() == []
    run(world, "clean", "FAIL", ago=5)
    run(world, "report", "FAIL")
    (alert,) = await world.sent()
    assert (brief([alert]), reach(alert)) == ([("failed", "db.b")], ["db.c"])
    assert "db.raw" in alert["summary"]
    run(world, "clean")
    run(world, "report")
    assert [each["recovers"] for each in await world.sent()] == [alert["id"]]


async def test_an_effect_is_sent_once_only_a_cause_that_was_history_is_left(started):
    world = await started()
    world.run("source", ["db.far"], ["db.side"], "FAIL", ago=HOUR)
    world.run("join", ["db.a", "db.side"], ["db.j"], ago=100)
    run(world, "load", "FAIL", ago=5)
    world.run("join", ["db.a", "db.side"], ["db.j"], "FAIL")
    assert brief(await world.sent(after=HOUR)) == [("failed", "db.a")]
    run(world, "load")
    assert brief(await world.sent(after=HOUR)) == [("recovered", "db.a")]
    assert brief(await world.sent(after=180)) == [("failed", "db.j")]


async def test_a_failure_below_a_late_job_goes_to_the_rules_that_want_only_failures(started):
    world = await started(rule("pager", more='kinds = ["failed"]') + HOURLY % "load")
    assert brief(await world.sent(after=HOUR + 720)) == [("late", "db.a")]
    run(world, "clean", "FAIL")
    assert brief(await world.sent("pager")) == [("failed", "db.b")]
    assert await world.sent() == []
    run(world, "load")
    assert brief(await world.sent(after=HOUR + 180)) == [("recovered", "db.a"), ("failed", "db.b")]
    assert await world.sent("pager", after=0) == []


async def test_rules_choose_by_kind_and_by_anything_that_is_reached(started):
    rules = {
        "by-name": 'datasets = ["db.c"]',
        "by-owner": 'owners = ["Finance"]',
        "by-tag": 'tags = ["gold"]\nkinds = ["failed"]',
        "elsewhere": 'datasets = ["db.x"]',
        "not-both": 'datasets = ["db.b"]\nowners = ["finance"]',
        "late": 'kinds = ["late", "recovered"]',
        "ends": 'kinds = ["recovered"]',
    }
    world = await started(
        "".join(rule(name, more=keys) for name, keys in rules.items())
        + rule("same-webhook", "http://127.0.0.1:1/by-name")
        + '[[datasets]]\nmatch = "db.c"\nowners = ["finance"]\ntags = ["gold"]'
    )
    run(world, "load", "FAIL")
    await world.wait()
    run(world, "load")
    await world.wait()
    got = {name: await world.sent(name, after=0) for name in (*rules, "same-webhook")}
    assert {name: [each["kind"] for each in own] for name, own in got.items() if own} == {
        "by-name": ["failed", "recovered"],
        "by-owner": ["failed", "recovered"],
        "by-tag": ["failed"],
        "ends": ["recovered"],
    }


async def test_history_and_a_new_rule_send_nothing(started):
    world = await started(HOURLY % "old")
    world.run("old", ["db.raw"], ["db.old"], ago=5 * HOUR)
    world.run("gone", ["db.raw"], ["db.gone"], "FAIL", ago=HOUR)
    run(world, "other", "FAIL")
    assert brief(await world.sent()) == [("failed", "db.x")]
    await world.start(rule() + rule("new") + HOURLY % "old")
    run(world, "other")
    world.run("gone", ["db.raw"], ["db.gone"])
    assert await world.sent("new", after=2 * HOUR) == []
    assert brief(await world.sent()) == [("recovered", "db.x")]


async def test_what_the_first_start_finds_is_history_until_it_fails_again(tmp_path):
    world = Alerting(tmp_path, rule())
    world.backlog = ["the lane ingest has a backlog"]
    await world.start()
    await world.wait()
    run(world, "load", "FAIL", ago=90)
    world.backlog = []
    assert await world.sent() == []
    run(world, "load", "FAIL")
    assert brief(await world.sent()) == [("failed", "db.a")]


async def test_a_failure_during_an_outage_is_sent(started):
    world = await started()
    world.sleep_through(3 * HOUR)
    world.backlog = ["the lane ingest has a backlog"]
    await world.start()
    await world.wait()
    run(world, "load", "FAIL", ago=2 * HOUR)
    world.backlog = []
    assert brief(await world.sent()) == [("failed", "db.a")]


async def test_late_is_sent_once_for_the_jobs_that_wait_for_it_too(started):
    world = await started(HOURLY % "load" + HOURLY % "clean")
    assert await world.sent(after=HOUR) == []
    await world.start()  # a quick restart loses no event
    (alert,) = await world.sent(after=720)
    assert (brief([alert]), reach(alert)) == ([("late", "db.a")], ["db.a2", "db.b", "db.c"])
    run(world, "load")
    assert brief(await world.sent(after=600)) == [("recovered", "db.a")]
    run(world, "clean")
    assert await world.sent() == []


async def test_a_backlog_holds_lateness_back_but_not_a_failure(started):
    world = await started(HOURLY % "load")
    world.backlog = ["the lane ingest has a backlog"]
    run(world, "other", "FAIL")
    assert brief(await world.sent(after=3 * HOUR)) == [("failed", "db.x")]
    assert alerts_status(world.view()).waiting_for == world.backlog[0]
    run(world, "load", ago=600)
    world.backlog = []
    assert await world.sent() == []


@pytest.mark.parametrize("down_until", [HOUR + 60, 5 * HOUR])
async def test_after_an_outage_a_job_must_miss_another_run(started, down_until):
    world = await started(HOURLY % "load")
    world.sleep_through(down_until)
    await world.start()
    assert await world.sent(after=HOUR) == []
    assert brief(await world.sent(after=HOUR // 2)) == [("late", "db.a")]


async def test_after_an_outage_a_daily_job_has_only_an_hour(started):
    world = await started(HOURLY.replace("1h", "1d") % "load")
    world.sleep_through(23 * HOUR)
    await world.start()
    world.sleep_through(2 * HOUR)
    await world.start()
    (alert,) = await world.sent(after=HOUR + 120)
    assert brief([alert]) == [("late", "db.a")]
    assert "may have been lost" in alert["summary"]


async def test_nothing_is_judged_during_a_rebuild(started):
    world = await started()
    await world.commit(lambda state: await_barriers(state, "r", 1))
    run(world, "load", "FAIL")
    assert await world.sent(after=600) == []
    run(world, "load")
    await world.commit(lambda state: await_barriers(state, "r", 0))
    world.pipeline.advance(1000)
    assert await world.sent() == []
    assert alerts_status(world.view()).waiting_for is None


async def test_only_the_default_scope_sends_alerts(started):
    world = await started('[scopes.prod]\ndefault = true\nexclude_datasets = ["db.x", "db.c"]\n')
    run(world, "other", "FAIL")
    run(world, "clean", "FAIL")
    (alert,) = await world.sent()
    assert brief([alert]) == [("failed", "db.b")]
    assert alert["reach_count"] == 0
