"""Our side of the benchmark keeps working. It checks its own outputs, and no time is asserted."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from benchmarks.__main__ import AT_LEAST, AT_MOST, PEERS, main
from tests.support.broker import require_java_and_maven
from tests.support.paths import CHECKOUT


def tiny_run(*suites):
    require_java_and_maven()
    without = [f"--without={peer}" for peer in PEERS]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", *suites, "--scale=0.003", "--rounds=1", *without],
        cwd=CHECKOUT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.broker
def test_it_gives_every_figure_that_needs_no_peer():
    printed = tiny_run()
    figures = json.loads(printed.splitlines()[-1])
    ours = {name for name in AT_LEAST | AT_MOST if not any(peer in name for peer in PEERS)}
    assert ours | {"view_per_cpu_second", "takeover_with_standby_s"} <= figures.keys()
    assert "goals_status_ms" in figures
    assert "meets" not in printed and "MISSES" not in printed


@pytest.mark.broker
def test_a_suite_that_asks_the_broker_nothing_runs_alone():
    assert "embedded_vs_json" in json.loads(tiny_run("embedded").splitlines()[-1])


@pytest.mark.parametrize("scale", ["nan", "inf", "0"])
def test_a_scale_that_is_no_size_is_refused(scale):
    done = CliRunner().invoke(main, ["--scale", scale])
    assert done.exit_code == 2
    assert "--scale" in done.stderr
