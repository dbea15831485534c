"""A trace finds its dropped datasets without asking for each."""

import random

from streamproc.model.datasets import Dataset
from streamproc.queries.graph.view import GraphView
from tests.support.driver import Pipeline
from tests.support.events import METASTORE, dataset, run_event


def test_any_choice_of_datasets_gives_its_dropped_ones():
    rng, pipeline = random.Random(1), Pipeline()
    names = [f"db.t{n}" for n in range(40)]  # db.t1 is a prefix of db.t10
    dropped = rng.sample(names, 12)
    for at, name in enumerate(names):
        pipeline.send(run_event(["db.a"], [name], job=name, run=name, at=100 + at))
    # The first four were dropped before they were written.
    for number, name in enumerate(dropped):
        drop = dataset(name, lifecycle="DROP")
        at = 0 if number < 4 else 1000
        pipeline.send(run_event([], [drop], job=f"drop {name}", run=f"drop {name}", at=at))
    graph = GraphView(pipeline.graph.store)
    for size in range(41):
        chosen = rng.sample(names, size)
        found = graph.dropped_among(Dataset(METASTORE, name) for name in chosen)
        assert {each.name for each in found} == set(chosen) & set(dropped[4:])
