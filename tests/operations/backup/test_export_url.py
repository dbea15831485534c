"""`state export --url`, from a real `serve`."""

import gzip
import io
import random
from contextlib import closing
from types import SimpleNamespace

import pytest
from aiohttp import ClientPayloadError
from aiohttp.test_utils import TestClient, TestServer
from aiohttp.web import Application

from streamproc.config.settings import Config
from streamproc.operations.backup.export import EXPORT_PATH, export_snapshot, save_export
from streamproc.operations.backup.file import read_backup
from streamproc.operations.lanes.folder import SnapshotLanes
from streamproc.state.folder import open_database
from streamproc.state.store import StateError
from streamproc.web.context import AppContext
from streamproc.web.routes import handlers
from tests.support.commands import streamproc
from tests.support.serving import ONE, event_into, serving


def rows_of(path):
    rows = {}
    read_backup(path, lambda lane, some: rows.update({(lane, key): value for key, value in some}))
    return rows


def test_it_needs_the_admin_token_and_imports_to_the_same_state(tmp_path):
    file, local, restored = (str(tmp_path / name) for name in ("file", "local", "restored"))
    with serving(tmp_path, "web = { read_token = 'reader', admin_token = 'admin' }") as server:
        server.request("POST", ONE, event_into("db.b"))
        export = ("state", "export", file, "--url", server.url)
        refused = streamproc(*export, env={"STREAMPROC_TOKEN": "reader"})
        assert refused.exit_code == 1 and "admin_token" in refused.stderr
        assert not list(tmp_path.glob("*file*"))
        assert streamproc(*export, env={"STREAMPROC_TOKEN": "admin"}).exit_code == 0
    # The variable is for queries, and does not displace the folder.
    env = {"STREAMPROC_URL": server.url, "STREAMPROC_STATE": str(server.state)}
    assert streamproc("state", "export", local, env=env).exit_code == 0
    assert rows_of(tmp_path / "file") == rows_of(tmp_path / "local")
    assert streamproc("state", "import", file, "--state", restored, "--yes").exit_code == 0
    edges = streamproc("edges", "--state", restored).stdout
    assert "db.b" in edges and edges == streamproc("edges", "--state", str(server.state)).stdout


def test_it_is_of_one_moment_and_no_part_of_it_replaces_a_backup(tmp_path):
    class File(io.BytesIO):
        def write(self, data):
            database.write({"graph": {b"t\0": b"later"}, "new": {b"t\0": b"later"}})
            return super().write(data)

    with open_database() as database:
        database.write({"graph": {b"t\0": b"first"}})
        export_snapshot(Config(), database, file := File())
    whole, path = file.getvalue(), tmp_path / "backup"
    save_export([whole], path)
    assert rows_of(path) == {("graph", b"t\0"): b"first"}

    closed_early = gzip.compress(gzip.decompress(whole)[:-5])
    for part in (*(whole[:n] for n in range(len(whole))), closed_early, b"<html>Log in"):
        with pytest.raises(StateError, match="what the server sent"):
            save_export([part], path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == whole


async def test_a_failure_midway_cuts_the_connection(monkeypatch):
    def rows(self, name):
        yield b"t\0", random.Random(1).randbytes(2**21)
        raise StateError("a damaged file")

    monkeypatch.setattr(SnapshotLanes, "rows", rows)
    lanes = SimpleNamespace(membership=lambda: None, url="")
    with open_database() as database, closing(AppContext(Config(), database, lanes)) as context:
        database.write({"graph": {b"t\0": b""}})
        application = Application()
        for method, path, handler in handlers(context):
            application.router.add_route(method, path, handler)
        async with TestClient(TestServer(application)) as client:
            response = await client.get(EXPORT_PATH)
            assert response.status == 200
            with pytest.raises(ClientPayloadError):
                await response.read()
