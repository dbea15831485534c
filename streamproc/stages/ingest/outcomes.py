"""Why a record had its outcome."""

from typing import Literal

from msgspec import Struct

from streamproc.envelopes.headers import Upstream
from streamproc.model.records import Origin


class Watermark(Struct, frozen=True, array_like=True, gc=False):
    """A mark as it stood when it dropped a record."""

    upstream: Upstream
    high: tuple[int, int]
    set_by: Origin


class Reason(Struct, frozen=True, array_like=True, gc=False):
    reason: str = ""
    """A short fixed phrase: a dead letter's cause, or why an event has no lineage."""
    message: str = ""
    watermarks: tuple[Watermark, ...] = ()
    attempt: bytes = b""
    """Of a piece: what it waits under in the chunk buffer."""


UNSAID = Reason()

ChunkEnd = Literal["joined", "superseded", "given up"]
"""How pieces left the chunk buffer."""
