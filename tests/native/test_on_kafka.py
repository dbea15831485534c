"""A worker and `run` give the same on both paths, from what a real broker has stored."""

import json
import os

import pytest
from aiokafka import AIOKafkaProducer

from tests.native.streams import PlainStream, VeniceStream
from tests.support.commands import json_lines

pytestmark = pytest.mark.usefixtures("compiled_kernel")

CODECS = [None, "gzip", "snappy", "lz4", "zstd"]
LARGE = [(b"small", b"s"), (b"large", os.urandom(950_000)), (b"small", b"t")]


async def fill(fleet, topic, stream):
    """Write each part with another codec, and an aborted transaction after it."""
    batches = [each for each in stream.inputs() if isinstance(each, list)]
    records = [each for batch in batches for each in batch if each.topic == batches[0][0].topic]
    records = [each for each in records if (each.key, each.value) != (None, None)]  # for aiokafka
    size = len(records) // len(CODECS) + 1
    for number, codec in enumerate(CODECS):
        options = {"compression_type": codec, "transactional_id": topic, "max_batch_size": 4000}
        async with AIOKafkaProducer(bootstrap_servers=fleet.address, **options) as producer:
            async with producer.transaction():
                for each in records[number * size :][:size]:
                    headers = [*each.headers]
                    await producer.send(
                        topic, each.value, each.key, stream.partition, None, headers
                    )
            await producer.begin_transaction()
            await producer.send_and_wait(topic, b"aborted", partition=stream.partition)
            await producer.abort_transaction()


@pytest.fixture
async def sources(fleet):
    """Returns a function that configures them, and the topic and partition of each."""
    plain, venice = PlainStream(5), VeniceStream(3)
    append_time = {"message.timestamp.type": "LogAppendTime"}
    topics = [
        await fleet.create(fleet.topic("view"), 4, append_time),
        await fleet.create(fleet.topic("store_v1"), 2),
    ]
    await fill(fleet, topics[0], plain)
    await fill(fleet, topics[1], venice)
    large = [{"key": key, "value": value, "partition": 0} for key, value in LARGE]
    await fleet.produce(topics[0], large)

    def configure(name):
        fleet.name = name
        common = {"payload": "records", "records_topic": fleet.topic("out")}
        schemas = {"key_schema": '"string"', "value_schemas.1": '"string"'}
        in_venice = {"envelope": "venice", "upstream_partitions": len(venice.upstreams), **schemas}
        fleet.dead_letters = fleet.topic("dead")
        fleet.configure(
            {"topic": topics[0], **common},
            {"topic": topics[1], **common, **in_venice, "records_topic": fleet.topic("keyed")},
        )

    return configure


async def test_both_paths_write_the_same(fleet, sources, tmp_path, monkeypatch):
    name, seen = fleet.name, {}
    for path, says in (("on", "with the compiled kernel"), ("off", "STREAMPROC_KERNEL is off")):
        monkeypatch.setenv("STREAMPROC_KERNEL", path)
        sources(f"{name}-{path}")
        dumps = [tmp_path / f"{path}-{kind}" for kind in ("records", "dead")]
        options = ("--records-out", dumps[0], "--dead-letters-out", dumps[1])
        done = fleet.streamproc("run", "--kafka", *options)
        assert done.returncode == 3, done.stderr
        records, letters = (json_lines(each.read_text().replace(fleet.name, "")) for each in dumps)
        assert len(records) > 300 and letters

        await fleet.create(fleet.topic("keyed"), 5)
        worker = fleet.start_worker(state=path)
        for topic in ("-out", "-keyed"):
            count = sum(each["topic"] == topic for each in records)
            assert len(await fleet.read_at_least(fleet.name + topic, count)) == count
        status = fleet.streamproc("status", "--url", f"http://127.0.0.1:{worker.port}").stdout
        worker.stop()
        assert says in worker.log and says in status

        written = [
            each for topic in ("out", "keyed") for each in await fleet.read(fleet.topic(topic))
        ]
        seen[path] = (
            # The order of two partitions is left to chance, so each is compared by itself.
            [
                sorted(each, key=lambda r: (r["topic"], r["partition"]))
                for each in (records, letters)
            ],
            [
                (
                    each.partition,
                    each.key,
                    each.value,
                    [h for h in each.headers if h[0] != "sp-chunk-id"],
                )
                for each in written
            ],
        )
    assert seen["on"] == seen["off"]
    assert "aborted" not in json.dumps(seen["on"][0])
