"""Steady input of both kinds. Each input that is no replay has one output that names it."""

import asyncio
import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import count
from time import monotonic
from typing import NamedTuple

from confluent_kafka import KafkaException, Producer

from tests.system.chaos.cluster import QUICK_CLIENT

NAMESPACE = "hive://metastore:9083"
EVENT_PARTITIONS = 8
RECORD_PARTITIONS = EVENT_PARTITIONS // 2
_JOBS = 60
_KEYS = 16


class Size(NamedTuple):
    """How much load there is, and over how many lanes it is spread."""

    rate: int
    """Events a second. There are up to twice as many records."""
    partitions: int
    """Of the events and of the jobs stage. The records have half as many."""


USUAL_SIZE = Size(rate=20, partitions=EVENT_PARTITIONS)
CLUSTER_SIZE = Size(rate=5, partitions=4)  # one machine does each commit's work three times


class Events:
    """Jobs that keep changing their sources and columns, three to a target.

    A later run would hide the loss of an earlier one, so each also writes a table of its own.
    """

    def __init__(self, rng, partitions):
        self._rng = rng
        self._numbers = count()
        self.partitions = partitions

    def tick(self):
        """Yield the name of the awaited output, and the arguments of the producer's `produce`."""
        rng, number = self._rng, next(self._numbers)
        job = rng.randrange(_JOBS)
        receipt = f"receipt.n{number}"
        sources = [f"raw.t{n}" for n in rng.sample(range(6), 2)]
        time = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=number)
        event = {
            "eventType": "COMPLETE",
            "eventTime": time.isoformat(),
            "producer": "https://example.com/chaos",
            "run": {"runId": f"00000000-0000-4000-8000-{number:012}"},
            "job": {"namespace": "etl", "name": f"job{job}"},
            "inputs": [{"namespace": NAMESPACE, "name": name} for name in sources],
            "outputs": [
                _output(f"mart.t{job // 3}", sources, rng.sample("abcdef", 2)),
                _output(receipt, sources[:1], ["id"]),
            ],
        }
        yield receipt, {"value": json.dumps(event).encode(), "partition": number % self.partitions}


def _output(name, sources, columns):
    fields = {
        column: {
            "inputFields": [{"namespace": NAMESPACE, "name": s, "field": column} for s in sources]
        }
        for column in columns
    }
    return {"namespace": NAMESPACE, "name": name, "facets": {"columnLineage": {"fields": fields}}}


class Records:
    """A view topic's producer, which splits some records into chunks and sends old ones again."""

    def __init__(self, rng, partitions):
        self._rng = rng
        self.partitions = partitions
        self._ticks = count()
        self._chunk_ids = count()
        self._offsets = Counter()
        self._finished = []
        self._unfinished = {}  # by key: when its last chunk is due, the record, and that chunk

    def tick(self):
        rng, tick = self._rng, next(self._ticks)
        yield from self._finish_chunks(tick)
        for partition in (tick % self.partitions, rng.randrange(self.partitions)):
            # New records would soon repair a lost watermark, so some upstreams fall silent.
            upstream = rng.choice([0, 1, 2, 3 + tick // 40])
            key = b"%d-%d-%d" % (upstream, partition, rng.randrange(_KEYS))
            if key in self._unfinished:
                continue
            record = self._new(upstream, partition, key)
            if rng.random() < 0.1:
                *first, last = self._chunked(record)
                yield from ((None, chunk) for chunk in first)
                self._unfinished[key] = (tick + rng.randrange(200), record, last)
            else:
                yield self._finish(record, record)
        if self._finished and rng.random() < 0.5:
            old = rng.choice(rng.choice([self._finished, self._finished[-400:]]))
            yield from ((None, m) for m in (self._chunked(old) if rng.random() < 0.1 else [old]))

    def end(self):
        """Once a partition's last record is out, every replay before it has been dropped."""
        yield from self._finish_chunks(float("inf"))
        for partition in range(self.partitions):
            record = self._new(0, partition, b"end-%d" % partition)
            yield self._finish(record, record)

    def _new(self, upstream, partition, key):
        self._offsets[upstream] += 1
        offset = self._offsets[upstream]
        headers = [
            ("sp-upstream-partition", b"%d" % upstream),
            ("sp-upstream-offset", b"%d" % offset),
        ]
        value = self._rng.randbytes(120)
        return {"key": key, "value": value, "headers": headers, "partition": partition}

    def _chunked(self, record):
        chunk = [("sp-chunk-id", b"%d" % next(self._chunk_ids)), ("sp-chunk-count", b"3")]
        return [
            {
                **record,
                "value": record["value"][40 * index : 40 * (index + 1)],
                "headers": [*record["headers"], *chunk, ("sp-chunk-index", b"%d" % index)],
            }
            for index in range(3)
        ]

    def _finish_chunks(self, tick):
        for key, (due, record, last) in list(self._unfinished.items()):
            if due <= tick:
                del self._unfinished[key]
                yield self._finish(record, last)

    def _finish(self, record, last_message):
        self._finished.append(record)
        return position(record["headers"]), last_message


def position(headers):
    headers = dict(headers)
    return int(headers["sp-upstream-partition"]), int(headers["sp-upstream-offset"])


class Load:
    """Sends both inputs. The pace holds while a broker is down: messages queue."""

    def __init__(self, address, events_topic, records_topic, seed, size):
        self._address = address
        self._events = Events(random.Random(seed), size.partitions)
        self._records = Records(random.Random(seed), size.partitions // 2)
        self._inputs = {events_topic: self._events, records_topic: self._records}
        self._records_topic = records_topic
        self._rate = size.rate
        self.longest_send = 0.0
        """The longest that Kafka took to acknowledge a message. No worker can resume sooner."""

    @property
    def round_seconds(self):
        """The time in which every input partition gets something new twice."""
        return 2 * self._events.partitions / self._rate

    async def create_topics(self, cluster):
        for topic, source in self._inputs.items():
            await cluster.create(topic, source.partitions)

    async def add_partitions(self, cluster):
        """One to each input. It is written to once the producer knows of it."""
        for topic, source in self._inputs.items():
            await cluster.grow(topic, source.partitions + 1)
            while await asyncio.to_thread(self._known_partitions, topic) <= source.partitions:
                await asyncio.sleep(0.1)
            source.partitions += 1

    async def run(self, on_send, ending):
        """Send until `ending` is set, and then wait for every acknowledgement."""
        self._producer = producer = Producer(
            {
                **QUICK_CLIENT,
                "bootstrap.servers": self._address,
                "enable.idempotence": True,
                "request.timeout.ms": QUICK_CLIENT["socket.timeout.ms"],
                "message.timeout.ms": 0,
                "on_delivery": self._acknowledged,
            }
        )

        def send(topic, messages):
            for name, message in messages:
                if name:
                    on_send(name)
                producer.produce(topic, **message)

        due = monotonic()
        while not ending.is_set():
            for topic, source in self._inputs.items():
                send(topic, source.tick())
            producer.poll(0)
            due = max(due + 1 / self._rate, monotonic())
            await asyncio.sleep(due - monotonic())
        send(self._records_topic, self._records.end())
        while producer.flush(0):
            await asyncio.sleep(0.05)

    def _known_partitions(self, topic):
        try:
            return len(self._producer.list_topics(topic, timeout=5).topics[topic].partitions)
        except KafkaException:
            return 0

    def _acknowledged(self, error, message):
        if error:
            raise KafkaException(error)
        self.longest_send = max(self.longest_send, round(message.latency() or 0, 2))


async def send_load(address, events_topic, records_topic, seed, on_send, ending):
    """Send the usual load to topics that exist."""
    await Load(address, events_topic, records_topic, seed, USUAL_SIZE).run(on_send, ending)
