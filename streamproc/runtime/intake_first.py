"""Makes questions give way to intake, with which they share a process and so Python's GIL.

A thread of its own is not enough for a question. After each system call, intake would wait a whole
switch interval for the GIL, and it would get a third of the core beside two questions.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition
from time import thread_time

_SWITCH_SECONDS = 0.0005  # a tenth of Python's default
_TURN_CPU_SECONDS = 0.002
_PAUSE_SECONDS = 0.008


class _Process:
    """What the threads of this process are doing."""

    def __init__(self) -> None:
        self.changed = Condition()
        self.batches = 0
        self.questions = 0
        self.usual_switch_seconds = sys.getswitchinterval()


_process = _Process()


class Abandoned(Exception):
    """Nobody waits for the answer any more."""


@contextmanager
def taking_in() -> Iterator[None]:
    """Wrap the work of checking or processing events, but no wait for the network."""
    with _process.changed:
        _process.batches += 1
    try:
        yield
    finally:
        with _process.changed:
            _process.batches -= 1
            if not _process.batches:
                _process.changed.notify_all()


@contextmanager
def answering() -> Iterator[None]:
    """Wrap the work of a question. Other threads get the GIL sooner meanwhile."""
    with _process.changed:
        _process.questions += 1
        sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        with _process.changed:
            _process.questions -= 1
            if not _process.questions:
                sys.setswitchinterval(_process.usual_switch_seconds)


class Pace:
    """Slows one question while events are taken in."""

    def __init__(self) -> None:
        self.is_abandoned = False
        self._turn_ends = 0.0

    def give_way(self) -> None:
        """Call this often. The pause is limited, so that a backlog does not stop every answer."""
        if self.is_abandoned:
            raise Abandoned
        if _process.batches and thread_time() >= self._turn_ends:
            with _process.changed:
                seconds = _PAUSE_SECONDS * _process.questions  # together they get about a sixth
                is_idle = _process.changed.wait_for(lambda: not _process.batches, seconds)
            if not is_idle:
                self._turn_ends = thread_time() + _TURN_CPU_SECONDS
