"""Workers together: standbys, the group's metadata, pauses, and rules that differ."""

import asyncio
import re
import signal
from contextlib import asynccontextmanager

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import KafkaConnectionError, KafkaError

from streamproc.config.loading import load_config
from streamproc.config.rules import JobRules, Naming
from streamproc.config.settings import Config, Hive
from streamproc.fleet.context import WorkerContext
from streamproc.fleet.faust_app.app import build_app
from streamproc.fleet.group import assignor, balance
from streamproc.fleet.group.config_mismatch import graph_blocked_reason, rule_digests
from streamproc.fleet.group.members import GroupMetadata, LaneLocation, Member
from streamproc.fleet.topics import Topics
from streamproc.fleet.topology import build_topology
from streamproc.kafka.admin import open_admin
from streamproc.stages.graph.stage import GraphStage
from streamproc.state.rocks import Database
from streamproc.state.tables import State
from tests.support.broker import free_port
from tests.support.deployment import Deployment
from tests.support.fleet_events import edge_event, reruns

HERE, THERE = "http://127.0.0.1:1", "http://127.0.0.1:2"  # only ever compared


def group_of(config, url=HERE):
    return GroupMetadata(Member(url, rule_digests(config)))


@asynccontextmanager
async def worker_in_process(fleet):
    config, errors = load_config(fleet.config), []
    group, topics = group_of(config), Topics(config)
    async with open_admin(config.kafka) as admin:
        await topics.create(admin)
    with Database(fleet.folder / "in-process") as database:
        worker = WorkerContext(
            config=config, config_changed_ms=0, database=database, topics=topics, group=group
        )
        specs = build_topology(worker, {}, [])
        app = build_app(
            worker, specs, port=free_port(), on_heartbeat=lambda: None, fail=errors.append
        )
        await app.start()
        try:
            yield group, database
        finally:
            await app.tables.stop()
            await app.stop()
    assert errors == []


def fail_once(monkeypatch, owner, name, error):
    stock, left = getattr(owner, name), [error]

    async def failing(self):
        if left:
            raise left.pop()
        return await stock(self)

    monkeypatch.setattr(owner, name, failing)


async def test_group_metadata_follows_a_join_in_which_big_lanes_wait_for_a_warmup_replica(
    fleet, monkeypatch
):
    monkeypatch.setattr(balance, "ACCEPTABLE_RECOVERY_LAG", 2)  # this worker leads the group
    monkeypatch.setattr(assignor, "_PROMOTION_DELAY_SECONDS", 1)
    fleet.add_settings("[worker]\nstandbys = 0")
    events = reruns(200)
    async with worker_in_process(fleet) as (group, database):
        await fleet.produce(fleet.intake, [{"value": e, "partition": 0} for e in events[:100]])
        await fleet.produce(fleet.intake, [{"value": e, "partition": 1} for e in events[100:]])
        await fleet.wait_for_graph(fleet.embedded_graph(events))
        status = group.lanes["ingest/intake/1"]
        await fleet.wait_for(lambda: status.position == 100)
        assert (status.role, status.phase, status.end) == ("owner", "running", 100)
        await fleet.wait_for(lambda: status.lag_seconds() == 0)
        assert len(database.lane_names()) == 5

        fleet.start_worker(options=["--advertised-url", f"{THERE}/"])
        await fleet.wait_for(lambda: LaneLocation(HERE, (THERE,)) in group.locations.values())
        assert [member.url for member in group.members] == [HERE, THERE]
        assert all(map(group.serves, group.locations))

        await fleet.wait_for(lambda: len(database.lane_names()) == 3)
        here = {
            lane for lane, location in group.locations.items() if location == LaneLocation(HERE, ())
        }
        assert "graph" in here
        assert here == {*database.lane_names()} == {*filter(group.serves, group.locations)}
        assert list(group.locations.values()).count(LaneLocation(THERE, ())) == 2


async def test_it_carries_on_when_the_broker_fails_it_at_the_start_or_in_the_group(
    fleet, monkeypatch, caplog
):
    fail_once(monkeypatch, AIOKafkaConsumer, "start", KafkaConnectionError("refused"))
    fail_once(monkeypatch, GroupCoordinator, "_do_heartbeat", KafkaError("still loading"))
    async with worker_in_process(fleet) as (group, _):
        assert "waits for Kafka, to join its group" in caplog.text
        await fleet.wait_for(lambda: "joins its group again" in caplog.text)
        fleet.start_worker()  # only a heartbeat can tell it of this one
        await fleet.wait_for(lambda: len(group.members) == 2)


async def test_a_standby_takes_over_from_a_paused_worker_while_a_third_joins(fleet):
    events = reruns(600)
    first = fleet.start_worker("first")
    await fleet.wait_for(lambda: "Lane graph runs" in first.log)
    second = fleet.start_worker("second")
    await fleet.produce(fleet.intake, events[:200])
    await fleet.wait_for_graph(fleet.embedded_graph(events[:200]))
    await fleet.wait_for(lambda: "Lane graph has a standby here" in second.log)

    await fleet.produce(fleet.intake, events[200:400])
    first.process.send_signal(signal.SIGSTOP)
    third = fleet.start_worker("third")
    await fleet.wait_for(lambda: "Lane graph runs" in second.log and " runs, from " in third.log)
    await fleet.wait_for_graph(fleet.embedded_graph(events[:400]))
    assert "Lane graph runs" not in third.log

    before = len(first.log)
    first.process.send_signal(signal.SIGCONT)
    await fleet.produce(fleet.intake, events[400:])
    await fleet.wait_for(lambda: re.search("has a standby here| runs, from ", first.log[before:]))
    await fleet.wait_for_graph(fleet.embedded_graph(events))
    await asyncio.gather(*(asyncio.to_thread(worker.stop) for worker in fleet.workers))


async def test_the_graph_waits_while_rules_differ_and_then_changes_once(fleet):
    old = fleet.start_worker("old")
    await fleet.wait_for(lambda: "Lane graph runs" in old.log)
    await fleet.produce(fleet.intake, [edge_event("a"), edge_event("b")])
    before = fleet.embedded_graph([edge_event("a"), edge_event("b")])
    await fleet.wait_for_graph(before)

    fleet.add_settings('[naming]\nignore = ["mart.a"]')
    new = fleet.start_worker("new")
    await fleet.wait_for(lambda: "Lane graph waits for the workers to agree" in old.log)
    assert f":{new.port} differs from http://127.0.0.1:{old.port} in [naming]. Give" in old.log
    claims = len(await fleet.read(fleet.topic("graph")))
    await fleet.produce(fleet.intake, [edge_event("c")])
    await fleet.read_at_least(fleet.topic("graph"), claims + 1)
    assert await fleet.graph() == before

    old.stop()
    await fleet.wait_for_graph(fleet.embedded_graph([edge_event("b"), edge_event("c")]))
    assert len(await fleet.read(fleet.edges)) == 4


def test_only_the_sections_that_shape_the_graph_must_agree():
    def config_mismatch(one, other):
        group = group_of(one)
        group.members = (group.me, group_of(other, THERE).me)
        return group.config_mismatch()

    aliases = {"hive://a": "hive://b", "hive://c": "hive://d"}
    reordered = Naming(aliases=dict(reversed(aliases.items())))
    assert not config_mismatch(
        Config(naming=Naming(aliases=aliases)), Config("x", naming=reordered)
    )
    other = Config(jobs=JobRules(replace_whole=("*",)), hive=Hive(namespace="hive://x"))
    assert config_mismatch(Config(), other) == f"{THERE} differs from {HERE} in [jobs] and [hive]"


def test_a_lone_worker_with_no_configuration_file_does_not_drop_the_rules(tmp_path):
    with Database(tmp_path) as database:
        graph, group = database.lane("graph"), group_of(Config())
        assert graph_blocked_reason(Config(), group, graph, has_config_file=False) is None
        state = State(graph)
        GraphStage(Config(naming=Naming(ignore=("tmp.*",)))).process([], state, 0)
        database.write({"graph": state.changes()})
        reason = graph_blocked_reason(Config(), group, graph, has_config_file=False)
        assert "started without --config" in reason.detail
        assert graph_blocked_reason(Config(), group, graph, has_config_file=True) is None


async def test_a_lone_worker_with_an_outdated_file_waits_until_that_is_touched(broker, tmp_path):
    fleet = Deployment(broker.address, tmp_path)
    topic = await fleet.create(fleet.topic("events"))
    fleet.configure({"topic": topic}, partitions=1)
    outdated, fleet.config = fleet.config, tmp_path / "current.toml"
    fleet.configure({"topic": topic}, partitions=1)
    fleet.add_settings('[naming]\nignore = ["raw.secret"]')
    events = [edge_event("secret"), edge_event("open")]
    await fleet.produce(topic, events)
    try:
        worker = fleet.start_worker()
        await fleet.read_at_least(fleet.edges, 1)
        worker.stop()

        fleet.config = outdated
        worker = fleet.start_worker()
        await fleet.wait_for(lambda: "its [naming] rules were changed at" in worker.log)
        worker.stop()
        assert len(await fleet.read(fleet.edges)) == 1

        outdated.touch()
        fleet.start_worker()
        await fleet.read_at_least(fleet.edges, 2)
    finally:
        fleet.close()


@pytest.mark.parametrize("url", ["localhost:6066", "http://me:secret@localhost", "http://[::1"])
def test_an_advertised_url_that_cannot_serve_is_refused(tmp_path, url):
    fleet = Deployment(f"127.0.0.1:{free_port()}", tmp_path)
    done = fleet.streamproc("worker", "--state", tmp_path / "state", "--advertised-url", url)
    assert done.returncode == 2
    assert "must be like http://host:6066" in done.stderr
    assert "secret" not in done.stderr
