"""Venice stores on the test broker, and what the fleet makes of them."""

import asyncio
import json

from tests.support.deployment import joined
from tests.support.fleet_events import event
from tests.support.venice.wire import Partition, avro_string


class Version:
    """One version's topic. What is written to its partitions reaches Kafka with `send`."""

    def __init__(self, fleet, topic, partitions=1, **options):
        self.topic = topic
        self.partitions = [Partition(topic, n, **options) for n in range(partitions)]
        self._fleet = fleet
        self._sent = [0] * partitions

    def push(self, *batches):
        """A dict of keys and values for each partition."""
        for number, (partition, batch) in enumerate(zip(self.partitions, batches, strict=True)):
            partition.start_of_segment()
            partition.start_of_push()
            for key, value in batch.items():
                self.put(key, value, partition=number)
            partition.end_of_push()
        return self

    def put(self, key, value, rt_offset=None, partition=0, **options):
        footer = None if rt_offset is None else (0, rt_offset)
        self.partitions[partition].put(*map(avro_string, (key, value)), footer=footer, **options)
        return self

    async def send(self):
        if not any(self._sent):
            await self._fleet.create(self.topic, len(self.partitions))
        sends = [
            {"partition": r.partition, "key": r.key, "value": r.value, "headers": [*r.headers]}
            for partition, sent in zip(self.partitions, self._sent, strict=True)
            for r in partition.records[sent:]
        ]
        self._sent = [len(partition.records) for partition in self.partitions]
        await self._fleet.produce(self.topic, sends)
        return self


def lineage(word):
    return event(word, [f"raw.{word}"], f"mart.{word}").decode()


def decoded(key, value):
    return json.loads(key), value and json.loads(value)


async def forwarded(fleet, topic, count=0):
    """Each key's values, in order, once there are that many in all."""
    whole = await fleet.read_at_least(topic, count) if count else joined(await fleet.read(topic))
    values = {}
    for key, value in (decoded(key, value) for key, value, _ in whole):
        values.setdefault(key, []).append(value)
    return values


async def wait_for_targets(fleet, words):
    async def reached():
        names = {name for _, name, *_ in await fleet.graph() if name.startswith("mart.")}
        return names == {f"mart.{word}" for word in words}

    await fleet.wait_for(reached)


async def wait_for_log(fleet, text):
    await fleet.wait_for(lambda: any(text in worker.log for worker in fleet.workers))


async def delete(fleet, topic):
    async with fleet.admin() as admin:
        await admin.delete_topics([topic])
    while await fleet.partitions(topic):
        await asyncio.sleep(0.05)
