"""Finding the record of a batch that makes a stage raise an error, or kills its process.

A batch that fails is committed in halves, down to single records. A record becomes a dead letter
only if it fails twice alone, while a batch without it passes.

A dead process cannot say what killed it. But the batch that it was on is the first that the lane
reads next, so that one is tried in a child process. No crash is ever counted against a record.
"""

import mmap
import os
import signal
import stat
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from streamproc.stages.ingest.venice.store_info import MissingAnswer
from streamproc.state.store import StateError

_MESSAGE_BYTES = 512
_BLOCKED_SECONDS = 30
_CPU_SECONDS_BETWEEN_CHECKS = 0.05


class StageFailure(Exception):
    """A stage failed on a batch, and nothing was committed. The message quotes no record."""


@contextmanager
def as_stage_failure() -> Iterator[None]:
    """Wrap the running of stages. The errors of a disk or a router are never a record's fault."""
    try:
        yield
    except (StateError, OSError, MissingAnswer):
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{PurePath(frame.filename).name}:{frame.lineno}"
        message = f"processing it raised {type(error).__name__} at {place}"
        raise StageFailure(message) from error


class Part(NamedTuple):
    """The records of a batch from `start` up to `stop`, for one commit."""

    start: int
    stop: int
    has_failed: bool = False
    error: str | None = None
    """If there is one, commit the part's one record as a dead letter with this message."""


class Bisection:
    """Gives the parts in which to commit a batch, in order. Unless one fails, it is the whole."""

    def __init__(self, size: int) -> None:
        self._stack = [Part(0, size)]

    def __iter__(self) -> Iterator[Part]:
        while self._stack:
            yield self._stack.pop()

    def failed(self, part: Part, failure: StageFailure) -> None:
        """Plan what replaces a part. If no record can be at fault, raise the stage's error."""
        start, stop = part.start, part.stop
        if start == stop or part.error:
            raise failure.__cause__ or failure from None
        if stop - start > 1:
            middle = (start + stop) // 2
            self._stack += [Part(middle, stop), Part(start, middle)]
        elif part.has_failed:
            self._stack.append(Part(start, stop, error=str(failure)))
        else:
            self._stack += [Part(start, stop, has_failed=True), Part(start, start)]


def try_in_child(work: Callable[[], object]) -> None:
    """Do work that writes nothing in a forked process. Raise `StageFailure` if that dies of it.

    A failure of a stage is raised too. Any other error is left for the real attempt to meet.
    """
    parent = os.getpid()
    with mmap.mmap(-1, _MESSAGE_BYTES) as shared:
        child = os.fork()
        if not child:
            try:
                _prepare_child(parent)
                work()
            except StageFailure as failure:
                shared.write(str(failure).encode()[:_MESSAGE_BYTES])
            finally:
                os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        message = shared.read().rstrip(b"\0").decode(errors="replace")
    if message:
        raise StageFailure(message)
    if code not in (0, -signal.SIGALRM):
        how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        raise StageFailure(f"processing it ended the process ({how}), as a lack of memory does")


def _prepare_child(parent: int) -> None:
    """See that the child neither outlives nor hinders its parent."""

    def on_progress(*_: object) -> None:
        if os.getppid() != parent:
            os._exit(0)
        # A lock that another thread held at the fork is never released here.
        signal.alarm(_BLOCKED_SECONDS)

    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGPROF, on_progress)
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS_BETWEEN_CHECKS, _CPU_SECONDS_BETWEEN_CHECKS)
    on_progress()

    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # that of the listing is closed by now
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                os.dup2(nowhere, descriptor)
    with suppress(OSError):  # when memory runs out, Linux is to kill this process first
        Path("/proc/self/oom_score_adj").write_text("1000")
