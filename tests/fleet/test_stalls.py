"""A worker that makes no progress gets new clients, and exits only if Kafka is not the cause."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from streamproc.config.kafka import Kafka
from streamproc.kafka.admin import open_admin
from streamproc.kafka.errors import KafkaFailure
from tests.support.broker import Broker, reserve_ports
from tests.support.deployment import Deployment
from tests.support.fleet_events import edge_event

SHORT_DEADLINES = """
import asyncio, pathlib, runpy, sys
from streamproc.fleet import stalls
from streamproc.fleet import group_watchdog as watchdog
from streamproc.fleet.lane import loop, supervisor
from streamproc.kafka import aiokafka_connections, reader, silent_brokers
from streamproc.runtime import lane_status
stalls._NOTICE_SECONDS = 3
stalls._REARM_SECONDS = supervisor._RETRY_SECONDS = 0.2
supervisor.REQUEST_SECONDS = 1
watchdog._REPORT_SECONDS = watchdog._TRY_SECONDS = 2
loop.SLOW_TICK_SECONDS = 1
lane_status._UNANSWERED_SECONDS = reader._UNANSWERED_SECONDS = 3
silent_brokers.CONNECT_SECONDS = 2
"""

HANGING_GRAPH = """
stock = loop.LaneLoop._commit_records
async def commit(self, records, end):
    if records and self.lane == "graph" and next(hangs, False):
        await trouble()
    await stock(self, records, end)
loop.LaneLoop._commit_records = commit
"""


def start(fleet, fault=""):
    """A worker with short deadlines, into which `fault` is patched."""
    fleet.configure(partitions=1, transaction_timeout="3s")
    run = 'del sys.argv[1:4]; runpy.run_module("streamproc", run_name="__main__")'
    return fleet.start_worker(wrapper=[sys.executable, "-c", f"{SHORT_DEADLINES}{fault}\n{run}"])


def get(worker, path):
    """The status and the text."""
    try:
        with urlopen(f"http://127.0.0.1:{worker.port}{path}") as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


async def feed(fleet, word="a"):
    if not await fleet.partitions(fleet.intake):
        await fleet.create(fleet.intake)
    await fleet.produce(fleet.intake, [edge_event(word)])


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("trouble = asyncio.Future", "no progress within 4 s"),
        ("def trouble(): raise asyncio.CancelledError", "one of its tasks was cancelled"),
    ],
)
async def test_a_lane_that_hangs_or_is_cancelled_starts_again(fleet, trouble, cause):
    await feed(fleet)
    worker = start(fleet, f"{HANGING_GRAPH}hangs = iter([True])\n{trouble}")
    await fleet.wait_for(lambda: cause in worker.log)
    await fleet.wait_for_graph(fleet.embedded_graph([edge_event("a")]))
    worker.stop()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (
            f"{HANGING_GRAPH}hangs = iter([True] * 9)\ntrouble = asyncio.Future",
            "lane graph made no progress in 3 tries",
        ),
        (
            "from aiokafka.consumer.group_coordinator import GroupCoordinator\n"
            "GroupCoordinator._do_heartbeat = lambda _: asyncio.Future()",
            "it has been out of its group for",
        ),
    ],
    ids=["lane", "group"],
)
async def test_a_stall_that_lasts_fails_the_probe_and_ends_the_worker(fleet, fault, cause):
    await feed(fleet)
    worker = start(fleet, fault)
    await fleet.wait_for(lambda: "This worker has stalled" in worker.log)
    assert get(worker, "/healthz")[0] == 503
    assert worker.exit_code() == 1
    assert f"though Kafka is healthy: {cause}" in worker.log
    assert "Traceback" not in worker.log


async def test_a_blocked_event_loop_ends_the_worker_and_shows_where(fleet):
    await feed(fleet)
    block = "def trouble():\n while True: pass\nstalls.STALL_SECONDS = 5"
    worker = start(fleet, f"{HANGING_GRAPH}hangs = iter([True])\n{block}")
    assert worker.exit_code() == 1
    assert "in trouble" in worker.log


@pytest.fixture
def own_broker(broker, tmp_path):
    """One that may be frozen. The shared one is asked for so that the test skips without Java."""
    own = Broker(tmp_path / "kafka")
    own.start()
    own.pid = int((own.folder / str(own.port) / "pid").read_text())
    yield own
    with suppress(ProcessLookupError):
        os.kill(own.pid, signal.SIGCONT)
    own.stop()


async def test_an_outage_shows_as_waits_and_lag_and_ends_no_worker(own_broker, tmp_path):
    fleet = Deployment(own_broker.address, tmp_path)

    def values(metric):
        lines = get(worker, "/metrics")[1].splitlines()
        return [float(line.split()[-1]) for line in lines if line.startswith(f"{metric}{{")]

    try:
        await feed(fleet)
        worker = start(fleet)
        await fleet.wait_for(fleet.graph)
        os.kill(own_broker.pid, signal.SIGSTOP)
        await fleet.wait_for(lambda: values("streamproc_lane_waiting") == [1, 1, 1])
        await fleet.wait_for(lambda: min(values("streamproc_lag_seconds")) > 25)
        assert "waits for its group's coordinator" in worker.log
        assert "streamproc_in_group 0" in get(worker, "/metrics")[1]
        assert get(worker, "/healthz")[0] == 200
        os.kill(own_broker.pid, signal.SIGCONT)
        await feed(fleet, "b")
        await fleet.wait_for_graph(fleet.embedded_graph([edge_event("a"), edge_event("b")]))
        worker.stop()
    finally:
        fleet.close()


async def test_a_cluster_that_has_lost_its_quorum_has_no_controller(broker, tmp_path):
    cluster = Broker(tmp_path / "kafka")
    cluster.port, reservation = reserve_ports(4)
    cluster.start("--brokers=2")
    try:
        async with open_admin(Kafka(brokers=f"127.0.0.1:{cluster.port}")) as admin:
            await admin.require_controller("absent")
            assert await admin.visible_topics() == []
            pid = (cluster.folder / str(cluster.port) / "node-2" / "pid").read_text()
            os.kill(int(pid), signal.SIGKILL)
            with pytest.raises(KafkaFailure):
                async with asyncio.timeout(60):
                    while True:  # a controller takes some seconds to find that it is alone
                        await admin.require_controller("absent")
                        await asyncio.sleep(0.2)
        # A new client, since the old one's connection still waits for the controller.
        async with open_admin(Kafka(brokers=f"127.0.0.1:{cluster.port}")) as admin:
            assert await admin.broker_count() == 2  # which is why metadata proves nothing
    finally:
        for pid_file in cluster.folder.glob("*/node-*/pid"):  # alone, a node takes long to stop
            with suppress(ProcessLookupError):
                os.kill(int(pid_file.read_text()), signal.SIGKILL)
        reservation.close()
