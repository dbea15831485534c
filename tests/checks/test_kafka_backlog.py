"""`check` while the only use of a table is still in Kafka."""

import json
from contextlib import ExitStack

import pytest
from aiokafka import AIOKafkaProducer

from tests.support.commands import streamproc
from tests.support.events import START_S
from tests.support.serving import request, samples, serving
from tests.support.statements import spark

TABLES = [f"db.t{n}" for n in range(5)]


def write(target, *sources):
    return json.dumps(spark(f"write-{target}", sources, [target], time_s=START_S)).encode()


@pytest.mark.parametrize("runtime", ["serve", "worker"])
async def test_a_table_is_never_safe_once_kafka_has_its_use(fleet, tmp_path, runtime):
    topic = await fleet.create(fleet.topic("lineage"))
    fleet.configure({"topic": topic})
    await fleet.produce(topic, [write(name, "db.source") for name in TABLES])

    def check(name):
        return json.loads(streamproc("check", name, "--url", url, "--json").stdout)

    def lane_metric(name):
        found = samples(request(server.port, "GET", "/metrics")[2]).items()
        return max(n for key, n in found if key[0] == f"streamproc_{name}" and "ingest" in key)

    with ExitStack() as stack:
        if runtime == "serve":
            server = stack.enter_context(serving(tmp_path, fleet.config.read_text()))
        else:
            server = fleet.start_worker()
        url = f"http://127.0.0.1:{server.port}"
        await fleet.wait_for(lambda: check(TABLES[0])["verdict"] == "safe")
        for name in TABLES[1:]:
            await fleet.produce(topic, [write(f"{name}_copy", name)])
            assert check(name)["verdict"] != "safe"

        # An open transaction keeps every later record from being read, for as long as it lasts.
        options = {"bootstrap_servers": fleet.address, "transactional_id": topic}
        async with AIOKafkaProducer(**options) as producer, producer.transaction():
            await producer.send_and_wait(topic, write("db.other", "db.source"))
            await fleet.produce(topic, [write("db.copy", TABLES[0])])
            (finding,) = check(TABLES[0])["findings"]
            assert finding["verdict"] == "unknown" and "backlog" in finding["reasons"][0]

            cause = f"waits for a producer to end its open transaction at {topic}:0:9"
            await fleet.wait_for(lambda: cause in server.log)
            assert cause in streamproc("status", "--url", url).stdout
            assert lane_metric("lag_seconds") >= 5 and lane_metric("lane_waiting") == 1
            assert request(server.port, "GET", "/healthz")[0] == 200
            if runtime == "serve":
                assert (
                    f"hides the records from {topic}:0:9"
                    in fleet.streamproc("run", "--kafka").stderr
                )
        await fleet.wait_for(lambda: check(TABLES[0])["verdict"] == "breaks")
        await fleet.wait_for(lambda: check("db.copy")["verdict"] == "safe")
        await fleet.wait_for(lambda: lane_metric("lag_seconds") == lane_metric("lane_waiting") == 0)
