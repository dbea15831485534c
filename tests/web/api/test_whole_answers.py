"""Part of an answer is never given as the whole."""

import asyncio
import csv
import gzip
import json
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import urljoin

import pytest
from aiohttp import ClientPayloadError
from aiohttp.test_utils import TestClient, TestServer
from aiohttp.web import Application

from streamproc.config.settings import MIB, Config, Limits
from streamproc.embedded import open_database
from streamproc.model.lanes import GRAPH_LANE
from streamproc.queries.endpoint import ApiError
from streamproc.web import routes
from streamproc.web.context import AppContext
from streamproc.web.downloads import Download, download_response
from tests.support.commands import streamproc
from tests.support.events import dataset, run_event
from tests.support.serving import BATCH, ONE, serving

TARGETS = 2_100
USERS = [
    run_event(["db.users"], [dataset(f"db.{c}s", columns={c: [("db.users", c)]})], job=c)
    for c in ("email", "name", "age")
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    wide = run_event(["db.root"], [f"db.t{n}" for n in range(TARGETS)])
    folder = tmp_path_factory.mktemp("served")
    # From a file, since on a busy machine the wide event outlasts the intake's deadline.
    events = folder / "events.json"
    events.write_text(json.dumps([wide, *USERS]))
    assert streamproc("run", str(events), "--state", str(folder / "state")).exit_code == 0
    with serving(folder, "[limits]\ntraversal_nodes = 500") as server:
        yield server


def get(server, path):
    status, headers, body = server.request("GET", f"/api/v1/{path}")
    assert status == 200, body
    return headers, body.decode()


@pytest.mark.parametrize("form", ["csv", "dot", "mermaid"])
def test_an_export_has_every_edge(server, form):
    headers, text = get(server, f"edges?format={form}")
    assert "Link" not in headers
    assert text == streamproc("edges", "--format", form, "--url", server.url).stdout


async def test_an_export_that_fails_midway_does_not_look_whole():
    def lines():
        yield from ["a,b"] * 5_000
        raise ApiError(503, "the graph is unavailable")

    async def handler(request):
        return download_response(request, Download("csv", lines(), None))

    application = Application()
    application.router.add_get("/", handler)
    async with TestClient(TestServer(application)) as client:
        with pytest.raises(ClientPayloadError):
            await (await client.get("/")).read()


@pytest.mark.parametrize(
    "path",
    ["downstream?dataset=db.users&limit=2", "datasets?q=db.t1&limit=600", "edges?limit=1000"],
)
def test_every_page_of_several_says_so_and_links_to_the_next_under_any_prefix(server, path):
    prefix, pages = "https://proxy/lineage/api/v1/", []
    while path:
        headers, text = get(server, path)
        pages.append(json.loads(text))
        link = headers["Link"]
        path = link and urljoin(prefix + path, link[1 : link.index(">")]).removeprefix(prefix)
    assert len(pages) > 1 and pages[-1]["next"] is None
    assert not any(page["complete"] for page in pages)


def test_an_only_page_is_complete(server):
    assert json.loads(get(server, "downstream?dataset=db.users")[1])["complete"]


def test_every_column_that_is_given_is_traced(server):
    def command(*options):
        columns = "--column", "email", "--column", "name", "--column", "email"
        return streamproc("downstream", "db.users", *columns, *options, "--url", server.url).stdout

    served = get(server, "downstream?dataset=db.users&column=email&column=name&paths=true")[1]
    for answer in map(json.loads, [served, command("--json", "--paths")]):
        assert [node["name"] for node in answer["nodes"]] == ["db.emails", "db.names"]
        assert answer["root_columns"] == [path["root_column"] for path in answer["paths"]]
    rows = csv.DictReader(command("--paths", "--format", "csv").splitlines())
    assert [row["root_column"] for row in rows] == ["email", "name"]
    for text in command(), command("--paths"), command("--format", "dot"):
        assert "db.emails" in text and "db.names" in text and "db.ages" not in text


@pytest.mark.parametrize(
    "arguments",
    [
        ("downstream", "db.users", "--depth", "1", "--depth=2"),
        ("dead-letters", "list", "--cause", "a", "--cause", "b"),
        ("run", "-", "--config", "a", "--config", "b"),
    ],
)
def test_an_option_that_takes_one_value_is_not_given_twice(arguments):
    result = streamproc(*arguments)
    assert (result.exit_code, "given 2 times" in result.stderr) == (2, True)


def test_a_truncated_trace_does_not_exit_with_0(server):
    assert streamproc("downstream", "db.root", "--url", server.url).exit_code == 3


@pytest.mark.parametrize("path", [ONE, "/nowhere"])
async def test_a_refused_body_is_expanded_no_further(path):
    bodies = []

    async def remember(request, _):
        bodies.append(request.content)

    config = Config(limits=Limits(event_bytes=MIB))
    lanes = SimpleNamespace(here=lambda: [GRAPH_LANE], elsewhere=dict)
    application = Application(**routes.APPLICATION_OPTIONS)
    application.on_response_prepare.append(remember)
    bomb = gzip.compress(bytes(MIB)) * 500
    with open_database() as database, closing(AppContext(config, database, lanes)) as context:
        for method, route, handler in routes.handlers(context):
            application.router.add_route(method, route, handler)
        async with TestClient(TestServer(application)) as client:
            response = await client.post(path, data=bomb, headers={"Content-Encoding": "gzip"})
            assert response.status == (413 if path == ONE else 404)
            while not bodies[0].is_eof():
                await asyncio.sleep(0.01)
    assert bodies[0].total_bytes == len(bomb)


def test_a_windows_byte_is_read_over_http(server):
    event = json.dumps(run_event(["db.größe"], ["db.café"], job="windows"), ensure_ascii=False)
    body = event.encode("cp1252")
    assert server.request("POST", ONE, body)[0] == 200
    assert b'"failed":0' in server.request("POST", BATCH, b"[" + body + b"]")[2]
    assert "db.größe" in get(server, "upstream?dataset=db.caf%C3%A9")[1]
