"""What a worker does with its topics, its port and unusual input."""

import base64
import json
import os
import socket
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tests.support.broker import free_port
from tests.support.deployment import Deployment
from tests.support.fleet_events import edge_event, event, position


async def test_it_creates_its_topics_and_respects_those_that_exist(fleet):
    view, out = await fleet.create(fleet.topic("view"), 3), fleet.topic("out")
    await fleet.create(fleet.edges, 1, {"cleanup.policy": "compact"})
    fleet.configure({"name": "v", "topic": view, "payload": "records", "records_topic": out})
    fleet.start_worker()
    await fleet.wait_for(lambda: fleet.partitions(fleet.intake))
    events = [edge_event(word) for word in "abcdef"]
    await fleet.produce(fleet.intake, events)
    await fleet.wait_for_graph(fleet.embedded_graph(events))

    found = {}
    async with fleet.admin() as admin:
        for topic in await admin.list_topics():
            if topic.startswith(fleet.name):
                resource = ConfigResource(ConfigResourceType.TOPIC, topic, {"cleanup.policy": ""})
                (response,) = await admin.describe_configs([resource])
                policy = response.resources[0][-1][0][1]
                found[topic.partition("-")[2]] = (await fleet.partitions(topic), policy)
    assert found == {
        "view": (3, "delete"),
        "intake": (2, "delete"),
        "jobs": (2, "delete"),
        "graph": (1, "delete"),
        "out": (2, "delete"),
        "dead": (2, "delete"),
        "edges": (1, "compact"),
        "ingest-v-changelog": (3, "compact"),
        "ingest-intake-changelog": (2, "compact"),
        "jobs-changelog": (2, "compact"),
        "graph-changelog": (1, "compact"),
    }


async def test_it_reads_every_compression_publishes_its_offset_and_then_writes_nothing(fleet):
    source = await fleet.create(fleet.topic("lineage"))
    fleet.configure({"topic": source})
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        await fleet.produce(source, [edge_event(codec)], compression_type=codec)
    worker = fleet.start_worker()
    await fleet.wait_for_graph(fleet.embedded_graph([*map(edge_event, codecs)]))
    changelogs = [fleet.topic(f"{lane}-changelog") for lane in (f"ingest-{source}", "graph")]
    written = [len(await fleet.read(topic)) for topic in changelogs]

    async def published():
        async with fleet.admin() as admin:
            offsets = await admin.list_consumer_group_offsets(fleet.name)
        return offsets.get(TopicPartition(source, 0), (None,))[0] == len(codecs)

    await fleet.wait_for(published)  # some seconds, and so some empty batches, later
    worker.stop()
    assert [len(await fleet.read(topic)) for topic in changelogs] == written
    assert "WARNING" not in worker.log


async def test_large_events_records_and_dead_letters_pass_in_chunks(fleet):
    view, out = await fleet.create(fleet.topic("view")), fleet.topic("out")
    fleet.configure({"topic": view, "payload": "records", "records_topic": out})
    columns = [f"column_{n:05}_{'x' * 80}" for n in range(12_000)]
    wide = event("wide", ["raw.wide"], "mart.wide", columns)
    broken = wide.replace(b'"eventTime": "2024', b'"eventTime": "year')
    blob, huge_key = os.urandom(2_500_000), b"k" * 890_000
    dump = {"topic": view, "partition": 0, "offset": 0, "value": base64.b64encode(blob).decode()}
    (fleet.folder / "events.jsonl").write_bytes(wide + b"\n" + broken)
    (fleet.folder / "dump.jsonl").write_text(json.dumps(dump))
    assert len(wide) > 3_000_000
    sent = fleet.streamproc("send", fleet.folder / "events.jsonl", fleet.folder / "dump.jsonl")
    assert sent.returncode == 0, sent.stderr
    await fleet.produce(view, [{"key": huge_key, "value": b"v"}, {"key": b"after", "value": b"v"}])

    worker = fleet.start_worker()
    await fleet.wait_for_graph(fleet.embedded_graph([wide]))
    assert await fleet.read_at_least(out, 2) == [(None, blob, {}), (b"after", b"v", {})]
    letters = [
        json.loads(value) for _, value, _ in await fleet.read_at_least(fleet.dead_letters, 2)
    ]
    by_topic = {letter["topic"]: letter for letter in letters}
    assert base64.b64decode(by_topic[fleet.intake]["value"]) == broken
    assert base64.b64decode(by_topic[view]["key"]) == huge_key
    worker.stop()
    assert all(letter["error"] in worker.log for letter in letters)

    ours = [out, fleet.intake, fleet.edges, fleet.dead_letters]
    ours += map(fleet.topic, ["jobs", "graph", "jobs-changelog", "graph-changelog"])
    for topic in ours:
        sizes = [len(r.key or b"") + len(r.value or b"") for r in await fleet.read(topic)]
        assert 700_000 < max(sizes) <= 900_000, topic


async def test_a_missing_source_is_waited_for_and_new_partitions_are_read(fleet):
    source = fleet.topic("late")
    fleet.configure({"topic": source})
    worker = fleet.start_worker()
    await fleet.wait_for(lambda: f'Waiting for the source topic "{source}"' in worker.log)
    events = [edge_event(word) for word in "abcd"]
    await fleet.produce(fleet.intake, events[:1])
    await fleet.wait_for(fleet.graph)

    await fleet.create(source, 2)
    await fleet.produce(source, [{"value": events[1 + n], "partition": n} for n in range(2)])
    await fleet.wait_for_graph(fleet.embedded_graph(events[:3]))
    async with fleet.admin() as admin:
        await admin.create_partitions({source: NewPartitions(3)})

    async def grown():
        return await fleet.partitions(source) == 3

    await fleet.wait_for(grown)
    await fleet.produce(source, [{"value": events[3], "partition": 2}])
    await fleet.wait_for_graph(fleet.embedded_graph(events))
    worker.stop()


async def test_input_lost_to_retention_stops_it_until_it_is_told_to_go_on(fleet):
    view, out = await fleet.create(fleet.topic("view")), fleet.topic("out")
    source = {"topic": view, "payload": "records", "records_topic": out}
    fleet.configure(source)
    records = [{"value": b"%d" % n, "headers": position(0, n)} for n in range(3)]
    await fleet.produce(view, records[:1])
    worker = fleet.start_worker()
    await fleet.read_at_least(out, 1)
    worker.stop()
    await fleet.produce(view, records[1:])
    async with fleet.admin() as admin:
        await admin.delete_records({TopicPartition(view, 0): RecordsToDelete(2)})

    worker = fleet.start_worker()
    assert worker.exit_code() == 1
    assert f"is at {view}:0:1, but it starts at 2, so retention has deleted" in worker.log
    assert "Traceback" not in worker.log

    fleet.configure(source, on_lost_input="continue")
    fleet.start_worker()
    assert [value for _, value, _ in await fleet.read_at_least(out, 2)] == [b"0", b"2"]


@pytest.mark.parametrize(
    ("topic", "settings", "remedy"),
    [
        ("dead", {"cleanup.policy": "compact"}, "set it to delete"),
        ("graph-changelog", {"cleanup.policy": "delete"}, "set it to compact"),
        ("edges", {"max.message.bytes": "100000"}, "set it to 901024 or more"),
    ],
)
async def test_a_topic_that_would_lose_or_refuse_data_stops_it(fleet, topic, settings, remedy):
    await fleet.create(fleet.topic(topic), 1, settings)
    worker = fleet.start_worker()
    assert worker.exit_code() == 1
    assert f'the topic "{fleet.topic(topic)}" has' in worker.log
    assert remedy in worker.log


def listening_addresses(pid):
    sockets = {os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir() if fd.exists()}
    tables = [Path(f"/proc/{pid}/net/{name}") for name in ("tcp", "tcp6")]
    rows = [line.split() for t in tables if t.exists() for line in t.read_text().splitlines()[1:]]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="needs Linux's /proc")
async def test_it_listens_on_loopback_only_and_serves_no_tables(fleet):
    # Faust would obey the variable. The address is loopback too, in case it ever does.
    worker = fleet.start_worker(env={**os.environ, "WEB_BIND": "127.0.0.2"})
    await fleet.wait_for(lambda: worker.log.count(" runs, from ") == 5)
    assert listening_addresses(worker.process.pid) == [f"0100007F:{worker.port:04X}"]
    get = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    assert get(f"http://127.0.0.1:{worker.port}/").status == 200
    for path in ("table/", "router/"):
        with pytest.raises(urllib.error.HTTPError, match="404"):
            get(f"http://127.0.0.1:{worker.port}/{path}")


def test_a_port_in_use_is_named(fleet):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = fleet.streamproc("worker", "--state", fleet.folder / "state", "--port", port)
    assert done.returncode == 1
    assert f"cannot listen on 127.0.0.1:{port}" in done.stderr
    assert "Traceback" not in done.stderr


async def test_it_waits_for_a_broker_and_can_be_stopped_meanwhile(tmp_path):
    fleet = Deployment(f"127.0.0.1:{free_port()}", tmp_path)
    worker = fleet.start_worker()
    try:
        await fleet.wait_for(lambda: f"Waiting for Kafka at {fleet.address}" in worker.log)
        worker.stop()
    finally:
        fleet.close()


def test_it_refuses_the_state_directory_of_the_embedded_runtime(tmp_path):
    fleet = Deployment(f"127.0.0.1:{free_port()}", tmp_path)
    (tmp_path / "event.json").write_bytes(edge_event("a"))
    fleet.streamproc("run", tmp_path / "event.json", "--state", tmp_path / "state")
    done = fleet.streamproc("worker", "--state", tmp_path / "state")
    assert done.returncode == 1
    assert "holds the state of `streamproc run`" in done.stderr


def test_a_session_timeout_that_the_broker_refuses_is_named(fleet):
    fleet.configure(session_timeout="500ms")
    worker = fleet.start_worker()
    assert worker.exit_code() == 1
    assert "check kafka.session_timeout" in worker.log
    assert "Traceback" not in worker.log
