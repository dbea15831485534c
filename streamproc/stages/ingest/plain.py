"""The plain envelope: watermarks and slices, driven by the `sp-*` headers."""

from collections.abc import Callable

from streamproc.config.settings import INTAKE, Limits
from streamproc.envelopes.headers import (
    CHUNK_HEADERS,
    POSITION_HEADERS,
    ChunkHeader,
    HeaderMap,
    Position,
    read_chunk_header,
    read_position,
    room_for_value,
)
from streamproc.envelopes.venice.magic import looks_like_venice
from streamproc.model.digests import digest_of
from streamproc.model.messages import Admitted
from streamproc.model.records import (
    BUFFERED,
    DEAD_LETTER_HEADER,
    REPLAY,
    BadRecord,
    Incoming,
    Origin,
    Record,
)
from streamproc.model.reports import Parsed
from streamproc.stages.contract import UNFILTERED
from streamproc.stages.ingest.chunks import (
    ChunkBuffer,
    incomplete_record,
    refuse_incomplete,
    whole_record,
)
from streamproc.stages.ingest.outcomes import Reason
from streamproc.stages.ingest.payloads import Payloads
from streamproc.stages.ingest.redrive import RESENT_HEADER
from streamproc.stages.ingest.watermarks import Watermarks, position_key
from streamproc.state.keys import text_key

# The first byte of an attempt's key. With a position, all its attempts share a prefix.
_POSITIONED, _UNPOSITIONED = b"p", b"u"
_UNUSUAL = CHUNK_HEADERS | {DEAD_LETTER_HEADER}


class PlainEnvelope:
    """Takes the messages of one batch."""

    def __init__(
        self,
        marks: Watermarks,
        chunks: ChunkBuffer,
        payloads: Payloads,
        limits: Limits,
        take_resent: Callable[[Incoming], str] | None = None,
    ) -> None:
        self._take_resent = take_resent
        self._marks = marks
        self._chunks = chunks
        self._payloads = payloads
        self._limits = limits

    def take(self, record: Incoming) -> str:
        """Gives the message's outcome."""
        if not record.headers:
            return self._deliver(record, {}, None)
        headers = dict(record.headers)
        position, piece = read_position(headers), None
        if not _UNUSUAL.isdisjoint(headers):
            piece = read_chunk_header(headers)
            if DEAD_LETTER_HEADER in headers:
                refuse_incomplete(headers)
                position = None
        if position and not self._marks.admit(position, record, whole=piece is None):
            self._payloads.why = Reason(watermarks=(self._marks.standing(position),))
            return REPLAY
        if piece:
            if (value := self._assemble(record, position, piece)) is None:
                return BUFFERED
            record = whole_record(record, value)
        if position and (piece or self._marks.is_open(position)):
            self._marks.close(position)
            self._chunks.discard(_POSITIONED + position_key(position))
        if self._take_resent and RESENT_HEADER in headers:
            return self._take_resent(record)
        return self._deliver(record, headers, position)

    def _deliver(self, record: Incoming, headers: HeaderMap, position: Position | None) -> str:
        try:
            outcome = self._use(record, headers, position)
        except BadRecord as error:
            if looks_like_venice(record):
                message = 'no source with envelope = "venice" reads this topic'
                raise BadRecord("Venice message", message) from None
            error.record = Record.of(record)
            raise
        if position is None and self._payloads.source.id != INTAKE:
            self._payloads.output.notes[UNFILTERED] += 1
        return outcome

    def _use(self, record: Incoming, headers: HeaderMap, position: Position | None) -> str:
        payloads, source = self._payloads, self._payloads.source
        payloads.check_size(record.value)
        if source.records_topic:
            kept = [*record.headers]
            if len(kept) != len(headers) or not POSITION_HEADERS.issuperset(headers):
                kept = [item for item in headers.items() if item[0] in POSITION_HEADERS]
            if position is None:
                room_for_value(record.key, kept)  # nothing has bounded these headers yet
            return payloads.forward(record, record.key, record.value, kept)

        if record.value is None:
            return payloads.outcome(Parsed((), no_lineage="tombstone"))
        parsed = payloads.parse(record.value)
        for report in parsed.reports:
            claimant = text_key("job", report.job_namespace, report.job_name)
            payloads.output.messages.append(
                Admitted(claimant, report, Origin.of(record), source.id)
            )
        return payloads.outcome(parsed)

    def _assemble(
        self, record: Incoming, position: Position | None, piece: ChunkHeader
    ) -> bytes | None:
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
        # A wrapped record is measured once it is unwrapped, so that its dead letter stays whole.
        if waiting.size > self._limits.event_bytes and not self._is_wrapped(record):
            error = self._too_large(f"{waiting.have} of {piece.count} slices are already")
            error.record = incomplete_record(record, self._chunks.refuse(attempt, waiting))
            raise error
        return None

    def _is_wrapped(self, record: Incoming) -> bool:
        return self._take_resent is not None and RESENT_HEADER in dict(record.headers)

    def _too_large(self, what: str) -> BadRecord:
        limit = self._limits.event_bytes
        return BadRecord("too large", f"{what} over limits.event_bytes ({limit:,})")
