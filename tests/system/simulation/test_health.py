"""Health agrees with a model that knows the true schedules, however the events arrive."""

import random
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise, product

import msgspec
import pytest

from tests.support.driver import DAY_MS, Pipeline, shuffled_pipeline
from tests.support.health import PipelineDeployment
from tests.system.compatibility.kept import clock_at
from tests.system.simulation.health_model import DAY, Cause, Health, Undecided
from tests.system.simulation.health_world import PASSWORD, WATCHED, alone, events, generate

SEEDS = [*range(9, 23), 52, 53]
LONE_JOBS = {"hourly": 2, "daily": 8, "weekdays": 20, "monthly": 40}


def health(pipeline, table, now):
    return msgspec.to_builtins(PipelineDeployment(pipeline).health(table, now * 1000))


def everything(pipeline, model):
    """Each table's health, and the incidents."""
    assert not pipeline.dead_letters
    incidents = msgspec.to_builtins(PipelineDeployment(pipeline).incidents(model.now * 1000))
    return {table: health(pipeline, table, model.now) for table in model.tables}, incidents


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def in_order(platform):
    pipeline = Pipeline()
    pipeline.send(*(event for _, event in sorted(events(platform), key=lambda each: each[0])))
    return pipeline


def deliver(pipeline, batch):
    rng = pipeline.rng
    batch = [*batch, *rng.choices(batch, k=len(batch) // 5)]
    rng.shuffle(batch)
    partitions = rng.choice([1, 3, 8])
    for event in batch:
        pipeline.enqueue(event, partition=rng.randrange(partitions))
    pipeline.drain()


def moments(platform, rng, count):
    """The model at some times at which it is certain: any, just after trouble, or at the end."""
    trouble = [run.end for job in platform.jobs for run in job.runs if run.failed]
    trouble += [check.time for check in platform.checks if check.time > platform.start]
    found = []
    while len(found) < count:
        some = platform.start + rng.randrange(WATCHED)
        end = platform.start + WATCHED - rng.randrange(DAY)
        try:
            found.append(
                Health(platform, rng.choice([some, end, rng.choice([*trouble, some]) + 5]))
            )
        except Undecided:
            continue
    return sorted(found, key=lambda model: model.now)


def as_cause(cause):
    names = (cause["dataset"]["name"], cause["job"]["name"], cause["run"])
    return Cause(cause["kind"], *names, time=None, began=None)


def require_health(model, table, answer):
    place = f"{table} at {iso(model.now)}"
    assert (answer["status"], answer["complete"]) == (model.status(table), True), place
    assert PASSWORD not in str(answer), place
    causes = [cause for cause in answer["causes"] if cause["kind"] != "warning"]
    expected = {cause: cause for cause in model.causes(table)}
    assert Counter(map(as_cause, causes)) == Counter(expected.keys()), place
    roots = [cause["root"] for cause in causes]
    assert roots == sorted(roots, reverse=True) and any(roots) == bool(causes), place
    for cause in causes:
        true = expected[as_cause(cause)]
        assert cause["root"] in model.may_be_root(true), (place, true)
        assert true.time[0] <= datetime.fromisoformat(cause["time"]).timestamp() <= true.time[1]
        path = [step["name"] for step in cause["path"]]
        assert (path[0], path[-1]) == (true.table, table) and set(pairwise(path)) <= model.edges
        runs = [run for job in model.jobs for run in job.runs if run.id == true.run]
        if true.kind == "failed" and "FAIL" in runs[0].states:
            assert cause["error"].startswith(f"{true.job} cannot reach"), place


def require_incidents(model, healths, answer):
    """The roots in `healths` have been checked against the model."""
    place, roots, jobs = iso(model.now), {}, set()
    for each in healths.values():
        for cause in each["causes"]:
            if cause["root"] and cause["kind"] != "warning":
                roots.setdefault(cause["incident"], set()).add(as_cause(cause))
                jobs.add((model.incident_job(as_cause(cause)), cause["incident"]))
    assert len(jobs) == len(dict(jobs)) == len(roots), place  # one id for a job, one job for an id
    incidents = answer["incidents"]
    listed = {each["id"]: {*map(as_cause, each["causes"])} for each in incidents}
    assert listed == roots, place
    assert answer["total"] == len(roots) == len(incidents), place
    reaches = [len(model.reach({cause.table for cause in causes})) for causes in listed.values()]
    assert [each["reach"] for each in incidents] == reaches == sorted(reaches)[::-1], place


def require_agreement(model, healths, incidents):
    for table, answer in healths.items():
        require_health(model, table, answer)
    require_incidents(model, healths, incidents)


def require_true_answers(seed):
    """A whole history, asked about the past, must also equal one that has only come that far."""
    rng = random.Random(seed)
    platform = generate(rng)
    models, history = moments(platform, rng, 5), in_order(platform)
    live, waiting = shuffled_pipeline(seed), list(events(platform))
    for model in models:
        answers = everything(history, model)
        require_agreement(model, *answers)

        deliver(live, [event for time, event in waiting if time <= model.now])
        waiting = [(time, event) for time, event in waiting if time > model.now]
        with clock_at(model.now * 1000):  # the present is read from other tables than the past
            assert everything(live, model) == answers


@pytest.mark.parametrize("seed", [*SEEDS, 234, 362])
def test_statuses_causes_and_incidents_are_the_models_in_any_order(seed):
    require_true_answers(seed)


def test_the_seeds_have_every_status_and_kind_of_cause():
    seen = Counter()
    for rng in map(random.Random, SEEDS):
        for model in moments(generate(rng), rng, 5):
            for table in model.tables:
                seen[model.status(table)] += 1
                for cause in model.own[table]:
                    seen[cause.kind, *model.may_be_root(cause)] += 1
                    above = model.upstream(table) - {table}
                    seen["in a cycle"] += any(table in model.upstream(each) for each in above)
    causes = product(["failed", "late", "test"], [True, False])
    wanted = ["ok", "failed", "late", "stale", "unknown", "in a cycle", *causes]
    assert [each for each in wanted if not seen[each]] == []


def require_true_lateness(kind, seed):
    """Gives how many missed runs were found. While it is learning, only a false alarm is wrong."""
    rng = random.Random(f"{kind}{seed}")
    platform = alone(rng, kind, trouble=0.25)
    (job,), history, found = platform.jobs, in_order(platform), 0
    # A false alarm is likeliest just before a run.
    times = [run.end - 5 for run in job.runs[1:]]
    times = rng.sample(times, min(len(times), 40))
    ran = {run.slot for run in job.runs}
    first_missed = [b for a, b in pairwise(job.slots) if a in ran and b not in ran]
    times += [job.missed(slot)[1] + 1 for slot in first_missed]
    for now in times:
        status = health(history, "db.t", now)["status"]
        try:
            expected = Health(platform, now).status("db.t")
        except Undecided:
            continue
        learning = now < platform.start and status == "unknown"
        assert status == expected or learning, iso(now)
        found += status == "late"
    return found


@pytest.mark.parametrize("kind", LONE_JOBS)
def test_no_alarm_is_false_and_a_missed_run_is_found_in_time(kind):
    seeds = range(LONE_JOBS[kind])
    assert sum(require_true_lateness(kind, seed) for seed in seeds) >= 5


@pytest.mark.parametrize(
    ("name", "mistake", "seed"),
    [
        ("stages.jobs.run_history.PastRun.has_failed", property(lambda r: r.status == "failed"), 9),
        ("queries.datasets.health_rules._explains", lambda *_: False, 9),
        ("queries.datasets.health_rules._explains", lambda *_: True, 21),
        ("queries.datasets.health_rules._is_replaced", lambda *_: False, 18),
        ("stages.graph.run_status.AttemptsHandler.store", lambda *_: None, 11),
        ("queries.datasets.health.wall_clock_ms", lambda: 0, 13),
    ],
    ids=[
        "ABORT is no failure",
        "all are roots",
        "old trouble explains",
        "no successor",
        "no tests",
        "today's graph for the past",
    ],
)
def test_the_simulation_catches_a_wrong_rule(name, mistake, seed, monkeypatch):
    monkeypatch.setattr(f"streamproc.{name}", mistake)
    with pytest.raises(AssertionError):
        require_true_answers(seed)


@pytest.mark.parametrize(
    ("kind", "name", "mistake"),
    [
        ("weekdays", "_due_by_earlier_cycles", lambda _, times: (times[-1] + DAY_MS,) * 2),
        ("weekdays", "_is_weekend", lambda _: False),
        ("monthly", "_monthly", lambda _: None),
        ("daily", "_grace", lambda _: 0),
        ("daily", "_grace", lambda wait_ms: wait_ms),
    ],
    ids=["no weekends", "no first weekend", "no months", "no grace", "a day's grace"],
)
def test_the_simulation_catches_a_wrong_rhythm(kind, name, mistake, monkeypatch):
    monkeypatch.setattr(f"streamproc.model.rhythms.{name}", mistake)
    with pytest.raises(AssertionError):
        for seed in range(LONE_JOBS[kind]):
            require_true_lateness(kind, seed)
