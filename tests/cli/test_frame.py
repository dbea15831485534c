import os
import subprocess
import sys

import pytest

from streamproc.cli import COMMANDS
from tests.cli.commands import streamproc, write_lines
from tests.embedded.events import event

pytestmark = pytest.mark.usefixtures("in_empty_folder")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_listed_command_exists(command):
    assert command in streamproc("--help").stdout
    assert streamproc(command, "--help").exit_code == 0


def test_commands_that_need_no_broker_import_no_kafka_client():
    script = """
import sys
from streamproc.cli import main
for line in sys.argv[1:]:
    assert not main(line.split(), standalone_mode=False), line
sys.exit(", ".join({"faust", "aiokafka", "aiohttp"} & sys.modules.keys()) or None)
"""
    write_lines("events", event("a", "b"))
    write_lines("c.toml", b'name = "test"')
    commands = ["--help", "demo", "run events --state s", "edges --state s", "upstream b --state s"]
    commands += ["downstream a --state s", "validate c.toml --state s"]
    commands += ["status --state s", "resolve s3a://lake raw"]
    done = subprocess.run([sys.executable, "-c", script, *commands], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("command", "exit_code", "message"),
    [
        ("run missing", 2, "missing: No such file"),
        ("run events --config c.toml", 2, "colour"),
        ("run events --config missing.toml", 2, "missing.toml"),
        ("edges --state missing", 1, "missing holds no state"),
        ("run events --state events/state", 2, "events"),
        ("upsteam a", 2, "Did you mean 'upstream'"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing_behind(command, exit_code, message):
    write_lines("events", event("a", "b"))
    write_lines("c.toml", b'colour = "red"')
    result = streamproc(*command.split())
    assert (result.exit_code, result.stdout) == (exit_code, "")
    assert message in result.stderr
    assert sorted(os.listdir()) == ["c.toml", "events"]


def test_state_and_config_come_from_the_environment():
    write_lines("events", event("a", "b"), event("a", "c"))
    config = write_lines("c.toml", b"[limits]", b"traversal_nodes = 1")
    env = {"STREAMPROC_STATE": "state", "STREAMPROC_CONFIG": config}
    streamproc("run", "events", env=env)
    assert "Truncated" in streamproc("downstream", "a", env=env).stdout
