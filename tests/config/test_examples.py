"""The example configurations load."""

import re

import pytest

from streamproc.config.loading import load_config
from tests.support.paths import CHECKOUT

EXAMPLES = CHECKOUT / "config"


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
