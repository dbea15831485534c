"""Short runs of scripts/chaos. They assert no time: the machine may be busy."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.broker import require_java_and_maven
from tests.support.paths import CHECKOUT

pytestmark = pytest.mark.broker


def chaos(folder, *kinds, options=()):
    require_java_and_maven()
    command = [sys.executable, "-m", "tests.system.chaos", "--session-timeout=3s", *options]
    command += [f"--faults={len(kinds)}", *(f"--only={kind}" for kind in kinds)]
    with subprocess.Popen(
        command,
        cwd=CHECKOUT,
        env={**os.environ, "TMPDIR": str(folder)},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            output, _ = process.communicate()
        finally:
            process.terminate()  # on a timeout; a kill would leave its broker running
    for log in folder.glob("*/worker-*.log"):
        print(log.name, log.read_text())  # pytest shows it when the test has failed
    return process.returncode, json.loads(output.splitlines()[-1])


def test_faults_on_three_brokers_lose_and_repeat_nothing(tmp_path):
    kinds = ("pause", "wipe", "stale", "add-partitions", "freeze-transaction-coordinator")
    code, result = chaos(tmp_path, *kinds, options=["--brokers=3"])
    assert (result["correct"], result["faults"]) == (True, 5), result
    assert (result["lost"], result["duplicated"], result["silent_stalls"]) == (0, 0, 0)
    assert code == (3 if result["missed_targets"] else 0)
    assert result["messages_in"] > result["records_out"] > 0
    assert result["edge_changes_out"] > result["events_in"] > 0
    for phase in ("kill", "sigterm", "broker_fault"):
        assert result[f"resume_after_{phase}_s"] > 0


def test_the_checker_finds_duplicates_when_the_transaction_is_taken_away(tmp_path):
    code, result = chaos(tmp_path, "kill", options=["--without-transactions"])
    assert (code, result["error"]) == (1, None), result
    assert result["duplicated"] > 0
    assert len(list(tmp_path.glob("*/worker-*.log"))) == 3
