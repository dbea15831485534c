"""The catalog in docs/adding-a-catalog.md, installed as the page says and run by the real loop."""

import re
import sys
import tomllib
from pathlib import Path
from urllib.parse import unquote

import pytest

from streamproc import sinks
from tests.support.catalogs.rig import Rig, makes, makes_nothing
from tests.support.catalogs.standins import StandIn, require
from tests.support.commands import streamproc

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "adding-a-catalog.md").read_text("utf-8")
MODULE, PYPROJECT, CONFIG = re.findall(r"(?ms)^```\w+\n(.*?)^```$", PAGE)


class AcmeServer(StandIn):
    has_columns = False

    def __init__(self):
        super().__init__()
        self.documents = {}

    def settings(self, token):
        (sink,) = tomllib.loads(CONFIG)["sinks"]
        return sink | {"url": self.url}

    def answer(self, request):
        if request.path == "/health":
            return 200, {}
        key = unquote(request.path.removeprefix("/lineage/"))
        if request.method == "PUT":
            self.documents[key] = request.json
        require(key in self.documents, 404, "no such document")
        return 200, self.documents.pop(key) if request.method == "DELETE" else self.documents[key]

    def edges(self):
        return {
            (source, key.removeprefix("sales/streamproc/"))
            for key, document in self.documents.items()
            for source in document["inputs"]
        }


@pytest.fixture
def rig(tmp_path, monkeypatch):
    (tmp_path / "acme_catalog.py").write_text(MODULE)
    ((group, entry_points),) = tomllib.loads(PYPROJECT)["project"]["entry-points"].items()
    ((name, target),) = entry_points.items()
    installed = tmp_path / "acme_catalog-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: acme-catalog\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\n{name} = {target}\n")
    monkeypatch.syspath_prepend(tmp_path)
    with AcmeServer() as server:
        monkeypatch.setenv("ACME_TOKEN", server.token)
        yield Rig(tmp_path, server)
    sys.modules.pop("acme_catalog", None)


def test_it_is_kept_equal_to_the_graph(rig):
    assert "Sink acme can be reached." in streamproc("validate", str(rig.config)).stdout
    rig.run(makes("db.b", "db.a:x"), makes("db.c", "db.a", "db.b"))
    assert len(rig.stand_in.edges()) == 3
    rig.assert_equal()
    rig.run(makes("db.b", "db.a:x"))
    assert len(rig.stand_in.writes) == 2
    rig.run(makes_nothing("db.b"), makes("db.c", "db.b"))
    assert len(rig.stand_in.edges()) == 1
    rig.assert_equal()
    rig.command("sinks", "withdraw", "--yes")
    assert not rig.stand_in.documents


def test_a_lost_document_is_found_and_repaired(rig):
    rig.run(makes("db.b", "db.a"))
    rig.stand_in.documents.clear()
    assert rig.json("sinks", "diff", exit_code=1)["missing"] == 1
    rig.command("sinks", "repair")
    rig.command("sinks", "diff")
    rig.assert_equal()


@pytest.mark.parametrize(
    ("status", "exit_code", "state", "refused"),
    [
        (503, 1, "retrying", 0),
        (401, 1, "paused", 0),
        (400, 3, "up to date", 1),
        (500, 3, "up to date", 1),
        (403, 3, "up to date", 1),
    ],
)
def test_each_error_has_the_effect_that_the_page_gives(rig, status, exit_code, state, refused):
    rig.configure(patience="0ms" if state == "retrying" else "60s")
    rig.stand_in.poison = {"db.bad": status}
    rig.run(makes("db.b", "db.a"), makes("db.c", "db.bad"), exit_code=exit_code)
    assert (rig.status()["state"], rig.status()["refused"]) == (state, refused)


def test_the_package_exports_exactly_the_classes_that_the_page_shows():
    imported = re.search(r"from streamproc\.sinks import (.*)", MODULE)[1].split(", ")
    mentioned = re.findall(r"`([A-Z][A-Za-z]+)`", PAGE)
    assert {*imported, *mentioned} - {"Http"} == set(sinks.__all__)
