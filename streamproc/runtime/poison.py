"""Finding the record of a batch that makes a stage raise an error, or kills its process.

A batch that fails is committed in halves, down to single records. A record becomes a dead letter
only if it fails twice alone, while a batch without it passes.

The death of a process is a failure of the part that its `CrashMarker` names. So that a record kills
a worker only once, a child process then gives that part's records to the stage one at a time, with
nothing committed. One kill from outside thus costs some time, and never a record.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

from streamproc.model.errors import type_and_place
from streamproc.stages.contract import BatchTooLarge
from streamproc.stages.ingest.venice.store_info import MissingAnswer
from streamproc.state.store import StateError

_ENDED_THE_PROCESS = "the process ended twice while it processed this alone, as for lack of memory"


class StageFailure(Exception):
    """A stage failed on a batch, and nothing was committed. The message quotes no record."""


@contextmanager
def as_stage_failure() -> Iterator[None]:
    """Wrap the running of stages. The errors of a disk or a router are never a record's fault."""
    try:
        yield
    except (StateError, OSError, MissingAnswer, BatchTooLarge):
        raise
    except Exception as error:
        raise StageFailure(f"processing it raised {type_and_place(error)}") from error


class Part(NamedTuple):
    """The records of a batch from `start` up to `stop`, for one commit."""

    start: int
    stop: int
    has_failed: bool = False
    error: str | None = None
    """If there is one, commit the part's one record as a dead letter with this message."""


class Crash(NamedTuple):
    """The part of a batch on which an earlier process died."""

    part: Part
    was_alone: bool
    """Whether it had one record then too. The batch may now end sooner than it did."""

    @property
    def trials(self) -> list[Part]:
        """The parts to process in order, on one draft of the state, before any is committed."""
        start, stop = self.part.start, self.part.stop
        if self.was_alone and self.part.has_failed:
            return []
        before = [Part(0, start)] if start else []
        return before + [Part(n, n + 1, has_failed=self.was_alone) for n in range(start, stop)]


class Bisection:
    """Gives the parts in which to commit a batch, in order. Unless one fails, it is the whole."""

    def __init__(self, size: int, crash: Crash | None = None, pieces: int = 1) -> None:
        self._stack: list[Part] = []
        self.split(Part(0, size), pieces)
        if crash:
            part = crash.part
            self._stack = [Part(part.stop, size)] if part.stop < size else []
            if crash.was_alone or part.stop - part.start > 1:
                self.failed(part, StageFailure(_ENDED_THE_PROCESS))
            else:
                self._stack.append(Part(part.start, part.stop))
            if part.start:
                self._stack.append(Part(0, part.start))

    def __iter__(self) -> Iterator[Part]:
        while self._stack:
            yield self._stack.pop()

    def split(self, part: Part, pieces: int) -> None:
        """Replace a part with this many of equal length, or else with its single records."""
        length = part.stop - part.start
        pieces = max(1, min(pieces, length))
        cuts = [part.start + length * n // pieces for n in range(pieces + 1)]
        self._stack += reversed([Part(start, stop) for start, stop in pairwise(cuts)])

    def failed(self, part: Part, failure: StageFailure) -> None:
        """Plan what replaces a part. If no record can be at fault, raise the stage's error."""
        start, stop = part.start, part.stop
        if start == stop or part.error:
            raise failure.__cause__ or failure from None
        if stop - start > 1:
            self.split(part, 2)
        elif part.has_failed:
            self._stack.append(Part(start, stop, error=str(failure)))
        else:
            self._stack += [Part(start, stop, has_failed=True), Part(start, start)]
