"""A real Prometheus scrapes a real worker, and alerts while Kafka is paused. See scripts/alerts."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

from tests.support.alerts import RULES, alert_names
from tests.support.broker import free_port
from tests.support.serving import request

PATIENCE_SECONDS = 300


@contextmanager
def prometheus(folder, worker):
    port, config = free_port(), folder / "prometheus.yml"
    targets = [{"targets": [f"127.0.0.1:{worker.port}"]}]
    settings = {
        "global": {"scrape_interval": "5s", "evaluation_interval": "5s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "streamproc", "static_configs": targets}],
    }
    config.write_text(json.dumps(settings))  # JSON is YAML
    arguments = [
        f"--config.file={config}",
        f"--storage.tsdb.path={folder / 'prometheus'}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--log.level=warn",
    ]
    with subprocess.Popen(["prometheus", *arguments]) as process:
        try:
            yield port
        finally:
            process.terminate()


def ask(port, path):
    """None until Prometheus has started."""
    with suppress(ConnectionError):
        status, _, body = request(port, "GET", f"/api/v1/{path}")
        return json.loads(body)["data"] if status == 200 else None
    return None


def critical(port):
    """The summary of each critical alert that fires."""
    return {
        alert["labels"]["alertname"]: alert["annotations"]["summary"]
        for alert in ask(port, "alerts")["alerts"]
        if alert["state"] == "firing" and alert["labels"]["severity"] == "critical"
    }


def wait_until(what, condition):
    start = time.monotonic()
    while not condition():
        assert time.monotonic() - start < PATIENCE_SECONDS, f"never: {what}"
        time.sleep(1)
    print(f"After {time.monotonic() - start:.0f} s, {what}.")


def test_a_pause_of_kafka_fires_an_alert_that_ends_with_it(broker, fleet, tmp_path):
    worker = fleet.start_worker()
    with prometheus(tmp_path, worker) as port:

        def is_caught_up():
            found = ask(port, "query?query=max(streamproc_lag_seconds%2Bstreamproc_lane_waiting)")
            return found and [each["value"][1] for each in found["result"]] == ["0"]

        wait_until("Prometheus sees the worker caught up", is_caught_up)
        assert not critical(port)

        pid = int((broker.folder / str(broker.port) / "pid").read_text())
        os.kill(pid, signal.SIGSTOP)
        try:
            wait_until("the alert fires", lambda: "StreamprocBlocked" in critical(port))
            firing = critical(port)
            print(firing)
            assert f"127.0.0.1:{worker.port}" in firing["StreamprocBlocked"]
            assert "StreamprocStalled" not in firing  # an outage is no reason for a restart
        finally:
            os.kill(pid, signal.SIGCONT)
        wait_until("the alerts have ended", lambda: is_caught_up() and not critical(port))

        (group,) = ask(port, "rules")["groups"]
        assert {rule["name"] for rule in group["rules"] if rule["health"] == "ok"} == alert_names()
    worker.stop()
    fleet.workers.clear()  # or its whole log would be printed
