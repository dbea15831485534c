"""A real Kafka broker for tests, run by scripts/kafka."""

import os
import shutil
import socket
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent.parent / "scripts" / "kafka"


def free_port():
    with closing(socket.create_server(("127.0.0.1", 0))) as probe:
        return probe.getsockname()[1]


def free_port_pair():
    """A free port whose successor, which the controller takes, is free too."""
    while True:
        port = free_port()
        try:
            socket.create_server(("127.0.0.1", port + 1)).close()
        except (OSError, OverflowError):
            continue
        return port


def require_java_and_maven():
    if missing := [tool for tool in ("java", "mvn") if not shutil.which(tool)]:
        reason = (
            f"Kafka needs Java 17 or later and Maven, and there is no {' and no '.join(missing)}; "
            "on Debian: apt install default-jre-headless maven"
        )
        if os.environ.get("CI") == "true":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


class Broker:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port_pair()
        self.address = f"127.0.0.1:{self.port}"

    def start(self, *options):
        self._run("start", *options)

    def stop(self):
        self._run("stop")

    def _run(self, action, *options):
        done = subprocess.run(
            [SCRIPT, action, str(self.port), *options],
            env={**os.environ, "STREAMPROC_KAFKA_DIR": str(self.folder)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
