"""Pressing Tab in a real, interactive bash."""

import json
import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import pytest

from streamproc.cli import completion, main
from tests.support.broker import free_port
from tests.support.commands import streamproc, write_lines
from tests.support.deployment import PATIENCE_SECONDS
from tests.support.events import raw_dataset, raw_run_event
from tests.support.serving import serving

ODD = "odd $(touch made) `touch made` * 'a' \"b\" \\ !x;,"
NAMES = ["shop.orders", "shop.payments", "table:one@x=1", ODD]

# The last word is printed instead of run. The quotes keep the echo of this line from matching.
SETUP = """eval "$(_STREAMPROC_COMPLETE=bash_source streamproc)"
streamproc() { printf 'WO''RD<%s>END\\n' "${@: -1}"; }
"""


@pytest.fixture
def state(tmp_path):
    event = raw_run_event([raw_dataset(name) for name in NAMES], [raw_dataset("z")])
    events = write_lines(tmp_path / "events", json.dumps(event).encode())
    assert streamproc("run", str(events), "--state", str(tmp_path / "state")).exit_code == 0
    return tmp_path / "state"


@pytest.fixture
def tab(tmp_path):
    """Types a line, Tab and Enter, and returns the last word that the command was given."""
    ours, theirs = pty.openpty()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {"PATH": path, "HOME": str(tmp_path), "TERM": "dumb", "no_proxy": "127.0.0.1"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    (rc := tmp_path / "rc").write_text(SETUP)
    command = ["bash", "--rcfile", rc, "-i"]
    with subprocess.Popen(command, cwd=tmp_path, env=env, start_new_session=True, **streams) as sh:

        def press(line):
            os.write(ours, f"{line}\t\n".encode())
            shown = ""
            while ">END\r\n" not in shown:
                assert select.select([ours], [], [], PATIENCE_SECONDS)[0], shown
                shown += os.read(ours, 65536).decode()
            assert "Error" not in shown and "Traceback" not in shown
            return shown.partition("WORD<")[2].partition(">END")[0]

        yield press
        sh.kill()
    os.close(ours)
    os.close(theirs)


def test_names_are_completed_as_text(state, tab, tmp_path):
    assert tab("streamproc upstream --state ~/state shop.o") == "shop.orders"
    assert tab("streamproc check --state=state 'shop.p") == "shop.payments"
    assert tab("streamproc health --state state table:o") == "table:one@x=1"
    assert tab("export STREAMPROC_STATE=state\nstreamproc describe od") == ODD
    assert not (tmp_path / "made").exists()
    assert tab("streamproc downstream --state missing --config missing sho") == "sho"
    assert tab("streamproc downs") == "downstream"


def test_names_come_from_a_server(state, tab, tmp_path):
    with serving(tmp_path) as server:
        assert tab(f"streamproc upstream --url {server.url} shop.o") == "shop.orders"
    assert tab(f"streamproc upstream --url http://127.0.0.1:{free_port()} sho") == "sho"


def test_a_list_that_is_cut_fills_nothing_in(state, monkeypatch):
    monkeypatch.setattr(completion, "_MAX_NAMES", 1)
    shell = completion.ZshComplete(main, {}, "streamproc", "_STREAMPROC_COMPLETE")
    found = shell.get_completions(["upstream", "--state", str(state)], "shop")
    assert [each.value for each in found] == ["shop", "shop.orders"]
