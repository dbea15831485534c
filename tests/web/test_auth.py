import socket

import pytest
from aiohttp.test_utils import make_mocked_request

from streamproc.config.loading import ConfigError, load_config
from streamproc.queries.endpoint import ApiError
from streamproc.web.auth import Guard
from streamproc.web.tokens import Tokens
from tests.support.commands import streamproc
from tests.support.serving import ONE, event_into, serving

TOKENS = 'intake_token = "in-secret"\nread_token = "read-secret"\nadmin_token = "admin-secret"\n'
PUBLIC = 'bind = "0.0.0.0"\n'  # only ever given to the guard: no server here binds it


@pytest.fixture
def status(tmp_path):
    def check(settings, scope, path="/", token=None, **headers):
        (tmp_path / "c.toml").write_text(f"[web]\n{settings}")
        config = load_config(tmp_path / "c.toml")
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        request = make_mocked_request("GET", path, {"Host": "localhost:6066", **headers})
        try:
            Guard(config, Tokens(config.web)).check(request, scope)
        except ApiError as refusal:
            return refusal.status
        return 200

    return check


@pytest.mark.parametrize(
    ("token", "opened"),
    [
        (None, {"open"}),
        ("wröng", {"open"}),
        ("in-secret", {"open", "intake"}),
        ("read-secret", {"open", "read"}),
        ("admin-secret", {"open", "read", "admin"}),
    ],
)
def test_each_token_opens_only_its_own_routes(status, token, opened):
    scopes = ("open", "intake", "read", "admin")
    assert {scope for scope in scopes if status(TOKENS, scope, token=token) == 200} == opened


def test_only_the_intake_token_may_be_in_the_url(status):
    assert status(TOKENS, "intake", "/?code=in-secret") == 200
    assert status(TOKENS, "read", "/?token=read-secret") == 401


def test_beyond_loopback_a_route_with_no_token_is_closed_unless_opted_out(status):
    assert status("", "admin") == 200
    assert status('read_token = "r"', "admin", token="r") == 403
    assert status(PUBLIC + 'intake_token = "i"', "read") == 403
    assert status(PUBLIC + "allow_unauthenticated = true", "read", Host="lineage.example") == 200
    with pytest.raises(ConfigError, match="is not loopback"):
        status(PUBLIC, "read")


@pytest.mark.parametrize("tokens", ['read_token = "a"\nadmin_token = "a"', 'read_token = " "'])
def test_equal_or_empty_tokens_are_refused(status, tokens):
    with pytest.raises(ConfigError):
        status(tokens, "read")


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Origin": "http://localhost:6066", "Sec_Fetch_Site": "same-origin"}, 200),
        ({"Host": "[::1]:6066"}, 200),
        ({"Host": "proxy.example", "Origin": "https://proxy.example"}, 200),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "cross-site"}, 403),
        ({"Host": "rebound.example:6066", "Origin": "http://rebound.example:6066"}, 403),
    ],
)
def test_other_sites_pages_can_neither_post_nor_read(status, headers, expected):
    for scope in ("intake", "read"):
        assert status('allowed_hosts = ["proxy.example"]', scope, **headers) == expected


def test_a_server_asks_for_its_tokens_and_logs_none(tmp_path):
    with serving(tmp_path, f"[web]\n{TOKENS}") as server:
        assert server.request("POST", ONE, event_into("db.x"))[0] == 401
        assert server.request("POST", f"{ONE}?token=in-secret", event_into("db.x"))[0] == 200
        metrics = server.request("GET", "/metrics", Authorization="Bearer read-secret")[2]
        assert b'="401"} 1.0' in metrics
        with socket.create_connection(("127.0.0.1", server.port)) as raw:
            raw.sendall(b"POST /api/v1/lineage?token=in-secret and more HTTP/1.1\r\n\r\n")
            assert b" 400 " in raw.recv(100)

        refused = streamproc("edges", "--url", server.url)
        assert refused.exit_code == 1 and "STREAMPROC_TOKEN" in refused.stderr
        (file := tmp_path / "token").write_text("read-secret\n")
        assert "db.x" in streamproc("edges", "--url", server.url, "--token-file", str(file)).stdout
    assert "secret" not in server.log
