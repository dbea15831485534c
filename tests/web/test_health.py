"""What is a stall, and what is lag."""

import asyncio
import threading

import pytest
from aiohttp import ClientConnectionError, ClientSession

from streamproc.config.settings import Config
from streamproc.embedded import Runtime
from streamproc.embedded.async_runtime import AsyncRuntime
from streamproc.model.records import Record
from streamproc.model.times import wall_clock_ms
from streamproc.runtime.intake_queue import IntakeQueue
from streamproc.runtime.lane_status import STALL_SECONDS, LaneStatus
from streamproc.server.single import serve_http
from streamproc.state.rocks import Database
from tests.support.broker import free_port


def records(*ages):
    return [Record("t", 0, 0, wall_clock_ms() - age * 1000, None, None) for age in ages]


@pytest.fixture
async def served(tmp_path):
    port = free_port()

    async def health():
        while not task.done():
            try:
                async with session.get(f"http://127.0.0.1:{port}/healthz") as response:
                    return response.status
            except ClientConnectionError:
                await asyncio.sleep(0.01)
        return task.result()

    with Database(tmp_path) as database, AsyncRuntime(Runtime(database, Config(), print)) as engine:
        task = asyncio.create_task(serve_http(Config(), database, engine, port))
        async with ClientSession() as session:
            yield engine, health
        task.cancel()
        await asyncio.wait([task])


@pytest.mark.parametrize(
    ("phase", "ages", "expected"),
    [("running", [1], 503), ("running", [], 200), ("restoring", [1], 200), ("waiting", [1], 200)],
)
async def test_only_a_running_lane_with_input_can_stall(served, phase, ages, expected):
    engine, health = served
    lane = engine.lanes["ingest/t/0"] = LaneStatus("owner", phase)
    lane.record_fetch(records(*ages))
    assert await health() == 200
    lane.moved_at -= STALL_SECONDS + 1
    assert await health() == expected


async def test_a_stuck_stage_thread_is_a_stall(served, monkeypatch):
    (engine, health), began, freed = served, threading.Event(), threading.Event()
    monkeypatch.setattr("streamproc.embedded.async_runtime.STALL_SECONDS", 0)
    call = asyncio.create_task(engine.call(lambda _: began.set() or freed.wait()))
    await asyncio.to_thread(began.wait)
    during = await health()
    freed.set()
    await call
    assert (during, await health()) == (503, 200)


def test_lag_is_the_age_of_what_is_not_committed():
    lane, batch = LaneStatus("owner", "running"), records(9000, 6000)
    lane.record_fetch(batch)
    assert lane.lag_seconds() // 1000 == 9
    lane.record_commit("t", 2, 5, batch)
    assert lane.lag_seconds() // 1000 == 6
    lane.record_commit("t", 5, 5, batch)
    lane.caught_up_ms -= 3_000_000
    assert lane.lag_seconds() == 0
    lane.enter("waiting", "the router")
    assert lane.lag_seconds() // 1000 == 3


async def test_the_intake_is_not_ready_while_a_write_is_held_up(monkeypatch):
    monkeypatch.setattr("streamproc.runtime.intake_queue._HELD_UP_SECONDS", 0)
    queue, began, freed = IntakeQueue(), asyncio.Event(), asyncio.Event()
    delivering = asyncio.create_task(queue.deliver(lambda _: began.set() or freed.wait()))
    put = asyncio.create_task(queue.put([b"event"]))
    await began.wait()
    assert not queue.ready
    freed.set()
    await put
    assert queue.ready
    delivering.cancel()
