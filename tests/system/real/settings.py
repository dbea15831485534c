"""The settings in config/producers, filled in as a user would, and the server that they reach."""

import json
import subprocess
import time

from tests.support.deployment import PATIENCE_SECONDS, command
from tests.support.paths import CHECKOUT

TOKEN = "a-token-for-the-producers"
WEB = f'[web]\nintake_token = "{TOKEN}"\n'


def shipped(name, url="", brokers="", token=TOKEN):
    text = (CHECKOUT / "config" / "producers" / name).read_text()
    blanks = {"STREAMPROC_URL": url, "KAFKA_BROKERS": brokers, "INTAKE_TOKEN": token}
    for blank, value in blanks.items():
        text = text.replace(blank, value)
    return text


def reading_kafka(brokers, topic="lineage"):
    return f'[kafka]\nbrokers = "{brokers}"\n[[sources]]\ntopic = "{topic}"\n'


def graph(server):
    """The column links of each edge, by source and target. A dataset is `namespace/name`."""
    printed = subprocess.check_output(command("edges", "--url", server.url))
    return {
        tuple("{namespace}/{name}".format(**edge[end]) for end in ("source", "target")): {
            (link["source"], link["target"], link["kind"]) for link in edge["columns"]
        }
        for edge in map(json.loads, printed.splitlines())
    }


def expect_graph(server, expected):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (found := graph(server)) != expected:
        assert time.monotonic() < deadline, f"expected {expected}\nbut found {found}"
        time.sleep(0.1)
