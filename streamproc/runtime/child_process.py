"""Running work that may end its process in a forked copy of this one."""

import os
import signal
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_BLOCKED_SECONDS = 30
_CPU_SECONDS_BETWEEN_CHECKS = 0.05


def dies_in_child(work: Callable[[], object]) -> bool:
    """Say whether work ends a child process. It must commit nothing, and its errors are ignored.

    A lock that another thread holds at the fork is never released in the child. So a child that
    stops using the CPU is ended, which is no death, and this is only for rare occasions.
    """
    parent = os.getpid()
    child = os.fork()
    if not child:
        try:
            _prepare_child(parent)
            work()
        finally:
            os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) not in (0, -signal.SIGALRM)


def _prepare_child(parent: int) -> None:
    """See that the child neither outlives nor hinders its parent."""

    def on_progress(*_: object) -> None:
        if os.getppid() != parent:
            os._exit(0)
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
