"""`streamproc serve` on loopback, and plain HTTP to it or to a worker."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager
from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families

from tests.support.broker import free_port
from tests.support.deployment import PATIENCE_SECONDS, command
from tests.support.events import run_event


def request(port, method, path, body=None, **headers):
    """A body that is an iterable is sent chunked. Write a header's dashes as underscores."""
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    try:
        connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
        response = connection.getresponse()
        return response.status, response.headers, response.read()
    finally:
        connection.close()


class Server:
    def __init__(self, folder, config_text, *more):
        self.state, self.config, self.port = folder / "state", folder / "serve.toml", free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._log = folder / f"serve.{self.port}.log"
        self.config.write_text(config_text)
        options = ("--state", self.state, "--config", self.config, "--port", self.port)
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command("serve", *options, *more), stdout=subprocess.DEVNULL, stderr=log
            )

    @property
    def log(self):
        return self._log.read_text()

    def request(self, method, path, body=None, **headers):
        return request(self.port, method, path, body, **headers)


@contextmanager
def serving(folder, config_text="", *options):
    """Sources with no broker get a silent one, so that no test reaches the default address."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        if "[[sources]]" in config_text and "brokers" not in config_text:
            config_text += f'\n[kafka]\nbrokers = "127.0.0.1:{silent.getsockname()[1]}"\n'
        yield from _running(Server(folder, config_text, *options))


def _running(server):
    deadline = time.monotonic() + PATIENCE_SECONDS
    with server.process:
        try:
            while "Serving the state" not in server.log:
                assert server.process.poll() is None and time.monotonic() < deadline, server.log
                time.sleep(0.05)
            yield server
        finally:
            server.process.terminate()
    assert "Traceback" not in server.log, server.log


ONE, BATCH = "/api/v1/lineage", "/api/v1/lineage/batch"


def event_into(target):
    return json.dumps(run_event(["db.a"], [target], job=target)).encode()


def samples(text):
    families = text_string_to_metric_families(text.decode())
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
