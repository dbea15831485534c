"""Questions do not hold up intake. Each test waits for a condition, and none asserts a time."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from threading import Event
from unittest.mock import AsyncMock, Mock

import pytest

from streamproc.config.settings import Config
from streamproc.embedded import Runtime, open_database
from streamproc.embedded.async_runtime import AsyncRuntime
from streamproc.fleet.lane.loop import LaneLoop, ShutdownGuard
from streamproc.fleet.lane.steps import StepResult
from streamproc.model.lanes import GRAPH_LANE
from streamproc.queries.graph.edges import EdgesQuery
from streamproc.queries.off_loop import off_loop
from streamproc.runtime import intake_first
from streamproc.runtime.intake_first import Abandoned, taking_in
from streamproc.server.single import serve_http
from streamproc.web.query_threads import NOT_RUNNING, QueryThreads
from tests.support.broker import free_port
from tests.support.deployment import PATIENCE_SECONDS
from tests.support.serving import ONE, event_into, request


class EndlessQuestions:
    """Makes each query of the edges read the state until `end` is set."""

    def __init__(self, monkeypatch):
        self.end = Event()
        self.began = []
        self.abandoned = []
        self.pauses = []
        changed = intake_first._process.changed
        wait = changed.wait

        def pause(seconds):
            self.pauses.append(seconds)
            return wait(seconds)

        monkeypatch.setattr(changed, "wait", pause)
        monkeypatch.setattr(EdgesQuery, "answer", self._answer)
        self._real_read = EdgesQuery.read

    def _answer(self, lane, store, config):
        self.began.append(lane)
        try:
            while not self.end.wait(0.001):
                store.get(b"any")
        except Abandoned:
            self.abandoned.append(lane)
            raise
        return self._real_read(EdgesQuery(), EdgesQuery.view_type(store), config)


@pytest.fixture
def database():
    with open_database() as database:
        yield database


@pytest.fixture
def questions(monkeypatch):
    questions = EndlessQuestions(monkeypatch)
    yield questions
    questions.end.set()


@pytest.fixture
def lanes():
    return [GRAPH_LANE]


@pytest.fixture
def threads(database, lanes, questions):
    with closing(QueryThreads(database, lanes.copy)) as threads:
        yield threads
        questions.end.set()


def ask(threads):
    return asyncio.create_task(threads.ask(EdgesQuery(), Config()))


async def until(condition):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not condition():
            await asyncio.sleep(0.005)


def wait_for_a_pause(questions):
    """Block, as a batch does, until a question has given way to this thread."""
    questions.pauses.clear()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, until(lambda: questions.pauses)).result()


async def test_serve_commits_an_event_while_questions_fill_their_threads(database, questions):
    port, listening, changes = free_port(), asyncio.Event(), []

    def deliver(result):
        wait_for_a_pause(questions)
        changes.extend(result.changes)

    def call(*arguments):
        return asyncio.wrap_future(clients.submit(request, port, *arguments))

    runtime = Runtime(database, Config(), deliver, serving=True)
    with AsyncRuntime(runtime) as stages, ThreadPoolExecutor(6) as clients:
        server = asyncio.create_task(serve_http(Config(), database, stages, port, listening.set))
        try:
            await until(listening.is_set)
            asked = [call("GET", "/api/v1/edges") for _ in range(5)]
            rest = [asyncio.create_task(off_loop(questions.end.wait)) for _ in range(40)]
            await until(lambda: len(questions.began) == 2)

            assert (await call("POST", ONE, event_into("db.b")))[0] == 200
            for path in "/readyz", "/healthz", "/metrics":
                assert (await call("GET", path))[0] == 200
            await asyncio.wait_for(asyncio.to_thread(int), PATIENCE_SECONDS)
            assert len(changes) == 1 and not any(each.done() for each in asked)
        finally:
            questions.end.set()
        assert {status for status, *_ in await asyncio.gather(*asked)} == {200}
        await asyncio.gather(*rest)
        server.cancel()
        await asyncio.wait([server])


async def test_a_question_gives_way_to_a_workers_lane(threads, questions):
    def step(*_):
        wait_for_a_pause(questions)
        return StepResult({}, [], more=False)

    async def run_step(step, batch, state):
        return step(batch, state, 0)

    asked = ask(threads)
    await until(lambda: questions.began)
    marker = Mock(marking=lambda _: nullcontext())
    lane = LaneLoop(AsyncMock(), lambda: step, run_step, ShutdownGuard(), "", marker, Mock())
    await lane.commit((), lane.position)
    assert lane.has_committed.is_set()
    questions.end.set()
    await asked


async def test_a_question_pauses_only_for_intake_and_ends_even_if_that_does_not(threads, questions):
    usual = sys.getswitchinterval()
    asked = ask(threads)
    await until(lambda: questions.began)
    assert sys.getswitchinterval() < usual and not questions.pauses
    with taking_in():
        await until(lambda: questions.pauses)
        questions.end.set()
        assert GRAPH_LANE in (await asked).by_lane
    assert sys.getswitchinterval() == usual


async def test_a_waiting_question_holds_no_snapshot_and_misses_a_lane_that_left(
    threads, questions, database, lanes
):
    asked = [ask(threads) for _ in range(10)]
    await until(lambda: len(questions.began) == 2)
    assert len(database._snapshots) == 2
    lanes.clear()
    questions.end.set()
    answers = await asyncio.gather(*asked)
    assert [each.unavailable for each in answers] == [{}] * 2 + [{GRAPH_LANE: NOT_RUNNING}] * 8


async def test_a_cancelled_question_stops(threads, questions):
    asked = ask(threads)
    await until(lambda: questions.began)
    asked.cancel()
    await until(lambda: questions.abandoned)
