"""The HTTP client of the catalogs: its rate limit, its retries and its tokens."""

from base64 import b64encode

import pytest

from streamproc.config.security import Secret
from streamproc.sinks import Faulted, HttpSinkSettings, Refused, Unavailable, http
from tests.support.catalogs.clock import FakeClock
from tests.support.catalogs.datahub_server import Gms
from tests.support.catalogs.rig import Rig, makes
from tests.support.catalogs.standins import StandIn, require
from tests.support.commands import streamproc


@pytest.fixture
def rig(tmp_path):
    with Gms() as stand_in:
        yield Rig(tmp_path, stand_in)


class Echo(StandIn):
    """It also grants tokens, each of which replaces the one before."""

    granted = 0

    def is_signed(self, request):
        return request.path == "/token" or super().is_signed(request)

    def answer(self, request):
        if request.path != "/token":
            return 200, {}
        require(
            request.headers["Authorization"] == f"Basic {b64encode(b'me:pw').decode()}", 401, ""
        )
        self.granted += 1
        self.token = f"granted-{self.granted}"
        return 200, {"access_token": self.token, "expires_in": "3600"}


@pytest.fixture
def clock():
    return FakeClock()


def client(server, clock, **settings):
    secrets = {
        key: Secret(settings.pop(key)) for key in ("token", "client_secret") if key in settings
    }
    return http.Http(
        HttpSinkSettings(type="echo", url=server.url, **secrets, **settings), clock=clock
    )


async def test_requests_keep_to_the_rate_and_to_retry_after(clock):
    with Echo() as server:
        caller = client(server, clock, token=server.token, rate=10)
        for _ in range(3):
            await caller.request("POST", "/x", {}, operations=20)
        assert sum(clock.pauses) == pytest.approx(4)
        server.outage, server.retry_after = 429, "20"
        with pytest.raises(Unavailable):
            await caller.request("GET", "/x")
        assert sum(clock.pauses) == pytest.approx(6 + 20 * (http.ATTEMPTS - 1))
        server.retry_after = "600"
        with pytest.raises(Unavailable) as refused:
            await caller.request("GET", "/x")
        assert refused.value.retry_after_seconds == 600
        await caller.close()


async def test_a_fault_is_retried_after_doubling_pauses_and_a_refusal_is_not(clock):
    with Echo() as server:
        caller = client(server, clock, token=server.token)
        server.outage = 500
        with pytest.raises(Faulted):
            await caller.request("GET", "/x")
        assert len(server.requests) == http.ATTEMPTS
        backoffs = [pause for pause in clock.pauses if pause]
        for pause, longest in zip(backoffs, (0.5, 1, 2), strict=True):
            assert longest / 2 <= pause <= longest
        server.outage = 400
        with pytest.raises(Refused):
            await caller.request("GET", "/x")
        assert len(server.requests) == http.ATTEMPTS + 1
        await caller.close()


async def test_a_granted_token_is_reused_and_renewed_once_it_is_refused(clock):
    with Echo() as server:
        caller = client(
            server, clock, token_url=f"{server.url}/token", client_id="me", client_secret="pw"
        )
        for _ in range(2):
            await caller.request("GET", "/x")
        assert server.granted == 1
        server.token = "revoked"
        await caller.request("GET", "/x")
        assert server.granted == 2
        await caller.close()


async def test_a_granted_token_is_renewed_at_half_its_life(clock):
    with Echo() as server:
        caller = client(
            server, clock, token_url=f"{server.url}/token", client_id="me", client_secret="pw"
        )
        for now, granted in ((0, 1), (1799, 1), (1800, 2)):
            clock.seconds = now
            await caller.request("GET", "/x")
            assert server.granted == granted
        await caller.close()


@pytest.mark.parametrize(
    ("outage", "state", "message"),
    [
        (None, "paused", "token_url answers 401"),
        (503, "retrying", "token_url answers 503"),
        ("hang up", "retrying", "token_url does not answer"),
    ],
)
def test_a_failure_of_token_url_is_named_without_the_secret(rig, caplog, outage, state, message):
    with Echo() as issuer:
        issuer.outage = outage
        login = {"token_url": f"{issuer.url}/token", "client_id": "me", "client_secret": "hunter2"}
        rig.configure(token=None, patience="1ms", **login)
        output = (
            rig.run(makes("db.b", "db.a:x"), exit_code=1).output
            + streamproc("validate", str(rig.config)).output
        )
    status = rig.status()
    assert (status["state"], status["refused"]) == (state, 0)
    assert message in status["last_error"]
    for secret in ("hunter2", b64encode(b"me:hunter2").decode()):
        assert secret not in output + str(status) + caplog.text
