"""Alerts as `serve` sends them, and as `status` and the metrics show them."""

import json
import time

from tests.support.alerting import brief, rule, run_at
from tests.support.commands import streamproc, write_lines
from tests.support.deployment import PATIENCE_SECONDS
from tests.support.serving import ONE, samples, serving
from tests.support.webhook import SECRET, webhook


def failure(job, target):
    return json.dumps(run_at(time.time(), job, ["db.raw"], [target], "FAIL")).encode()


def test_a_refusing_webhook_shows_and_an_import_forgets_its_alerts(tmp_path):
    events, state = write_lines(tmp_path / "events", failure("old", "db.old")), tmp_path / "state"
    streamproc("run", str(events), "--state", str(state))
    with webhook() as good, webhook() as refusing:
        refusing.status = 403
        rules = rule("good", good.url) + rule("refusing", refusing.url)
        with serving(tmp_path, '[alerts]\ngroup_wait = "0s"\n' + rules) as server:
            server.request("POST", ONE, failure("load", "db.a"))
            deadline, found = time.monotonic() + PATIENCE_SECONDS, {}
            sent = ("streamproc_alerts_total", "sent", "good")
            while not (found.get(sent) and found["streamproc_alerts_failing", "refusing"]):
                assert time.monotonic() < deadline, server.log
                time.sleep(0.05)
                found = samples(server.request("GET", "/metrics")[2])
            status = streamproc("status", "--url", server.url).stdout
    assert brief(good.bodies) == [("failed", "db.a")]
    assert "0 sent, 1 queued, 0 dropped\n  It cannot send: the webhook answered 403" in status
    assert SECRET not in status + server.log

    for arguments in (("export",), ("import", "--yes")):
        assert "Alert rule" in streamproc("status", "--state", str(state)).stdout
        streamproc("state", *arguments, str(tmp_path / "backup"), "--state", str(state))
    assert "Alert rule" not in streamproc("status", "--state", str(state)).stdout


def test_history_that_is_sent_to_a_server_raises_no_alert(tmp_path):
    old = run_at(time.time() - 3_600, "old", ["db.raw"], ["db.old"], "FAIL")
    events = write_lines(tmp_path / "events", json.dumps(old).encode())
    config = '[alerts]\ngroup_wait = "0s"\n'
    with webhook() as hook, serving(tmp_path, config + rule("all", hook.url)) as server:
        for count, job in enumerate(("before", "after"), 1):
            server.request("POST", ONE, failure(job, f"db.{job}"))
            deadline = time.monotonic() + PATIENCE_SECONDS
            while len(hook.bodies) < count:
                assert time.monotonic() < deadline, server.log
                time.sleep(0.05)
            assert streamproc("send", str(events), "--url", server.url).exit_code == 0
        assert "db.old" in streamproc("health", "--url", server.url).stdout
    assert brief(hook.bodies) == [("failed", "db.before"), ("failed", "db.after")]
