"""Starting a contender, and reading what it has used. It needs Linux's /proc."""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

STREAMPROC = (sys.executable, "-m", "streamproc")

_PATIENCE_SECONDS = 900
_LOG_CHARACTERS = 3000

Command = Sequence[str | Path]


class Usage(NamedTuple):
    cpu_seconds: float
    peak_mb: float


class Process:
    """A contender that is running, and what it has used so far."""

    def __init__(self, popen: subprocess.Popen[bytes], log: Path) -> None:
        self.popen = popen
        self._log = log

    def cpu_seconds(self) -> float:
        """Of all its threads. /proc counts in ticks, by which a short span often takes no time."""
        return time.clock_gettime(~self.popen.pid << 3 | 2)  # as clock_getcpuclockid(3) numbers it

    def peak_mb(self) -> float:
        return memory_mb(self.popen.pid, "VmHWM")

    async def until(
        self, condition: Callable[[], Awaitable[bool]], pause_seconds: float = 0.05
    ) -> None:
        """Poll a condition. If the process ends or hangs first, fail with the end of its log."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not await condition():
            if self.popen.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"it ended or hung: {self._log.read_text()[-_LOG_CHARACTERS:]}")
            await asyncio.sleep(pause_seconds)


def memory_mb(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def folder_mb(folder: Path) -> float:
    size = 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):  # RocksDB has compacted it away
            size += file.stat().st_size
    return size / 2**20


@contextmanager
def running(command: Command, folder: Path) -> Iterator[Process]:
    """Run a command in a directory, with its log there, and kill it after the block."""
    folder.mkdir(parents=True, exist_ok=True)
    with (log := folder / "log").open("ab") as file:
        popen = subprocess.Popen(command, stdout=file, stderr=file, cwd=folder)
    try:
        yield Process(popen, log)
    finally:
        popen.kill()
        popen.wait()


def run_to_end(command: Command, lines: Iterable[bytes] = (), out: Path | None = None) -> Usage:
    """Run a command with these lines as its standard input, and return what it used."""
    with open(out or os.devnull, "wb") as stdout, TemporaryFile() as stderr:
        popen = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr)
        try:
            used = _feed_and_wait(popen, lines)
        finally:
            popen.kill()
            popen.wait()
        if popen.returncode:
            stderr.seek(0)
            raise RuntimeError(f"{command} failed: {stderr.read().decode()[-_LOG_CHARACTERS:]}")
    return used


def _feed_and_wait(popen: subprocess.Popen[bytes], lines: Iterable[bytes]) -> Usage:
    assert popen.stdin
    with suppress(BrokenPipeError), popen.stdin:
        popen.stdin.writelines(line + b"\n" for line in lines)
    # The kernel's own figure for the peak begins at that of the parent.
    peak_mb = 0.0
    while True:
        ended, status, usage = os.wait4(popen.pid, os.WNOHANG)
        if ended:
            break
        with suppress(IndexError):  # a process that is ending has no memory
            peak_mb = memory_mb(popen.pid, "VmHWM")
        time.sleep(0.02)
    popen.returncode = os.waitstatus_to_exitcode(status)
    return Usage(usage.ru_utime + usage.ru_stime, peak_mb)
