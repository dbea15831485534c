import os
import stat
from pathlib import Path

import pytest

from tests.support.commands import streamproc, write_lines
from tests.support.runtime_events import event


@pytest.fixture(autouse=True)
def open_umask(in_empty_folder):
    previous = os.umask(0)
    yield
    os.umask(previous)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def run(*options):
    streamproc("run", write_lines(".events.jsonl", event("a", "b"), b'{"job": '), *options)


@pytest.mark.parametrize("existing", [False, True])
def test_state_dumps_and_backups_are_for_their_owner_only(existing):
    options = ("--state", "state", "--dead-letters-out", "dead", "--records-out", "records")
    run(*options)
    if existing:
        for path in ("state", "state/rocksdb", "dead", "records"):
            Path(path).chmod(0o777)
        run(*options)
    streamproc("state", "export", "backup", "--state", "state")
    assert mode("state") == mode("state/rocksdb") == 0o700
    assert mode("dead") == mode("records") == mode("backup") == 0o600


@pytest.mark.parametrize(("before", "other_file"), [(0o755, True), (0o1777, False)])
def test_a_folder_with_other_uses_keeps_its_mode(before, other_file):
    shared = Path("shared")
    shared.mkdir(before)
    if other_file:
        (shared / "notes").touch()
    run("--state", "shared")
    assert mode(shared) == before
    assert mode(shared / "rocksdb") == 0o700


def test_a_pipe_keeps_its_mode():
    os.mkfifo("pipe", 0o666)
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    run("--dead-letters-out", "pipe")
    os.close(reader)
    assert mode("pipe") == 0o666
