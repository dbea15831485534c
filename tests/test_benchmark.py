"""Our side of the benchmark keeps working. It checks its own outputs, and no time is asserted."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from benchmarks.__main__ import AT_LEAST, AT_MOST, PEERS, main
from tests.broker import require_java_and_maven


@pytest.mark.broker
def test_it_gives_every_figure_that_needs_no_peer():
    require_java_and_maven()
    without = [f"--without={peer}" for peer in PEERS]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", "--scale=0.003", "--rounds=1", *without],
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout.splitlines()[-1])
    ours = {name for name in AT_LEAST | AT_MOST if not name.endswith(PEERS)}
    assert ours | {"view_per_cpu_second", "takeover_with_standby_s"} <= figures.keys()
    assert "goals_status_ms" in figures
    assert "meets" not in done.stdout and "MISSES" not in done.stdout


@pytest.mark.parametrize("scale", ["nan", "inf", "0"])
def test_a_scale_that_is_no_size_is_refused(scale):
    done = CliRunner().invoke(main, ["--scale", scale])
    assert done.exit_code == 2
    assert "--scale" in done.stderr
