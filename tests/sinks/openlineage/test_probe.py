"""The connection check of a backend that is not Marquez."""

import asyncio

import pytest

from streamproc.config.loading import load_config
from streamproc.sinks.catalog import open_catalog
from streamproc.sinks.errors import Faulted
from tests.support.catalogs.rig import Rig, makes
from tests.support.catalogs.standins import StandIn, require
from tests.support.commands import streamproc


class Backend(StandIn):
    def __init__(self):
        super().__init__()
        self.events = []
        self.bad_event_status = 400

    def settings(self, token):
        return {"type": "openlineage", "url": self.url, "token": token, "patience": "1s"}

    def answer(self, request):
        require(request.method == "POST", 404, "no such route")
        require("job" in request.json, self.bad_event_status, "not an event")
        self.events.append(request.json)
        return 200, None


@pytest.fixture
def rig(tmp_path):
    with Backend() as stand_in:
        yield Rig(tmp_path, stand_in)


@pytest.mark.parametrize("status", [406, 500])
def test_a_backend_that_fails_on_an_empty_event_gets_the_real_ones(rig, caplog, status):
    rig.stand_in.bad_event_status = status
    said = rig.run(makes("db.b", "db.a")).output + caplog.text
    assert len(rig.stand_in.events) == 1
    assert f"answered {status}" in said
    assert streamproc("validate", str(rig.config)).exit_code == 0


def test_a_500_is_an_outage_from_a_backend_that_has_answered_properly(rig):
    async def probe_twice():
        config = load_config(rig.config)
        catalog = open_catalog(config.sinks[0], config.name)
        await catalog.probe()
        rig.stand_in.bad_event_status = 500
        with pytest.raises(Faulted):
            await catalog.probe()
        await catalog.close()

    asyncio.run(probe_twice())
