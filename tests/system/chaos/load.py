"""Steady input of both kinds. Each input that is no replay has one output that names it."""

import asyncio
import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import count

from aiokafka import AIOKafkaProducer

NAMESPACE = "hive://metastore:9083"
EVENT_PARTITIONS = 8
RECORD_PARTITIONS = 4
_TICK_SECONDS = 0.05
_JOBS = 60
_KEYS = 16


class Events:
    """Jobs that keep changing their sources and columns, three to a target.

    A later run would hide the loss of an earlier one, so each also writes a table of its own.
    """

    def __init__(self, rng):
        self._rng = rng
        self._numbers = count()

    def tick(self):
        """Yield the name of the awaited output, and the arguments of aiokafka's `send`."""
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
        yield receipt, {"value": json.dumps(event).encode(), "partition": number % EVENT_PARTITIONS}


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

    def __init__(self, rng):
        self._rng = rng
        self._ticks = count()
        self._chunk_ids = count()
        self._offsets = Counter()
        self._finished = []
        self._unfinished = {}  # by key: when its last chunk is due, the record, and that chunk

    def tick(self):
        rng, tick = self._rng, next(self._ticks)
        yield from self._finish_chunks(tick)
        for partition in (tick % RECORD_PARTITIONS, rng.randrange(RECORD_PARTITIONS)):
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
        for partition in range(RECORD_PARTITIONS):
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


async def send_load(address, events_topic, records_topic, seed, on_send, ending):
    """Send until `ending` is set. The pace holds while the broker is down: messages queue."""
    events, records = Events(random.Random(seed)), Records(random.Random(seed))
    producer = AIOKafkaProducer(
        bootstrap_servers=address,
        enable_idempotence=True,
        max_batch_size=900_000,
        request_timeout_ms=120_000,
    )
    acknowledgements = []

    async def send(topic, messages):
        for name, message in messages:
            if name:
                on_send(name)
            acknowledgements.append(await producer.send(topic, **message))

    await producer.start()
    try:
        while not ending.is_set():
            await send(events_topic, events.tick())
            await send(records_topic, records.tick())
            while acknowledgements and acknowledgements[0].done():
                acknowledgements.pop(0).result()
            await asyncio.sleep(_TICK_SECONDS)
        await send(records_topic, records.end())
        await asyncio.gather(*acknowledgements)
    finally:
        await asyncio.wait([asyncio.create_task(producer.stop())], timeout=2)  # if Kafka is down
