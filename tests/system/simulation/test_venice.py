"""Venice stores with regions, views, chunks, crashes and swaps, against an independent model."""

import json
import random

import pytest

from streamproc.config.settings import Config, Source
from streamproc.stages.ingest.venice import envelope, watermarks
from streamproc.stages.ingest.venice.signals import CaughtUp, Swap
from tests.support.driver import shuffled_pipeline
from tests.system.simulation.venice_model import faults_in_graph, faults_in_order, faults_in_records
from tests.system.simulation.venice_topics import STORE, VIEW, Topic
from tests.system.simulation.venice_world import World

SEEDS = range(300)


def source_of(world):
    return Source(
        name="store",
        envelope="venice",
        store=STORE,
        view=VIEW if world.topic_kind == "view" else None,
        change_capture=world.topic_kind == "capture",
        on_swap=world.on_swap,
        payload=world.payload,
        records_topic="out" if world.payload == "records" else None,
        upstream_partitions=world.rt_partitions if world.upstream_by == "key" else None,
        key_schema='"string"',
        value_schemas={1: '"string"'},
    )


def faults(seed):
    world = World(random.Random(seed))
    topics = [Topic(world, version) for version in world.versions]
    pipeline = shuffled_pipeline(seed, Config(sources=(source_of(world),)))
    lanes = 0
    for version, topic in zip(world.versions, topics, strict=True):
        lanes = max(lanes, version.partitions)
        for lane in range(lanes if version.forced else 0):
            pipeline.signal("store", lane, Swap(topic.name, "the partition count changed"))
        for record in topic.records():
            pipeline.enqueue(record)
        if version is world.versions[-1] or world.rng.random() < 0.5:
            for lane in range(lanes):
                pipeline.signal("store", lane, CaughtUp(has_partition=lane < version.partitions))

    assert pipeline.outcomes.total() == sum(len(topic.records()) for topic in topics)
    found = [f"dead letter: {letter.error}" for letter in pipeline.dead_letters]
    if world.payload == "lineage":
        return [*found, *faults_in_graph(world, pipeline.pairs())]
    admitted, forwarded = (
        [(r.partition, r.offset, json.loads(r.key), r.value and json.loads(r.value)) for r in each]
        for each in (pipeline.admitted_records, pipeline.forwarded)
    )
    found += faults_in_records(world, topics, admitted)
    return [*found, *faults_in_order(world, topics, admitted, forwarded)]


def is_caught(kind, **traits):
    """Whether a fault of this kind shows, among the same seeds, in a world with these traits."""
    seeds = (s for s in SEEDS if traits.items() <= vars(World(random.Random(s))).items())
    return any(fault.startswith(kind) for seed in seeds for fault in faults(seed))


@pytest.mark.parametrize("seed", SEEDS)
def test_no_record_is_lost_no_replay_passes_and_each_key_ends_true(seed):
    assert faults(seed) == [], World(random.Random(seed))


@pytest.mark.usefixtures("python_path_alone")
def test_the_simulation_catches_one_watermark_for_a_whole_view_partition(monkeypatch):
    monkeypatch.setattr(envelope, "upstream_partition", lambda *_: 0)
    assert is_caught("lost", topic_kind="view", payload="records")


@pytest.mark.usefixtures("python_path_alone")
def test_the_simulation_catches_the_rule_that_every_slot_must_reach_the_watermark(monkeypatch):
    judge = watermarks.VeniceWatermarks.judge

    def withdrawn(self, positions, key, record, **options):
        vector = {position.upstream: position.offset for position in positions}
        partitions = {upstream.partition for upstream in vector}
        watermark = [
            m for m in self._all_watermarks().values() if m.upstream.partition in partitions
        ]
        if any(vector.get(slot.upstream, 0) < slot.high[0] for slot in watermark):
            return watermarks.Verdict(keep=False)
        return judge(self, positions, key, record, **options)

    monkeypatch.setattr(watermarks.VeniceWatermarks, "judge", withdrawn)
    # Only `explain` uses the snapshots.
    monkeypatch.setattr(watermarks.VeniceWatermarks, "snapshots", lambda *_: ())
    assert is_caught("lost", position_by="vector", payload="records", on_swap="resync")


@pytest.mark.usefixtures("python_path_alone")
def test_the_simulation_catches_dropping_every_replay_after_a_swap(monkeypatch):
    monkeypatch.setattr(watermarks.VeniceWatermarks, "_remember_forwarded", lambda *_: None)
    assert is_caught("stale", on_swap="continue")


@pytest.mark.usefixtures("python_path_alone")
def test_the_simulation_catches_keeping_every_replay(monkeypatch):
    monkeypatch.setattr(envelope, "positions_of", lambda *_: [])
    assert is_caught("replay", payload="records")
