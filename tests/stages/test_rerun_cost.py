"""What a rerun costs, in rows and messages, and that saving work changes no stored use."""

import random
from collections import Counter

import pytest

from streamproc.config.settings import Config, Duration, Limits
from streamproc.model.datasets import Dataset, Job
from streamproc.stages.graph.input_uses import last_day_of, uses_of
from streamproc.stages.jobs import input_uses
from streamproc.stages.jobs.stage import JobsStage
from streamproc.state.tables import table_of
from tests.support.driver import DAY_MS, Pipeline
from tests.support.events import METASTORE, START_S, dataset, hive_record, run_event

HISTORY_TABLES = ("run-history", "run-history-job", "trouble-changed")


def run(now_ms, inputs, *, job="etl", end="COMPLETE", lifecycle=None):
    """A START, and a last event that has the column lineage."""
    at = now_ms // 1000 - START_S
    columns = {"x": [(name, "x") for name in inputs]}
    started = dataset("db.out", lifecycle=lifecycle)
    ended = dataset("db.out", lifecycle=lifecycle, columns=columns)
    return [
        run_event(inputs, [started], job=job, run=f"r{at}", at=at - 1, state="START"),
        run_event(inputs, [ended], job=job, run=f"r{at}", at=at, state=end),
    ]


def cost_of_a_rerun(step_ms, width, lifecycle=None):
    """The messages to the graph, and the rows that each stage writes, for a job's third run."""
    pipeline = Pipeline()
    inputs = [f"db.in{n}" for n in range(width)]
    for _ in range(2):
        pipeline.send(*run(pipeline.now_ms, inputs, lifecycle=lifecycle))
        pipeline.advance(step_ms)
    for event in run(pipeline.now_ms, inputs, lifecycle=lifecycle):
        pipeline.enqueue(event)
    (ingest,), (jobs,) = pipeline.ingest.values(), pipeline.jobs
    admitted = ingest.process(pipeline.queues[ingest], pipeline.now_ms).messages
    messages = jobs.process(admitted, pipeline.now_ms).messages
    assert pipeline.graph.process(messages, pipeline.now_ms).messages == []
    sent = Counter(type(message).__name__ for message in messages)
    written = Counter(map(table_of, jobs.changed))
    of_history = {name: written.pop(name) for name in HISTORY_TABLES if name in written}
    return sent, written.total(), of_history, len(pipeline.graph.changed)


@pytest.mark.parametrize("width", [1, 50])
def test_a_rerun_costs_the_same_however_many_inputs_it_has(width):
    always = {"Touched": 1, "Observed": 1}
    its_run = {"run-history": 1}
    assert cost_of_a_rerun(1_000, width) == (always, 7, its_run, 2)
    assert cost_of_a_rerun(1_000, width, "OVERWRITE") == (always | {"Cleared": 1}, 7, its_run, 3)
    # A job's first run in five minutes asks for a review of its health.
    reviewed = its_run | {"trouble-changed": 1}
    assert cost_of_a_rerun(60_000, width) == (always, 7, reviewed, 2)
    # Its first in a day puts off the end of its history. The empty queue of reviews gets a head.
    daily = its_run | {"trouble-changed": 2, "run-history-job": 1}
    assert cost_of_a_rerun(DAY_MS, width) == (always | {"UsedAgain": 3}, 10, daily, 6)


def stored_uses(seed):
    """After each step of a history of jobs that repeat, change, fail, pause and arrive late."""
    rng = random.Random(seed)
    pipeline = Pipeline(Config(limits=Limits(reads=Duration("20d"))))
    tables = ["db.a", "db.b", "db.c"]
    for _ in range(80):
        for job in rng.sample(["one", "two"], rng.randint(0, 2)):
            inputs = rng.choice([tables, tables, tables[:1], tables[1:2]])
            end = rng.choice(["COMPLETE", "COMPLETE", "FAIL"])
            late_ms = rng.choice([0, 0, 0, 3 * DAY_MS])
            pipeline.send(*run(pipeline.now_ms - late_ms, inputs, job=job, end=end))
        pipeline.advance(rng.choice([0, 1, 1, 1, 1, 2, 9]) * DAY_MS + 5_000)
        state = pipeline.graph.state
        yield (
            [list(uses_of(state, Dataset(METASTORE, name))) for name in tables],
            [last_day_of(state, Job("jobs", job, "spark")) for job in ("one", "two")],
        )
    pipeline.advance(30 * DAY_MS)
    left = pipeline.graph.store.tables() + pipeline.jobs[0].store.tables()
    assert not [name for name in left if name.startswith(("input-use", "uses-sent", "spelling"))]


@pytest.mark.parametrize("seed", range(4))
def test_groups_give_the_uses_that_sending_every_input_gives(seed, monkeypatch):
    with_groups = list(stored_uses(seed))
    assert any(len(use.days) > 5 for uses, _ in with_groups for use in uses[0])
    monkeypatch.setattr(input_uses, "_DAYS_OF_A_GROUP", 1_000)
    assert with_groups == list(stored_uses(seed))


def test_a_hive_rerun_sends_no_use_or_column_again_even_after_a_restart():
    def sent_for_a_run():
        at = pipeline.now_ms // 1000 - START_S
        query = "insert into db.out select x from db.src group by x, region"
        pipeline.enqueue(hive_record(query, [("db.src.x", "db.out.x")], at=at))
        (ingest,), (jobs,) = pipeline.ingest.values(), pipeline.jobs
        admitted = ingest.process(pipeline.queues.pop(ingest), pipeline.now_ms).messages
        jobs.stage = JobsStage(pipeline.config)
        messages = jobs.process(admitted, pipeline.now_ms).messages
        pipeline.graph.process(messages, pipeline.now_ms)
        return {type(message).__name__ for message in messages} - {"Touched", "Observed"}

    pipeline = Pipeline()
    assert sent_for_a_run() >= {"Used", "ColumnsSeen"}
    pipeline.advance(1_000)
    assert sent_for_a_run() == set()
    pipeline.advance(DAY_MS)
    assert sent_for_a_run() == {"Used"}
    pipeline.advance(DAY_MS)
    assert sent_for_a_run() == {"UsedAgain"}
    uses = uses_of(pipeline.graph.state, Dataset(pipeline.config.hive.namespace, "db.src"))
    assert [len(use.days) for use in uses if use.kind == "statement"] == [3]
    pipeline.advance(pipeline.config.limits.names_ms // 4)
    assert "ColumnsSeen" in sent_for_a_run()


def test_what_expired_under_a_shorter_limit_is_sent_again_under_the_old_one():
    def uses_after_a_run():
        at = pipeline.now_ms // 1000 - START_S
        pipeline.send(hive_record(query, [("db.src.x", "db.out.x")], at=at))
        return kinds()

    def kinds():
        source = Dataset(pipeline.config.hive.namespace, "db.src")
        return {use.kind for use in uses_of(pipeline.graph.state, source)}

    query = "insert into db.out select x from db.src group by x, region"
    pipeline = Pipeline()
    period_ms = pipeline.config.limits.names_ms
    pipeline.advance(period_ms - pipeline.now_ms % period_ms)
    for _ in range(3):
        assert uses_after_a_run() == {"completed", "statement"}
        pipeline.advance(DAY_MS)
    pipeline.reconfigure(Config(limits=Limits(reads=Duration("1d"))))
    pipeline.advance(3 * DAY_MS)
    assert kinds() == set()
    pipeline.reconfigure(Config())
    assert uses_after_a_run() == {"completed", "statement"}
