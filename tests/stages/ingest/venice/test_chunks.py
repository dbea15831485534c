import json

import pytest

from streamproc.model.dumps import dump_dead_letter, load_record
from streamproc.stages.ingest.stage import IngestStage
from tests.support.driver import DAY_MS
from tests.support.events import run_event
from tests.support.venice.future import FUTURE_VERSION
from tests.support.venice.sources import Topic, pipeline, values
from tests.support.venice.wire import GZIP, ZSTD, avro_string

VT = "orders_v1"


@pytest.mark.parametrize(
    ("compression", "dictionary"), [(0, None), (GZIP, None), (ZSTD, b"a value of " * 20)]
)
def test_interleaved_and_repeated_chunks_assemble_a_message_at_a_time(compression, dictionary):
    topic = Topic(VT, chunked=True, compression=compression, dictionary=dictionary)
    *one, one_manifest = topic.put_messages("a", "a value of one", chunk_bytes=4)
    *two, two_manifest = topic.put_messages("b", "a value of two", chunk_bytes=5)
    topic.append(*one[::-1][:2], *two, one[0])
    topic.put("c", "small")
    topic.append(two_manifest, *one, one_manifest)
    run = pipeline(VT)
    for record in topic.records:
        run.send(record)
    assert [json.loads(r.value) for r in run.forwarded] == [
        "small",
        "a value of two",
        "a value of one",
    ]
    run.advance(DAY_MS)
    assert not run.dead_letters


def lose_a_chunk(topic, key, value, **options):
    first, _, *rest = topic.put_messages(key, value, chunk_bytes=4, **options)
    topic.append(first, *rest)


def test_a_missing_chunk_is_named_and_a_replay_repairs_it():
    topic, run = Topic(VT, chunked=True), pipeline(VT)
    lose_a_chunk(topic, "a", "0123456789", footer=(0, 1))
    topic.put("b", "next", footer=(0, 2))
    for _ in range(2):
        topic.put("a", "0123456789", chunk_bytes=4, footer=(0, 1))
    assert values(run, topic) == ["next", "0123456789"]
    (dead_letter,) = run.dead_letters
    assert dead_letter.error == (
        "orders_v1:0:4: missing chunk: of 3 chunks, missing 1; "
        "the rest are 7 bytes, where the manifest says 11"
    )


def test_a_repair_never_overwrites_a_later_value():
    topic = Topic(VT, chunked=True)
    lose_a_chunk(topic, "a", "0123456789", footer=(0, 1))
    topic.put("a", "later", footer=(0, 2))
    topic.put("a", "0123456789", chunk_bytes=4, footer=(0, 1))
    assert values(pipeline(VT), topic) == ["later"]


def test_a_wrong_size_is_a_dead_letter():
    topic, run = Topic(VT, chunked=True), pipeline(VT)
    chunk, _ = topic.put_messages("a", "short", chunk_bytes=99)
    topic.sequence -= 2
    _, manifest = topic.put_messages("a", "rather longer", chunk_bytes=99)
    topic.append(chunk, manifest)
    assert values(run, topic) == []
    assert (
        "wrong size: its 1 chunks are 6 bytes, where the manifest says 14"
        in run.dead_letters[0].error
    )


def test_an_orphan_expires():
    topic, run = Topic(VT, chunked=True), pipeline(VT)
    topic.append(topic.put_messages("a", "0123456789", chunk_bytes=4)[0])
    values(run, topic)
    run.advance(DAY_MS)
    assert "the manifest of this chunk of 4 bytes never arrived" in run.dead_letters[0].error


@pytest.mark.parametrize("compression", [0, GZIP, ZSTD])
def test_a_value_past_the_limit_is_refused(compression):
    topic = Topic(VT, chunked=True, compression=compression)
    topic.put("a", "x" * 5000, chunk_bytes=600)
    topic.put("b", "small")
    run = pipeline(VT, limits={"event_bytes": 1000})
    assert values(run, topic) == ["small"]
    assert "limits.event_bytes (1,000)" in run.dead_letters[0].error


def test_without_start_of_push_the_key_and_the_value_tell_their_own_form():
    topic, run = Topic(VT, pushed=False, chunked=True, compression=GZIP), pipeline(VT)
    topic.put("key", "value", chunk_bytes=9)
    assert values(run, topic) == ["value"]
    assert run.forwarded[0].key == b'"key"'


def test_a_newer_envelope_is_read_once_its_schema_has_come():
    topic, run = Topic(VT), pipeline(VT)
    topic.version = FUTURE_VERSION
    run.send(*topic.records, *topic.put("a", "too early"))
    run.send(*topic.heartbeat())
    run.send(*topic.put("a", "readable"))
    assert [record.value for record in run.forwarded] == [b'"readable"']
    assert "vtp" in run.dead_letters[0].error


def test_a_dead_letter_holds_the_whole_value_and_can_be_read_alone():
    topic = Topic(VT, chunked=True, compression=GZIP)
    topic.put("a", "0123456789" * 9, chunk_bytes=8, schema_id=2, footer=(0, 1))
    run = pipeline(VT)
    values(run, topic)
    (dead_letter,) = run.dead_letters
    assert "value schema 2 is not in value_schemas" in dead_letter.error
    assert dead_letter.record.value == avro_string("0123456789" * 9)

    mended = pipeline(VT, value_schemas={2: '"string"'})
    mended.send(load_record(dump_dead_letter(dead_letter)))
    assert [(r.key, json.loads(r.value)) for r in mended.forwarded] == [(b'"a"', "0123456789" * 9)]


def test_a_late_dead_letter_does_not_overwrite_its_keys_newer_lineage():
    topic, run = Topic(VT), pipeline(VT, payload="lineage")
    topic.put("job", run_event(["db.old"], ["db.t"], at=3 * 86_400))
    topic.put("job", run_event(["db.new"], ["db.t"]))
    values(run, topic)
    (dead_letter,) = run.dead_letters
    assert json.loads(dead_letter.record.value)["inputs"][0]["name"] == "db.old"
    run.advance(2 * DAY_MS)
    assert run.send(load_record(dump_dead_letter(dead_letter))) == []
    assert len(run.dead_letters) == 1


def test_a_late_dead_letter_does_not_overwrite_its_keys_newer_record():
    topic, run = Topic(VT), pipeline(VT)
    topic.put("x", "old", schema_id=2, footer=(0, 1))
    topic.put("y", "only", schema_id=2, footer=(0, 2))
    topic.put("z", "replayed", schema_id=2, footer=(0, 3))
    topic.put("x", "new", footer=(0, 4))
    assert values(run, topic) == ["new"]

    mended = pipeline(VT, value_schemas={1: '"string"', 2: '"string"'}).config
    run.ingest["orders", 0].stage = IngestStage(mended, mended.sources[0])
    run.send(*topic.put("z", "replayed", schema_id=2, footer=(0, 3)))
    run.send(*(load_record(dump_dead_letter(dead_letter)) for dead_letter in run.dead_letters))
    assert [json.loads(record.value) for record in run.forwarded] == ["new", "replayed", "only"]


def test_a_venice_topic_that_no_source_reads_is_named_as_such():
    topic, run = Topic("ordres_v1"), pipeline(store="orders")
    values(run, topic)
    assert 'no source with envelope = "venice" reads this topic' in run.dead_letters[0].error


def test_an_offset_with_no_rt_partition_is_counted():
    topic, run = Topic("orders_v1_region_mv"), pipeline("orders_v1_region_mv")
    topic.put("a", "value", footer=(0, 1))
    values(run, topic)
    assert run.notes == {"unfiltered": 1, "no RT partition": 1}
