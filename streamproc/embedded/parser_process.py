"""A child process that parses events, and the parent's handle on it."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import NamedTuple

from msgspec import msgpack

from streamproc.formats.parser import Parser
from streamproc.model.records import BadRecord
from streamproc.runtime.gc_tuning import collecting_seldom

# A fresh interpreter, since a fork would copy RocksDB's locks without its threads.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve()"
_NICENESS = 3  # the parent's share cannot be spread, so it gets a core first
_ORPHAN_CHECK_SECONDS = 0.2


class Answer(NamedTuple):
    """What a child made of some events."""

    results: list[bytes | None]
    """Each is a `Parsed` in MessagePack. None leaves the event to the parent."""
    cpu_seconds: float


class ParserProcess:
    """Use it from one thread at a time, except for `kill`."""

    def __init__(self, settings: tuple[object, ...]) -> None:
        """`settings` are the arguments of `Parser`."""
        self._settings = settings
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, str(os.getpid()), *sys.path],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=0,  # Ctrl-C is for the parent, which still commits what it has read
            )

    def parse(self, values: Sequence[bytes]) -> Answer | None:
        """None if the process has ended."""
        try:
            self._connection.send((self._settings, values))
            answer: Answer = self._connection.recv()
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return answer

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self._connection.close()


def serve() -> None:
    """The child's program. It answers on standard input, which is a socket."""
    threading.Thread(target=_exit_when_orphaned, args=[int(sys.argv[1])], daemon=True).start()
    os.nice(_NICENESS)
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # when memory runs out, Linux is to kill this process first
    parent = Connection(0)
    parser = None
    with collecting_seldom(), suppress(EOFError):
        while True:
            settings, values = parent.recv()
            parser = parser or Parser(*settings)
            began = time.process_time()
            results = [_result(parser, value) for value in values]
            parent.send(Answer(results, time.process_time() - began))


def _result(parser: Parser, value: bytes) -> bytes | None:
    """A fault may be this process's own, such as a lack of memory, so the parent judges it."""
    try:
        parsed = parser.parse(value)
    except BadRecord:
        return None
    return None if parsed.unread else msgpack.encode(parsed)


def _exit_when_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_ORPHAN_CHECK_SECONDS)
    os._exit(0)
