import json

import pytest

from streamproc.config.settings import Config, Hive, Limits, Source
from streamproc.model.dumps import dump_dead_letter, load_record
from streamproc.model.records import Record
from streamproc.stages.ingest.chunks import unfinished
from streamproc.stages.ingest.stage import OUTCOME_COUNTS, IngestStage
from tests.support.driver import DAY_MS, NOW_MS, Lane, Pipeline
from tests.support.events import hive_record, run_event

RECORDS = Source(topic="view", payload="records", records_topic="out")


def lane(**limits):
    return Lane(IngestStage(Config(limits=Limits(**limits)), RECORDS))


def message(value=b"v", *, key=b"k", chunk=None, at=0, **upstream):
    if "offset" in upstream:
        upstream.setdefault("partition", 0)
    headers = [(f"sp-upstream-{name}", str(v).encode()) for name, v in upstream.items()]
    for name, v in zip(("id", "index", "count"), chunk or (), strict=False):
        headers.append((f"sp-chunk-{name}", str(v).encode()))
    return Record("view", 3, at, 17, key, value, headers)


def values(output):
    return [record.value for record in output.forwarded]


def test_offset_zero_is_a_position_like_any_other():
    output = lane().process([message(b"first", offset=0), message(b"again", offset=0)])
    assert values(output) == [b"first"]
    assert output.outcomes == {"processed": 1, "replay": 1}


@pytest.mark.parametrize("other", ["topic", "cluster", "epoch", "partition"])
def test_each_upstream_has_its_own_mark(other):
    output = lane().process([message(b"a", offset=900), message(b"b", offset=12, **{other: 7})])
    assert values(output) == [b"a", b"b"]


@pytest.mark.parametrize("position", [{}, {"partition": 0}, {"offset": -1}])
def test_a_record_with_no_position_is_kept_and_moves_nothing(position):
    output = lane().process([message(offset=5), message(**position), message(offset=6)])
    assert output.outcomes == {"processed": 3}
    assert output.notes == {"unfiltered": 1}


def test_a_forwarded_record_keeps_its_position_and_no_other_header():
    first, last = (
        message(b"ab", offset=4, chunk=("x", 0, 2)),
        message(b"c", offset=4, chunk=("x", 1, 2)),
    )
    last.headers.append(("authorization", b"secret"))
    (record,) = lane().process([first, last]).forwarded
    assert (record.topic, record.key, record.value, record.timestamp) == ("out", b"k", b"abc", 17)
    assert dict(record.headers) == {"sp-upstream-offset": b"4", "sp-upstream-partition": b"0"}


def test_a_recreated_upstream_is_kept_with_one_alarm_and_the_mark_stays():
    ingest = lane()
    ingest.process([message(offset=50, time=1000)])
    output = ingest.process(
        [
            message(b"new", offset=0, time=2000),
            message(b"newer", offset=1, time=2001),
            message(b"old", offset=49, time=1000),
        ]
    )
    assert values(output) == [b"new", b"newer"]
    (alarm,) = output.alarms
    assert "sp-upstream-epoch" in alarm and "watermark 50" in alarm


def test_slices_with_no_position_are_kept_apart_by_key_and_id():
    output = lane().process(
        [
            message(b"a", key=b"1", chunk=("x", 0, 2)),
            message(b"B", key=b"2", chunk=("x", 1, 2)),
            message(b"y", key=b"1", chunk=("y", 1, 2)),
            message(b"b", key=b"1", chunk=("x", 1, 2)),
            message(b"A", key=b"2", chunk=("x", 0, 2)),
        ]
    )
    assert values(output) == [b"ab", b"AB"]


def test_an_expired_record_says_what_was_missing_and_a_replay_repairs_it():
    ingest = lane()
    ingest.process([message(b"b", offset=1, chunk=("x", 1, 3), at=40), message(offset=2)])
    assert not ingest.process([], NOW_MS + DAY_MS - 1).dead_letters

    (letter,) = ingest.process([], NOW_MS + DAY_MS).dead_letters
    assert letter.error == (
        "view:3:40: unfinished chunks: 1 of 3 slices arrived, missing 0, 2; "
        "older than limits.chunk_age (24h)"
    )
    assert (letter.record.value, letter.source) == (b"b", "view")
    replay = [message(b"whole", offset=1), message(offset=2), message(offset=1)]
    assert values(ingest.process(replay, NOW_MS + DAY_MS)) == [b"whole"]


def test_a_full_buffer_gives_up_its_oldest_record():
    ingest = lane(chunk_buffer_bytes=25_000)
    for n in range(3):
        piece = message(bytes(10_000), chunk=(n, 0, 2), at=n)
        output = ingest.process([piece], NOW_MS + n)
    (letter,) = output.dead_letters
    assert letter.record.offset == 0 and "limits.chunk_buffer_bytes (25,000)" in letter.message
    assert sorted(waiting.origin.offset for waiting in unfinished(ingest.state)) == [1, 2]


def test_a_huge_slice_count_costs_nothing():
    ingest = lane()
    ingest.process([message(chunk=("x", 0, 10**17))])
    (letter,) = ingest.process([], NOW_MS + DAY_MS).dead_letters
    assert "missing 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ..." in letter.message


def test_a_sliced_value_is_refused_as_it_passes_the_limit_and_no_byte_is_lost():
    ingest = lane(event_bytes=5)
    output = ingest.process([message(b"%d__" % n, chunk=("x", n, 4)) for n in range(4)])
    assert [letter.record.value for letter in output.dead_letters] == [b"0__1__", b"2__", b"3__"]
    assert all("limits.event_bytes (5)" in letter.message for letter in output.dead_letters)
    assert not ingest.process([], NOW_MS + DAY_MS).dead_letters
    assert "unfinished" not in ingest.store.tables()


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        (message(offset="ten"), "sp-upstream-offset must be"),
        (message(offset=10**30), "sp-upstream-offset must be"),
        (message(offset=1, topic="é"), "sp-upstream-topic must be"),
        (message(chunk=("x", 2, 2)), "sp-chunk-index 2 is not below sp-chunk-count 2"),
        (message(chunk=("x", 0)), "sp-chunk-count is missing"),
        (message(key=bytes(899_000)), "key and headers nearly fill a message"),
    ],
)
def test_a_bad_message_is_a_dead_letter_and_the_rest_goes_on(bad, named):
    output = lane().process([bad, message(b"good", offset=1)])
    (letter,) = output.dead_letters
    assert named in letter.error and letter.record.value == bad.value
    assert values(output) == [b"good"]


def test_a_dead_letter_holds_the_assembled_value():
    pipeline = Pipeline()
    pipeline.send(message(b'{"eventTime', chunk=("x", 0, 2)), message(b'": ', chunk=("x", 1, 2)))
    (letter,) = pipeline.dead_letters
    assert (letter.record.value, list(letter.record.headers)) == (b'{"eventTime": ', [])


def test_an_event_from_the_future_is_refused():
    pipeline = Pipeline()
    assert pipeline.send(run_event(["db.a"], ["db.b"], at=10 * 86_400)) == []
    assert "limits.time_ahead (24h)" in pipeline.dead_letters[0].error


def test_outcomes_are_counted_in_the_lanes_state():
    pipeline = Pipeline()
    pipeline.send(run_event(["db.a"], ["db.b"]), Record("lineage", 0, 1, None, b"k", None))
    pipeline.send(run_event(["db.a"], ["db.b"]), "nonsense")
    counts = dict(pipeline.ingest["lineage", 0].state[OUTCOME_COUNTS].scan())
    assert counts == {b"processed": 2, b"no lineage": 1, b"dead letter": 1}


def test_a_source_may_have_its_own_hive_namespace():
    pipeline = Pipeline(
        Config(sources=(Source(topic="eu", hive=Hive(namespace="hive://eu:9083")),))
    )
    record = hive_record("INSERT INTO db.b SELECT x FROM db.a", [("db.a.x", "db.b.x")])
    (change,) = pipeline.send(record, topic="eu")
    assert json.dumps(change).count("hive://eu:9083") == 3


def test_a_topic_that_is_named_like_another_source_does_not_share_its_marks():
    config = Config(sources=(Source(topic="orders_v1", name="view"),))
    assert config.source_of("view").id != config.source_of("orders_v1").id


def test_a_dead_letter_that_is_read_again_passes_its_watermark():
    ingest = lane(event_bytes=3)
    (letter,) = ingest.process([message(b"large", offset=1), message(offset=2)]).dead_letters
    ingest.stage = lane().stage
    assert values(ingest.process([load_record(dump_dead_letter(letter))])) == [b"large"]


def test_a_part_of_a_record_is_never_forwarded_from_its_dead_letter():
    ingest = lane()
    ingest.process([message(b"half", offset=1, chunk=("x", 0, 2))])
    (letter,) = ingest.process([], NOW_MS + DAY_MS).dead_letters
    output = ingest.process([load_record(dump_dead_letter(letter)), message(b"whole", offset=1)])
    assert (values(output), output.outcomes["dead letter"]) == ([b"whole"], 1)
