"""Each way in which a watermark has dropped, or would drop, a good Venice record."""

import pytest

from streamproc.stages.ingest.chunks import unfinished
from streamproc.stages.ingest.stage import IngestStage
from streamproc.state.tables import State
from tests.support.driver import NOW_MS, Lane
from tests.support.venice.sources import Topic, from_rt, pipeline, values
from tests.support.venice.wire import TIME_MS, avro_string

VT, MV = "orders_v1", "orders_v1_region_mv"


def test_a_keys_first_write_from_another_region_is_kept():
    topic = Topic(VT)
    topic.put("a", "a1", vector=[100, 0])
    topic.put("b", "b1", vector=[0, 7])
    topic.put("a", "replay", vector=[100, 0])
    topic.put("b", "replay", vector=[0, 7])
    assert values(pipeline(VT), topic) == ["a1", "b1"]


def test_vectors_are_not_compared_lexicographically():
    topic = Topic(VT)
    topic.put("a", "first", vector=[5, 5])
    topic.put("b", "new in one slot", vector=[4, 6])
    topic.put("c", "replay", vector=[4, 4])
    assert values(pipeline(VT), topic) == ["first", "new in one slot"]


def test_one_rt_partition_does_not_hide_another():
    topic = Topic(MV)
    topic.put("a", "far", footer=(0, 900), headers=from_rt(0))
    topic.put("b", "near", footer=(0, 12), headers=from_rt(1))
    topic.put("b", "replay", footer=(0, 12), headers=from_rt(1))
    assert values(pipeline(MV), topic) == ["far", "near"]


def test_view_partitions_advance_independently():
    ahead, behind = Topic(MV, 0), Topic(MV, 1)
    ahead.put("a", "copy 0", headers=from_rt(0, 5))
    ahead.put("b", "later", headers=from_rt(0, 9))
    behind.put("a", "copy 1", headers=from_rt(0, 5))
    assert values(pipeline(MV), ahead, behind) == ["copy 0", "later", "copy 1"]


def test_at_an_equal_offset_only_a_key_seen_there_is_a_replay():
    topic = Topic(VT, chunked=True)
    old = topic.put("a", "old value", chunk_bytes=3, footer=(0, 4))
    topic.clean_up(old, footer=(0, 5))
    for _ in range(2):
        topic.put("a", "one", footer=(0, 5))
        topic.put("b", "to many", footer=(0, 5))
    assert values(pipeline(VT), topic) == ["old value", "one", "to many"]


def test_a_replayed_manifest_evicts_its_fresh_chunks():
    topic, run = Topic(VT, chunked=True), pipeline(VT)
    for _ in range(2):
        topic.put("a", "large value", chunk_bytes=3, metadata_chunk_bytes=2, vector=[3])
    assert values(run, topic) == ["large value"]
    assert not list(unfinished(run.ingest["orders", 0].state))


def test_a_record_with_no_position_is_kept_and_moves_nothing():
    topic, run = Topic(VT), pipeline(VT)
    topic.put("a", "at 9", vector=[9])
    topic.put("b", "no metadata")
    topic.put("c", "empty vector", vector=[])
    topic.put("a", "replay", vector=[9])
    assert values(run, topic) == ["at 9", "no metadata", "empty vector"]
    assert run.notes["unfiltered"] == 2


@pytest.mark.parametrize("position", [{"footer": (0, 0)}, {"vector": [0]}, {"vector": [0, 0]}])
def test_offset_zero_is_new_once(position):
    topic = Topic(VT)
    topic.put("a", "first", **position)
    topic.put("a", "replay", **position)
    assert values(pipeline(VT), topic) == ["first"]


@pytest.mark.parametrize("from_the_start", [True, False])
def test_the_batch_section_neither_filters_nor_advances(from_the_start):
    topic = Topic(VT, pushed=False)
    if from_the_start:
        topic.start_of_push()
    topic.put("a", "remote", footer=(0, 5000))
    topic.put("b", "repush", vector=[70])
    topic.put("c", "repush, lower", vector=[60])
    topic.end_of_push()
    topic.put("d", "streamed", footer=(0, 1))
    assert values(pipeline(VT), topic) == ["remote", "repush", "repush, lower", "streamed"]


def test_a_swap_keeps_the_watermarks_and_never_lowers_one():
    old, new = Topic("orders_v1_cc", pushed=False), Topic("orders_v2_cc", pushed=False)
    old.change_event(avro_string("a"), avro_string("at 50"), [50])
    old.version_swap("orders_v1", "orders_v2", [10])
    new.change_event(avro_string("a"), avro_string("replay"), [20])
    new.change_event(avro_string("a"), avro_string("at 51"), [51])
    assert values(pipeline(store="orders", change_capture=True), old, new) == ["at 50", "at 51"]


def test_another_rt_topic_resets_the_watermarks():
    old, new = Topic("orders_v1"), Topic("orders_v2")
    old.topic_switch("orders_rt")
    old.put("a", "at 50", footer=(0, 50))
    new.topic_switch("orders_rt_v2")
    new.put("a", "at 3", footer=(0, 3))
    assert values(pipeline(store="orders"), old, new) == ["at 50", "at 3"]


def test_a_batch_that_was_not_committed_leaves_no_mark():
    topic, config = Topic(VT), pipeline(VT).config
    topic.put("a", "value", footer=(0, 7))
    lane = Lane(IngestStage(config, config.sources[0]))
    lane.stage.process(topic.records, State(lane.store), NOW_MS)
    assert len(lane.process(topic.records).forwarded) == 1


def test_equal_producer_sequence_numbers_prove_nothing_on_a_view():
    topic = Topic(MV)
    for key in "ab":
        topic.sequence = 7
        topic.put(key, key)
    assert values(pipeline(MV), topic) == ["a", "b"]


def test_a_stale_vector_on_a_newer_write_is_kept_with_an_alarm():
    topic, run = Topic(VT), pipeline(VT)
    topic.put("a", "old", vector=[9], metadata_time=TIME_MS)
    topic.put("a", "new", vector=[9], metadata_time=TIME_MS + 1)
    assert values(run, topic) == ["old", "new"]
    assert "no longer updates its checkpoint vectors" in run.alarms[0]


def test_a_write_that_had_lost_does_not_outlast_its_winner_after_a_swap():
    old, new = Topic("orders_v1"), Topic("orders_v2")
    old.put("k", "winner", footer=(0, 10))
    old.put("other", "seen", footer=(0, 11))
    new.put("k", "loser", footer=(1, 5))
    new.put("k", "winner", footer=(0, 10))
    new.put("other", "replay", footer=(0, 11))
    new.put("k", "replay", footer=(0, 10))
    assert values(pipeline(store="orders"), old, new) == ["winner", "seen", "loser", "winner"]


@pytest.mark.parametrize(
    ("settings", "forwarded"),
    [({}, ["k1", "k2", "k1"]), ({"upstream_partitions": 16}, ["k1", "k2"])],
    ids=["unknown partitioner", "default partitioner"],
)
def test_a_views_own_partition_is_never_taken_for_the_upstream(settings, forwarded):
    topic = Topic(MV)
    for key, offset in (("k1", 900), ("k2", 12), ("k1", 900)):
        topic.put(key, key, footer=(0, offset))
    assert values(pipeline(MV, **settings), topic) == forwarded
