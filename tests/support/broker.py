"""A real Kafka broker for tests, run by scripts/kafka."""

import itertools
import os
import random
import shutil
import socket
import subprocess
from contextlib import suppress

import pytest

from tests.support.paths import CHECKOUT

SCRIPT = CHECKOUT / "scripts" / "kafka"


# Below the ephemeral range, where no client takes a port while its server is starting or down.
# Each pytest process walks through a block of its own, so that two tests do not get one port.
_BLOCK = 20_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 10 * 1000
_steps = itertools.count(random.SystemRandom().randrange(1000))


def free_ports(count):
    """That many consecutive free ports on loopback."""
    while True:
        ports = [_BLOCK + next(_steps) % 1000 for _ in range(count)]
        if ports[0] <= ports[-1] and all(map(is_free, ports)):
            return ports


def free_port():
    return free_ports(1)[0]


def reserve_ports(count):
    """The first of that many ports, up to 49, and a socket that reserves them while it is open.

    It keeps other processes that call this away, also from the ports of a server that is down.
    """
    for lock_port in range(12_000, 20_000, 50):
        with suppress(OSError):
            lock = socket.create_server(("127.0.0.1", lock_port))
            if all(map(is_free, range(lock_port + 1, lock_port + 1 + count))):
                return lock_port + 1, lock
            lock.close()
    raise OSError(f"there are no {count} free ports")


def is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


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
    """A single-node broker on free loopback ports, with its data in a directory of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.port = free_ports(2)[0]  # the controller takes the next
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
