import pytest


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("STREAMPROC_STATE", "STREAMPROC_CONFIG", "STREAMPROC_COMMAND"):
        monkeypatch.delenv(name, raising=False)
