"""The examples of docs/relay.md, exactly as they stand there, on both sides of a worker."""

import asyncio
import os
import re
from collections import Counter
from contextlib import asynccontextmanager, suppress

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from streamproc.relay import Message, NotStored, send
from tests.support.paths import CHECKOUT

PAGE = CHECKOUT / "docs" / "relay.md"


def example(name):
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (code,) = [block for block in blocks if f"def {name}(" in block]
    exec(code, namespace := {})
    return namespace[name]


@asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def committed(fleet, group, task):
    assert not task.done(), task.exception()
    async with fleet.admin() as admin:
        try:
            offsets = await admin.list_consumer_group_offsets(group)
        except KafkaError as error:  # a new broker has no group coordinator yet
            assert error.retriable, error
            return 0
    return sum(max(entry.offset, 0) for entry in offsets.values())


async def test_a_worker_drops_the_replays_of_the_relay_and_the_consumer_gets_each_record(fleet):
    rt = await fleet.create(fleet.topic("rt"), 3, {"max.message.bytes": "5000000"})
    view, out = await fleet.create(fleet.topic("view"), 2), fleet.topic("out")
    fleet.configure({"topic": view, "payload": "records", "records_topic": out})
    worker = fleet.start_worker()
    records = [(b"k%d" % (n % 7), b"v%d" % n) for n in range(30)]
    records += [(b"large", os.urandom(2_000_000)), (None, os.urandom(1_000_000)), (b"k1", None)]
    later = [(b"later%d" % n, b"v") for n in range(8)]

    async def relay(new, group, total):
        sends = [{"key": k, "value": v, "partition": n % 3} for n, (k, v) in enumerate(new)]
        await fleet.produce(rt, sends, max_request_size=5_000_000)
        async with running(example("repartition")(fleet.address, rt, view, group)) as task:

            async def done():
                return await committed(fleet, group, task) == total

            await fleet.wait_for(done)

    await relay(records, fleet.topic("first"), len(records))
    await relay(later, fleet.topic("lost-its-commits"), len(records + later))
    relayed = await fleet.read_at_least(view, 2 * len(records) + len(later))
    assert Counter((k, v) for k, v, _ in relayed) == Counter(records * 2 + later)

    # Once a partition's last message has come out, the worker has judged all before it.
    ends = [(b"end", b"0"), (b"end", b"1")]
    await fleet.produce(view, [{"key": k, "value": v, "partition": int(v)} for k, v in ends])
    await fleet.read_at_least(out, 1)
    handled = []
    consume = example("consume")(fleet.address, out, out, lambda *pair: handled.append(pair))
    async with running(consume) as task:

        async def all_handled():
            return await committed(fleet, out, task) and set(ends) <= set(handled)

        await fleet.wait_for(all_handled)
    assert Counter(handled) == Counter(records + later + ends)
    worker.stop()


async def test_nothing_is_stored_after_a_refused_message(fleet):
    small = await fleet.create(fleet.topic("small"), 1, {"max.message.bytes": "50000"})
    messages = [Message(small, 0, None, value) for value in (None, bytes(100_000), b"later")]
    async with AIOKafkaProducer(bootstrap_servers=fleet.address) as producer:
        with pytest.raises(NotStored, match="message size too large"):
            await send(producer, messages)
    assert [record.value for record in await fleet.read(small)] == [None]
