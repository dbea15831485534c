"""Types a page of the manual into a shell, changing only its ports.

Every command of an `sh` block must succeed. In a `console` block, a command follows `$ ` and must
print the lines below it, where `...` matches anything. It must succeed too, unless the page goes on
to show its exit code with `echo $?`. A `python` block is run as a program, and must print the
`text` block that follows it at once, if there is one. A `pycon` block is run by doctest. A `toml`
block whose first line is a comment such as `# streamproc.toml` is saved under that name. No other
block is run.
"""

import doctest
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

from tests.support.broker import free_port, free_ports
from tests.support.paths import CHECKOUT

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
        asks = " --url " in self.command and not self.command.startswith("streamproc send ")
        return asks or self.command.startswith("grep ")

    def matches(self, exit_code, output):
        if exit_code != self.exit_code:
            return False
        return self.output is None or doctest.OutputChecker().check_output(
            self.output.strip(), output.strip(), doctest.ELLIPSIS
        )


COMMAND = r"(?:.*\\\n)*(?:.*<<'?END'?\n(?s:.*?)^END$|.+$)"
"""A line, the lines that continue it after a backslash, and its here-document."""

BLOCK = r"(?ms)^```(\w+)\n(.*?)^```$(?:\n\n```text\n(.*?)^```$)?"


def steps_of(text):
    steps = []
    for language, block, printed in re.findall(BLOCK, text):
        if language == "sh":
            steps += map(Step, re.findall(f"(?m)^{COMMAND}", block))
        elif language == "console":
            for entry in re.split(r"(?m)^\$ ", block)[1:]:
                command = re.match(f"(?m){COMMAND}", entry)[0]
                if command == SHOW_EXIT_CODE:
                    steps[-1].exit_code = int(entry[len(command) :])
                else:
                    steps.append(Step(command, entry[len(command) :].removeprefix("\n")))
        elif language == "python":
            steps.append(Step(f"python - <<'END'\n{block}END", printed or None))
        elif language == "pycon":
            run = "python -m doctest -o ELLIPSIS -o NORMALIZE_WHITESPACE $TMPDIR/pycon.txt"
            steps.append(Step(f"cat > $TMPDIR/pycon.txt <<'END' && {run}\n{block}END", ""))
        elif language == "toml" and (name := re.match(r"# (\S+\.toml)\n", block)):
            steps.append(Step(f"cat > {name[1]} <<'END'\n{block}END"))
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
        (folder / "bin").mkdir()
        for name, arguments in {"streamproc": "-m streamproc", "python": ""}.items():
            command = folder / "bin" / name
            command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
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

    def follow(self, page, patience=PATIENCE_SECONDS):
        self.follow_text((CHECKOUT / "docs" / page).read_text("utf-8"), patience)

    def follow_text(self, text, patience=PATIENCE_SECONDS):
        steps = steps_of(with_free_ports(text))
        assert any(step.output for step in steps), "the page shows no output"
        for step in steps:
            deadline = time.monotonic() + patience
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
