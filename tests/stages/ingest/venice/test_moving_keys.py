"""A view that is partitioned by value ends at each key's last value, and only it pays for that."""

import json
import random

import pytest

from streamproc.config.settings import Config
from streamproc.envelopes.venice.partitioner import default_partition
from tests.support.driver import DAY_MS, shuffled_pipeline
from tests.support.venice.sources import Topic, pipeline, source, values
from tests.support.venice.wire import TIME_MS, avro_string

MV = "orders_v1_region_mv"


def ranked_keys(run):
    return sum(lane.store.tables()["ranked-last-write"] for lane in run.jobs)


def by_key(name, count, keys=200):
    topics = [Topic(name, number) for number in range(count)]
    for key in map(str, range(keys)):
        topics[default_partition(avro_string(key), count)].put(key, key)
    return topics


def test_an_old_value_from_the_partition_that_a_key_left_is_not_forwarded():
    new, old, run = Topic(MV, 0), Topic(MV, 1), pipeline(MV)
    old.put("other", "ahead", time_ms=TIME_MS + 9)
    old.put("k", "old", time_ms=TIME_MS + 1)
    new.put("k", "new", time_ms=TIME_MS + 2)
    assert values(run, new) + values(run, old) == ["new", "ahead"]


def test_within_a_partition_the_log_outranks_the_clock():
    topic = Topic(MV)
    topic.put("k", "first", time_ms=TIME_MS + 2)
    topic.put("k", "second", time_ms=TIME_MS + 1)
    assert values(pipeline(MV), topic) == ["first", "second"]


@pytest.mark.parametrize("seed", range(10))
def test_every_key_ends_at_its_last_value_however_the_lanes_take_turns(seed):
    rng, expected = random.Random(seed), {}
    topics = [Topic(MV, number) for number in range(rng.choice([2, 3, 4]))]
    for time in range(200):
        key, topic = str(rng.randrange(40)), rng.choice(topics)
        expected[key] = None if rng.random() < 0.1 else str(time)
        if expected[key] is None:
            topic.delete(key, time_ms=TIME_MS + time)
        else:
            topic.put(key, expected[key], time_ms=TIME_MS + time)
    run = shuffled_pipeline(seed, Config(sources=(source(MV),)))
    values(run, *topics)
    assert {json.loads(r.key): r.value and json.loads(r.value) for r in run.forwarded} == expected
    run.advance(8 * DAY_MS)
    assert ranked_keys(run) == sum(value is not None for value in expected.values())


@pytest.mark.parametrize("suffix", ["", "_region_mv"])
def test_a_topic_that_is_partitioned_by_key_is_forwarded_directly(suffix):
    run = pipeline(store="orders", view="region" if suffix else None, on_swap="resync")
    assert len(values(run, *by_key(f"orders_v1{suffix}", 4))) == 200
    assert len(values(run, *by_key(f"orders_v2{suffix}", 3))) == 200
    assert ranked_keys(run) == 0


def test_keys_that_came_before_the_proof_are_few_and_stay_in_order():
    topic, run = by_key(MV, 2)[0], pipeline(MV)
    for record in topic.records:
        run.send(record)
    assert ranked_keys(run) == 23
    first = json.loads(run.forwarded[0].key)
    run.enqueue(*topic.put(first, "again"))
    lane = run.ingest["orders", 0]
    assert lane.process(run.queues[lane]).forwarded == [], "it could overtake its ranked write"
