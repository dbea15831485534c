"""The example configurations load, and the deployment files give valid command lines."""

import json
import re
import shlex

import pytest
import yaml

from streamproc.cli.discovery import find_commands
from streamproc.config.changes import with_bind
from streamproc.config.loading import load_config
from tests.support.paths import CHECKOUT

EXAMPLES = CHECKOUT / "config"
DOCKERFILE = (EXAMPLES / "Dockerfile").read_text()


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("KAFKA_BROKERS", "localhost:9092")
    monkeypatch.setenv("KAFKA_PASSWORD", "secret")


@pytest.mark.parametrize("name", ["one-machine.toml", "fleet.toml"])
def test_an_example_loads(name):
    config = load_config(EXAMPLES / name)
    assert config.kafka.brokers == "localhost:9092"
    assert "lineage" in [source.topic for source in config.sources]


def test_the_settings_that_are_commented_out_load_too(tmp_path):
    text = re.sub(r"(?m)^# (?=\[|\w+ = )", "", (EXAMPLES / "fleet.toml").read_text())
    (copy := tmp_path / "fleet.toml").write_text(text)
    kafka = load_config(copy).kafka
    assert (kafka.tls.ca_file, kafka.sasl.username) == ("/etc/streamproc/ca.pem", "streamproc")


def command_lines():
    """The arguments that each unit, stage of the image and manifest gives to `streamproc`."""
    for unit in EXAMPLES.glob("*.service"):
        line = re.search(r"(?m)^ExecStart=(.*)", unit.read_text().replace("\\\n", ""))[1]
        yield unit.name, shlex.split(line)[1:]
    stages = re.findall(r"(?s)FROM base AS (\w+).*?\nCMD (.*?\])", DOCKERFILE)
    yield from ((f"image {stage}", json.loads(line)) for stage, line in stages)
    for manifest in EXAMPLES.glob("statefulset*.yaml"):
        *_, statefulset = yaml.safe_load_all(manifest.read_text())
        yield manifest.name, statefulset["spec"]["template"]["spec"]["containers"][0]["args"]


def test_every_deployment_file_runs_its_command_with_options_that_exist():
    commands = {}
    for name, (command, *options) in command_lines():
        options = [each.replace("/etc/streamproc", str(EXAMPLES)) for each in options]
        given = find_commands()[command].load().make_context(command, options).params
        with_bind(given["config"], given["bind"])
        commands[name] = command
    assert commands == {
        **dict.fromkeys(["streamproc.service", "image worker", "statefulset.yaml"], "worker"),
        **dict.fromkeys(
            ["streamproc-serve.service", "image serve", "statefulset-serve.yaml"], "serve"
        ),
    }
    assert re.findall(r"(?m)^FROM .* AS (\w+)", DOCKERFILE)[-1] == "worker"  # the default target
