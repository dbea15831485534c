"""The real `promtool` accepts the alert rules, and each fires when it should and only then."""

import json
import os
import re
import shutil
import subprocess
from typing import NamedTuple

import pytest

from streamproc.fleet.stalls import _NOTICE_SECONDS
from tests.support.alerts import RULES, alert_names
from tests.support.paths import CHECKOUT


class Case(NamedTuple):
    """Series, with one value a minute in promtool's notation, and the minute to look at."""

    alert: str
    minute: int
    firing: dict[str, str]
    quiet: dict[str, str]
    """What differs from `firing` in a case that comes close, and must not fire."""


def single(alert, minute, series, firing, quiet):
    return Case(alert, minute, {series: firing}, {series: quiet})


UP = 'up{job="streamproc",instance="a"}'
LAG = 'streamproc_lag_seconds{instance="a",stage="graph",lane="graph"}'
WAITING = 'streamproc_lane_waiting{instance="a",stage="graph",lane="graph"}'
STARTED = 'process_start_time_seconds{job="streamproc"}'
OWNERLESS = 'streamproc_lanes_without_owner{instance="%s"}'
ANSWERS = 'streamproc_intake_answers_total{status="%d"}'
RECORDS = 'streamproc_records_total{source="s",outcome="%s"}'
COMMITS = 'streamproc_commit_seconds_bucket{stage="graph",le="%s"}'
RETRYING, PAUSED = 'streamproc_sink_retrying{sink="s"}', 'streamproc_sink_paused{sink="s"}'
FAILING, QUEUED = 'streamproc_alerts_failing{rule="r"}', 'streamproc_alerts_queued{rule="r"}'
HEARD = 'streamproc_last_heard_timestamp_seconds{source="s"}'

CASES = [
    single("Down", 6, UP, "0x6", "1x2 0x3"),
    Case("Down", 6, {'up{job="other"}': "1x6"}, {UP: "1x6"}),
    single("Stalled", 5, "streamproc_stalled", "0 1 stale _ 0 0", "0 0 stale _ 0 0"),
    Case("Blocked", 3, {LAG: "0+60x3", WAITING: "1x3"}, {WAITING: "0x3"}),
    Case("Blocked", 3, {LAG: "0+60x3", WAITING: "1x3"}, {LAG: "5x3"}),
    single("RestartLoop", 40, STARTED, "1x9 stale 2x9 stale 3x9 stale 4x9", "1x20 stale 2x20"),
    Case("LaneWithoutOwner", 2, {OWNERLESS % "a": "0 2 2"}, {OWNERLESS % "b": "0x2"}),
    single("LaneWithoutOwner", 2, OWNERLESS % "a", "0 2 2", "0 0 2"),
    single("OutOfGroup", 3, "streamproc_in_group", "1 0 0 0", "0 1 1 0"),
    single("LaneWithoutStandby", 16, "streamproc_lanes_without_standby", "3x16", "0x9 3x6"),
    single("WorkerLeft", 11, "streamproc_worker_left_timestamp_seconds", "9x11", "9x3 stale"),
    single("IntakeNotReady", 3, "streamproc_intake_ready", "0x3", "1 1 1 0"),
    Case(
        "IntakeRefuses",
        2,
        {ANSWERS % 200: "0+9x2", ANSWERS % 503: "0 0 1"},
        {ANSWERS % 503: "0x2"},
    ),
    single("Lag", 11, LAG, "301x11", "299x11"),
    single("Waits", 16, WAITING, "1x16", "0x9 1x6"),
    single("Waits", 16, "streamproc_waits", "2x16", "0x16"),
    Case(
        "SlowCommits",
        20,
        {COMMITS % "1.0": "0x20", COMMITS % "5.0": "0+9x20", COMMITS % "+Inf": "0+9x20"},
        {COMMITS % "1.0": "0+9x20"},
    ),
    Case(
        "DeadLetters",
        2,
        {RECORDS % "processed": "0+9x2", RECORDS % "dead letter": "0 0 1"},
        {RECORDS % "dead letter": "4x2"},
    ),
    single("WatermarkAlarm", 6, "streamproc_watermark_alarms", "1x6", "1x3 0x2"),
    Case("SinkFails", 16, {RETRYING: "1x16", PAUSED: "0x16"}, {RETRYING: "0x9 1x6"}),
    Case("SinkFails", 16, {RETRYING: "0x16", PAUSED: "1x16"}, {PAUSED: "0x16"}),
    single("SinkBraked", 1, "streamproc_sink_held_removals", "0 500", "500 0"),
    Case("WebhookFails", 6, {FAILING: "1x6", QUEUED: "2x6"}, {FAILING: "1x3 0x2"}),
    single("AlertsDropped", 2, 'streamproc_alerts_total{outcome="dropped"}', "0 0 1", "4x2"),
    single("AlertsDelayed", 21, "streamproc_alerts_scanned_timestamp_seconds", "0x21", "0+60x21"),
    single("ChunksPileUp", 31, "streamproc_buffered_chunks", "101x31", "100x31"),
    single("SourceSilent", 1, HEARD, f"{-26 * 3600}x1", f"{-25 * 3600}x1"),
]


@pytest.fixture
def promtool():
    if not shutil.which("promtool"):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("the tests of the alert rules need promtool on PATH")

    def run(*arguments):
        done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_the_rules_are_valid(promtool):
    assert f"{len(alert_names())} rules found" in promtool("check", "rules", RULES)


def test_every_alert_has_a_case():
    assert {f"Streamproc{case.alert}" for case in CASES} == alert_names()


@pytest.mark.parametrize("path", ["config/alerts.yml", "docs/monitoring.md"])
def test_the_advised_scrapes_see_a_stall_before_the_worker_exits(path):
    """Prometheus's default of a minute would miss three stalls in four."""
    (seconds,) = re.findall(r"scrape_interval: (\d+)s", (CHECKOUT / path).read_text())
    assert int(seconds) < _NOTICE_SECONDS


def unit_test(case, series, fires):
    alerts = f'ALERTS{{alertname="Streamproc{case.alert}",alertstate="firing"}}'
    check = {
        "expr": f"count({alerts})",
        "eval_time": f"{case.minute}m",
        "exp_samples": [{"labels": "{}", "value": 1}] if fires else [],
    }
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    return {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}


def test_each_alert_fires_and_stays_quiet_as_it_should(promtool, tmp_path):
    tests = [unit_test(case, case.firing, fires=True) for case in CASES]
    tests += [unit_test(case, case.firing | case.quiet, fires=False) for case in CASES]
    path = tmp_path / "tests.yml"
    path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))  # JSON is YAML
    assert "SUCCESS" in promtool("test", "rules", path)
