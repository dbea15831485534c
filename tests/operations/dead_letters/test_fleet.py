"""Replaying, purging and `explain --process`, against a worker on the real broker."""

import asyncio
import json

from aiokafka import AIOKafkaProducer

from streamproc.relay import Message, sliced
from tests.support.commands import streamproc
from tests.support.deployment import joined
from tests.support.venice.sources import Topic
from tests.support.venice.wire import ZSTD

BIG = b"0123456789" * 150_000


def plain(value, upstream_offset):
    at = [("sp-upstream-partition", b"0"), ("sp-upstream-offset", b"%d" % upstream_offset)]
    pieces = sliced(Message("", 0, b"k", value, at))
    return [{"key": m.key, "value": m.value, "headers": list(m.headers)} for m in pieces]


async def test_dropped_and_rejected_records_come_through_once(fleet):
    view, store, out, rows = map(fleet.topic, ("view", "orders_v1", "out", "rows"))
    venice = {"topic": store, "envelope": "venice", "payload": "records", "records_topic": rows}
    venice |= {"key_schema": '"string"', "value_schemas.1": '"string"'}
    sources = [{"topic": view, "payload": "records", "records_topic": out}, venice]
    fleet.configure(*sources, partitions=1)
    fleet.add_settings('[limits]\nevent_bytes = 1_200_000\ndead_letter_age = "2d"')

    async def cli(*arguments):
        return await asyncio.to_thread(streamproc, *arguments, "--config", str(fleet.config))

    async def letters(count):
        async def listed():
            done = await cli("dead-letters", "--json")
            found = json.loads(done.stdout) if done.exit_code == 0 else None
            return found if found and len(found["letters"]) == count else None

        return {each["record"]: each["id"] for each in (await fleet.wait_for(listed))["letters"]}

    async def explain(record, *options):
        return await cli("explain", record, "--url", f"http://127.0.0.1:{worker.port}", *options)

    async def outcomes(record, count):
        async def told():
            done = await explain(record, "--json")
            readings = json.loads(done.stdout)["readings"] if done.exit_code == 0 else []
            return len(readings) == count and [reading["outcome"] for reading in readings]

        return await fleet.wait_for(told)

    await fleet.create(view)
    await fleet.create(store)
    broken = {"value": b"secret", "headers": [("sp-chunk-id", b"x")]}
    await fleet.produce(view, [broken, *plain(BIG, 9), *plain(BIG[1:], 3), broken])
    async with AIOKafkaProducer(bootstrap_servers=fleet.address, transactional_id=view) as producer:
        for value in (b"a", b"b"):
            async with producer.transaction():
                await producer.send(view, value)
    version = Topic(store, chunked=True, compression=ZSTD, dictionary=b"a value of " * 20)
    version.put("a", "new", footer=(0, 9))
    version.put("b", "a value of b", chunk_bytes=8, footer=(0, 3))
    chunk, manifest = (f"{store}:0:{record.offset}" for record in version.records[-2:])
    version.put("c", "of schema 2", schema_id=2, footer=(0, 10))
    await fleet.produce(
        store, [{"key": r.key, "value": r.value, "headers": [*r.headers]} for r in version.records]
    )

    worker = fleet.start_worker()
    ids = await letters(4)
    worker.stop()
    venice["value_schemas.2"] = '"string"'
    fleet.configure(*sources, partitions=1)
    worker = fleet.start_worker()
    assert await outcomes(f"{view}:0:8", 1) == ["processed"]
    assert "no record" in (await explain(f"{view}:0:7")).stdout
    assert "retention.ms=172800000, but limits.dead_letter_age is 30d" in worker.log
    assert BIG.decode() in (await cli("dead-letters", "show", ids[f"{view}:0:2"])).stdout

    for _ in range(2):
        assert (await cli("dead-letters", "replay", "--yes")).exit_code == 0
        assert set(await letters(2)) == {f"{view}:0:0", f"{view}:0:5"}
    assert await outcomes(f"{view}:0:2", 2) == ["dead letter", "processed"]
    assert await outcomes(chunk, 1) == ["buffered"]
    for record in (f"{view}:0:3", f"{view}:0:3", chunk):
        assert (done := await explain(record, "--process")).exit_code == 0, done.output
    assert await outcomes(f"{view}:0:4", 3) == ["replay", "processed", "replay"]
    assert await outcomes(manifest, 2) == ["replay", "processed"]
    assert [value for _, value, _ in joined(await fleet.read(out))] == [b"a", b"b", BIG, BIG[1:]]
    forwarded = [json.loads(record.value) for record in await fleet.read(rows)]
    assert forwarded == ["new", "of schema 2", "a value of b"]

    resent = [dict(record.headers) for record in await fleet.read(out)]
    assert not any("sp-upstream-offset" in headers for headers in resent)

    assert "still in" not in (await cli("dead-letters", "purge", ids[f"{view}:0:5"])).stderr
    assert await letters(1) == {f"{view}:0:0": ids[f"{view}:0:0"]}
    stored = [json.loads(r.value) for r in await fleet.read(fleet.dead_letters) if r.value]
    assert [each["offset"] for each in stored] == [0]
    assert "still in" not in (await cli("dead-letters", "purge", ids[f"{view}:0:0"])).stderr
    assert not any(record.value for record in await fleet.read(fleet.dead_letters))
    worker.stop()


async def test_a_record_is_not_forwarded_after_a_newer_value_of_its_key(fleet):
    view, out = fleet.topic("view"), fleet.topic("out")
    fleet.configure({"topic": view, "payload": "records", "records_topic": out}, partitions=1)
    await fleet.create(view)
    no_offset = [("sp-upstream-partition", b"0"), ("sp-upstream-offset", b"x")]
    broken = {"key": b"k", "value": b"broken", "headers": no_offset}
    await fleet.produce(view, [*plain(b"first", 5), broken, *plain(b"old", 3), *plain(b"new", 6)])
    worker = fleet.start_worker()

    async def cli(*arguments):
        return await asyncio.to_thread(streamproc, *arguments, "--config", str(fleet.config))

    async def has_a_letter():
        return f"{view}:0:1" in (await cli("dead-letters", "--json")).stdout

    async def is_dropped():
        return "replay" in (await cli(*explain)).stdout

    explain = ("explain", f"{view}:0:2", "--url", f"http://127.0.0.1:{worker.port}")
    await fleet.wait_for(has_a_letter)
    await fleet.wait_for(is_dropped)
    for words, exit_code in ((("dead-letters", "replay"), 3), ((*explain, "--process"), 1)):
        done = await cli(*words)
        assert done.exit_code == exit_code
        assert "is a newer value of its key" in done.stderr
        assert (await cli(*words, "--out-of-order")).exit_code == 0
    worker.stop()
