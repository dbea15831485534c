"""Types the tutorials into a shell, changing only their ports.

Every command of an `sh` block must succeed. In a `console` block, a command follows `$ ` and must
print the lines below it, where `...` matches anything. It must succeed too, unless the page goes on
to show its exit code with `echo $?`.
"""

import doctest
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import pytest
import yaml

from tests.support.broker import free_port, free_ports, require_java_and_maven
from tests.support.paths import CHECKOUT
from tests.support.serving import serving

PATIENCE_SECONDS = 120
"""Only a guard against hangs, on a machine that may be very busy."""

SHOW_EXIT_CODE = "echo $?"


@dataclass
class Step:
    command: str
    output: str | None = None
    """None where the page does not show it."""
    exit_code: int = 0

    @property
    def may_lag(self):
        """Whether it only reads what a server does in the background, and so can be repeated."""
        return " --url " in self.command or self.command.startswith("grep ")

    def matches(self, exit_code, output):
        if exit_code != self.exit_code:
            return False
        return self.output is None or doctest.OutputChecker().check_output(
            self.output.strip(), output.strip(), doctest.ELLIPSIS
        )


def steps_of(text):
    steps = []
    for language, block in re.findall(r"(?ms)^```(sh|console)\n(.*?)^```$", text):
        if language == "sh":
            # A command is one line, or a line and its here-document.
            steps += map(Step, re.findall(r"(?m)^.*<<END\n(?s:.*?)^END$|^.+$", block))
            continue
        for entry in re.split(r"(?m)^\$ ", block)[1:]:
            command, _, output = entry.partition("\n")
            if command == SHOW_EXIT_CODE:
                steps[-1].exit_code = int(output)
            else:
                steps.append(Step(command, output))
    return steps


def with_free_ports(text):
    """Replaces our own ports, but not those in datasets' names, such as kafka://kafka:9092."""
    # Kafka's controller takes the port after the broker's.
    ports = {"6066": free_port(), "6067": free_port(), "9092": free_ports(2)[0]}
    ours = r"(?:(?<= )|(?<=127\.0\.0\.1:))(6066|6067|9092)\b"
    return re.sub(ours, lambda match: str(ports[match[0]]), text)


class Shell:
    """One bash for a whole page, so that its variables and background jobs last."""

    def __init__(self, folder):
        self._folder = folder
        self._count = 0
        command = folder / "bin" / "streamproc"
        command.parent.mkdir()
        command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m streamproc "$@"\n')
        command.chmod(0o755)
        env = {name: v for name, v in os.environ.items() if not name.startswith("STREAMPROC_")}
        env |= {
            "PATH": f"{command.parent}{os.pathsep}{env['PATH']}",
            "STREAMPROC_COMMAND": "streamproc",
            "STREAMPROC_KAFKA_DIR": str(folder / "kafka"),
            "TMPDIR": str(folder),
            "no_proxy": "127.0.0.1",
        }
        self._bash = subprocess.Popen(
            ["bash"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=CHECKOUT,
            env=env,
            text=True,
            start_new_session=True,
        )

    def run(self, command):
        """Return the exit code, and stdout and stderr together as a terminal shows them."""
        self._count += 1
        log = self._folder / f"{self._count}.out"
        script = f"{{ {command}\n}} </dev/null >{shlex.quote(str(log))} 2>&1; {SHOW_EXIT_CODE}"
        print(script, file=self._bash.stdin, flush=True)
        exit_code = int(self._bash.stdout.readline())
        # Bash reports a killed job during whichever command happens to come next.
        return exit_code, re.sub(r"(?m)^bash: .*\d+ Killed .*\n", "", log.read_text("utf-8"))

    def follow(self, page):
        steps = steps_of(with_free_ports((CHECKOUT / "docs" / page).read_text("utf-8")))
        assert any(step.output for step in steps), "the page shows no output"
        for step in steps:
            deadline = time.monotonic() + PATIENCE_SECONDS
            exit_code, output = self.run(step.command)
            while not step.matches(exit_code, output):
                assert step.may_lag and time.monotonic() < deadline, (
                    f"$ {step.command}\nThe page shows exit code {step.exit_code} and:\n"
                    f"{step.output}\nIt gave exit code {exit_code} and:\n{output}"
                )
                time.sleep(0.2)
                exit_code, output = self.run(step.command)

    def close(self):
        """Ends the shell's own process group, with any server that a failed test left running."""
        with suppress(ProcessLookupError):
            os.killpg(self._bash.pid, signal.SIGKILL)
        self._bash.communicate()
        for log in self._folder.glob("*/*.log"):
            print(log.name, log.read_text("utf-8"))  # pytest shows it when the test has failed


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    yield shell
    shell.close()


@pytest.fixture
def curl():
    if not shutil.which("curl"):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("this tutorial needs curl")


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
