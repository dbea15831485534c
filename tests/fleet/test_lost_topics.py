"""Kafka loses a fleet's own records. The worker exits, and the command that it prints recovers."""

import asyncio
import json
import shlex
import shutil
import subprocess

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import RecordsToDelete

from streamproc.config.loading import load_config
from streamproc.fleet.changelog import loss
from streamproc.fleet.changelog.commit import acquire
from streamproc.fleet.changelog.restore import Changelog
from streamproc.fleet.topics import Topics
from streamproc.kafka.admin import open_admin
from streamproc.state.offsets import LanePosition
from streamproc.state.rocks import Database
from streamproc.state.store import FleetDataLost
from tests.support.deployment import PATIENCE_SECONDS, command, fold
from tests.support.fleet_events import edge_event, event

BEFORE = [
    edge_event("kept"),
    event("moved", ["raw.a"], "mart.moved"),
    event("moved", ["raw.b"], "mart.moved", ["x", "y"], second=1),
]
AFTER = [
    event("kept", ["raw.kept"], "mart.kept", second=5),
    event("moved", ["raw.a"], "mart.moved", second=5),
    edge_event("new"),
]


async def age_out(fleet, topic):
    """Delete every record, as retention would."""
    partitions = [TopicPartition(topic, n) for n in range(await fleet.partitions(topic))]
    async with AIOKafkaConsumer(bootstrap_servers=fleet.address) as consumer:
        consumer.assign(partitions)
        ends = await consumer.end_offsets(partitions)
    async with fleet.admin() as admin:
        await admin.delete_records({at: RecordsToDelete(end) for at, end in ends.items()})


async def delete(fleet, topic):
    await fleet.delete(topic)


async def recreate(fleet, topic):
    partitions = await fleet.partitions(topic)
    await fleet.delete(topic)
    policy = "compact" if topic.endswith("changelog") else "delete"
    await fleet.create(topic, partitions, {"cleanup.policy": policy})


async def overtake(fleet, topic):
    """Retention deletes a record that was not read."""
    await fleet.produce(topic, [{"value": b"unread", "partition": 0}])
    await age_out(fleet, topic)


async def started(fleet, **kafka):
    source = await fleet.create(fleet.topic("source"))
    fleet.configure({"name": "events", "topic": source}, partitions=1, **kafka)
    worker = fleet.start_worker()
    for count in (2, 3):  # in two steps, so that an edge is removed
        await fleet.produce(source, BEFORE[:count])
        await fleet.wait_for_graph(fleet.embedded_graph(BEFORE[:count]))

    async def later_stages_have_published():
        async with fleet.admin() as admin:
            offsets = await admin.list_consumer_group_offsets(fleet.name)
        return sum(bool(each.metadata) for each in offsets.values()) >= 2

    await fleet.wait_for(later_stages_have_published)
    return source, worker


def run_printed_command(worker):
    assert worker.exit_code() == 1
    assert "Traceback" not in worker.log
    return run_last_command(worker.log)


def run_last_command(text):
    program, *arguments = shlex.split(text.splitlines()[-1].rpartition("run: ")[2])
    assert program == "streamproc"
    done = subprocess.run(command(*arguments), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


async def require_recovery(fleet, source):
    """`fold` fails on a version that is repeated or skipped, and the count on a needless change."""
    fleet.start_worker()
    await fleet.produce(source, AFTER)
    await fleet.wait_for_graph(fleet.embedded_graph(BEFORE + AFTER))
    assert len(await fleet.read(fleet.edges)) == 4 + 3
    assert not await fleet.read(fleet.dead_letters)


@pytest.mark.parametrize(
    ("accident", "topics", "worker_is"),
    [
        (overtake, "graph", "stopped"),
        (delete, "graph-changelog", "running"),
        (recreate, "graph-changelog jobs-changelog", "replaced"),
    ],
)
async def test_the_printed_command_recovers(fleet, accident, topics, worker_is):
    source, worker = await started(fleet, on_lost_input="continue")
    if worker_is != "running":
        worker.stop()
    if worker_is == "replaced":
        shutil.rmtree(worker.state)
    for topic in topics.split():
        await accident(fleet, fleet.topic(topic))
    if worker_is != "running":
        worker = fleet.start_worker()
    plan = run_printed_command(worker)
    assert ("no directory has a copy" in plan) == (worker_is == "replaced")
    await require_recovery(fleet, source)


async def test_recovery_leaves_alone_the_edges_of_another_deployment_on_its_topic(fleet):
    source, worker = await started(fleet)
    worker.stop()
    own = (await fleet.read(fleet.edges))[0]
    assert list(own.headers) == [("sp-deployment", fleet.name.encode())]
    other = json.loads(own.value) | {"target": {"namespace": "s3://other", "name": "theirs"}}
    headers = [("sp-deployment", b"other")]
    message = {"key": b"theirs", "value": json.dumps(other).encode(), "headers": headers}
    await fleet.produce(fleet.edges, [message])
    await delete(fleet, fleet.topic("graph-changelog"))
    run_printed_command(fleet.start_worker())
    fleet.start_worker()
    await fleet.produce(source, AFTER)
    theirs = fold([dict(other)])
    await fleet.wait_for_graph(fleet.embedded_graph(BEFORE + AFTER) | theirs)


async def test_a_directory_keeps_the_last_copy_of_lineage_whose_events_are_gone(fleet):
    source, worker = await started(fleet)
    worker.stop()
    await age_out(fleet, source)
    for topic in ("ingest-events-changelog", "jobs-changelog", "graph-changelog", "jobs", "graph"):
        await recreate(fleet, fleet.topic(topic))
    plan = run_printed_command(fleet.start_worker())
    assert plan.count("gets its copy") == 3
    await require_recovery(fleet, source)


async def test_the_graph_gives_a_jobs_lane_the_claims_of_which_there_is_no_other_copy(fleet):
    source, worker = await started(fleet)
    worker.stop()
    await age_out(fleet, source)
    await recreate(fleet, fleet.topic("jobs-changelog"))
    await recreate(fleet, fleet.topic("jobs"))
    assert "no directory has a copy" in fleet.streamproc("state", "salvage", "--yes").stdout
    await require_recovery(fleet, source)


async def test_an_idle_worker_notices_a_recreated_changelog(fleet, monkeypatch):
    monkeypatch.setattr(loss, "_WATCH_SECONDS", 0)
    monkeypatch.setattr(loss, "_CONFIRM_SECONDS", 0)
    config = load_config(fleet.config)
    topics = Topics(config)
    async with open_admin(config.kafka) as admin:
        await topics.create(admin)
    log = Changelog(topics.graph_changelog, 0, 1000, "graph")
    with Database(fleet.folder / "state") as database:
        async with acquire(config.kafka, log, database) as owner:
            await owner.commit({}, {}, LanePosition(topics.graph, 0))
            await owner.publish(config.name, {(topics.graph, 0): 0}, None)
    await recreate(fleet, log.topic)
    with pytest.raises(FleetDataLost, match=log.topic):
        await asyncio.wait_for(loss.watch_changelogs(config, topics), PATIENCE_SECONDS)


async def test_validate_sees_a_recreated_source_and_its_command_recovers(fleet):
    source, worker = await started(fleet)
    worker.stop()
    assert fleet.streamproc("validate", "--kafka").returncode == 0
    await recreate(fleet, source)
    await fleet.produce(source, BEFORE)  # as long as it was
    refused = fleet.streamproc("validate", "--kafka")
    assert refused.returncode == 1
    assert "so the topic was recreated" in refused.stderr
    run_last_command(refused.stderr)
    await require_recovery(fleet, source)
