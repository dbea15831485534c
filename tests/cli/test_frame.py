import os
import re
import subprocess
import sys

import click
import pytest

from streamproc.cli import commands, main
from streamproc.cli.discovery import find_commands
from tests.support.commands import streamproc, write_lines
from tests.support.runtime_events import event

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def listed_commands():
    """The names in the command sections of --help, which follow the options."""
    sections = streamproc("--help").stdout.partition("Build the graph:")[2]
    return re.findall(r"^  ([a-z-]+)  ", sections, re.MULTILINE)


@pytest.mark.parametrize("command", find_commands())
def test_every_command_is_listed_once_and_loads(command):
    assert listed_commands().count(command) == 1
    assert streamproc(command, "--help").exit_code == 0


def test_a_new_module_is_a_command_without_being_named_anywhere(tmp_path, monkeypatch, request):
    (tmp_path / "two_words.py").write_text(
        'import click\n@click.command()\ndef two_words():\n    """Say hi."""\n    print("hi")\n'
    )
    monkeypatch.setattr(commands, "__path__", [*commands.__path__, str(tmp_path)])
    find_commands.cache_clear()
    request.addfinalizer(find_commands.cache_clear)
    listed = listed_commands()
    assert listed[listed.index("goals") + 1] == "two-words"
    assert streamproc("two-words").stdout == "hi\n"


def test_the_main_help_imports_no_command():
    script = """
import sys
from streamproc.cli import main
main(["--help"], standalone_mode=False)
sys.exit(", ".join(name for name in sys.modules if ".cli.commands." in name) or None)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def every_command(group=main, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield (*path, name), command
        if isinstance(command, click.Group):
            yield from every_command(command, (*path, name))


def test_a_commands_help_begins_with_the_whole_summary_that_its_group_shows():
    for path, command in every_command():
        listed = " ".join(streamproc(*path[:-1], "--help").stdout.split())
        assert f"{path[-1]} {command.help.splitlines()[0]}" in listed


def test_every_option_has_help_and_a_shared_one_has_the_same_everywhere():
    helps = {}
    for path, command in every_command():
        for option in (each for each in command.params if isinstance(each, click.Option)):
            assert option.help, (path, option.name)
            helps.setdefault(option.opts[0], set()).add(option.help)
    differing = {name for name, texts in helps.items() if len(texts) > 1}
    # Their effects differ too.
    assert differing == {"--column", "--kafka", "--namespace", "--offline", "--since", "--source"}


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
    lines = ["--help", "demo", "run events --state s", "edges --state s", "upstream b --state s"]
    lines += ["downstream a --state s", "validate c.toml --state s"]
    lines += ["status --state s", "resolve s3a://lake raw"]
    done = subprocess.run([sys.executable, "-c", script, *lines], capture_output=True, text=True)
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
