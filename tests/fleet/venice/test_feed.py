"""Workers follow a Venice store from version to version."""

import os
from threading import Event

import aiokafka.client
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.partitioner import DefaultPartitioner
from aiokafka.protocol.metadata import MetadataRequest_v4

from streamproc.kafka.aiokafka_internals import never_create_topics
from streamproc.queries.unprocessed import BACKLOG_PATH
from tests.support.broker import free_port
from tests.support.deployment import Deployment
from tests.support.serving import request
from tests.support.venice.router import StandInRouter
from tests.support.venice.stores import (
    Version,
    delete,
    forwarded,
    lineage,
    wait_for_log,
    wait_for_targets,
)


class SlowRouter(StandInRouter):
    """Does not answer about value schema 2 until it is released."""

    def __init__(self, store):
        super().__init__(store, value_schemas={1: '"string"', 2: '"string"'}, partitions=1)
        self.released = Event()
        self.lists_versions = True

    def reply(self, resource, store="", number="1"):
        if (resource, number) == ("value_schema", "2"):
            self.released.wait()
        return super().reply(resource, store, number)


@pytest.fixture
def router(fleet):
    with SlowRouter(fleet.topic("store")) as router:
        yield router
        router.released.set()


@pytest.fixture
def version(fleet, router):
    def pushed(number, *batches):
        return Version(fleet, f"{router.store}_v{number}_by_mv", len(batches)).push(*batches)

    return pushed


def following(router, **settings):
    source = {"name": "s", "envelope": "venice", "store": router.store, "view": "by"}
    return {**source, "router_url": router.url, **settings}


def forwarding(fleet):
    return {"payload": "records", "records_topic": fleet.topic("out")}


def quick_rollbacks(fleet):
    """The environment of a worker that believes a lower version at its second answer."""
    (fleet.folder / "sitecustomize.py").write_text(
        "from streamproc.runtime import venice_swap\nvenice_swap.ROLLBACK_SECONDS = 1\n"
    )
    return {**os.environ, "PYTHONPATH": str(fleet.folder)}


async def test_it_drains_skips_a_version_and_rolls_back_without_repeats(fleet, router, version):
    out = fleet.topic("out")
    fleet.configure(following(router, on_swap="continue", **forwarding(fleet)))
    one = await version(1, {"k": "batch 1"}).put("k", "rt 0", 0).send()
    worker = fleet.start_worker()
    await forwarded(fleet, out, 2)
    router.current_version = 3
    await wait_for_log(fleet, f'waits for the topic "{router.store}_v3_by_mv"')
    worker.stop()

    await one.put("k", "only in 1", 1).put("k", "rt 2", 2).send()
    await version(3, {"k": "batch 3"}).put("k", "rt 2", 2).put("k", "rt 3", 3).send()
    worker = fleet.start_worker(env=quick_rollbacks(fleet))
    await forwarded(fleet, out, 5)
    await one.put("k", "rt 3", 3).put("k", "rt 4", 4).send()
    router.current_version = 1
    values = ["batch 1", "rt 0", "only in 1", "rt 2", "rt 3", "rt 4"]
    assert await forwarded(fleet, out, 6) == {"k": values}
    worker.stop()
    assert "resyncs" not in worker.log


async def test_two_workers_keep_a_moving_key_in_order_as_partitions_come_and_go(
    fleet, router, version
):
    out = fleet.topic("out")
    fleet.configure(following(router, **forwarding(fleet)))
    one = await version(1, {"k": "1"}, {"m": "1"}).send()
    workers = [fleet.start_worker(name) for name in "ab"]
    await fleet.wait_for(lambda: all("Lane ingest/s/" in worker.log for worker in workers))
    await forwarded(fleet, out, 2)

    await one.put("k", "late in 1", 0, schema_id=2).send()
    await version(2, {}, {"m": "2"}, {"k": "2"}).send()
    router.current_version = 2
    for lane in (1, 2):
        await wait_for_log(fleet, f'/s/{lane} waits for other lanes to come to "{router.store}_v2')
    await version(3, {"k": "3", "m": "3"}).send()
    router.current_version = 3  # before any lane has opened version 2
    await wait_for_log(fleet, "Lane ingest/s/0 waits for the router")
    assert await forwarded(fleet, out) == {"k": ["1"], "m": ["1"]}
    router.released.set()

    await wait_for_log(fleet, "Lane ingest/s/2 idles")
    await forwarded(fleet, out, 7)
    await fleet.wait_for(lambda: request(workers[0].port, "POST", BACKLOG_PATH)[2] == b"[]")
    await version(4, {"m": "4"}, {}, {"k": "4"}).send()
    router.current_version = 4
    assert await forwarded(fleet, out, 9) == {
        "k": ["1", "late in 1", "2", "3", "4"],
        "m": ["1", "2", "3", "4"],
    }
    for record in await fleet.read(out):
        assert record.partition == DefaultPartitioner()(record.key, [0, 1], [])
    for worker in workers:
        worker.stop()


async def test_a_resync_withdraws_what_the_new_version_lacks(fleet, router, version):
    fleet.configure(following(router, on_swap="resync"))
    await version(1, {"a": lineage("a")}, {"b": lineage("b"), "c": lineage("c")}).send()
    worker = fleet.start_worker()
    await wait_for_targets(fleet, "abc")

    two = Version(fleet, f"{router.store}_v2_by_mv")
    two.partitions[0].start_of_push()
    await two.put("b", lineage("b")).put("d", lineage("d")).send()
    router.current_version = 2
    await wait_for_targets(fleet, "abd")  # "a" may yet come, but the second partition cannot
    two.partitions[0].end_of_push()
    await two.send()
    await wait_for_targets(fleet, "bd")
    worker.stop()


async def test_an_old_topic_that_is_deleted_or_emptied_forces_a_resync(fleet, router, version):
    out = fleet.topic("out")
    fleet.configure(following(router, **forwarding(fleet)))
    one = await version(1, {"k": "1"}).send()
    worker = fleet.start_worker()
    await forwarded(fleet, out, 1)
    await delete(fleet, one.topic)
    two = await version(2, {"k": "2"}).send()
    router.current_version = 2
    await forwarded(fleet, out, 2)
    worker.stop()
    assert f'resyncs because "{one.topic}" was deleted' in worker.log

    await two.put("k", "lost", 0).send()
    async with fleet.admin() as admin:
        await admin.delete_records({TopicPartition(two.topic, 0): RecordsToDelete(-1)})
    await version(3, {"k": "3"}).send()
    router.current_version, router.down = 3, True
    worker = fleet.start_worker()
    await wait_for_log(fleet, "Lane ingest/s/0 waits for the router's version")
    router.down = False
    assert await forwarded(fleet, out, 3) == {"k": ["1", "2", "3"]}
    worker.stop()
    assert f'resyncs because "{two.topic}" lost records' in worker.log


async def test_a_router_outage_pauses_only_the_lane_that_needs_a_schema(fleet, router, version):
    out = fleet.topic("out")
    fleet.configure(following(router, **forwarding(fleet)))
    one = await version(1, {"k": "1"}, {"m": "1"}).send()
    worker = fleet.start_worker()
    await forwarded(fleet, out, 2)
    router.down = True
    await wait_for_log(fleet, 'The source "s" waits for the router')
    await one.put("k", "2", 0, schema_id=2).put("m", "2", 0, partition=1).send()
    await fleet.wait_for(lambda: router.requests.count(f"/value_schema/{router.store}/2") >= 3)
    assert await forwarded(fleet, out, 3) == {"k": ["1"], "m": ["1", "2"]}
    worker.stop()
    assert worker.log.count("WARNING Lane ") == worker.log.count("WARNING The source") == 1

    router.released.set()
    worker = fleet.start_worker()
    await fleet.wait_for(lambda: "Lane ingest/s/0 waits for the router: " in worker.log)
    router.down = False
    assert await forwarded(fleet, out, 4) == {"k": ["1", "2"], "m": ["1", "2"]}
    assert await fleet.read(fleet.dead_letters) == []


async def test_another_topic_in_the_configuration_is_a_swap(fleet, router, version):
    source = {"name": "s", "envelope": "venice", "router_url": router.url, **forwarding(fleet)}
    one = await version(1, {"k": "batch 1"}).send()
    fleet.configure({**source, "topic": one.topic})
    worker = fleet.start_worker()
    await forwarded(fleet, fleet.topic("out"), 1)
    worker.stop()

    await one.put("k", "unread", 0).send()
    two = await version(2, {"k": "batch 2"}).put("k", "unread", 0).put("k", "new", 1).send()
    fleet.configure({**source, "topic": two.topic, "on_swap": "continue"})
    worker = fleet.start_worker()
    assert await forwarded(fleet, fleet.topic("out"), 3) == {"k": ["batch 1", "unread", "new"]}
    assert f'waits for the end of "{one.topic}" (records left: 1)' in worker.log


def test_a_store_with_no_router_is_a_configuration_error(tmp_path):
    fleet = Deployment(f"127.0.0.1:{free_port()}", tmp_path)
    schemas = {"key_schema": '"string"', "value_schemas.1": '"string"'}
    fleet.configure({"envelope": "venice", "store": "orders", **schemas})
    done = fleet.streamproc("worker", "--state", tmp_path / "state")
    assert done.returncode == 2
    assert "sources[0]: reading Kafka needs a router_url to follow the store" in done.stderr


def test_a_workers_clients_do_not_ask_brokers_to_create_topics(monkeypatch):
    monkeypatch.setattr(aiokafka.client, "MetadataRequest", aiokafka.client.MetadataRequest)
    never_create_topics()
    request = aiokafka.client.MetadataRequest(["deleted"]).build(MetadataRequest_v4)
    assert request.allow_auto_topic_creation is False
