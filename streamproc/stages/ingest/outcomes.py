"""What became of a record, and why. The outcome log stores these structs as arrays."""

from typing import Literal

from msgspec import Struct

from streamproc.envelopes.headers import Upstream
from streamproc.model.records import BUFFERED, CONTROL, DEAD_LETTER, PROCESSED, REPLAY, Origin

_MAX_MESSAGE_CHARACTERS = 300


class Watermark(Struct, frozen=True, array_like=True, gc=False):
    """A snapshot of a watermark, taken when it dropped a record."""

    upstream: Upstream
    high: tuple[int, int]
    """The highest upstream offset, and the highest index at that offset."""
    set_by: Origin


class Reason(Struct, frozen=True, array_like=True, gc=False):
    """Why a record had its outcome, as `explain` reports it."""

    reason: str = ""
    """A short fixed phrase, such as a dead letter's cause, or why an event has no lineage."""
    message: str = ""
    watermarks: tuple[Watermark, ...] = ()
    """For a replay, the watermarks that dropped it."""
    attempt: bytes = b""
    """For a buffered chunk, its key in the chunk buffer."""


NO_REASON = Reason()


class Outcome(Struct, frozen=True, array_like=True, gc=False):
    """What became of one record."""

    name: str
    """One of `model.records.OUTCOMES`."""
    reason: Reason = NO_REASON


PROCESSED_OUTCOME = Outcome(PROCESSED)
"""The usual outcome. Always return this very object: it is recognized by identity."""
CONTROL_OUTCOME = Outcome(CONTROL)
REPLAY_OUTCOME = Outcome(REPLAY)

ChunkEnd = Literal["joined", "superseded", "given up"]
"""How a record's chunks left the chunk buffer."""


def buffered(attempt: bytes) -> Outcome:
    return Outcome(BUFFERED, Reason(attempt=attempt))


def rejected(cause: str, message: str) -> Outcome:
    """The outcome of a dead letter, with the message cut short to keep the log small."""
    return Outcome(DEAD_LETTER, Reason(cause, message[:_MAX_MESSAGE_CHARACTERS]))
