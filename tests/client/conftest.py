import json

import pytest

from tests.support.commands import streamproc
from tests.support.events import run_event
from tests.support.paths import CHECKOUT
from tests.support.serving import serving

CONFIG = '[web]\nread_token = "read-0123456789abcdef"\nadmin_token = "admin-0123456789abcdef"\n'


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    """A server of the shop and of one dead letter. `state` is its directory."""
    folder = tmp_path_factory.mktemp("shop")
    bad = run_event(["db.a"], ["db.b"]) | {"eventType": "NEVER", "password": "hunter2"}
    (folder / "bad.jsonl").write_text(json.dumps(bad))
    events = sorted((CHECKOUT / "tests/fixtures/shop/events").glob("0[1-4]*"))
    streamproc("run", *map(str, events), str(folder / "bad.jsonl"), "--state", f"{folder}/state")
    with serving(folder, CONFIG) as server:
        server.token, server.admin_token = CONFIG.split('"')[1::2]
        yield server
