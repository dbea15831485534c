"""The later pages of a trace come from the walk of its first."""

import json
from contextlib import closing
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import make_mocked_request
from cachetools import TTLCache

from streamproc.config.settings import Config
from streamproc.embedded import Runtime, open_database
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.records import FILE_PARTITION, Record
from streamproc.web.api.graph import get_downstream
from streamproc.web.context import AppContext
from streamproc.web.endpoint import route_of
from tests.support.events import run_event


class Graph:
    """`db.root` feeds `db.m` and `db.n`. Its clock is moved by hand."""

    def __init__(self, database):
        self.seconds = 0
        self._runtime = Runtime(database, Config(), lambda _: None)
        self.context = AppContext(
            Config(), database, SimpleNamespace(here=lambda: [GRAPH_LANE], elsewhere=dict)
        )
        cache = self.context.traces
        self.context.traces = TTLCache(cache.maxsize, cache.ttl, lambda: self.seconds)
        self.feed("db.m", "db.n")

    def feed(self, *tables, source="db.root"):
        event = json.dumps(run_event([source], tables, job=tables[0], run=tables[0])).encode()
        self._runtime.run([Record("", FILE_PARTITION, 0, None, None, event)])

    async def page(self, cursor="", root="db.root"):
        route = route_of(get_downstream)
        request = make_mocked_request("GET", f"/?dataset={root}&limit=1&cursor={cursor}")
        answer = json.loads((await route.handler(self.context, request)).body)
        return [node["name"] for node in answer["nodes"]], answer["next"]


@pytest.fixture
def graph():
    with open_database() as database, closing((graph := Graph(database)).context):
        yield graph


async def test_a_change_between_pages_repeats_no_node(graph):
    names, cursor = await graph.page()
    graph.feed("db.a")
    assert (names, await graph.page(cursor)) == (["db.m"], (["db.n"], None))


async def test_a_first_page_is_always_fresh_and_so_are_those_after_it(graph):
    await graph.page()
    graph.feed("db.a")
    names, cursor = await graph.page()
    assert (names, (await graph.page(cursor))[0]) == (["db.a"], ["db.m"])


async def test_a_late_page_is_walked_again(graph):
    _, cursor = await graph.page()
    graph.feed("db.a")
    graph.seconds += 11
    assert (await graph.page(cursor))[0] == ["db.m"]


async def test_another_query_does_not_get_its_pages(graph):
    graph.feed("db.x", "db.y", source="db.other")
    _, cursor = await graph.page()
    assert await graph.page(cursor, "db.other") == (["db.y"], None)
