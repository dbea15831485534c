"""A worker that faults happen to."""

import errno
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

WITHOUT_TRANSACTIONS = [sys.executable, Path(__file__).with_name("without_transactions.py")]
STREAMPROC = [sys.executable, "-m", "streamproc"]

_SPARE_BYTES = 24 << 20  # less than RocksDB reserves for its log, so each write needs new space


class Worker:
    """One worker's state directory, port and log, used by one process after another."""

    def __init__(self, program, config, state, port):
        self.name = state.name
        self.url = f"http://127.0.0.1:{port}"
        self._state = state
        self._old_state = state.with_suffix(".old")
        self._log = state.with_suffix(".log")
        self._log.touch()
        self._log_offset = 0
        self._kill_signal = signal.SIGUSR1 if program == WITHOUT_TRANSACTIONS else signal.SIGKILL
        self._command = [*program, "worker", "--config", config, "--state", state, f"--port={port}"]
        self._process = self._log_writer = None
        self._expected_exit = None
        self._is_paused = self._disk_is_full = False
        self.has_failed_a_probe = False

    def start(self):
        self._log_event("start")
        self._expected_exit = None
        self._disk_is_full = False
        self.has_failed_a_probe = False
        # Through a pipe, so that a limit on the size of the worker's files spares its log.
        with self._log.open("ab") as log:
            self._log_writer = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log)
        with self._log_writer.stdin as pipe:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
            )

    def kill(self):
        self._expected_exit = -signal.SIGKILL
        self._signal(self._kill_signal)

    def terminate(self):
        self._expected_exit = 0
        self._signal(signal.SIGTERM)

    def pause(self):
        self._is_paused = True
        self._signal(signal.SIGSTOP)

    def wake(self):
        self._is_paused = False
        self._signal(signal.SIGCONT)

    def has_exited(self):
        return self._process.poll() is not None and self._log_writer.poll() is not None

    def is_live(self):
        return bool(self._process) and not self._is_paused and self._process.poll() is None

    def unexpected_exit(self):
        """Its exit code, if it died by itself or did not stop cleanly; otherwise None."""
        if not self._process or not self.has_exited():
            return None
        code = self._process.returncode
        if self._disk_is_full and "no room on its disk" in self._last_error():
            return None
        return None if code == self._expected_exit else code

    def gave_up_on_a_stall(self):
        """Whether it exited for its supervisor, with a message, and after /healthz had failed."""
        if self._expected_exit is not None:
            return False
        return self.has_failed_a_probe and "has stalled" in self._last_error()

    def has_taken_a_lane(self):
        """Since it was last started or woken."""
        return re.search(r"Lane \S+ runs", self._recent_log()) is not None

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

    def move_to_small_disk(self):
        """Put the state on a tmpfs. Return whether this user may mount one."""
        size = sum(file.stat().st_size for file in self._state.rglob("*")) * 2 + _SPARE_BYTES
        aside = self._state.rename(self._state.with_suffix(".swap"))
        self._state.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "chaos", self._state]
        mounted = subprocess.run(mount, capture_output=True).returncode == 0
        shutil.copytree(aside, self._state, dirs_exist_ok=True)
        shutil.rmtree(aside)
        return mounted

    def fill_disk(self):
        """Without a tmpfs, a limit on the size of files makes writes fail, with EFBIG."""
        if not self._disk_is_full:
            self._disk_is_full = True
            self._log_event("full disk")
        if not self._state.is_mount():
            if self.is_live():
                resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, (1, 1))
            return
        with (self._state / "filler").open("ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def move_to_large_disk(self):
        if self._state.is_mount():
            (self._state / "filler").unlink(missing_ok=True)
            aside = shutil.copytree(self._state, self._state.with_suffix(".swap"))
            subprocess.run(["umount", self._state], check=True)
            aside.replace(self._state)

    def note(self, what):
        with self._log.open("a") as log:
            log.write(f"{time.strftime('%F %T')} CHAOS {what}\n")

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._log_writer.wait()
        self.move_to_large_disk()

    def _last_error(self):
        """The message that it exited with. Empty after a crash or a signal."""
        errors = re.findall(r"^Error: .*", self._recent_log(), re.MULTILINE)
        return errors[-1] if errors and self._process.returncode > 0 else ""

    def _recent_log(self):
        with self._log.open("rb") as log:
            log.seek(self._log_offset)
            return log.read().decode(errors="replace")

    def _signal(self, number):
        self._log_event(number.name)
        self._process.send_signal(number)

    def _log_event(self, what):
        self.note(what)
        self._log_offset = self._log.stat().st_size
