import random
import subprocess
import sys

import pytest

from streamproc import relay as module
from streamproc.config.settings import Config, Source
from streamproc.relay import (
    BadRecord,
    Incomplete,
    Joiner,
    OutOfOrder,
    Position,
    Record,
    Relay,
    Upstream,
    position_of,
)
from tests.support.driver import Pipeline

LARGE = random.Random(0).randbytes(2_000_000)


def at(offset, index=0, partition=0, epoch="0"):
    return Position(Upstream("rt", "0", epoch, partition), offset, index)


def stored(messages):
    return [
        Record(m.topic, m.partition, offset, 0, m.key, m.value, m.headers)
        for offset, m in enumerate(messages)
    ]


def chunk(chunk_id, index, count, value=b"x", upstream_offset=None):
    headers = {"sp-chunk-id": chunk_id, "sp-chunk-index": index, "sp-chunk-count": count}
    if upstream_offset is not None:
        headers |= {"sp-upstream-partition": 0, "sp-upstream-offset": upstream_offset}
    return value, tuple((name, str(text).encode()) for name, text in headers.items())


def log(*chunks, partition=0):
    return [Record("t", partition, n, 0, b"k", *chunk) for n, chunk in enumerate(chunks)]


def feed(joiner, records):
    return [result for record in records for result in joiner.add(record)]


def test_importing_it_loads_neither_faust_nor_a_kafka_client():
    code = "import sys, streamproc.relay; print({'faust', 'aiokafka'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_consumed_records_position_replaces_the_one_that_it_carried():
    consumed = Record("rt", 3, 41, 1234, b"k", b"v", [("a", b"1"), ("sp-upstream-index", b"9")])
    position = position_of(consumed, epoch="2")
    (message,) = Relay("view", 4).messages(b"k", b"v", position, headers=consumed.headers)
    assert dict(message.headers) == {
        "a": b"1",
        "sp-upstream-topic": b"rt",
        "sp-upstream-epoch": b"2",
        "sp-upstream-partition": b"3",
        "sp-upstream-offset": b"41",
        "sp-upstream-time": b"1234",
    }


@pytest.mark.parametrize("key", [b"k", None])
def test_chunks_and_their_replay_share_a_partition_and_come_out_once(key):
    messages = [m for _ in range(2) for m in Relay("view", 64).messages(key, LARGE, at(7))]
    assert len(messages) == 6 and len({m.partition for m in messages}) == 1
    assert max(len(m.value) for m in messages) < 900_000
    source = Source(topic="view", payload="records", records_topic="out")
    pipeline = Pipeline(Config(sources=(source,)))
    pipeline.send(*stored(messages))
    assert [(r.key, r.value) for r in pipeline.forwarded] == [(key, LARGE)]
    assert [(r.key, r.value) for r in feed(Joiner(), stored(messages[:3]))] == [(key, LARGE)]


def test_only_an_order_that_a_watermark_would_punish_is_refused():
    relay = Relay("view", 2)
    for position, partition in [
        (at(0), 0),
        (at(9), 0),
        (at(9, index=1), 0),
        (at(5), 1),
        (at(5, partition=1), 0),
        (at(5, epoch="1"), 0),
    ]:
        relay.messages(b"k", b"v", position, partition=partition)
    for position in (at(5), at(9), at(9, index=1), at(5, epoch="")):
        with pytest.raises(OutOfOrder, match=r"not above \(9, 1\), which went to view:0"):
            relay.messages(b"k", b"v", position, partition=0)
    relay.rewound()
    relay.messages(b"k", b"v", at(5), partition=0)
    with pytest.raises(OutOfOrder):
        relay.messages(b"k", b"v", at(4), partition=0)


def test_a_refused_record_does_not_use_up_its_position():
    relay, (a_slice,) = Relay("view", 1), log(chunk("a", 0, 2))
    for position in (at(-1), at(-2), at(1, index=-1), at(1, epoch="é")):
        with pytest.raises(BadRecord):
            relay.messages(b"k", b"v", position)
    with pytest.raises(BadRecord, match="nearly fill a message"):
        relay.messages(LARGE, b"v", at(1))
    with pytest.raises(BadRecord, match="use a Joiner first"):
        relay.messages(b"k", b"v", at(1), headers=a_slice.headers)
    with pytest.raises(BadRecord, match="use a Joiner first"):
        position_of(a_slice)
    with pytest.raises(ValueError, match='"view" has no partition 1'):
        relay.messages(b"k", b"v", at(1), partition=1)
    assert relay.messages(b"k", b"v", at(1))


@pytest.mark.parametrize("seed", range(50))
def test_a_consumer_that_restarts_anywhere_from_its_safe_offset_misses_nothing(seed):
    rng = random.Random(seed)
    values = [rng.randbytes(rng.randint(2, 4)) for _ in range(8)]
    waiting = [
        [chunk(n, i, len(value), value[i : i + 1]) for i in range(len(value))]
        for n, value in enumerate(values)
    ]
    chunks = []
    while waiting := [rest for rest in waiting if rest]:
        rest = rng.choice(waiting[:2])
        chunks.append(rest.pop(rng.randrange(len(rest))))
    records = log(*chunks)
    for crash in range(1, len(records)):
        first, second = Joiner(), Joiner()
        results = feed(first, records[:crash])
        results += feed(second, records[first.safe_offsets()["t", 0] :])
        assert {record.value for record in results} == set(values)
        assert second.safe_offsets() == {("t", 0): len(records)}


def test_repeated_chunks_add_nothing_and_a_record_sent_anew_is_given_anew(monkeypatch):
    a, b, joiner = chunk("a", 0, 2, b"A"), chunk("a", 1, 2, b"B"), Joiner()
    *records, last = log(a, a, b, (b"other", ()), a, b, b, (b"last", ()))
    monkeypatch.setattr(module, "monotonic", lambda: 0)
    given = [(record.offset, record.value) for record in feed(joiner, records)]
    assert given == [(2, b"AB"), (3, b"other"), (5, b"AB")]
    assert joiner.safe_offsets() == {("t", 0): 6}
    monkeypatch.setattr(module, "monotonic", lambda: 3601)
    assert joiner.add(last) == [last]
    assert joiner.safe_offsets() == {("t", 0): 8}


def test_a_retry_makes_good_only_its_own_abandoned_attempt():
    joiner = Joiner()
    retry = [chunk("c", n, 2, upstream_offset=7) for n in range(2)]
    records = log(chunk("a", 0, 2, upstream_offset=7), chunk("b", 0, 2, upstream_offset=8), *retry)
    assert [record.value for record in feed(joiner, records)] == [b"xx"]
    assert joiner.safe_offsets() == {("t", 0): 1}


def test_partitions_are_kept_apart_and_can_be_forgotten():
    joiner = Joiner()
    assert not feed(joiner, log(chunk("a", 0, 2)) + log((None, []), chunk("a", 1, 2), partition=1))[
        1:
    ]
    assert joiner.safe_offsets() == {("t", 0): 0, ("t", 1): 1}
    joiner.forget("t", 0)
    assert joiner.safe_offsets() == {("t", 1): 1}


@pytest.mark.parametrize(
    ("limits", "size", "count", "reason"),
    [({"max_bytes": 250_000}, 100_000, 3, "max_bytes (250,000)"), ({}, 0, 1001, "1,000 records")],
)
def test_past_a_limit_the_oldest_record_is_handed_over(limits, size, count, reason):
    joiner, records = Joiner(**limits), log(*(chunk(n, 0, 2, bytes(size)) for n in range(count)))
    (given_up,) = feed(joiner, records)
    assert given_up.slices == records[:1]
    assert str(given_up).startswith("t:0:0: only 1 of 2 slices came") and reason in str(given_up)
    assert joiner.safe_offsets() == {("t", 0): 1}


def test_a_record_that_stays_unfinished_is_handed_over(monkeypatch):
    joiner, (abandoned, other) = Joiner(max_seconds=60), log(chunk("a", 0, 2), (b"v", ()))
    monkeypatch.setattr(module, "monotonic", lambda: 0)
    assert not joiner.add(abandoned)
    monkeypatch.setattr(module, "monotonic", lambda: 61)
    reason = "only 1 of 2 slices came within max_seconds (60)"
    assert joiner.add(other) == [other, Incomplete(reason, [abandoned])]
    assert joiner.safe_offsets() == {("t", 0): 2}


def test_a_chunk_with_invalid_headers_is_handed_over():
    records = log(chunk("a", 2, 2))
    reason = "sp-chunk-index 2 is not below sp-chunk-count 2"
    assert feed(Joiner(), records) == [Incomplete(reason, records)]
