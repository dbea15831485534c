"""A command gives the same answer by --url as from the folder."""

import json
import subprocess
import time
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

import pytest

from tests.support.broker import free_port
from tests.support.deployment import PATIENCE_SECONDS, command
from tests.support.events import dataset, run_event

EVENTS = [
    run_event(["db.a"], [dataset("db.b", columns={"y": [("db.a", "x")]})]),
    run_event(["db.b"], [f"db.t{n}" for n in range(1500)], job="more than a page"),
]
LINES = b"\n".join(json.dumps(event).encode() for event in EVENTS)


def streamproc(*arguments):
    done = subprocess.run(command(*arguments), capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def post(url, body=b"", **headers):
    try:
        with urlopen(Request(f"{url}/api/v1/ask", body, headers)) as response:
            return response.status
    except HTTPError as error:
        with error:
            return error.code
    except URLError:
        return None


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    state, port = tmp_path_factory.mktemp("state"), free_port()
    subprocess.run(command("run", "-", "--state", state), input=LINES, capture_output=True)
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + PATIENCE_SECONDS
    with subprocess.Popen(command("serve", "--state", state, "--port", port)) as process:
        try:
            while post(url) is None:
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            yield state, url
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("question", "exit_code"),
    [
        (["edges"], 0),
        (["downstream", "db.a", "--json"], 0),
        (["upstream", "db.b", "--column", "y"], 0),
        (["upstream", "db.bb"], 1),
    ],
)
def test_the_server_and_its_folder_agree(served, question, exit_code):
    state, url = served
    answer = streamproc(*question, "--url", url)
    assert answer == streamproc(*question, "--state", state)
    assert answer[0] == exit_code
    assert question != ["edges"] or len(answer[1].splitlines()) == 1501


@pytest.mark.parametrize(
    ("headers", "status"),
    [({}, 400), ({"Origin": "https://example.com"}, 403), ({"Host": "example.com"}, 403)],
)
def test_nonsense_and_other_sites_pages_are_refused(served, headers, status):
    assert post(served[1], b"nonsense", **headers) == status


def test_a_server_that_is_not_there_is_named():
    code, _, error = streamproc("edges", "--url", url := f"http://127.0.0.1:{free_port()}")
    assert code == 1 and f"no streamproc worker or server answers at {url}" in error
