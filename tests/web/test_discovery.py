"""A server finds queries by walking packages, so these mistakes would otherwise show late."""

import pytest

from streamproc.queries.base import Query
from streamproc.web import rpc
from tests.support.paths import CHECKOUT


def test_every_folder_of_modules_is_a_package():
    folders = {module.parent for module in (CHECKOUT / "streamproc").rglob("*.py")}
    assert [folder for folder in folders if not (folder / "__init__.py").exists()] == []


def test_two_queries_of_one_name_are_refused(monkeypatch):
    class EdgesQuery(Query[int], frozen=True):
        pass

    served = rpc.served_queries()
    monkeypatch.setattr(rpc, "declarations", lambda: [*served, EdgesQuery])
    with pytest.raises(TypeError, match="test_discovery each have a query named EdgesQuery"):
        rpc.served_queries()
