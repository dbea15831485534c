"""What the ingest stage needs of a wire format."""

from typing import Protocol

from streamproc.model.records import Incoming
from streamproc.stages.ingest.outcomes import Outcome


class Envelope(Protocol):
    """Unwraps the messages of one batch, by the rules of one wire format.

    It drops replays, joins chunks, and hands each whole value to `Payloads`. A new one is made for
    each batch, so it may cache the lane's rows.
    """

    def take(self, record: Incoming) -> Outcome:
        """Handle the next message. Raises `BadRecord` to make it a dead letter."""
        ...

    def finish(self) -> bool:
        """Do the timed work that is due at the end of a batch. True if some is left over."""
        ...
