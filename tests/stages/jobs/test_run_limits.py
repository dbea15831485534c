from itertools import permutations

import pytest

from streamproc.config.settings import Config, Limits
from tests.support.driver import Pipeline
from tests.support.events import dataset, run_event

SMALL = Config(limits=Limits(column_links=100, event_bytes=20_000))


def names(stem, count):
    return [f"db.{stem}{n}" for n in range(count)]


def linked(output):
    return dataset(output, columns={f"c{n}": [("db.a", "x")] for n in range(40)})


SPREADS = {
    "inputs x outputs are over limits.column_links": [
        (names("a", 6), []),
        (names("b", 6), []),
        ([], names("t", 10)),
    ],
    "column links are over limits.column_links": [([], [linked(t)]) for t in names("t", 3)],
    "symlinks of its inputs, once for each output, are over limits.event_bytes": [
        ([dataset("data/a", symlink=names("s", 50))], []),
        ([], names("t", 10)),
        ([], names("u", 10)),
    ],
}


@pytest.mark.parametrize("limit", SPREADS)
def test_a_run_over_a_limit_is_refused_in_any_order(limit):
    states = ("START", "RUNNING", "COMPLETE")
    events = [
        run_event(*datasets, state=state, at=at)
        for at, (datasets, state) in enumerate(zip(SPREADS[limit], states, strict=True))
    ]
    for order in permutations(events):
        pipeline = Pipeline(SMALL)
        for event in order:
            pipeline.send(event)
        (dead_letter,) = pipeline.dead_letters
        assert 'the run "r1" of the job jobs etl' in dead_letter.message
        assert limit in dead_letter.message
        assert pipeline.edges() == []


def test_a_refused_run_leaves_the_run_before_and_counts_once_the_limit_is_raised():
    events = [
        run_event(names("a", 11), [], state="START", run="r2", at=1),
        run_event([], names("t", 10), run="r2", at=2),
    ]
    pipeline = Pipeline(SMALL)
    pipeline.send(run_event(["db.old"], ["db.t0"]), *events)
    assert pipeline.pairs() == {("db.old", "db.t0")}
    pipeline.reconfigure(Config())
    pipeline.send(*events)
    assert len(pipeline.pairs()) == 110


def test_a_run_at_the_limit_counts():
    pipeline = Pipeline(SMALL)
    pipeline.send(run_event(names("a", 10), [], state="START"), run_event([], names("t", 10)))
    assert len(pipeline.pairs()) == 100


def test_one_event_whose_symlinks_multiply_is_refused():
    pipeline = Pipeline(SMALL)
    pipeline.send(run_event([dataset("data/a", symlink=names("s", 50))], names("t", 20), run=None))
    assert [each.cause for each in pipeline.dead_letters] == ["too many links"]
