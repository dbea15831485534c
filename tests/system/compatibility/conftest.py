import pytest

from tests.system.compatibility.kept import kept_sets


@pytest.fixture(params=kept_sets(), ids=lambda kept: kept.folder.name)
def kept(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    request.param.lay_out()
    return request.param
