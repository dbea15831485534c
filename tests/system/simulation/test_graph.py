"""Any order, repeats, batching and partitioning end in the model's graph."""

import random

import pytest

from streamproc.model.messages import Barrier
from streamproc.operations.tables import is_kept_by_rebuild
from streamproc.stages.graph import rebuild, stage
from streamproc.state.tables import table_of
from tests.support.driver import DAY_MS, fold, shuffled_pipeline
from tests.support.events import START_S
from tests.system.simulation.graph_model import Rules, expected_graph
from tests.system.simulation.graph_world import (
    as_config,
    as_json,
    generate,
    random_rules,
    summarise,
)


def deliver(pipeline, events, rng):
    deliveries = [*events, *rng.choices(events, k=rng.randrange(len(events) + 1))]
    rng.shuffle(deliveries)
    partitions = rng.choice([1, 3, 8])
    for event in deliveries:
        pipeline.enqueue(as_json(event), partition=rng.randrange(partitions))
    return pipeline.drain()


@pytest.mark.parametrize("seed", range(200))
def test_the_graph_depends_only_on_the_events(seed, monkeypatch):
    rng = random.Random(seed)
    if seed % 2:  # so that work is left over from nearly every batch
        monkeypatch.setattr(stage, "MOVES_PER_BATCH", 1)
        monkeypatch.setattr(stage, "WORK_PER_BATCH", 1)
    events, pipeline = generate(rng), shuffled_pipeline(seed)

    deliver(pipeline, events, rng)

    assert not pipeline.dead_letters
    assert summarise(pipeline.edges()) == expected_graph(events)
    assert fold(pipeline.changes) == pipeline.edges()
    assert deliver(pipeline, events, rng) == [], "a second delivery changed the graph"


@pytest.mark.parametrize("seed", range(200, 260))
def test_forgetting_runs_between_deliveries_changes_nothing(seed):
    rng = random.Random(seed)
    events, pipeline = generate(rng), shuffled_pipeline(seed)
    weeks = {event.run: rng.randrange(3) for event in events}

    for week in sorted(set(weeks.values())):
        deliver(pipeline, [event for event in events if weeks[event.run] == week], rng)
        assert pipeline.advance(8 * DAY_MS) == []

    assert summarise(pipeline.edges()) == expected_graph(events)
    assert fold(pipeline.changes) == pipeline.edges()
    assert pipeline.advance(pipeline.config.limits.reads.ms) == []  # for those that withhold claims
    for lane in pipeline.jobs:
        tables = lane.store.tables()
        assert not {"run", "facts", "candidate"} & set(tables)
        assert tables["claim"] <= tables["slot"] == tables["slot-by-time/lineage"]


def some_jobs(rng):
    return tuple(rng.sample(["job0", "job1", "job2", "job3"], rng.randrange(4)))


@pytest.mark.parametrize("seed", range(300, 400))
def test_rules_may_change_at_any_moment_and_undoing_them_restores_the_graph(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(stage, "MOVES_PER_BATCH", rng.choice([1, 3, 2000]))
    events, whole_jobs = generate(rng), some_jobs(rng)
    first = random_rules(rng, whole_jobs)
    pipeline = shuffled_pipeline(seed, as_config(first))
    for event in rng.sample(events, len(events)):
        pipeline.enqueue(as_json(event), partition=rng.randrange(3))
        pipeline.step(rng.randrange(8))
        if rng.random() < 0.1:
            pipeline.reconfigure(as_config(random_rules(rng, whole_jobs)))

    for rules in (first, random_rules(rng, whole_jobs), Rules(whole_jobs), first):
        pipeline.reconfigure(as_config(rules))
        pipeline.drain()
        assert summarise(pipeline.edges()) == expected_graph(events, rules)
    assert fold(pipeline.changes) == pipeline.edges()
    assert pipeline.advance(8 * DAY_MS) == []


@pytest.mark.parametrize("seed", range(400, 500))
def test_expiry_withdraws_exactly_what_left_its_window(seed):
    rng = random.Random(seed)
    events, rules, window_s = generate(rng), Rules(some_jobs(rng)), 3000
    pipeline = shuffled_pipeline(seed, as_config(rules, rng.choice([window_s, None])))
    seen = []
    for rules.expired_until in (-1, *sorted(rng.sample(range(0, 3000, 50), 3)), 3100):
        pipeline.now_ms = (START_S + rules.expired_until + window_s) * 1000
        seen += (arriving := rng.sample(events, len(events) // 2 + 1))
        deliver(pipeline, arriving, rng)
        pipeline.reconfigure(as_config(rules, window_s))
        pipeline.drain()
        assert summarise(pipeline.edges()) == expected_graph(seen, rules)
    assert fold(pipeline.changes) == pipeline.edges() == []

    pipeline.advance(pipeline.config.limits.reads.ms + DAY_MS)
    one_row = {"job-rules", "scrub", "settings"}
    in_jobs = {name for lane in pipeline.jobs for name in lane.store.tables()}
    # A run that never ended has only now entered its job's history.
    history = {"run-history", "run-history-job", "run-history-idle", "agenda-head"}
    history |= {"trouble-changed", "job-entry", "job-entry-by-arrival"}
    assert in_jobs <= one_row | history | {"expiring-source"}
    pipeline.advance(pipeline.config.limits.history.ms + DAY_MS)
    in_jobs = {name for lane in pipeline.jobs for name in lane.store.tables()}
    assert in_jobs <= one_row | {"expiring-source"}
    names = {"symlink", "symlinks-at", "paths-of", "servers"}
    left = one_row | names | {"removed", "change-span", "observed-day", "graph-size", "past"}
    assert set(pipeline.graph.store.tables()) <= left


@pytest.mark.parametrize(
    ("name", "shortcut"),
    [
        ("graph.claim_index.ClaimIndex.touch", lambda *_: None),
        ("graph.claim_index.ClaimIndex.resolve_again_at", lambda *_: (0, None)),
        ("jobs.runs.Run.counts", property(lambda run: run.streaming or run.completed)),
    ],
    ids=["no touches", "no late symlinks", "COMPLETE beats FAIL"],
)
def test_the_simulation_catches_a_shortcut(name, shortcut, monkeypatch):
    def goes_wrong(seed):
        rng, pipeline = random.Random(seed), shuffled_pipeline(seed)
        events = generate(rng)
        deliver(pipeline, events, rng)
        return summarise(pipeline.edges()) != expected_graph(events)

    monkeypatch.setattr(f"streamproc.stages.{name}", shortcut)
    assert any(map(goes_wrong, range(200)))


@pytest.mark.parametrize("seed", range(500, 540))
def test_a_rebuild_is_silent_until_its_barriers_and_then_emits_only_the_difference(seed):
    rng = random.Random(seed)
    events, pipeline = generate(rng), shuffled_pipeline(seed)
    deliver(pipeline, events, rng)
    for lane in (*pipeline.jobs, pipeline.graph):
        cleared = [key for key in lane.store.rows if not is_kept_by_rebuild(table_of(key))]
        lane.store.commit(dict.fromkeys(cleared))
    state = pipeline.graph.state
    rebuild.await_barriers(state, "this", len(pipeline.jobs))
    pipeline.graph.store.commit(state.changes())

    def barrier(rebuild_id):
        for lane in pipeline.jobs:
            pipeline.queues[lane].append(Barrier(rebuild_id))
        return pipeline.drain()

    remaining = rng.sample(events, len(events) // 2 + 1)
    assert deliver(pipeline, remaining, rng) == barrier("an earlier one") == []
    ends = [str((change["source"], change["target"])) for change in barrier("this")]
    assert len(ends) == len(set(ends))
    assert summarise(pipeline.edges()) == expected_graph(remaining)
    assert fold(pipeline.changes) == pipeline.edges()
