"""The plain envelope, whose positions and chunks are stated in `sp-*` headers."""

from collections.abc import Callable

from streamproc.config.settings import INTAKE, Limits
from streamproc.envelopes.headers import (
    CHUNK_HEADERS,
    POSITION_HEADERS,
    ChunkHeader,
    HeaderMap,
    Position,
    Upstream,
    read_chunk_header,
    read_position,
    room_for_value,
)
from streamproc.envelopes.venice.magic import looks_like_venice
from streamproc.model.digests import digest_of
from streamproc.model.messages import Admitted
from streamproc.model.records import (
    DEAD_LETTER_HEADER,
    PARSED_HEADER,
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
from streamproc.stages.ingest.outcomes import PROCESSED_OUTCOME, Outcome, buffered
from streamproc.stages.ingest.payloads import ParsedRecord, Payloads
from streamproc.stages.ingest.redrive import REDRIVE_HEADER
from streamproc.stages.ingest.restarts import READ_BEFORE, Recovery
from streamproc.stages.ingest.watermarks import Watermarks, position_key, upstream_key
from streamproc.stages.parsed_events import events_in
from streamproc.state.keys import key_number, number_key, text_key

# The first byte of an attempt's key. All attempts at one position share a prefix, so that the one
# that completes can discard the others.
_POSITIONED = b"p"
_UNPOSITIONED = b"u"

# One test for these keeps the usual record fast.
_RARE_HEADERS = CHUNK_HEADERS | {DEAD_LETTER_HEADER}


class PlainEnvelope:
    """The `Envelope` of every source but Venice's.

    A message is first checked against its watermark, then joined with its other chunks, and then
    parsed or forwarded. One without a position is always kept.
    """

    def __init__(
        self,
        watermarks: Watermarks,
        chunks: ChunkBuffer,
        payloads: Payloads,
        limits: Limits,
        redrive: Callable[[Incoming], Outcome] | None = None,
    ) -> None:
        self._redrive = redrive
        self._watermarks = watermarks
        self._chunks = chunks
        self._payloads = payloads
        self._limits = limits

    def take(self, record: Incoming) -> Outcome:
        if not record.headers:
            return self._deliver(record, {}, None)
        headers = dict(record.headers)
        position = read_position(headers)
        chunk = None
        if not _RARE_HEADERS.isdisjoint(headers):
            chunk = read_chunk_header(headers)
            if DEAD_LETTER_HEADER in headers:
                refuse_incomplete(headers)
                position = None  # its watermark has passed it, and would drop it
        if position and not self._watermarks.admit(position, record, chunk):
            return self._watermarks.replay_outcome(position)
        if chunk:
            attempt = attempt_key(record, position, chunk)
            value = self._assemble(attempt, record, chunk)
            if value is None:
                return buffered(attempt)
            record = whole_record(record, value)
        # The record is whole. An unchunked retry can also complete a position that chunks opened.
        if position and (chunk or self._watermarks.is_open(position)):
            self._watermarks.close(position, record)
            self._chunks.supersede(_POSITIONED + position_key(position), by=record)
        if self._redrive and REDRIVE_HEADER in headers:
            return self._redrive(record)
        if PARSED_HEADER in headers and DEAD_LETTER_HEADER in headers:
            self._payloads.output.messages += events_in(record.value)
            return PROCESSED_OUTCOME
        return self._deliver(record, headers, position)

    def take_again(self, record: Incoming, recovery: Recovery) -> Outcome:
        headers = dict(record.headers)
        position = read_position(headers)
        if position is None or DEAD_LETTER_HEADER in headers:
            return READ_BEFORE
        if recovery.wants(position.upstream, record):
            return self.take(record)
        if recovery.has_begun(position.upstream, record):
            self._watermarks.pass_over(position, record)
            if self._watermarks.is_open(position):  # a late chunk of a wanted record
                return self.take(record)
        return READ_BEFORE

    def finish(self) -> bool:
        self._watermarks.finish()
        return False

    def _deliver(self, record: Incoming, headers: HeaderMap, position: Position | None) -> Outcome:
        try:
            outcome = self._parse_or_forward(record, headers, position)
        except BadRecord as error:
            if looks_like_venice(record):
                message = 'no source with envelope = "venice" reads this topic'
                raise BadRecord("Venice message", message) from None
            error.record = Record.of(record)
            raise
        if position is None and self._payloads.source.id != INTAKE:
            self._payloads.output.notes[UNFILTERED] += 1
        return outcome

    def _parse_or_forward(
        self, record: Incoming, headers: HeaderMap, position: Position | None
    ) -> Outcome:
        payloads, source = self._payloads, self._payloads.source
        payloads.check_size(record.value)
        if source.records_topic:
            # Only the position headers are forwarded, once each. Others may hold secrets.
            kept = list(record.headers)
            if len(kept) != len(headers) or not POSITION_HEADERS.issuperset(headers):
                kept = [item for item in headers.items() if item[0] in POSITION_HEADERS]
            if position is None:
                room_for_value(record.key, kept)  # nothing has bounded these headers yet
            return payloads.forward(record, record.key, record.value, kept)

        if record.value is None:
            return payloads.outcome(Parsed((), no_lineage="tombstone"))
        parsed = payloads.parse(
            record.value, record.parsed if type(record) is ParsedRecord else None
        )
        for report in parsed.reports:
            claimant = text_key("job", report.job_namespace, report.job_name)
            if report.part and not payloads.replaces_whole(report):
                claimant += text_key(report.part)
            payloads.output.messages.append(
                Admitted(claimant, report, Origin.of(record), source.id, record.timestamp)
            )
        return payloads.outcome(parsed)

    def _assemble(self, attempt: bytes, record: Incoming, chunk: ChunkHeader) -> bytes | None:
        """Buffer a chunk, and return the whole value if no other is missing."""
        unfinished = self._chunks.get(attempt)
        if unfinished and unfinished.refused:
            error = self._too_large(f"slice {chunk.index} of a value that is")
            error.record = incomplete_record(record, record.value)
            raise error
        unfinished = self._chunks.add(attempt, chunk.index, chunk.count, record)
        if unfinished.have == chunk.count:
            return b"".join(self._chunks.take(attempt, by=record).values())
        # A redriven record is measured once it is unwrapped, so that its dead letter stays whole.
        if unfinished.size > self._limits.event_bytes and not self._is_redrive(record):
            error = self._too_large(f"{unfinished.have} of {chunk.count} slices are already")
            received = self._chunks.refuse(attempt, unfinished, by=record)
            error.record = incomplete_record(record, received)
            raise error
        return None

    def _is_redrive(self, record: Incoming) -> bool:
        return self._redrive is not None and REDRIVE_HEADER in dict(record.headers)

    def _too_large(self, what: str) -> BadRecord:
        limit = self._limits.event_bytes
        return BadRecord("too large", f"{what} over limits.event_bytes ({limit:,})")


def next_buffered_offset(chunks: ChunkBuffer, upstream: Upstream, start: int) -> int | None:
    """Find the lowest upstream offset, from `start` on, of which a chunk is in the buffer."""
    prefix = _POSITIONED + upstream_key(upstream)
    attempt = chunks.first_attempt(prefix, prefix + number_key(start))
    return key_number(attempt[len(prefix) :]) if attempt else None


def attempt_key(record: Incoming, position: Position | None, chunk: ChunkHeader) -> bytes:
    """Identify one sending of a record. A retry may be cut differently, so it is kept apart."""
    if position:
        return _POSITIONED + position_key(position) + digest_of((chunk.id, chunk.count))
    return _UNPOSITIONED + digest_of((record.key, chunk.id, chunk.count))
