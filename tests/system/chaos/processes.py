"""The broker and the workers that faults happen to."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.support.broker import SCRIPT, is_free

WITHOUT_TRANSACTIONS = Path(__file__).with_name("without_transactions.py")


class Broker:
    """A broker that keeps its data across restarts. Its controller takes the next port."""

    def __init__(self, folder, port):
        self._folder = folder
        self._port = port
        self.address = f"127.0.0.1:{port}"

    def start(self):
        self._run("start", "--keep")

    def stop(self):
        self._run("stop")

    def kill(self):
        pid_file = self._folder / str(self._port) / "pid"
        os.kill(int(pid_file.read_text()), signal.SIGKILL)
        pid_file.unlink()
        deadline = time.monotonic() + 30  # after which `start` names the port that is in use
        while time.monotonic() < deadline and not all(map(is_free, (self._port, self._port + 1))):
            time.sleep(0.05)

    def _run(self, action, *options):
        done = subprocess.run(
            [SCRIPT, action, str(self._port), *options],
            env={**os.environ, "STREAMPROC_KAFKA_DIR": str(self._folder)},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(done.stderr)


class Worker:
    """One worker's state directory, port and log, used by one process after another."""

    def __init__(self, config, state, port, transactions):
        self.name = state.name
        self._state = state
        self._old_state = state.with_suffix(".old")
        self._log = state.with_suffix(".log")
        self._log.touch()
        self._log_offset = 0
        self._transactions = transactions
        program = ["-m", "streamproc"] if transactions else [WITHOUT_TRANSACTIONS]
        options = ["--config", config, "--state", state, "--port", str(port)]
        self._command = [sys.executable, *program, "worker", *options]
        self._process = None
        self._expected_exit = None

    def start(self):
        self._log_event("start")
        self._expected_exit = None
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def kill(self):
        self._expected_exit = -signal.SIGKILL
        self._signal(signal.SIGKILL if self._transactions else signal.SIGUSR1)

    def terminate(self):
        self._expected_exit = 0
        self._signal(signal.SIGTERM)

    def pause(self):
        self._signal(signal.SIGSTOP)

    def wake(self):
        self._signal(signal.SIGCONT)

    def has_exited(self):
        return self._process.poll() is not None

    def unexpected_exit(self):
        """Its exit code, if it died by itself or did not stop cleanly; otherwise None."""
        code = self._process and self._process.poll()
        return None if code == self._expected_exit else code

    def has_taken_a_lane(self):
        """Since it was last started or woken."""
        with self._log.open("rb") as log:
            log.seek(self._log_offset)
            return re.search(rb"Lane \S+ runs", log.read()) is not None

    def has_old_state(self):
        return self._old_state.exists()

    def keep_old_state(self):
        if not self.has_old_state():
            shutil.copytree(self._state, self._old_state)

    def wipe_state(self):
        shutil.rmtree(self._state)

    def swap_in_old_state(self):
        """The present one becomes the old one."""
        present = self._state.rename(self._state.with_suffix(".swap"))
        self._old_state.rename(self._state)
        present.rename(self._old_state)

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def _signal(self, number):
        self._log_event(number.name)
        self._process.send_signal(number)

    def _log_event(self, what):
        with self._log.open("a") as log:
            log.write(f"{time.strftime('%F %T')} CHAOS {what}\n")
            self._log_offset = log.tell()
