"""A commit stays small enough to succeed, whatever its input expands to or a quota allows."""

import base64
import random
from contextlib import asynccontextmanager

import pytest
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Array, Boolean, Float64, Int16, Int32, Schema, String

from streamproc.config.kafka import Kafka
from streamproc.kafka.reader import open_reader
from tests.support.serving import request, samples
from tests.support.venice.stores import Version, decoded, forwarded

TEXT = String("utf-8")
ENTITY = ("entity", Array(("type", TEXT), ("name", TEXT)))
SCHEMAS = {"envelope": "venice", "key_schema": '"string"', "value_schemas.1": '"string"'}
ZSTD = 3


class AlterQuotasResponse(Response):
    API_KEY, API_VERSION = 49, 0
    SCHEMA = Schema(
        ("throttle_time_ms", Int32), ("entries", Array(("code", Int16), ("message", TEXT), ENTITY))
    )


class AlterQuotasStruct(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 49, 0, AlterQuotasResponse
    SCHEMA = Schema(
        (
            "entries",
            Array(ENTITY, ("ops", Array(("key", TEXT), ("to", Float64), ("drop", Boolean)))),
        ),
        ("validate_only", Boolean),
    )


class AlterQuotas(Request[AlterQuotasStruct]):
    API_KEY = 49

    def __init__(self, rate):
        self._op = ("producer_byte_rate", float(rate), not rate)

    def build(self, struct):
        return struct([([("client-id", "streamproc")], [self._op])], False)


@asynccontextmanager
async def produce_quota(fleet, bytes_per_second):
    async with fleet.admin() as admin:
        assert (await admin._send_request(AlterQuotas(bytes_per_second))).entries[0][0] == 0
        try:
            yield
        finally:
            await admin._send_request(AlterQuotas(0))


def forward(fleet, version, **kafka):
    source = {"topic": version.topic, "payload": "records", "records_topic": fleet.topic("out")}
    fleet.configure(source | SCHEMAS, partitions=1, **kafka)
    return source["records_topic"]


def processed(worker):
    found = samples(request(worker.port, "GET", "/metrics")[2]).items()
    return sum(n for key, n in found if key[:2] == ("streamproc_records_total", "processed"))


async def test_a_fetch_too_large_for_the_quota_is_committed_in_parts(fleet):
    rng = random.Random(5)
    # Gzip cannot see a repeat this far back, so only smaller commits can help.
    values = {f"k{n}": base64.b64encode(rng.randbytes(30_000)).decode() * 10 for n in range(24)}
    version = await Version(fleet, fleet.topic("s_v1"), compression=ZSTD).push(values).send()
    out = forward(fleet, version, transaction_timeout="3s")
    async with produce_quota(fleet, 400_000):
        worker = fleet.start_worker()
        await fleet.wait_for(lambda: "since a Kafka quota throttles it" in worker.log)

        def status():
            return fleet.streamproc("status", "--url", f"http://127.0.0.1:{worker.port}").stdout

        await fleet.wait_for(lambda: "waits for a Kafka quota that throttles" in status())
        await fleet.wait_for(lambda: processed(worker))
    assert await forwarded(fleet, out, len(values)) == {k: [v] for k, v in values.items()}
    worker.stop()


async def test_values_that_expand_200_times_pass_a_quota_in_bounded_commits(fleet):
    values = {f"k{n}": f"{n:010}" * 2000 for n in range(2200)}
    version = await Version(fleet, fleet.topic("s_v1"), compression=ZSTD).push(values).send()
    out = forward(fleet, version)
    async with produce_quota(fleet, 2**20):
        worker = fleet.start_worker()
        await fleet.wait_for(lambda: "waits for a Kafka quota that throttles" in worker.log)
        await fleet.wait_for(lambda: processed(worker) >= len(values))
    records = await fleet.read(out)
    assert [decoded(record.key, record.value) for record in records] == [*values.items()]
    offsets = [record.offset for record in records]
    # A transaction's marker takes an offset, so a longer run than this was one commit.
    assert all(later - first > 2000 for first, later in zip(offsets, offsets[2000:], strict=False))
    worker.stop()


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
async def test_a_compressed_fetch_is_expanded_a_part_at_a_time(fleet, codec):
    topic = await fleet.create(fleet.topic("source"))
    values = [b"%010d" % n * 10_000 for n in range(250)]
    await fleet.produce(topic, values, compression_type=codec, max_batch_size=500_000)
    read = []
    async with open_reader(Kafka(brokers=fleet.address), topic, 0) as reader:
        while records := await reader.read_toward(len(values)):
            assert sum(len(record.value) for record in records) < 18 * 2**20
            read += [record.value for record in records]
    assert read == values
