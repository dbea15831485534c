"""Crashing producers slice, interleave and replay; each record comes out once and whole."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass

import pytest

from streamproc.config.settings import Config, Source
from streamproc.model.records import Record
from streamproc.stages.ingest import plain, watermarks
from streamproc.stages.ingest.chunks import unfinished
from tests.support.driver import shuffled_pipeline

CONFIG = Config(sources=(Source(topic="view", payload="records", records_topic="out"),))


@dataclass(frozen=True)
class Upstream:
    """One record of an RT log, on its way to one view partition."""

    partition: int
    offset: int
    index: int
    view_partition: int
    key: bytes
    value: bytes | None


def rt_log(rng, partition, view_partitions):
    log, offset = [], rng.choice([0, 0, 900])
    for _ in range(rng.randint(1, 15)):
        for index in range(rng.choice([1, 1, 1, 2])):
            key = rng.randrange(6)
            value = None if rng.random() < 0.1 else rng.randbytes(rng.randint(4, 12))
            name = b"%d/%d" % (partition, key)
            log.append(Upstream(partition, offset, index, key % view_partitions, name, value))
        offset += rng.randint(1, 3)
    return log


def messages_of(rng, record):
    """One attempt: sliced afresh, in any order, and now and then with a slice sent twice."""
    headers = [
        ("sp-upstream-partition", b"%d" % record.partition),
        ("sp-upstream-offset", b"%d" % record.offset),
        ("sp-upstream-index", b"%d" % record.index),
        ("sp-upstream-time", b"%d" % (1000 + record.offset)),
    ]
    if record.value is None or rng.random() < 0.4:
        return [(record, record.value, headers)]
    size, chunk_id = rng.randint(1, 5), rng.randbytes(8).hex().encode()
    pieces = [record.value[n : n + size] for n in range(0, len(record.value), size)]
    headers += [("sp-chunk-id", chunk_id), ("sp-chunk-count", b"%d" % len(pieces))]
    messages = [
        (record, chunk, [*headers, ("sp-chunk-index", b"%d" % n)]) for n, chunk in enumerate(pieces)
    ]
    messages += rng.sample(messages, rng.choice([0, 0, 1]))
    rng.shuffle(messages)
    return messages


def produce(rng, log):
    """Start records in order, finish them in any order, and crash back to any earlier point."""
    sent, in_flight, started, crashes = [], {}, 0, rng.randrange(4)
    while in_flight or started < len(log):
        busy_keys = {log[n].key for n in in_flight}
        can_start = started < len(log) and log[started].key not in busy_keys
        if crashes and rng.random() < 0.08:
            crashes -= 1
            started, in_flight = rng.randint(0, min(in_flight, default=started)), {}
            continue
        if can_start and (not in_flight or rng.random() < 0.5):
            number, started = started, started + 1
            in_flight[number] = messages_of(rng, log[number])
        else:
            number = rng.choice(list(in_flight))
        sent.append(in_flight[number].pop())
        if not in_flight[number]:
            del in_flight[number]
    return sent


def simulate(seed):
    """The pipeline after a random history, with each key's true values and its forwarded ones."""
    rng, pipeline = random.Random(seed), shuffled_pipeline(seed, CONFIG)
    view_partitions = rng.randint(1, 3)
    logs = [rt_log(rng, partition, view_partitions) for partition in range(rng.randint(1, 4))]
    streams, offsets = [produce(rng, log) for log in logs], Counter()
    while streams := [stream for stream in streams if stream]:
        record, value, headers = rng.choice(streams).pop(0)
        partition = record.view_partition
        pipeline.enqueue(
            Record("view", partition, offsets[partition], 0, record.key, value, headers)
        )
        offsets[partition] += 1
    pipeline.drain()
    assert pipeline.outcomes.total() == offsets.total()

    truth, forwarded = defaultdict(list), defaultdict(list)
    for record in (record for log in logs for record in log):
        truth[record.key].append((record.offset, record.value))
    for record in pipeline.forwarded:
        forwarded[record.key].append(
            (int(dict(record.headers)["sp-upstream-offset"]), record.value)
        )
    return pipeline, truth, forwarded


@pytest.mark.parametrize("seed", range(300))
def test_each_record_is_forwarded_once_whole_and_in_its_keys_order(seed):
    pipeline, truth, forwarded = simulate(seed)

    assert forwarded == truth
    assert not pipeline.dead_letters and not pipeline.alarms
    for lane in pipeline.ingest.values():
        assert not list(unfinished(lane.state)), "an abandoned attempt was left behind"
        assert not {"chunk", "open-position"} & set(lane.store.tables())


@pytest.mark.usefixtures("python_path_alone")
def test_the_simulation_catches_a_watermark_with_no_open_positions(monkeypatch):
    class NeverOpen(watermarks.Watermarks):
        def is_open(self, position):
            return False

    monkeypatch.setattr("streamproc.stages.ingest.reader.Watermarks", NeverOpen)
    assert any(truth != forwarded for _, truth, forwarded in map(simulate, range(10)))


@pytest.mark.usefixtures("python_path_alone")
def test_the_simulation_catches_one_watermark_for_all_upstream_partitions(monkeypatch):
    read_position = plain.read_position
    monkeypatch.setattr(
        plain, "read_position", lambda h: read_position(h | {"sp-upstream-partition": b"0"})
    )
    assert any(truth != forwarded for _, truth, forwarded in map(simulate, range(10)))
