import json

import pytest
from msgspec.structs import replace

from streamproc.config.settings import Config, Hive, Limits, Source
from streamproc.model.dumps import dump_dead_letter, load_record
from streamproc.model.records import FILE_PARTITION, DeadLetter, EscapedName, Origin, Record
from streamproc.stages.ingest import outcome_log
from streamproc.stages.ingest.batch_log import OUTCOME_COUNTS
from streamproc.stages.ingest.chunks import unfinished
from streamproc.stages.ingest.outcomes import PROCESSED_OUTCOME, Reason
from streamproc.stages.ingest.redrive import Redrive
from streamproc.stages.ingest.skips import SKIPPED, Skip, add_skip
from streamproc.stages.ingest.stage import IngestStage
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
def test_each_upstream_has_its_own_watermark(other):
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


def test_a_recreated_upstream_is_kept_with_one_alarm_and_the_watermark_stays():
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


def test_chunks_with_no_position_are_kept_apart_by_key_and_id():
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

    (dead_letter,) = ingest.process([], NOW_MS + DAY_MS).dead_letters
    assert dead_letter.error == (
        "view:3:40: unfinished chunks: 1 of 3 slices arrived, missing 0, 2; "
        "older than limits.chunk_age (24h)"
    )
    assert (dead_letter.record.value, dead_letter.source) == (b"b", "view")
    replay = [message(b"whole", offset=1), message(offset=2), message(offset=1)]
    assert values(ingest.process(replay, NOW_MS + DAY_MS)) == [b"whole"]


def test_a_record_that_expired_while_its_lane_was_stopped_is_still_completed():
    ingest = lane()
    ingest.process([message(b"a", offset=1, chunk=("x", 0, 2))])
    assert ingest.process([], NOW_MS + 2 * DAY_MS).dead_letters
    late = message(b"b", offset=1, chunk=("x", 1, 2))
    assert values(ingest.process([late], NOW_MS + 2 * DAY_MS)) == [b"ab"]
    assert not ingest.process([], NOW_MS + 400 * DAY_MS).dead_letters


def test_the_chunks_of_an_expired_record_are_deleted_in_the_end_without_a_second_dead_letter():
    ingest = lane()
    ingest.process([message(chunk=("x", 0, 2))])
    assert ingest.process([], NOW_MS + DAY_MS).dead_letters
    assert not ingest.process([], NOW_MS + 400 * DAY_MS).dead_letters
    assert not {"unfinished", "chunk"} & set(ingest.store.tables())


def test_a_full_buffer_gives_up_its_oldest_record():
    ingest = lane(chunk_buffer_bytes=25_000)
    for n in range(3):
        chunk = message(bytes(10_000), chunk=(n, 0, 2), at=n)
        output = ingest.process([chunk], NOW_MS + n)
    (dead_letter,) = output.dead_letters
    assert (
        dead_letter.record.offset == 0
        and "limits.chunk_buffer_bytes (25,000)" in dead_letter.message
    )
    assert sorted(record.origin.offset for record in unfinished(ingest.state)) == [1, 2]


def test_a_huge_chunk_count_costs_nothing():
    ingest = lane()
    ingest.process([message(chunk=("x", 0, 10**17))])
    (dead_letter,) = ingest.process([], NOW_MS + DAY_MS).dead_letters
    assert "missing 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ..." in dead_letter.message


def test_a_chunked_value_is_refused_as_it_passes_the_limit_and_no_byte_is_lost():
    ingest = lane(event_bytes=5)
    output = ingest.process([message(b"%d__" % n, chunk=("x", n, 4)) for n in range(4)])
    assert [dead_letter.record.value for dead_letter in output.dead_letters] == [
        b"0__1__",
        b"2__",
        b"3__",
    ]
    assert all(
        "limits.event_bytes (5)" in dead_letter.message for dead_letter in output.dead_letters
    )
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
    (dead_letter,) = output.dead_letters
    assert named in dead_letter.error and dead_letter.record.value == bad.value
    assert values(output) == [b"good"]


def test_a_dead_letter_holds_the_assembled_value():
    pipeline = Pipeline()
    pipeline.send(message(b'{"eventTime', chunk=("x", 0, 2)), message(b'": ', chunk=("x", 1, 2)))
    (dead_letter,) = pipeline.dead_letters
    assert (dead_letter.record.value, list(dead_letter.record.headers)) == (b'{"eventTime": ', [])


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


def test_a_topic_that_is_named_like_another_source_does_not_share_its_watermarks():
    config = Config(sources=(Source(topic="orders_v1", name="view"),))
    assert config.source_of("view").id != config.source_of("orders_v1").id


def test_a_dead_letter_that_is_read_again_passes_its_watermark():
    ingest = lane(event_bytes=3)
    (dead_letter,) = ingest.process([message(b"large", offset=1), message(offset=2)]).dead_letters
    ingest.stage = lane().stage
    assert values(ingest.process([load_record(dump_dead_letter(dead_letter))])) == [b"large"]


def test_a_part_of_a_record_is_never_forwarded_from_its_dead_letter():
    ingest = lane()
    ingest.process([message(b"half", offset=1, chunk=("x", 0, 2))])
    (dead_letter,) = ingest.process([], NOW_MS + DAY_MS).dead_letters
    output = ingest.process(
        [load_record(dump_dead_letter(dead_letter)), message(b"whole", offset=1)]
    )
    assert (values(output), output.outcomes["dead letter"]) == ([b"whole"], 1)


def logged(ingest, offset, topic="view", partition=3):
    """The outcome that `explain` would give for each reading of a record."""
    record = Origin(topic, partition, offset)
    return [row.outcome_of(record) for row in outcome_log.readings(ingest.state, record)]


def test_each_record_is_logged_with_its_own_reason():
    ingest = lane()
    ingest.process(
        [
            message(offset=5, at=0),
            message(offset=5, at=1),
            message(offset="ten", at=2),
            message(offset=6, at=3),
        ]
    )
    [first], [replay], [bad], [last] = (logged(ingest, offset) for offset in range(4))
    assert first == last == PROCESSED_OUTCOME
    assert (replay.name, replay.reason.watermarks[0].high) == ("replay", (5, 0))
    assert (bad.name, bad.reason.reason) == ("dead letter", "invalid header")


def test_a_header_name_that_is_not_utf8_makes_a_dead_letter_and_moves_no_watermark():
    ingest, broken = lane(), message(b"bad", offset=9, at=0)
    broken.headers.append((EscapedName("\\xff"), b"1"))
    output = ingest.process([broken, message(b"good", offset=1, at=1)])

    (dead_letter,) = output.dead_letters
    assert "not UTF-8" in dead_letter.message and dead_letter.source == "view"
    assert {type(name) for name, _ in dead_letter.record.headers} == {str}
    assert values(output) == [b"good"]
    assert dict(ingest.state[OUTCOME_COUNTS].scan()) == {b"processed": 1, b"dead letter": 1}
    assert [outcome.name for outcome in logged(ingest, 0)] == ["dead letter"]


def test_input_that_the_file_reader_rejected_is_counted_and_passed_on():
    ingest = lane()
    rejected = [DeadLetter(Record("a.log", FILE_PARTITION, 1, None, None, b"{"), "cut off", "")]
    output = ingest.commit(lambda state: ingest.stage.reject(rejected, state))
    assert (output.dead_letters, output.outcomes) == (rejected, {"dead letter": 1})
    assert dict(ingest.state[OUTCOME_COUNTS].scan()) == {b"dead letter": 1}


def test_a_skipped_record_gives_nothing_but_still_raises_its_watermark():
    ingest = lane(event_bytes=5)
    state = ingest.state
    add_skip(state, Skip("view", 1, 3))
    ingest.store.commit(state.changes())
    output = ingest.process(
        [
            message(b"kept", offset=0, at=0),
            message(b"skip", offset=1, at=1),
            message(b"too large", offset=2, at=2),
            message(b"again", offset=2, at=3),
        ]
    )
    assert (values(output), output.dead_letters) == ([b"kept"], [])
    assert output.outcomes == {"processed": 1, "no lineage": 2, "replay": 1}
    assert [outcome.reason for outcome in logged(ingest, 2)] == [Reason(SKIPPED)]


def test_a_redriven_record_is_forwarded_once_and_logged_under_its_own_offset():
    config = Config(sources=(RECORDS,))
    intake = Lane(IngestStage(config, config.intake))
    wrapped = Redrive("view", message(b"again", offset=1, at=40)).wrapped()
    output = intake.process([replace(wrapped, topic="in", partition=0, offset=n) for n in (0, 1)])

    assert values(output) == [b"again"]
    assert output.outcomes == {"processed": 1, "replay": 1}
    assert [outcome.name for outcome in logged(intake, 40)] == ["processed", "replay"]
