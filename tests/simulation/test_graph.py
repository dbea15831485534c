"""Any order, repeats, batching and partitioning end in the model's graph."""

import random

import pytest

from streamproc.stages import graph
from tests.driver import DAY_MS, fold, shuffled_pipeline
from tests.simulation.graph_model import expected_graph
from tests.simulation.graph_world import as_json, generate, summarise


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
        monkeypatch.setattr(graph, "MOVES_PER_BATCH", 1)
        monkeypatch.setattr(graph, "WORK_PER_BATCH", 1)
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
    for lane in pipeline.jobs:
        tables = lane.store.tables()
        assert set(tables) <= {"slot", "claim", "claim-holders"}
        assert tables["claim"] == tables["slot"]


@pytest.mark.parametrize(
    ("name", "shortcut"),
    [
        ("placement.Placement.touch", lambda *_: None),
        ("placement.Placement.move_users", lambda *_: (0, None)),
        ("runs.Run.counts", property(lambda run: run.streaming or run.completed)),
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
