"""Status, metrics, probes and JSON logs of `serve`."""

import json
import subprocess
import time

import pytest

from streamproc.config.settings import Config
from streamproc.embedded import Runtime
from streamproc.model.records import FILE_PARTITION, Record
from streamproc.state.rocks import Database
from tests.support.alerts import metric_names, metrics_in_rules
from tests.support.deployment import command
from tests.support.events import run_event
from tests.support.serving import samples, serving

ODD_NAME = "gone\n\x1b[31m"
TOKEN = {"Authorization": "Bearer r"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One producer sent an event each minute, until two hours ago. Another sends one now."""
    folder, event = tmp_path_factory.mktemp("monitoring"), run_event(["db.a"], ["db.b"])
    event["job"]["namespace"] = ODD_NAME
    record = Record("file", FILE_PARTITION, 0, None, None, json.dumps(event).encode())
    with Database(folder / "state") as database:
        for minutes in range(125, 120, -1):
            then = int(time.time() - minutes * 60) * 1000
            Runtime(database, Config(), lambda _: None, lambda then=then: then).process([record])
    with serving(folder, '[web]\nread_token = "r"\nlog_format = "json"') as server:
        bodies = [json.dumps(run_event(["db.b"], ["db.c"])), "nonsense"]
        assert [server.request("POST", "/api/v1/lineage", b)[0] for b in bodies] == [200, 400]
        yield server


def status(*options):
    done = subprocess.run(
        command("status", *options), capture_output=True, text=True, input="r", check=True
    )
    return done.stdout


def test_probes_need_no_token_and_name_nothing(server):
    for path in ("/healthz", "/readyz"):
        assert server.request("GET", path)[::2] == (200, b'{"status":"ok"}')
    for path in ("/metrics", "/api/v1/status", "/api/v1/workers"):
        assert server.request("GET", path)[0] == 401


def test_the_route_the_command_and_the_state_directory_agree(server):
    found = json.loads(server.request("GET", "/api/v1/status?names", **TOKEN)[2])
    assert found == json.loads(status("--url", server.url, "--token-file", "-", "--json"))
    of_folder = json.loads(status("--state", server.state, "--json"))
    assert of_folder == found | {"lag_seconds": None, "workers": None}
    quick = json.loads(server.request("GET", "/api/v1/status", **TOKEN)[2])
    assert quick == found | {"ambiguous_path_count": None, "similar_namespace_count": None}
    assert found["complete"] and found["graph"]["edges"] == 2
    assert [producer["namespace"] for producer in found["silent_producers"]] == [ODD_NAME]


def test_a_silent_producer_is_named_as_text(server):
    text = status("--url", server.url, "--token-file", "-")
    assert "Lag: ingest 0.0 s, jobs 0.0 s, graph 0.0 s" in text
    silence = "last heard 2 hours ago, and usually quiet for up to about a minute"
    assert f"spark in gone\\n\\x1b[31m: {silence}\n" in text


def test_metrics_count_what_this_process_did(server):
    text = server.request("GET", "/metrics", **TOKEN)[2]
    found = samples(text)
    assert found["streamproc_records_total", "processed", "intake"] == 1
    assert found["streamproc_intake_answers_total", "400"] == 1
    assert found["streamproc_end_to_end_seconds_count",] == 1
    assert found["streamproc_commit_seconds_count", "all"] >= 1
    assert found["streamproc_buffered_chunks", "intake"] == 0
    assert b"gone" not in text


def test_only_the_metrics_of_a_group_are_missing_for_the_alerts(server):
    exported = metric_names(server.request("GET", "/metrics", **TOKEN)[2])
    assert metrics_in_rules() - exported == {
        "streamproc_in_group",
        "streamproc_lanes_without_owner",
        "streamproc_lanes_without_standby",
        "streamproc_worker_left_timestamp_seconds",
    }


def test_each_log_line_is_an_object(server):
    lines = [json.loads(line) for line in server.log.splitlines()]
    assert any(x["level"] == "INFO" and x["message"].startswith("Serving") for x in lines)
