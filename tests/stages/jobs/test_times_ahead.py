import json
import os

import pytest

from streamproc.config.settings import Config
from streamproc.model.records import Record
from streamproc.model.times import Duration, format_time
from streamproc.stages.graph.observed_span import observed_span_of
from streamproc.stages.jobs import runs, slots, times_ahead
from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.driver import DAY_MS, HOUR_MS, NOW_MS, Pipeline
from tests.support.events import START_S, hive_record, run_event

NOW = NOW_MS // 1000 - START_S
HOUR = 3600


def spark(source, at):
    return run_event([source], ["db.t"], run=f"{source}{at}", at=NOW + at)


def job_event(source, at):
    return run_event([source], ["db.t"], run=None, at=NOW + at)


def sources(pipeline):
    return {source for source, _ in pipeline.pairs()}


def send(pipeline, events, together):
    for batch in [events] if together else [[event] for event in events]:
        pipeline.send(*batch)


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("make", [spark, job_event])
@pytest.mark.parametrize("hours", [1, 9, 23])
def test_an_event_ahead_replaces_earlier_runs_and_hides_no_later_one(hours, make, together):
    events = [make("db.old", -600), make("db.ahead", hours * HOUR), make("db.new", -60)]
    pipeline = Pipeline()
    send(pipeline, events[:2], together)
    assert sources(pipeline) == {"db.ahead"}

    pipeline = Pipeline()
    send(pipeline, events, together)
    assert sources(pipeline) == {"db.new"} and not pipeline.dead_letters
    assert observed_span_of(pipeline.graph.state).last_ms <= NOW_MS
    for _ in range(2):  # read again, before and after its time has come
        assert pipeline.send(events[1]) == []
        pipeline.advance(DAY_MS)
    pipeline.advance(30 * DAY_MS)
    assert not [name for name in pipeline.jobs[0].store.tables() if "ahead" in name]


def test_a_producer_that_is_always_ahead_keeps_its_order():
    pipeline = Pipeline()
    pipeline.send(spark("db.b", 9 * HOUR), spark("db.a", 8 * HOUR))
    assert sources(pipeline) == {"db.b"}
    pipeline.advance(HOUR_MS)
    pipeline.send(spark("db.c", 10 * HOUR))
    assert sources(pipeline) == {"db.c"}


def test_a_clock_that_is_minutes_ahead_is_believed():
    pipeline = Pipeline()
    pipeline.send(spark("db.b", 120), spark("db.a", -5))
    assert sources(pipeline) == {"db.b"}


def stored_unchecked(monkeypatch, events):
    """A pipeline whose state believes every time, as formats 1 and 2 did."""
    pipeline = Pipeline()
    with monkeypatch.context() as patch:
        for module in (runs, slots, times_ahead):
            patch.setattr(module, "is_ahead", lambda *_: False)
        pipeline.send(*events)
    del pipeline.jobs[0].store.rows[b"scrub\0"]  # which those formats did not have
    assert sources(pipeline) == {"db.ahead"}
    return pipeline


@pytest.mark.parametrize("later_ms", [0, 2 * DAY_MS])
def test_a_run_that_was_hidden_in_older_state_comes_back(monkeypatch, later_ms):
    events = [spark("db.old", -600), spark("db.ahead", 23 * HOUR), spark("db.new", -60)]
    pipeline = stored_unchecked(monkeypatch, events)
    pipeline.advance(later_ms)
    assert sources(pipeline) == {"db.new"}
    assert pipeline.send(*events) == []


@pytest.mark.parametrize("make", [spark, job_event])
def test_a_run_ahead_in_older_state_stays_until_the_next_run(monkeypatch, make):
    pipeline = stored_unchecked(monkeypatch, [make("db.old", -600), make("db.ahead", 23 * HOUR)])
    assert pipeline.drain() == []
    pipeline.send(make("db.new", -60))
    assert sources(pipeline) == {"db.new"}


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00+14:00", "1970-01-01T00:00:00Z"])
def test_an_absurdly_early_time_counts_as_none(time):
    pipeline = Pipeline(Config(expire_after=Duration("30d")))
    pipeline.send(spark("db.a", 0) | {"eventTime": time})
    pipeline.send(hive_record("insert", [("db.b.x", "db.u.x")]) | {"timestamp": -5})
    assert sources(pipeline) == {"db.a", "db.b"}
    span = observed_span_of(pipeline.graph.state)
    assert span is None or span.first_ms == NOW_MS


@pytest.mark.parametrize("ms", [-(2**62), -62_135_647_200_000, 2**62])
def test_any_stored_time_can_be_shown(ms):
    assert format_time(ms)


def test_an_event_that_has_already_expired_is_counted_as_such():
    pipeline = Pipeline(Config(expire_after=Duration("30d")))
    assert pipeline.send(spark("db.a", -31 * 24 * HOUR)) == []
    assert pipeline.outcomes == {"no lineage": 1}
    assert pipeline.notes["older than expire_after"] == 1


def test_a_backlog_in_kafka_is_judged_by_when_it_was_sent():
    events = [spark("db.ahead", 23 * HOUR), spark("db.new", HOUR)]
    pipeline = Pipeline()
    pipeline.now_ms += 3 * DAY_MS
    for n, event in enumerate(events):
        value = json.dumps(event).encode()
        pipeline.send(Record("lineage", 0, n, NOW_MS + n * HOUR_MS, None, value))
    assert sources(pipeline) == {"db.new"}


@pytest.mark.parametrize(
    "files", [[["ahead", "new"]], [["ahead"], ["new"]], [["new"], ["ahead"]]], ids=str
)
def test_a_files_own_time_shows_an_event_ahead_after_its_stamp_has_passed(tmp_path, files):
    def sources_after(*paths):
        assert streamproc("run", *map(str, paths), "--state", state).exit_code == 0
        edges = json_lines(streamproc("edges", "--state", state).stdout)
        return {edge["source"]["name"] for edge in edges}

    state = str(tmp_path / "state")
    stamped, written = {"ahead": 23 * HOUR, "new": HOUR}, {"ahead": 0, "new": HOUR}
    paths = [tmp_path / names[0] for names in files]
    for path, names in zip(paths, files, strict=True):
        events = [run_event([f"db.{n}"], ["db.t"], run=n, at=stamped[n]) for n in names]
        write_lines(path, *(json.dumps(each).encode() for each in events))
        os.utime(path, (START_S + written[names[-1]],) * 2)
    assert sources_after(*paths) == {"db.new"}

    for path in paths:  # the runs that a rebuild restores keep their order
        path.unlink()
    assert streamproc("rewind", "--state", state, "--rebuild", "--yes").exit_code == 0
    assert sources_after(write_lines(tmp_path / "empty")) == {"db.new"}
