import json

import pytest

from streamproc.config.settings import Config, Source
from streamproc.stages.ingest.venice.signals import CaughtUp, Swap
from tests.support.driver import DAY_MS, Pipeline
from tests.support.events import run_event
from tests.support.venice.sources import Topic, from_rt, pipeline, values
from tests.support.venice.wire import TIME_MS, avro_string

MV = "orders_v1_region_mv"


def feeds(source, target="db.t", **options):
    return run_event([source], [target], **options)


def version(number, batch, stream=(), partition=0):
    topic = Topic(f"orders_v{number}", partition, pushed=False)
    topic.start_of_push()
    for key, value in batch.items():
        topic.put(key, value)
    topic.end_of_push()
    for offset, key, value in stream:
        topic.put(key, value, footer=(0, offset))
    return topic


def test_a_put_replaces_all_that_its_key_said_whatever_the_events_time():
    topic, run = Topic(MV), pipeline(MV, payload="lineage")
    run.send(*topic.records, *topic.put("k", feeds("db.a", "db.x", at=99)))
    run.send(*topic.put("other", feeds("db.c", "db.z")))
    run.send(*topic.put("k", feeds("db.b", "db.y", at=0)))
    assert run.pairs() == {("db.b", "db.y"), ("db.c", "db.z")}
    run.send(*topic.delete("k"))
    assert run.pairs() == {("db.c", "db.z")}


def test_a_key_that_moves_between_view_partitions_follows_time():
    left, right, run = Topic(MV, 0), Topic(MV, 1), pipeline(MV, payload="lineage")
    left.put("k", feeds("db.old"), time_ms=TIME_MS + 1)
    right.put("k", feeds("db.new"), time_ms=TIME_MS + 2)
    values(run, right)
    values(run, left)
    assert run.pairs() == {("db.new", "db.t")}


def test_a_deleted_key_leaves_no_state_in_the_end():
    topic, run = Topic(MV), pipeline(MV, payload="lineage")
    run.send(*topic.records, *topic.put("k", feeds("db.a")))
    run.send(*topic.delete("k"))
    run.advance(8 * DAY_MS)
    per_source = {"agenda-head": 1, "expiring-source": 1}
    per_lane = {"scrub": 1}
    assert run.jobs[0].store.tables() == per_source | per_lane


def test_records_become_json_and_the_graph_gains_their_route():
    fields = [{"name": "id", "type": "long"}, {"name": "note", "type": ["null", "string"]}]
    schema = json.dumps({"type": "record", "name": "Order", "fields": fields})
    topic, run = Topic(MV), pipeline(MV, value_schemas={1: schema})
    topic.put("k", b"\x0e\x02" + avro_string("gift"))
    topic.delete("k")
    assert values(run, topic) == [{"id": 7, "note": "gift"}, None]
    assert run.pairs() == {("orders", "orders.region"), ("orders.region", "out")}
    assert run.edges()[0]["target"]["namespace"] == "kafka://localhost:9092"


def test_a_reader_of_the_records_topic_can_filter_it_again_and_loses_nothing():
    ahead, behind, run = Topic(MV, 0), Topic(MV, 1), pipeline(MV)
    ahead.put("a", "later", headers=from_rt(3, 9))
    ahead.put("b", "same offset", headers=from_rt(3, 9))
    behind.put("c", "earlier", headers=from_rt(3, 5))
    values(run, ahead, behind)
    reader = Pipeline(Config(sources=(Source(topic="out", payload="records", records_topic="x"),)))
    merged = [type(r)("out", 0, 0, None, r.key, r.value, r.headers) for r in run.forwarded]
    reader.send(*merged, *merged)
    assert reader.outcomes == {"processed": 3, "replay": 3}


def test_continue_skips_the_new_batch_and_drops_the_rewind():
    old = version(1, {"a": "a0"}, [(1, "a", "a1"), (2, "b", "b1")])
    new = version(2, {"a": "a0", "c": "push only"}, [(2, "b", "b1"), (3, "a", "a2")])
    run = pipeline(store="orders", on_swap="continue")
    assert values(run, old, new) == ["a0", "a1", "b1", "a2"]
    assert run.notes["skipped batch"] == 2
    assert len(run.changes) == 1


def test_resync_reads_everything():
    old, new = version(1, {}, [(1, "a", "a1")]), version(2, {"a": "a0"}, [(1, "a", "a1")])
    assert values(pipeline(store="orders", on_swap="resync"), old, new) == ["a1", "a0", "a1"]


def test_a_push_that_was_cut_short_forces_a_resync():
    old, run = version(1, {"a": "a0", "b": "b0"}), pipeline(store="orders")
    del old.records[2:]
    assert values(run, old, version(2, {"a": "a0", "b": "b0"})) == ["a0", "a0", "b0"]
    assert "was not read to its end" in run.alarms[0]


def test_a_resync_withdraws_the_keys_that_left_once_it_has_caught_up():
    run = pipeline(store="orders", payload="lineage", on_swap="resync")
    values(
        run, version(1, {"stays": feeds("db.a"), "leaves": feeds("db.b"), "moves": feeds("db.c")})
    )
    new = version(2, {"stays": feeds("db.a")})
    run.send(*new.records[:-1])
    assert run.signal("orders", 0, CaughtUp()) == [], "the push has not ended"
    run.send(new.records[-1])
    values(run, version(2, {"moves": feeds("db.c")}, partition=1))
    (change,) = run.signal("orders", 0, CaughtUp())
    assert (change["op"], change["source"]["name"]) == ("remove", "db.b")


def test_after_a_rollback_the_older_version_speaks_again():
    run = pipeline(store="orders", payload="lineage", on_swap="resync")
    first = version(1, {"k": feeds("db.a")})
    values(run, first, version(2, {"k": feeds("db.b")}))
    run.signal("orders", 0, Swap("orders_v1"))
    values(run, first)
    assert run.pairs() == {("db.a", "db.t")}


@pytest.mark.parametrize("on_swap", ["auto", "continue", "resync"])
def test_dumps_that_are_read_again_change_nothing(on_swap):
    old = version(1, {"k": feeds("db.a")}, [(1, "k", feeds("db.b"))])
    new = version(2, {"k": feeds("db.b")}, [(2, "k", feeds("db.c"))])
    new.put("k", feeds("db.d"), time_ms=TIME_MS + 1)
    new.put("k", feeds("db.e"), time_ms=TIME_MS + 2)
    new.put("other", feeds("db.f"), time_ms=TIME_MS + 3)
    run = pipeline(store="orders", payload="lineage", on_swap=on_swap)
    values(run, old, new)
    assert run.pairs() == {("db.e", "db.t"), ("db.f", "db.t")}
    assert not any(run.send(record) for record in old.records + new.records)


def test_a_dump_of_an_older_version_raises_an_alarm():
    run = pipeline(store="orders")
    assert values(run, version(10, {"a": "new"}), version(9, {"a": "old"})) == ["new"]
    assert "in the order of its versions" in run.alarms[0]
