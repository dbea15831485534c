"""Building real files."""

import json
import os
import sys
import threading
from pathlib import Path

import pytest

from tests.support.catalogs.rig import wait_for
from tests.support.commands import json_lines, spawn, streamproc

DAY = "dt=20260301"
THREE_LEVELS = """
name = "clicks"
[[goals]]
name = "raw"
variables = ["dt", "hour"]
evidence = [{ path = "raw-${dt}-${hour}" }]
satisfier = { command = ["sh", "-c", 'echo "$STREAMPROC_VAR_HOUR" > "$0"', "raw-${dt}-${hour}"] }
[[goals]]
name = "clean"
variables = ["dt", "hour"]
needs = [{ goal = "raw" }]
evidence = [{ path = "clean-${dt}-${hour}" }]
satisfier = { command = ["cp", "raw-${dt}-${hour}", "clean-${dt}-${hour}"] }
[[goals]]
name = "daily"
variables = ["dt"]
needs = [{ goal = "clean" }, { goal = "raw" }]
evidence = [{ path = "daily-${dt}" }]
satisfier = { command = ["sh", "-c", 'cat clean-"$0"-* > daily-"$0"', "${dt}"] }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def one_goal(satisfier, evidence='{ path = "out-${n}" }', more=""):
    Path("t.toml").write_text(
        f'name = "t"\n[variables]\nn = {{}}\nm = {{ values = ["1", "2", "3", "4", "5", "6"] }}\n'
        f'[[goals]]\nname = "g"\nvariables = ["n"]\nevidence = [{evidence}]\n'
        f"satisfier = {{ {satisfier} }}\n{more}"
    )


def goals(*words):
    return streamproc("goals", *words, "--track", "t.toml")


def satisfy(*words, exit_code=0):
    result = goals("satisfy", *words, "--json")
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout)["executions"]


def names(executions):
    return [f"{each['goal']} {each['witness']}" for each in executions]


def test_three_levels_are_built_once_and_a_rewrite_rebuilds_only_its_descendants():
    Path("t.toml").write_text(THREE_LEVELS)
    days = "dt=20260301..20260302"
    assert len(json_lines(goals("satisfy", "daily", days, "--dry-run", "--json").stdout)) == 98
    assert os.listdir() == ["t.toml"]
    built = names(satisfy("daily", days))
    assert len(built) == len(set(built)) == 98
    assert Path("daily-20260301").read_text().split() == [f"{n:02}" for n in range(24)]
    assert satisfy("daily", days) == []

    raw, daily = Path("raw-20260301-07"), Path("daily-20260301")
    wait_for(lambda: raw.write_text("new\n") and raw.stat().st_mtime > daily.stat().st_mtime)
    assert "is stale" in goals("status", "daily", DAY).stdout
    assert names(satisfy("daily", days)) == [f"clean {DAY},hour=07", f"daily {DAY}"]
    assert "new" in daily.read_text()


def test_a_failure_is_retried_logged_and_stops_only_what_depends_on_it():
    failing = '["sh", "-c", \'echo trouble; touch "$0"; [ "$0" != raw-20260301-07 ]\', '
    failing += '"raw-${dt}-${hour}"], retries = 2, backoff = "1ms" }'
    first = THREE_LEVELS.splitlines()[6]
    Path("t.toml").write_text(THREE_LEVELS.replace(first, f"satisfier = {{ command = {failing}"))
    assert len(satisfy("daily", DAY, exit_code=1)) == 23 * 2 + 3
    tries = json_lines(goals("history", "raw", f"{DAY},hour=07", "--json").stdout)
    assert [(each["attempt"], each["result"]) for each in tries] == [
        (n, "failed") for n in (1, 2, 3)
    ]
    assert Path(tries[0]["log"]).read_text() == "trouble\n"
    assert "from a run that did not succeed" in goals("status", "raw", f"{DAY},hour=07").stdout
    Path("t.toml").write_text(THREE_LEVELS)
    assert len(satisfy("daily", DAY)) == 3


def test_the_evidence_is_checked_again_after_a_run():
    one_goal('command = ["true"]')
    (run,) = satisfy("g", "n=1", exit_code=1)
    assert run["result"] == "failed"
    assert "does not exist" in run["error"]


def test_a_value_never_meets_a_shell():
    one_goal('command = ["touch", "out-${n}"]')
    satisfy("g", "n=a; touch b $(touch c) *")
    expected = [".streamproc-runs", "goal-runs", "out-a; touch b $(touch c) *", "t.toml"]
    assert sorted(os.listdir()) == expected


def test_success_marks_a_goal_that_has_only_a_mark():
    one_goal('command = ["true"]', "{ mark = true }")
    streamproc("run", "-", "--state", "s", input="")
    assert [len(satisfy("g", "n=1", "--state", "s")) for _ in range(2)] == [1, 0]


SLEEPER = 'command = ["sh", "-c", "sleep 600 & echo $! > pid; wait"]'


def has_ended(pid_file):
    status = Path(f"/proc/{int(Path(pid_file).read_text())}/status")
    try:
        return "zombie" in status.read_text()
    except OSError:
        return True


def test_a_time_out_ends_the_commands_children_too():
    one_goal(SLEEPER + ', timeout = "2s"')
    assert satisfy("g", "n=1", exit_code=1)[0]["result"] == "timed out"
    wait_for(lambda: has_ended("pid"))


def test_sigterm_aborts():
    one_goal(SLEEPER)
    with spawn("goals", "satisfy", "g", "n=1", "--track", "t.toml") as process:
        wait_for(lambda: Path("pid").exists() and Path("pid").read_text())
        process.terminate()
        assert process.wait() == 143
    assert "aborted" in goals("history", "g", "n=1").stdout
    wait_for(lambda: has_ended("pid"))


def test_two_commands_build_a_witness_once():
    one_goal(
        'command = ["sh", "-c", "echo x >>runs; until [ -e go ]; do sleep .02; done; touch out-1"]'
    )
    both = [spawn("goals", "satisfy", "g", "n=1", "--track", "t.toml") for _ in range(2)]
    wait_for(Path("runs").exists)
    Path("go").touch()
    assert [process.communicate() and process.returncode for process in both] == [0, 0]
    assert Path("runs").read_text() == "x\n"


class Maker:
    made, at_work, most = [], set(), 0
    three = threading.Barrier(3, timeout=60)

    def satisfy(self, witness):
        Maker.made.append(self)
        Maker.at_work.add(self)
        Maker.three.wait()
        Maker.most = max(Maker.most, len(Maker.at_work))
        Maker.three.wait()
        Maker.at_work.remove(self)
        Path(f"out-{witness['m']}").touch()


def test_a_class_is_made_afresh_and_runs_in_parallel_under_the_cap(monkeypatch):
    monkeypatch.setitem(sys.modules, "makers", sys.modules[__name__])
    one_goal(
        'command = ["true"]',
        more='[[goals]]\nname = "many"\nvariables = ["m"]\n'
        'evidence = [{ path = "out-${m}" }]\nsatisfier = { callable = "makers:Maker" }',
    )
    satisfy("many", "--parallel", "3")
    assert (len(set(Maker.made)), Maker.most) == (6, 3)


def test_a_callable_that_raises_has_its_traceback_kept():
    one_goal('callable = "json:loads"')
    (run,) = satisfy("g", "n=1", exit_code=1)
    assert "TypeError" in Path(run["log"]).read_text()


def test_nothing_runs_if_its_mark_could_not_be_kept():
    one_goal('command = ["touch", "ran"]', "{ mark = true }")
    assert goals("satisfy", "g", "n=1").exit_code == 2
    assert not Path("ran").exists()


def test_a_failed_runs_files_are_no_evidence_from_another_folder(tmp_path, monkeypatch):
    one_goal(
        'command = ["sh", "-c", "touch out-1; false"]', f'{{ path = "{tmp_path}/out-${{n}}" }}'
    )
    satisfy("g", "n=1", exit_code=1)
    monkeypatch.chdir(tmp_path.parent)
    said = streamproc("goals", "status", "g", "n=1", "--track", str(tmp_path / "t.toml")).stdout
    assert "did not succeed" in said


async def touch(witness):
    Path(f"out-{witness['n']}").touch()


def test_a_coroutine_is_awaited(monkeypatch):
    monkeypatch.setitem(sys.modules, "makers", sys.modules[__name__])
    one_goal('callable = "makers:touch"')
    assert satisfy("g", "n=1")[0]["result"] == "succeeded"
