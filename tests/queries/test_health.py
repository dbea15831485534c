"""Statuses, causes and incidents, through the real stages."""

import json
import random

import pytest

from streamproc.config.health import Health, RhythmRule
from streamproc.config.settings import Config, Limits
from streamproc.model.times import Duration
from streamproc.queries.datasets import health as health_module
from streamproc.stages.jobs.trouble_index import jobs_to_check
from tests.support.commands import streamproc, write_lines
from tests.support.driver import DAY_MS, HOUR_MS, Pipeline, shuffled_pipeline
from tests.support.events import START_S, dataset, run_event
from tests.support.health import PipelineDeployment

FIRST_S = START_S - 100 * 86_400


def ms(day, hour=0):
    return int((FIRST_S + day * 86_400 + hour * 3_600) * 1000)


def run(job, inputs, output, day, hour=0, state="COMPLETE", **more):
    at = ms(day, hour) // 1000 - START_S
    event = run_event(
        inputs, [output], job=job, run=f"{job}-{day}-{hour}", at=at, state=state, **more
    )
    if state == "FAIL":
        event["run"]["facets"] = {"errorMessage": {"message": "disk full"}}
    return event


def daily(job, inputs, output, days, hour=0):
    return [run(job, inputs, output, day, hour) for day in days]


def chain(a=21, b=21, c=21):
    """Three daily jobs an hour apart, each with its number of days."""
    return [
        *daily("load", ["db.raw"], "db.a", range(a)),
        *daily("clean", ["db.a"], "db.b", range(b), 1),
        *daily("report", ["db.b"], "db.c", range(c), 2),
    ]


def loaded(events, config=None, down=(), seed=1):
    pipeline = shuffled_pipeline(seed, config)
    pipeline.send(*random.Random(seed).sample(events, len(events)))
    return PipelineDeployment(pipeline, down)


def statuses(deployment, now_ms, names="abc"):
    return [deployment.health(f"db.{name}", now_ms).status for name in names]


def roots(deployment, now_ms):
    incidents = deployment.incidents(now_ms).incidents
    return [(each.status, each.dataset.name, each.reach) for each in incidents]


def test_an_external_source_is_unknown_and_harms_nothing():
    assert statuses(loaded(chain()), ms(20, 5), ["raw", *"abc"]) == ["unknown", "ok", "ok", "ok"]


@pytest.mark.parametrize("seed", range(3))
def test_a_failure_is_the_root_of_all_below_until_a_success(seed):
    failures = [run("load", ["db.raw"], "db.a", day, state="FAIL") for day in (21, 22)]
    events = chain(21, 21, 24) + failures + daily("load", ["db.raw"], "db.a", [23])
    deployment = loaded(events, seed=seed)
    assert statuses(deployment, ms(20, 23)) == ["ok"] * 3
    assert statuses(deployment, ms(21, 0.5)) == ["failed", "stale", "stale"]
    assert statuses(deployment, ms(22, 9)) == ["failed", "late", "stale"]
    first, second = deployment.health("db.c", ms(22, 9)).causes
    assert (first.job.name, first.run, first.root) == ("load", "load-22-0", True)
    assert [each.name for each in first.path] == ["db.a", "db.b", "db.c"]
    assert (second.kind, second.root) == ("late", False)
    assert roots(deployment, ms(22, 9)) == [("failed", "db.a", 3)]
    assert deployment.incidents(ms(21, 1)).incidents[0].id == first.incident
    assert roots(deployment, ms(23, 9)) == [("late", "db.b", 2)]


def test_an_incident_keeps_its_id_from_late_to_failed_and_the_next_has_another():
    ends = {22: "FAIL", 23: "COMPLETE", 24: "FAIL"}
    later = [run("load", ["db.raw"], "db.a", day, state=state) for day, state in ends.items()]
    deployment = loaded(chain() + later)
    late, failed, again = (deployment.health("db.a", ms(day, 9)).causes[0] for day in (21, 22, 24))
    assert (late.kind, failed.kind) == ("late", "failed")
    assert late.incident == failed.incident != again.incident
    assert roots(deployment, ms(21, 9)) == [("late", "db.a", 3)]


def test_a_failure_after_another_writers_success_dates_from_itself():
    events = [
        *chain(21, 21, 0),
        run("load", ["db.raw"], "db.a", 21, state="FAIL"),
        run("mend", ["db.raw"], "db.a", 21, 0.5),
        run("clean", ["db.a"], "db.b", 21, 1, "FAIL"),
        run("load", ["db.raw"], "db.a", 21, 2, "FAIL"),
    ]
    incidents = loaded(events).incidents(ms(21, 3)).incidents
    found = [(each.dataset.name, each.since_ms) for each in incidents]
    assert found == [("db.a", ms(21, 2)), ("db.b", ms(21, 1))]


def test_jobs_that_fail_in_turn_keep_one_id_and_one_start():
    turns = [("load", "FAIL"), ("mend", "COMPLETE"), ("mend", "FAIL"), ("load", "FAIL")]
    later = [run(job, ["db.raw"], "db.a", 21, n, state) for n, (job, state) in enumerate(turns)]
    deployment = loaded(chain(21, 0, 0) + later)
    (first,), (second,) = (deployment.incidents(ms(21, hour)).incidents for hour in (2.5, 3.5))
    assert [each.causes[0].job.name for each in (first, second)] == ["mend", "load"]
    assert (second.id, second.since_ms) == (first.id, ms(21, 2))


@pytest.mark.parametrize("second_writer", ["load", "mend"])
def test_each_dataset_of_a_failed_run_names_the_listed_incident(second_writer):
    failure = run("load", ["db.raw"], "db.a", 20, 2, "FAIL")
    failure["outputs"].append(dataset("db.b"))
    writes = [run("load", ["db.raw"], "db.a", 20), run(second_writer, ["db.raw"], "db.b", 20, 1)]
    deployment = loaded([*writes, failure])
    (incident,) = deployment.incidents(ms(20, 3)).incidents
    named = [deployment.health(name, ms(20, 3)).causes[0].incident for name in ("db.a", "db.b")]
    assert named == [incident.id] * 2


def test_old_trouble_upstream_does_not_hide_a_new_failure():
    events = [*chain(10, 21, 22), run("clean", ["db.a"], "db.b", 21, 1, "FAIL")]
    assert roots(loaded(events), ms(21, 3)) == [("late", "db.a", 3), ("failed", "db.b", 2)]


def test_one_good_run_is_ok_only_while_it_is_recent():
    deployment = loaded([run("once", ["db.raw"], "db.a", 1), *chain(0)])
    assert [statuses(deployment, ms(day))[0] for day in (0, 2, 3)] == ["unknown", "ok", "unknown"]
    assert statuses(deployment, ms(20, 5)) == ["unknown", "ok", "ok"]


def test_a_job_that_has_only_failed_has_no_edge_and_still_shows():
    deployment = loaded([run("new", ["db.raw"], "db.a", 20, state="FAIL"), *chain(0)])
    assert statuses(deployment, ms(20, 5)) == ["failed", "stale", "stale"]


def test_the_newest_run_of_several_writers_decides_and_each_can_be_late():
    other = daily("other", ["db.more"], "db.a", range(18), 6)
    deployment = loaded([*chain(), *other, run("fix", ["db.raw"], "db.a", 10, 1, "FAIL")])
    assert [statuses(deployment, ms(*at))[0] for at in ((10, 2), (10, 7))] == ["failed", "ok"]
    assert [each.job.name for each in deployment.health("db.a", ms(20, 5)).causes] == ["other"]


@pytest.mark.parametrize(("new_from", "ok_on"), [(10, 10), (5, 18)])
def test_a_replaced_writer_is_not_late_for_ever(new_from, ok_on):
    deployment = loaded(chain(10) + daily("new", ["db.raw"], "db.a", range(new_from, 21)))
    assert statuses(deployment, ms(ok_on, 9)) == ["ok"] * 3
    assert roots(deployment, ms(20, 9)) == []


def test_a_dropped_table_is_not_late():
    drop = run("tidy", [], dataset("db.a", lifecycle="DROP"), 15)
    deployment = loaded([*chain(10), drop])
    assert statuses(deployment, ms(14, 5)) == ["late", "stale", "stale"]
    assert statuses(deployment, ms(20, 5)) == ["unknown", "ok", "ok"]
    assert roots(deployment, ms(20, 5)) == []


def test_a_past_time_has_the_edges_and_writers_of_that_time():
    deployment = loaded(
        [
            run("early", ["db.raw"], "db.x", 1, state="FAIL"),
            run("join", ["db.x"], "db.b", 5),
            run("load", ["db.raw"], "db.a", 5),
            *chain(0),
        ]
    )
    assert statuses(deployment, ms(2, 5), "bc") == ["ok", "ok"]
    assert statuses(deployment, ms(5, 5), "bc") == ["stale", "stale"]


def test_a_cycle_has_one_root():
    events = daily("one", ["db.b", "db.a"], "db.a", range(21))
    deployment = loaded(events + daily("two", ["db.a"], "db.b", range(21), 1))
    assert statuses(deployment, ms(20, 5), "ab") == ["ok", "ok"]
    assert roots(deployment, ms(22)) == [("late", "db.a", 2)]


def test_a_streaming_job_is_never_late_and_a_restart_clears_its_failure():
    def event(day, state, run_id):
        made = run("stream", ["db.raw"], "db.a", day, state=state, streaming=True)
        made["run"]["runId"] = run_id
        return made

    events = [event(0, "START", "1"), event(9, "FAIL", "1"), event(10, "START", "2")]
    deployment = loaded(events + [event(day, "RUNNING", "2") for day in range(11, 20)])
    found = [statuses(deployment, ms(day, 1), "a")[0] for day in (0, 9, 10, 19, 40)]
    assert found == ["ok", "failed", "ok", "ok", "unknown"]


def test_what_was_not_read_is_unknown():
    cut = loaded(chain(), Config(limits=Limits(traversal_nodes=2))).health("db.c", ms(20, 5))
    assert (cut.status, cut.complete) == ("unknown", False)
    down = loaded(chain(), down=[f"jobs/{n}" for n in range(5)])
    assert statuses(down, ms(20, 5)) == ["unknown"] * 3
    assert not down.incidents(ms(20, 5)).complete
    assert not loaded([]).incidents(ms(20, 5)).complete
    declared = run_event(["db.raw"], ["db.a"], job="load", run=None, at=FIRST_S - START_S)
    assert statuses(loaded([declared, *chain(0)]), ms(20, 5)) == ["unknown"] * 3


def test_a_configured_rhythm_replaces_the_learnt_one():
    rules = (RhythmRule(job="load"), RhythmRule(dataset="db.[ab]", every=Duration("6h")))
    deployment = loaded(chain(10), Config(health=Health(rules)))
    assert statuses(deployment, ms(20, 7)) == ["unknown", "ok", "ok"]
    assert statuses(deployment, ms(20, 9)) == ["unknown", "late", "stale"]


def test_the_present_incidents_come_from_an_index_that_follows_runs_and_rules(monkeypatch):
    pipeline = Pipeline()
    monkeypatch.setattr(health_module, "wall_clock_ms", lambda: pipeline.now_ms)

    def check(expected, jobs_read=None):
        assert roots(PipelineDeployment(pipeline), None) == expected
        read = set(jobs_to_check(pipeline.jobs[0].state, pipeline.config, pipeline.now_ms))
        assert jobs_read in (None, len(read))

    pipeline.now_ms = ms(20, 3)
    pipeline.send(*chain(), *(run(f"j{n}", ["db.c"], f"db.t{n}", 20) for n in range(50)))
    check([])
    pipeline.advance(HOUR_MS)
    check([], 0)
    pipeline.send(run("clean", ["db.a"], "db.b", 20, 4, "FAIL"))
    check([("failed", "db.b", 52)], 1)
    pipeline.advance(HOUR_MS)
    check([("failed", "db.b", 52)], 1)
    pipeline.send(run("clean", ["db.a"], "db.b", 20, 5))
    pipeline.advance(HOUR_MS)
    check([], 0)
    pipeline.reconfigure(Config(health=Health((RhythmRule(job="j7", every=Duration("1h")),))))
    check([("late", "db.t7", 1)], 53)
    pipeline.drain()
    check([("late", "db.t7", 1)], 1)
    pipeline.advance(DAY_MS)
    check([("late", "db.a", 53)], 4)


def test_the_command_exits_by_the_status(tmp_path):
    events = [*chain(), run("load", ["db.raw"], "db.a", 21, state="FAIL")]
    lines = write_lines(str(tmp_path / "events"), *(json.dumps(e).encode() for e in events))
    state = ("--state", str(tmp_path / "state"))
    assert streamproc("run", lines, *state).exit_code == 0
    before = ("--now", events[-2]["eventTime"])
    asked = [("db.c", *before), before, ("db.c",), (), ("db.raw",), ("db.missing",)]
    assert [streamproc("health", *each, *state).exit_code for each in asked] == [0, 0, 1, 1, 3, 3]
    answer = json.loads(streamproc("health", "db.c", "--json", *state).stdout)
    assert answer["causes"][0].keys() >= {"job", "run", "time", "error", "owner", "path"}
    assert "db.a -> db.b -> db.c" in streamproc("health", "db.c", *state).stdout
