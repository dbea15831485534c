"""Workers give the graph of the embedded runtime, and each change and record once."""

import asyncio
import re
import shutil
from collections import defaultdict

import pytest

from tests.support.fleet_events import position, reruns

RECORDS = 6000


def rewinding_records():
    """A view of three upstream partitions, which repeats its last 30 records after each 100."""
    for start in range(0, RECORDS, 100):
        for n in [*range(start, start + 100), *range(start + 70, start + 100)]:
            value = None if n % 50 == 0 else b"value %d" % n
            yield {
                "key": b"%d" % n,
                "value": value,
                "partition": n % 3,
                "headers": position(n % 3, n),
            }


class Load:
    """Lineage and records to forward, sent in parts."""

    def __init__(self, fleet):
        self.fleet = fleet
        self.events, self.records = reruns(3000), list(rewinding_records())
        self.lineage, self.view, self.out = map(fleet.topic, ("lineage", "view", "out"))
        fleet.configure(
            {"topic": self.lineage},
            {"topic": self.view, "payload": "records", "records_topic": self.out},
        )

    async def create_topics(self):
        await self.fleet.create(self.lineage, 2)
        await self.fleet.create(self.view, 3)

    async def send(self, first_tenth, last_tenth):
        def part(items):
            return items[len(items) * first_tenth // 10 : len(items) * last_tenth // 10]

        await asyncio.gather(
            self.fleet.produce(self.lineage, part(self.events)),
            self.fleet.produce(self.view, part(self.records)),
        )

    async def check(self):
        fleet = self.fleet
        expected = fleet.embedded_graph(self.events)
        assert len(expected) > 500
        await fleet.wait_for_graph(expected)
        partitions = defaultdict(set)
        for record in await fleet.read(fleet.edges):
            partitions[record.key.split(b",")[1]].add(record.partition)
        assert {len(of_target) for of_target in partitions.values()} == {1}

        async def forwarded():
            records = await fleet.read(self.out)
            return records if len({record.key for record in records}) == RECORDS else None

        records = await fleet.wait_for(forwarded)
        for upstream in range(3):
            sent = {m["key"]: m for m in self.records if m["partition"] == upstream}
            assert [
                (r.partition, r.key, r.value, list(r.headers)) for r in records if r.key in sent
            ] == [(upstream % 2, key, m["value"], m["headers"]) for key, m in sent.items()]
        assert await fleet.read(fleet.dead_letters) == []


@pytest.fixture
async def load(fleet):
    load = Load(fleet)
    await load.create_topics()
    return load


@pytest.mark.parametrize("folder", ["kept", "wiped"])
async def test_a_worker_is_killed_halfway(fleet, load, folder):
    worker = fleet.start_worker()
    await load.send(0, 3)
    await fleet.wait_for(fleet.graph)
    await load.send(3, 7)
    worker.kill()

    if folder == "wiped":
        shutil.rmtree(worker.state)
    restarted = fleet.start_worker()
    await load.send(7, 10)
    await load.check()
    restarted.stop()
    assert re.search(r"Lane graph runs, from \S+:0:[1-9]", restarted.log)
    assert "restored afresh" not in restarted.log


async def test_a_second_worker_joins_and_then_the_first_leaves(fleet, load):
    first = fleet.start_worker("first")
    await load.send(0, 3)
    await fleet.wait_for(fleet.graph)

    second = fleet.start_worker("second")
    await load.send(3, 5)
    await fleet.wait_for(lambda: second.log.count(" runs, from ") >= 5)  # of ten lanes
    await load.send(5, 7)
    await fleet.wait_for_graph(fleet.embedded_graph(load.events[:2100]))
    await load.send(7, 9)
    first.stop()
    await load.send(9, 10)
    await load.check()
    second.stop()
