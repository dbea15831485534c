import json
import os
import pty
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.broker import free_port
from tests.support.commands import json_lines, streamproc
from tests.support.serving import request

pytestmark = pytest.mark.usefixtures("in_empty_folder")

LINK = "/#/lineage?ns=hive%3A%2F%2Fmetastore%3A9083&name=mart.revenue"
# The real command, but it only says when it would connect somewhere or open a browser.
WATCHED = """
import os, sys, webbrowser
from streamproc.cli import main

def refuse(event, arguments):
    if event == "socket.connect":
        os.write(2, f"connects to {arguments[1]}\\n".encode())
        raise ConnectionRefusedError

sys.addaudithook(refuse)
webbrowser.open = lambda url: os.write(2, f"opens {url}\\n".encode())
main()
"""


@contextmanager
def demo(port, *options, stdout=subprocess.PIPE):
    os.makedirs("temporary", exist_ok=True)
    command = [sys.executable, "-c", WATCHED, "demo", "--serve", "--port", str(port), *options]
    env = os.environ | {"TMPDIR": os.path.abspath("temporary")}
    env.pop("STREAMPROC_STATE", None)
    streams = {"stdout": stdout, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, **streams) as process:
        try:
            yield process
        finally:
            process.terminate()


def printed_until_serving(process, port):
    lines = []
    for line in process.stdout:
        lines.append(line)
        if line.strip() == f"http://127.0.0.1:{port}{LINK}":
            return "".join(lines)
    pytest.fail(process.stderr.read())


def view(port, name):
    status, _, body = request(port, "GET", f"/api/v1/{name}")
    assert status == 200, body
    return json.loads(body)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_serves_the_story_with_no_broker_and_leaves_nothing(stop):
    port = free_port()
    with demo(port) as process:
        assert "price_cents of orders.clean" in printed_until_serving(process, port)
        assert b"<title>streamproc" in request(port, "GET", "/")[2]
        assert len(view(port, "edges")["edges"]) == 10
        assert "lineage-view" in str(view(port, "watermarks"))
        for name in ("workers", "dead-letters"):
            view(port, name)
        assert os.listdir("temporary")
        process.send_signal(stop)
        assert process.communicate() == ("", "")
    assert process.returncode == 0
    assert os.listdir("temporary") == []


def test_with_a_state_it_serves_that_and_keeps_it():
    port = free_port()
    with demo(port, "--state", "kept") as process:
        printed_until_serving(process, port)
        assert len(view(port, "edges")["edges"]) == 10
    assert len(json_lines(streamproc("edges", "--state", "kept").stdout)) == 10


def test_on_a_terminal_it_opens_the_link_once_it_answers():
    port, (screen, terminal) = free_port(), pty.openpty()
    with open(screen, "rb"), open(terminal, "wb"), demo(port, stdout=terminal) as process:
        assert process.stderr.readline() == f"opens http://127.0.0.1:{port}{LINK}\n"
        assert request(port, "GET", "/")[0] == 200


def test_a_taken_port_is_explained_and_no_link_is_given():
    with socket.create_server(("127.0.0.1", 0)) as taken, demo(taken.getsockname()[1]) as process:
        printed, complaint = process.communicate()
    assert process.returncode != 0
    assert "give another --port" in complaint and "Traceback" not in complaint
    assert LINK not in printed


def test_a_port_needs_serve():
    result = streamproc("demo", "--port", "6066")
    assert result.exit_code == 2
    assert "--port needs --serve" in result.stderr
