"""The plain envelope: watermarks and slices, driven by the `sp-*` headers."""

from msgspec import Struct

from streamproc.config.settings import Limits
from streamproc.envelopes.headers import Position, Slice, read_position, read_slice
from streamproc.model.digests import digest_of
from streamproc.model.records import BUFFERED, DEAD_LETTER_HEADER, REPLAY, BadRecord, Incoming
from streamproc.stages.chunks import ChunkBuffer, incomplete_record, refuse_incomplete, whole_record
from streamproc.stages.watermarks import Watermarks, position_key

# The first byte of an attempt's key. With a position, all its attempts share a prefix.
_POSITIONED, _UNPOSITIONED = b"p", b"u"


class Whole(Struct, gc=False):
    """An assembled record that is no replay."""

    record: Incoming
    position: Position | None


class PlainEnvelope:
    def __init__(self, marks: Watermarks, chunks: ChunkBuffer, limits: Limits) -> None:
        self._marks = marks
        self._chunks = chunks
        self._limits = limits

    def open(self, record: Incoming) -> Whole | str:
        """The whole record that this message completes, or else the message's outcome."""
        if not record.headers:
            return Whole(record, None)
        headers = dict(record.headers)
        position, piece = read_position(headers), read_slice(headers)
        if DEAD_LETTER_HEADER in headers:
            refuse_incomplete(headers)
            position = None
        if position and not self._marks.admit(position, record, whole=piece is None):
            return REPLAY
        if piece:
            if (value := self._assemble(record, position, piece)) is None:
                return BUFFERED
            record = whole_record(record, value)
        if position and (piece or self._marks.is_open(position)):
            self._marks.close(position)
            self._chunks.discard(_POSITIONED + position_key(position))
        return Whole(record, position)

    def _assemble(self, record: Incoming, position: Position | None, piece: Slice) -> bytes | None:
        if position:
            attempt = _POSITIONED + position_key(position) + digest_of((piece.id, piece.count))
        else:
            attempt = _UNPOSITIONED + digest_of((record.key, piece.id, piece.count))
        if (waiting := self._chunks.get(attempt)) and waiting.refused:
            error = self._too_large(f"slice {piece.index} of a value that is")
            error.record = incomplete_record(record, record.value)
            raise error
        waiting = self._chunks.add(attempt, piece.index, piece.count, record)
        if waiting.have == piece.count:
            return b"".join(self._chunks.take(attempt).values())
        if waiting.size > self._limits.event_bytes:
            error = self._too_large(f"{waiting.have} of {piece.count} slices are already")
            error.record = incomplete_record(record, self._chunks.refuse(attempt, waiting))
            raise error
        return None

    def _too_large(self, what: str) -> BadRecord:
        limit = self._limits.event_bytes
        return BadRecord("too large", f"{what} over limits.event_bytes ({limit:,})")
