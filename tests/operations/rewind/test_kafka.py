"""Rewinding on the real broker: a folder that reads it, and a fleet."""

import asyncio
import json
import shutil
import signal
from datetime import UTC, datetime

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from streamproc.config.loading import load_config
from streamproc.fleet.serde import pack
from streamproc.kafka.topic_specs import TopicNames
from streamproc.model.datasets import Dataset
from streamproc.model.dumps import load_record
from streamproc.model.messages import Linked
from streamproc.model.records import Record
from streamproc.model.reports import Symlink
from streamproc.operations.lanes.open import open_lanes
from streamproc.stages.graph.claim_reader import INDEXED_CLAIMS
from streamproc.stages.graph.resolver import SYMLINKS
from streamproc.stages.ingest.stage import IngestStage
from streamproc.state.folder import open_database
from streamproc.state.tables import State
from tests.support.commands import json_lines, streamproc
from tests.support.deployment import Deployment
from tests.support.fleet_events import edge_event, event, position
from tests.support.interrupted_rewind import interrupted_after
from tests.support.venice.sources import Topic

FOREVER = {"retention.ms": "-1"}
ALL_BARRIERS_BUT_ONE = ["jobs/0", "ingest/rows/0", "ingest/events/0"]
HOUR_MS, NOON_MS = 3_600_000, 1_700_000_000_000


@pytest.fixture
def fleet(broker, tmp_path):
    deployment = Deployment(broker.address, tmp_path)
    yield deployment
    deployment.close()


async def call(fleet, *arguments):
    return await asyncio.to_thread(streamproc, *map(str, arguments), "--config", str(fleet.config))


async def rewind(fleet, *arguments):
    result = await call(fleet, "rewind", *arguments, "--yes")
    assert result.exit_code == 0, result.output
    return result.stdout


class Folder:
    def __init__(self, fleet):
        self.fleet, self.state = fleet, ("--state", fleet.folder / "embedded")

    async def rewind(self, *arguments):
        return await rewind(self.fleet, *self.state, *arguments)

    async def run(self):
        """The edge changes and the forwarded values."""
        out = self.fleet.folder / "out"
        out.unlink(missing_ok=True)
        result = self.fleet.streamproc("run", "--kafka", *self.state, "--records-out", out)
        assert result.returncode == 0, result.stderr
        values = [load_record(line).value for line in out.read_bytes().splitlines()]
        return json_lines(result.stdout), values


def hour(number):
    return datetime.fromtimestamp((NOON_MS + number * HOUR_MS) / 1000, UTC).isoformat()


def row(value, offset, part=None, at=0):
    headers = position(0, offset)
    if part is not None:
        headers += [("sp-chunk-id", b"c"), ("sp-chunk-index", b"%d" % part)]
        headers += [("sp-chunk-count", b"2")]
    return {"value": value, "headers": headers, "timestamp_ms": NOON_MS + at * HOUR_MS}


def rows_source(fleet, topic):
    return {"name": "rows", "topic": topic, "payload": "records", "records_topic": fleet.topic("o")}


async def test_a_folder_goes_back_to_what_held_at_each_offset(fleet):
    topic, folder = await fleet.create(fleet.topic("rows"), 1, FOREVER), Folder(fleet)
    fleet.configure(rows_source(fleet, topic))
    rows = [row(b"a", 1), row(b"b", 2), row(b"a", 1), row(b"c", 3, 0), row(b"C", 3, 1, at=1)]
    await fleet.produce(topic, [*rows, row(b"d", 4, at=2)])
    assert await folder.run() == ([], [b"a", b"b", b"cC", b"d"])

    await folder.rewind("--to", "2")
    assert await folder.run() == ([], [b"cC", b"d"])  # the upstream's replay is still dropped
    assert "in the middle of a chunked value" in await folder.rewind("--to", hour(1))
    assert await folder.run() == ([], [b"cC", b"d"])
    assert "nothing to change" in await folder.rewind("--to", "1s")
    assert "has no offset 7" in (await call(fleet, "rewind", *folder.state, "--to", 7)).stderr

    await fleet.delete(topic)
    await fleet.create(topic, 1, FOREVER)
    await fleet.produce(topic, [row(b"new", 1)])
    assert "was recreated" in await folder.rewind("--source", "rows", "--to", "earliest")
    assert await folder.run() == ([], [b"new"])


async def test_a_rewind_knows_chunks_and_watermarks_from_however_far_back(fleet):
    topic, folder = await fleet.create(fleet.topic("rows"), 1, FOREVER), Folder(fleet)
    fleet.configure(rows_source(fleet, topic))
    between = [{"value": b"x", "headers": position(1, 0)}] * 10_001
    await fleet.produce(topic, [row(b"a", 1), row(b"c", 2, 0), *between])
    await fleet.produce(topic, [row(b"a", 1), row(b"C", 2, 1), row(b"d", 3)])
    assert await folder.run() == ([], [b"a", b"x", b"cC", b"d"])
    await folder.rewind("--to", 10_003)
    assert await folder.run() == ([], [b"cC", b"d"])


async def test_a_fleet_recovers_what_a_restarted_upstream_lost_and_remembers_the_restart(fleet):
    topic = await fleet.create(fleet.topic("rows"), 1, FOREVER)
    fleet.configure(rows_source(fleet, topic), partitions=1)
    old, new = ([b"%s %d" % (word, n) for n in range(31)] for word in (b"old", b"new"))
    old.pop()
    await fleet.produce(topic, [row(v, n) for each in (old, new) for n, v in enumerate(each)])
    expected = []

    async def forwards(values):
        expected.extend(values)
        worker = fleet.start_worker()
        found = await fleet.read_at_least(fleet.topic("o"), len(expected))
        worker.stop()
        assert [value for _, value, _ in found] == expected

    await forwards([*old, new[-1]])
    await rewind(fleet, "--source", "rows", "--recover")
    assert "nothing to change" in await rewind(fleet, "--source", "rows", "--recover")
    await fleet.produce(topic, [row(new[-1], 30), row(b"next", 31)])
    await forwards([*new[:-1], b"next"])
    await rewind(fleet, "--source", "rows", "--to", 28)
    await forwards([*old[28:], *new, b"next"])


async def test_a_rewind_after_a_swap_keeps_the_watermarks_of_the_old_version(fleet):
    folder = Folder(fleet)
    for version, offsets in [(1, [1, 2, 3]), (2, [1, 2, 3, 4])]:
        name = await fleet.create(fleet.topic(f"store_v{version}"))
        fleet.configure(rows_source(fleet, name) | {"envelope": "venice", "key_schema": '"string"'})
        fleet.add_settings("[sources.value_schemas]\n1 = '\"string\"'")
        topic = Topic(name)
        for offset in offsets:
            topic.put(str(offset), str(offset), footer=(0, offset))
        await fleet.produce(name, [{"key": r.key, "value": r.value} for r in topic.records])
        _, values = await folder.run()
    assert values == [b'"4"']
    await folder.rewind("--to", topic.records[-3].offset)
    assert await folder.run() == ([], values)


async def test_a_rewind_into_a_push_reads_the_rest_of_its_batch_and_all_after_it(fleet):
    name, folder = await fleet.create(fleet.topic("store_v1")), Folder(fleet)
    fleet.configure(rows_source(fleet, name) | {"envelope": "venice", "key_schema": '"string"'})
    fleet.add_settings("[sources.value_schemas]\n1 = '\"string\"'")
    topic = Topic(name, pushed=False, chunked=True)
    topic.start_of_push()
    topic.put("a", "first")
    manifest = topic.put("b", "in chunks", chunk_bytes=4)[-1]
    topic.end_of_push()
    topic.put("b", "later", footer=(0, 1))
    sends = [{"key": r.key, "value": r.value, "headers": list(r.headers)} for r in topic.records]
    await fleet.produce(name, sends)
    _, values = await folder.run()
    assert [*map(json.loads, values)] == ["first", "in chunks", "later"]

    plan = await folder.rewind("--to", manifest.offset)
    assert "before EndOfPush" in plan and "chunked value" in plan
    assert await folder.run() == ([], values[1:])
    assert "before StartOfPush" in await folder.rewind("--to", "earliest")
    assert await folder.run() == ([], values)
    await folder.rewind("--rebuild")
    assert await folder.run() == ([], values)


async def test_a_rebuild_keeps_what_retention_no_longer_covers_unless_forced(fleet):
    topic, folder = await fleet.create(fleet.topic("events")), Folder(fleet)
    fleet.configure({"topic": topic})
    await fleet.produce(topic, [edge_event("old"), edge_event("new")])
    await folder.run()
    async with fleet.admin() as admin:
        await admin.delete_records({TopicPartition(topic, 0): RecordsToDelete(1)})
    assert f"1 because {topic}:0 now starts" in await folder.rewind("--rebuild")
    assert await folder.run() == ([], [])
    await folder.rewind("--rebuild", "--force")
    changes, _ = await folder.run()
    assert [(c["op"], c["source"]["name"]) for c in changes] == [("remove", "raw.old")]


async def test_a_fleets_rebuild_keeps_what_waits_between_the_stages(fleet):
    """No source has the events behind these messages any more."""
    fleet.configure(partitions=1)
    config = load_config(fleet.config)
    async with open_lanes(config, None, exclusive=True, create=True):
        pass
    lost = event("etl", ["raw.lost"], "mart.t")
    record = Record("gone", 0, 0, None, None, lost)
    with open_database() as database:
        ingest = IngestStage(config, config.intake)
        to_jobs = ingest.process([record], State(database.lane("any")), NOON_MS * 2).messages
    symlink = Symlink(Dataset("s3://lake", "t"), Dataset("hive://metastore:9083", "mart.t"))
    names = TopicNames(config)
    for topic, messages in [(names.jobs, to_jobs), (names.graph, [Linked(symlink)])]:
        sends = [{"key": k, "value": v, "headers": list(h)} for k, v, h, _ in pack(messages, "c")]
        await fleet.produce(topic, sends)

    await rewind(fleet, "--rebuild")
    assert await fleet.read(fleet.edges) == []
    fleet.start_worker()
    await fleet.wait_for_graph(await asyncio.to_thread(fleet.embedded_graph, [lost]))
    async with open_lanes(config, None, exclusive=False) as lanes:
        assert [each for _, each in State(lanes.store("graph"))[SYMLINKS].scan()] == [symlink]


async def test_a_fleet_with_old_folders_interruptions_and_a_paused_worker(fleet):
    rows, events = [await fleet.create(fleet.topic(n), 1, FOREVER) for n in ("rows", "events")]
    fleet.configure(rows_source(fleet, rows), {"name": "events", "topic": events}, partitions=1)
    good = [edge_event("before"), event("etl", ["raw.right"], "mart.t"), edge_event("after")]
    bad = event("etl", ["raw.wrong"], "mart.t", second=9)
    timed = zip([*good[:2], bad, good[2]], (0, 0, 1, 2), strict=True)
    await fleet.produce(
        events, [{"value": e, "timestamp_ms": NOON_MS + at * HOUR_MS} for e, at in timed]
    )
    await fleet.produce(rows, [row(b"a", 1), row(b"b", 2), row(b"c", 3)])
    expected = []

    async def forwards(*values):
        expected.extend(values)
        found = await fleet.read_at_least(fleet.topic("o"), len(expected))
        assert [value for _, value, _ in found] == expected

    async def graph_of(*some):
        await fleet.wait_for_graph(await asyncio.to_thread(fleet.embedded_graph, some))

    async def group_is_empty():
        async with fleet.admin() as admin:
            (response,) = await admin.describe_consumer_groups([fleet.name])
        return not response.to_object()["groups"][0]["members"]

    worker = fleet.start_worker()
    await forwards(b"a", b"b", b"c")
    await graph_of(*good, bad)
    refused = await call(fleet, "rewind", "--to", "earliest", "--yes")
    assert (refused.exit_code, "live workers" in refused.stderr) == (1, True)
    published = len(await fleet.read(fleet.edges))

    # It sleeps through the rewind, and wakes with the old positions in its memory.
    worker.process.send_signal(signal.SIGSTOP)
    await fleet.wait_for(group_is_empty)
    shutil.copytree(worker.state, fleet.folder / "old")
    for _ in range(2):  # each moves one of the two lanes that have read something
        with interrupted_after(1) as written:
            await call(fleet, "rewind", "--to", "earliest", "--yes")
        assert len(written) == 1
    assert "nothing to change" in await rewind(fleet, "--to", "earliest")
    async with fleet.admin() as admin:
        offsets = await admin.list_consumer_group_offsets(fleet.name)
    assert offsets[TopicPartition(rows, 0)].offset == 0
    await fleet.produce(rows, [row(b"d", 4)])
    good.append(edge_event("woken"))
    await fleet.produce(events, good[-1:])
    worker.process.send_signal(signal.SIGCONT)
    await forwards(b"a", b"b", b"c", b"d")
    await graph_of(*good, bad)
    assert len(await fleet.read(fleet.edges)) == published + 1
    worker.stop()

    await rewind(fleet, "--source", "rows", "--to", "1", "--watermark", "0=2")
    worker = fleet.start_worker("old")
    await forwards(b"c", b"d")
    worker.stop()

    await rewind(fleet, "--reset", "watermarks")
    await fleet.produce(rows, [row(b"anew", 1)])
    worker = fleet.start_worker()
    await forwards(b"anew")
    worker.stop()

    async def claims_written():
        records = await fleet.read(fleet.topic("graph-changelog"))
        return sum(r.key.startswith(INDEXED_CLAIMS.prefix) and r.value is not None for r in records)

    async def run_on_half_a_rebuild():
        before, half = await claims_written(), fleet.start_worker()

        async def has_claims():
            return await claims_written() > before

        await fleet.wait_for(has_claims)
        half.stop()

    # Each attempt gets one commit further than the last, on top of what that one left.
    rebuild = ("--rebuild", "--source", "events", "--skip", hour(1), hour(2))
    commits, lanes = 1, []
    while lanes[-3:] != ALL_BARRIERS_BUT_ONE:
        with interrupted_after(commits) as written:
            result = await call(fleet, "rewind", *rebuild, "--yes")
        assert "the power failed" in result.stderr
        commits += not written[-1].emptied  # the next attempt finds nothing to empty there
        lanes = [each.lane for each in written]
    await run_on_half_a_rebuild()
    await rewind(fleet, *rebuild)
    assert len(await fleet.read(fleet.edges)) == published + 1
    fleet.start_worker("old")
    await graph_of(*good)
    difference = [json.loads(r.value) for r in (await fleet.read(fleet.edges))[published + 1 :]]
    assert sorted((c["op"], c["source"]["name"]) for c in difference) == [
        ("add", "raw.right"),
        ("remove", "raw.wrong"),
    ]
