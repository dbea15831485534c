"""The tutorials run as they are written. `tests/support/manual.py` says how a page is read."""

import json
import re
import shlex

import pytest
import yaml

from tests.support.broker import require_java_and_maven
from tests.support.manual import steps_of
from tests.support.paths import CHECKOUT
from tests.support.serving import serving


def test_your_first_graph(shell):
    shell.follow("tutorial-first-graph.md")


def test_files_of_sql(shell):
    shell.follow("sql-files.md")


def test_the_gate_and_its_jobs_for_ci(shell, tmp_path):
    shell.follow("pull-requests.md")
    page = (CHECKOUT / "docs/pull-requests.md").read_text("utf-8")
    github, gitlab = map(yaml.safe_load, re.findall(r"(?ms)^```yaml\n(.*?)^```$", page))
    shell.run(f'cp -r "$STREAMPROC_STATE" {tmp_path}/state; unset STREAMPROC_STATE')
    shell.run("git update-ref refs/remotes/origin/main HEAD")
    settings = '[sql]\ndialect = "hive"\nnamespace = "hive://metastore:9083"'
    with serving(tmp_path, settings) as server:
        shell.run(
            f"export STREAMPROC_URL={server.url} GIT_CONFIG_GLOBAL={tmp_path}/gitconfig "
            f"GITHUB_BASE_REF=main GITHUB_STEP_SUMMARY={tmp_path}/summary "
            "CI_MERGE_REQUEST_DIFF_BASE_SHA=$(git rev-parse HEAD)"
        )
        script = github["jobs"]["lineage"]["steps"][-1]["run"]
        exit_code, output = shell.run(f"sh -ec {shlex.quote(script)}")
        assert exit_code == 1 and "::error file=V2__drop_total.sql,line=1," in output
        assert "something breaks" in (tmp_path / "summary").read_text()

        job = gitlab["lineage"]
        exit_code, output = shell.run("sh -ec " + shlex.quote("\n".join(job["script"])))
        assert exit_code == 1 and output.startswith("BREAKS")
        report = json.loads(shell.run(f"cat {job['artifacts']['reports']['codequality']}")[1])
        assert {each["location"]["path"] for each in report} == {"V2__drop_total.sql"}


def test_the_readme_shows_the_gate_as_it_is(shell, tmp_path):
    (block,) = re.findall(
        r"(?ms)^```console\n.*?^```$", (CHECKOUT / "README.md").read_text("utf-8")
    )
    demo, check = steps_of(block)
    assert shell.run(f"cd {tmp_path} && {demo.command}")[0] == 0
    check.exit_code = 1
    assert check.matches(*shell.run(check.command))


def test_live_events_fill_a_catalog(shell, curl):
    shell.follow("tutorial-live-events.md")


@pytest.mark.broker
def test_two_workers_survive_a_kill(shell, curl):
    """The page starts a broker of its own, so it can use the default topics."""
    require_java_and_maven()
    shell.follow("tutorial-two-workers.md")


def test_a_wrong_output_or_exit_code_is_noticed():
    (step,) = steps_of("```console\n$ check\nBREAKS\n...\n$ echo $?\n1\n```")
    assert step.matches(1, "BREAKS\nmore\n")
    assert not step.matches(0, "BREAKS\nmore\n")
    assert not step.matches(1, "SAFE\nmore\n")
