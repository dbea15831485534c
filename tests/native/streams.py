"""Seeded topics that are mostly ordinary, with every kind of unusual record among the rest."""

import random
from collections import defaultdict

from streamproc.config.settings import Config, Limits, Source
from streamproc.envelopes.venice.partitioner import default_partition
from streamproc.model.records import Record
from streamproc.stages.ingest.venice.signals import Swap
from tests.support.venice.wire import GZIP, TIME_MS, ZSTD, Partition, avro_string

ODD_HEADERS = [
    ("traceparent", b"00-4bf92f3577b34da6"),
    ("trace-é", None),
    ("", b""),
    ("sp-other", b"1"),
    ("sp-dead-letter", b"1"),
    ("sp-upstream-offset", b"-1"),
    ("sp-upstream-offset", b"7"),
    ("sp-upstream-offset", b"1" * 19),
    ("sp-upstream-partition", b"01"),
    ("sp-upstream-partition", None),
    ("sp-upstream-time", b"-1"),
    ("sp-upstream-index", b"x"),
    ("sp-upstream-epoch", "é".encode()),
    ("sp-upstream-topic", b""),
    ("sp-chunk-count", b"2"),
    ("sp-chunk-id", b""),
]


def mutated(rng, data):
    at = rng.randrange(len(data) + 1)
    piece = rng.choice([b"", b"\0", b"\1", b"\2", b"\xff" * rng.randint(1, 11), rng.randbytes(1)])
    return data[:at] + piece + data[at + rng.choice([0, 1, 1, 1, 5]) :]


class Stream:
    """Upstream partitions that write, replay, stall and go wrong. Subclasses make the messages."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.oddness = rng.choice([0, 0.003, 0.02, 0.1])
        self.time_unit = rng.choice([None, 1, 1, 1000])
        self.has_indexes = rng.random() < 0.3
        self.common_headers = rng.sample(
            [
                ("traceparent", b"00-4bf9"),
                ("sp-upstream-epoch", b"e"),
                ("sp-upstream-topic", b"rt"),
            ],
            rng.choice([0, 0, 1, 3]),
        )
        self.limits = Limits(event_bytes=rng.choice([60, 2**26, 2**26]))
        self.upstreams = range(rng.choice([1, 2, 4]))
        # Some pass the most digits that a header may have, or the highest offset of the kernel.
        starts = [0, 500] * 10 + [10**18 - 100, 2**62 - 100]
        self.places = {each: (rng.choice(starts), 0) for each in self.upstreams}
        self.history = defaultdict(list)
        self.offset = 0

    def is_odd(self):
        return self.rng.random() < self.oddness

    def messages(self, count):
        """Each is a key, a value and headers. The chunks of one upstream mix with the others."""
        rng, queues = self.rng, defaultdict(list)
        for _ in range(count):
            upstream = rng.choice(self.upstreams)
            queue, history = queues[upstream], self.history[upstream]
            if not queue and history and rng.random() < 0.1:
                again = history[-rng.choice([1, 1, 2, 5, 30]) :]
                if self.is_odd():
                    again = again[: rng.randint(1, len(again))]
                queue += (message for write in again for message in write)
            elif not queue:
                history.append(self.write(upstream, *self.next_position(upstream)))
                queue += history[-1]
            if self.is_odd():
                rng.choice([rng.shuffle, list.reverse, lambda q: q.insert(0, q[0])])(queue)
            message = queue.pop(0)
            if not self.is_odd():
                yield self.damaged(*message) if self.is_odd() else message

    def next_position(self, upstream):
        rng, (offset, index) = self.rng, self.places[upstream]
        if self.has_indexes and rng.random() < 0.3:
            index += 1
        else:
            offset, index = offset + rng.randint(1, 3), 0
        self.places[upstream] = offset, index
        time = self.time_unit and (TIME_MS + offset % 10**6 // 4) * self.time_unit
        if self.is_odd():
            offset = max(offset + rng.choice([-40, -3, -1, 30, 5000, 10**17]), 0)
            if rng.random() < 0.3 and offset < 10**17:
                self.places[upstream] = offset, index
        if self.is_odd():
            time = rng.choice([None, 0, TIME_MS + 10**6, 2**63 - 1])
        return offset, index, time

    def position_headers(self, upstream, offset, index, time):
        stated = {"partition": upstream, "offset": offset, "index": index or None, "time": time}
        named = [(f"sp-upstream-{n}", b"%d" % v) for n, v in stated.items() if v is not None]
        return [*named, *self.common_headers]

    def damaged(self, key, value, headers):
        rng = self.rng
        match rng.randrange(5):
            case 0:
                return key and mutated(rng, key), value, headers
            case 1 | 2:
                return key, value and mutated(rng, value), headers
            case 3:
                return key, value, rng.sample([*headers], max(len(headers) - 1, 0))
        return key, value, [*headers, rng.choice(ODD_HEADERS)]

    def batches(self, topic, messages):
        rng, records = self.rng, []
        for key, value, headers in messages:
            records.append(Record(topic, self.partition, self.offset, TIME_MS, key, value, headers))
            self.offset += 1 if rng.random() < 0.97 else 2
        start = 0
        while start < len(records):
            stop = start + rng.choice([3, 40, 150])
            yield records[start:stop]
            start = max(stop - 60, start + 1) if rng.random() < self.oddness else stop  # a rewind


class PlainStream(Stream):
    partition = 3

    @property
    def config(self):
        source = Source(topic="view", payload="records", records_topic="out")
        return Config(sources=(source,), limits=self.limits)

    def inputs(self):
        return self.batches("view", self.messages(500))

    def write(self, upstream, offset, index, time):
        rng = self.rng
        key = rng.choice([None, b"", b"a", b"b"])
        value = rng.choice([None, b"", rng.randbytes(9), rng.randbytes(9), rng.randbytes(40)])
        if self.is_odd():
            value = rng.randbytes(rng.choice([60, 61]))  # either side of the smaller limit
        headers = self.position_headers(upstream, offset, index, time)
        if rng.random() < 0.03:
            return [(key, value, [("traceparent", b"1")][: rng.randrange(2)])]
        if rng.random() < 0.9:
            return [(key, value, headers)]
        count = rng.choice([1, 2, 2, 3, 12])
        headers += [("sp-chunk-id", b"%d" % rng.randrange(9)), ("sp-chunk-count", b"%d" % count)]
        return [
            (key, rng.randbytes(rng.choice([0, 7])), [("sp-chunk-index", b"%d" % n), *headers])
            for n in range(count)
        ]


class VeniceStream(Stream):
    partition = 1

    def __init__(self, seed):
        super().__init__(seed)
        rng = self.rng
        self.view = rng.choice([None, "wide"])
        self.by_header = rng.random() < 0.5
        self.knows_partitioner = rng.random() < 0.7
        self.on_swap = rng.choice(["auto", "auto", "continue", "resync"])
        self.has_start, self.has_end = rng.random() < 0.85, rng.random() < 0.6
        self.wire = Partition(
            "",
            self.partition,
            chunked=rng.random() < 0.7,
            compression=rng.choice([0, 0, GZIP, ZSTD]),
            version=rng.choice([10, 11, 12, 13, 14, 14, 14]),
        )
        self.keys = defaultdict(list)
        for key in (avro_string(f"key {number}") for number in range(1500)):
            if default_partition(key, 3) == self.partition:
                self.keys[default_partition(key, len(self.upstreams))].append(key)

    @property
    def config(self):
        source = Source(
            name="store",
            envelope="venice",
            store="store",
            view=self.view,
            on_swap=self.on_swap,
            payload="records",
            records_topic="out",
            upstream_partitions=len(self.upstreams) if self.knows_partitioner else None,
            key_schema='"string"',
            value_schemas={1: '"string"', 2: '["null", "string"]'},
        )
        return Config(sources=(source,), limits=self.limits)

    def inputs(self):
        for version in (1, 2):
            topic = self.config.sources[0].topic_of_version(version)
            if version > 1:
                yield Swap(topic)
            self.offset = 0
            yield from self.batches(topic, self.version())

    def version(self):
        rng, wire = self.rng, self.wire

        def control(records):
            return ((each.key, each.value, each.headers) for each in records)

        if self.has_start:
            yield from control(wire.start_of_push())
        for number in range(rng.choice([0, 0, 60])):
            footer = (0, number) if self.has_end and rng.random() < 0.5 else None
            yield from self.put(rng.choice(self.upstreams), footer=footer)
        if self.has_end:
            yield from control(wire.end_of_push())
            if rng.random() < 0.7:
                yield from control(wire.topic_switch("store_rt"))
        for history in self.history.values():
            yield from (message for write in history[-8:] for message in write)
        for message in self.messages(300):
            if self.is_odd():
                yield from control(rng.choice([wire.heartbeat, wire.end_of_push])())
            yield message

    def write(self, upstream, offset, index, time):
        if self.is_odd() or self.rng.random() < 0.01:
            return self.put(upstream, vector=self.rng.choice([None, [offset]]))
        if not self.by_header:
            cluster = upstream if not self.knows_partitioner else 0
            return self.put(upstream, footer=(cluster, offset), upstream_time=time)
        headers = self.position_headers(upstream, offset, index, time)
        return self.put(upstream, headers=headers[self.knows_partitioner :])

    def put(self, upstream, **options):
        rng, wire = self.rng, self.wire
        key = avro_string("elsewhere") if self.is_odd() else rng.choice(self.keys[upstream])
        options["time_ms"] = TIME_MS + rng.randrange(1000)
        if rng.random() < 0.1:
            options.setdefault("vector", [rng.randrange(50)])
        if rng.random() < 0.1:
            return [wire.delete_message(key, **options)[:3]]
        if wire.chunked and rng.random() < 0.1:
            options |= {"chunk_bytes": 9, "metadata_chunk_bytes": 4 if self.is_odd() else None}
        value = avro_string(rng.choice(["", 'é"\n', "x" * 20, rng.randbytes(6).hex()]))
        schema_id = rng.choice([2, 9]) if self.is_odd() else 1
        return [each[:3] for each in wire.put_messages(key, value, schema_id=schema_id, **options)]
