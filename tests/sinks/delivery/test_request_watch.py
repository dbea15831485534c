"""A sink's status shows a failing catalog while the step that tries it is still under way."""

import asyncio
import socket

import pytest

from streamproc.config.loading import load_config
from streamproc.sinks import Faulted, Unavailable, request_watch
from streamproc.sinks.delivery.loop import SinkRunner
from streamproc.sinks.delivery.status import sink_statuses
from tests.support.catalogs.clock import FakeClock
from tests.support.catalogs.datahub_server import Gms
from tests.support.catalogs.rig import Rig, makes
from tests.support.deployment import PATIENCE_SECONDS
from tests.support.driver import Pipeline


class Writer:
    """The `LaneWriter` of a lane in memory."""

    def __init__(self, lane):
        self._lane = lane

    def view(self):
        return self._lane.state

    async def commit(self, change, dead_letters=()):
        state = self.view()
        result = change(state)
        self._lane.store.commit(state.changes())
        return result


async def test_a_catalog_that_accepts_connections_and_never_answers_shows_as_retrying(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(request_watch, "REPORT_AFTER_SECONDS", 0.1)
    with Gms() as stand_in, socket.create_server(("127.0.0.1", 0)) as silent:
        rig = Rig(tmp_path, stand_in)
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        rig.configure(url=url, timeout="1h")
        config, pipeline = load_config(rig.config), Pipeline()
        pipeline.send(makes("db.b", "db.a"))
        graph = pipeline.graph
        runner = SinkRunner(config.sinks[0], config, Writer(graph))
        task = asyncio.create_task(runner.run())
        async with asyncio.timeout(PATIENCE_SECONDS):
            while (status := sink_statuses(graph.state, config)[0]).phase != "retrying":
                await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
        assert status.progress.error == f"{url} has not answered for 0.1 s"


@pytest.fixture
def reports():
    return []


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def watch(reports, clock):
    async def report(error):
        reports.append(error and str(error))

    return request_watch.RequestWatch(report, clock)


async def fail(watch, clock, error, after_seconds):
    async def request():
        clock.seconds += after_seconds
        raise error

    with pytest.raises(type(error)):
        await watch.follow(request(), "catalog")


async def test_failures_are_reported_once_they_have_lasted(watch, clock, reports):
    await fail(watch, clock, Faulted("first"), 10)
    await watch.follow(asyncio.sleep(0), "catalog")
    await fail(watch, clock, Faulted("second"), 10)
    assert reports == []
    await fail(watch, clock, Faulted("third"), 10)
    await watch.follow(asyncio.sleep(0), "catalog")  # such as a probe, which mends nothing
    await fail(watch, clock, Faulted("fourth"), 20)
    assert reports == ["third"]


async def test_a_long_retry_after_is_reported_before_it_is_waited_out(watch, clock, reports):
    await fail(watch, clock, Unavailable("busy", 30), 0)
    assert reports == ["busy"]


async def test_a_late_answer_takes_the_report_back(watch, reports, monkeypatch):
    async def late():
        while not reports:
            await asyncio.sleep(0)
        return "answer"

    monkeypatch.setattr(request_watch, "REPORT_AFTER_SECONDS", 0)
    assert await watch.follow(late(), "catalog") == "answer"
    assert reports == ["catalog has not answered for 0 s", None]
