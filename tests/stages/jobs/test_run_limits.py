import json
from itertools import permutations
from pathlib import Path

import pytest
from msgspec.structs import replace

from streamproc.config.settings import Config, Limits
from streamproc.formats.parser import Parser
from streamproc.model.messages import Replaced
from streamproc.model.records import Origin
from streamproc.stages.ingest.redrive import Redrive
from streamproc.state.keys import text_key
from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.driver import DAY_MS, Pipeline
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


def replay(pipeline):
    """Give the intake every dead letter, as `dead-letters replay` does."""
    letters = pipeline.dead_letters.copy()
    pipeline.dead_letters.clear()
    for letter in letters:
        wrapped = Redrive(letter.source, letter.record).wrapped()
        pipeline.send(replace(wrapped, topic=pipeline.config.intake.topic, partition=0))


@pytest.mark.parametrize("days", [0, 20, 420])
@pytest.mark.parametrize("limit", [*SPREADS, "one event"])
def test_a_replay_under_a_higher_limit_gives_the_runs_whole_lineage(limit, days):
    if limit in SPREADS:
        states = enumerate(zip(SPREADS[limit], ("START", "RUNNING", "COMPLETE"), strict=True))
        events = [run_event(*datasets, state=state, at=at) for at, (datasets, state) in states]
    else:
        events = [run_event([dataset("data/a", symlink=names("s", 50))], names("t", 20), run=None)]
    pipeline, unlimited = Pipeline(SMALL, jobs_lanes=3), Pipeline()
    pipeline.send(*events)
    unlimited.send(*events)
    pipeline.advance(days * DAY_MS)
    assert days < 420 or not any("run" in lane.store.tables() for lane in pipeline.jobs)

    replay(pipeline)
    assert (len(pipeline.dead_letters), pipeline.edges()) == (1, [])
    pipeline.reconfigure(Config())
    replay(pipeline)
    assert not pipeline.dead_letters
    assert pipeline.edges() == unlimited.edges() != []


@pytest.mark.parametrize("is_deleted_since", [False, True])
def test_a_refused_upsert_is_replayed_unless_a_later_one_has_come(is_deleted_since):
    event = run_event([dataset("data/a", symlink=names("s", 50))], names("t", 20))
    reports = Parser("hive://h:9083", Limits()).parse(json.dumps(event).encode()).reports
    put = Replaced(text_key("key", "store", "k"), b"1", reports, Origin("store_v1", 0, 0), "store")
    pipeline = Pipeline(SMALL)
    pipeline.queues[pipeline.jobs[0]].append(put)
    pipeline.drain()
    if is_deleted_since:
        pipeline.queues[pipeline.jobs[0]].append(replace(put, rank=b"2", reports=()))
    pipeline.reconfigure(Config())
    assert len(pipeline.dead_letters) == 1
    replay(pipeline)
    assert len(pipeline.pairs()) == (0 if is_deleted_since else 20)


@pytest.mark.usefixtures("in_empty_folder")
def test_the_command_replays_a_refused_run():
    events = [run_event(names("a", 11), [], state="START"), run_event([], names("t", 10), at=1)]
    file = write_lines("events.jsonl", *(json.dumps(each).encode() for each in events))
    Path("small.toml").write_text("[limits]\ncolumn_links = 100\n")
    Path("large.toml").write_text("[limits]\ncolumn_links = 110\n")
    small, large = (("--state", "state", "--config", f"{n}.toml") for n in ("small", "large"))
    assert streamproc("run", file, *small).exit_code == 3
    assert streamproc("dead-letters", "replay", *small, "--yes").exit_code == 3
    done = streamproc("dead-letters", "replay", *large, "--yes")
    assert (done.exit_code, len(json_lines(done.stdout))) == (0, 110)
    assert json.loads(streamproc("dead-letters", *large, "--json").stdout)["letters"] == []
