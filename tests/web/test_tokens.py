"""Named tokens, their rotation, and the list of refused requests."""

import json
from contextlib import AsyncExitStack, closing
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import TestServer as LocalServer
from aiohttp.web import Application

from streamproc.config.loading import ConfigError
from streamproc.config.security import FromFile, Secret
from streamproc.config.settings import Config
from streamproc.config.web import Web
from streamproc.queries.status.refused import RefusedParameters, get_refused
from streamproc.state.rocks import Database
from streamproc.web.context import AppContext, PeerError
from streamproc.web.request_log import MAX_REFUSED_ROWS, RequestLog, Sender
from streamproc.web.routes import APPLICATION_OPTIONS, handlers
from streamproc.web.tokens import Tokens
from tests.support.commands import streamproc
from tests.support.serving import BATCH, ONE, event_into, serving

REFUSED = "/api/v1/refused"


def readers(**tokens):
    return Web(read_tokens={name: Secret(token) for name, token in tokens.items()})


@pytest.fixture
async def start(tmp_path):
    """Starts web apps on loopback, each with its own tokens, that know each other as peers."""
    urls = []

    async def start_one(web):
        lanes = SimpleNamespace(elsewhere=dict, peers=lambda: [u for u in urls if u != lanes.url])
        database = stack.enter_context(Database(tmp_path / str(len(urls))))
        context = stack.enter_context(closing(AppContext(Config(web=web), database, lanes)))
        application = Application(**APPLICATION_OPTIONS)
        for route in handlers(context):
            application.router.add_route(*route)
        server = await stack.enter_async_context(LocalServer(application))
        lanes.url = f"http://127.0.0.1:{server.port}"
        urls.append(lanes.url)
        return context

    async with AsyncExitStack() as stack:
        yield start_one


async def require_both_answer(*workers):
    for worker in workers:
        assert (await get_refused.function(worker, RefusedParameters())).unavailable == {}


async def test_workers_reach_each_other_at_every_step_of_a_rotation(start):
    workers = [await start(readers(old="1")) for _ in range(2)]
    for step in (readers(new="2", old="1"), readers(new="2")):
        for worker in workers:
            worker.tokens.reload(step)
            await require_both_answer(*workers)


async def test_workers_reach_each_other_when_a_token_file_is_overwritten(start, tmp_path):
    (file := tmp_path / "token").write_text("1")
    web = Web(read_token=Secret(FromFile(str(file))))
    workers = [await start(web) for _ in range(2)]
    file.write_text("2")
    for worker in workers:
        worker.tokens.reload(web)
        await require_both_answer(*workers)


async def test_revoking_the_last_token_closes_its_routes_and_names_who_still_uses_it(start):
    server, user = await start(readers(notebook="1")), await start(readers(mine="1"))
    await user.get_from_peer(server.lanes.url, REFUSED)
    server.tokens.reload(Web())
    with pytest.raises(PeerError, match="401"):
        await user.get_from_peer(server.lanes.url, REFUSED)
    rows = server.requests.refusals("").requests
    assert {(r.token, r.cause) for r in rows} == {("notebook", "revoked token"), (None, "no token")}


def test_a_reload_revokes_a_token_whose_file_is_gone_and_refuses_equal_ones(tmp_path):
    (file := tmp_path / "token").write_text("1")
    web = readers(a=FromFile(str(file)), b="2")
    tokens = Tokens(web)
    file.unlink()
    tokens.reload(web)
    with pytest.raises(ConfigError, match=r"web\.read_tokens\.d: each token must differ"):
        tokens.reload(readers(c="3", d="3"))
    assert [tokens.holder_of(t) for t in "123"] == [("a", "read", True), ("b", "read", False), None]


def test_the_list_is_bounded_and_counts_what_it_dropped():
    log = RequestLog()
    for agent in ["first"] * 3 + list(range(MAX_REFUSED_ROWS)):
        log.refused(Sender("POST /", None, "::1", None, str(agent)), 401, "no token")
    refusals = log.refusals("")
    assert (len(refusals.requests), refusals.dropped) == (MAX_REFUSED_ROWS, 3)


def test_refused_requests_are_listed_by_name_with_no_token_or_body(tmp_path):
    config = """
        limits.event_bytes = 100000
        web.read_token = "secret-r"
        web.intake_tokens = { dbt = "secret-d", airflow = "secret-a" }
    """
    dbt, airflow = ({"Authorization": f"Bearer secret-{each}"} for each in "da")
    with serving(tmp_path, config) as server:
        for sender in (dbt, airflow):
            assert server.request("POST", ONE, event_into("db.x"), **sender)[0] == 200
        for _ in range(2):
            server.request("POST", f"{ONE}?token=secret-x", b"{}", User_Agent="job secret-x")
        server.request("POST", ONE, b'{"secret', X_Forwarded_For="secret, 192.0.2.7", **dbt)
        server.request("POST", ONE, bytes(100_001), **airflow)
        server.request("POST", BATCH, b"secret", **airflow)
        server.request("POST", BATCH, b'{"secret": 1}', **airflow)
        server.request("GET", "/api/v1/edges", **dbt)
        ask = ("refused", "--url", server.url)
        env = {"STREAMPROC_TOKEN": "secret-r"}
        listed = streamproc(*ask, "--json", env=env).stdout
        table = streamproc(*ask, "--format", "csv", env=env).stdout
        cut = json.loads(streamproc(*ask, "--json", "--limit", "1", env=env).stdout)
    rows = json.loads(listed)["requests"]
    assert [(row["token"], row["status"], row["cause"], row["count"]) for row in rows] == [
        ("dbt", 401, "token of another role", 1),
        ("airflow", 200, "unknown format", 1),
        ("airflow", 400, "unparsable", 1),
        ("airflow", 413, "too large", 1),
        ("dbt", 400, "invalid JSON", 1),
        (None, 401, "unknown token", 2),
    ]
    assert (rows[4]["address"], rows[4]["forwarded_for"]) == ("127.0.0.1", "192.0.2.7")
    assert rows[5]["user_agent"] == "job ***"
    assert len(table.splitlines()) == 7 and (cut["total"], cut["complete"]) == (6, False)
    for name in ("dbt", "airflow"):
        assert f'"{name}" asked POST /api/v1/lineage, from 127.0.0.1' in server.log
    assert "secret" not in listed + server.log
    assert streamproc("refused", "--state", str(server.state)).exit_code == 3
