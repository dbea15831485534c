"""What became of a record, in words."""

from collections.abc import Iterator

from msgspec.structs import replace

from streamproc.model.records import BUFFERED, CONTROL, DEAD_LETTER, PROCESSED, REPLAY, Origin
from streamproc.model.times import format_time
from streamproc.queries.ingest.explain_record import RecordExplanation, RecordReading
from streamproc.stages.contract import SKIPPED_BATCH
from streamproc.stages.ingest.outcomes import Watermark

_STATUS_MEANINGS = {
    "no lane": "nothing here has read that topic and partition; check both",
    "not read yet": "no lane has come to this offset",
    "no record": "its lane read past this offset and was given no record there. It is a "
    "transaction's marker, or was aborted, compacted away, deleted or skipped by a rewind",
    "older than the log": "its lane is past this offset, and the log of outcomes does not reach "
    "back to it (limits.outcome_log, limits.history)",
    "unavailable": "its lane could not be asked",
}
_OUTCOME_MEANINGS = {
    PROCESSED: "its lineage went on toward the graph, or it was forwarded",
    CONTROL: "a message of Venice's own protocol",
    REPLAY: "a later value of its key has been forwarded",
}
"""For the outcomes that may be logged without a reason."""


def explanation_lines(explanation: RecordExplanation) -> Iterator[str]:
    """The lines quote the record's names, so the caller must make them printable."""
    origin = explanation.origin
    if explanation.status != "read":
        yield f"{origin}: {explanation.status}: {_STATUS_MEANINGS[explanation.status]}"
    for reading in explanation.readings:
        verb = "sent again and read" if reading.redriven else "read"
        yield f"{origin}: {reading.outcome} ({verb} at {format_time(reading.read_ms)})"
        yield from (f"  {line}" for line in _reason_lines(origin, reading))
    for lane, reason in explanation.unavailable.items():
        yield f"Not asked: {lane}: {reason}"


def _reason_lines(origin: Origin, reading: RecordReading) -> Iterator[str]:
    logged = reading.reason
    if reading.outcome == BUFFERED:
        yield _chunk_line(origin, reading)
    elif logged.watermarks:
        yield from map(_watermark_line, logged.watermarks)
    elif logged.reason == SKIPPED_BATCH:
        yield f'{SKIPPED_BATCH}: its push was read before, or passed by on_swap = "continue"'
    elif reading.outcome == CONTROL and logged.reason:
        yield f"{_OUTCOME_MEANINGS[CONTROL]}: {logged.reason}"
    elif logged.reason or logged.message:
        yield ": ".join(part for part in (logged.reason, logged.message) if part)
    else:
        yield _OUTCOME_MEANINGS[reading.outcome]


def _chunk_line(origin: Origin, reading: RecordReading) -> str:
    if reading.chunk_end is None:
        return "a piece that waits for the rest of its record"
    if reading.ended_by is None:
        return "a piece of a record that never became whole, and was given up as a dead letter"
    other = replace(origin, offset=reading.ended_by)
    outcome = reading.ended_as or "older than the log"
    if reading.chunk_end == "superseded":
        return f"a piece that was discarded, since its record came whole at {other} ({outcome})"
    if reading.ended_as in (REPLAY, DEAD_LETTER):
        return f"a piece that went with {other} ({outcome})"
    return f"a piece that was assembled into {other} ({outcome})"


def _watermark_line(watermark: Watermark) -> str:
    upstream = watermark.upstream
    offset, index = watermark.high
    of_topic = f' of "{upstream.topic}"' if upstream.topic else ""
    position = f"offset {offset}, index {index}" if index else f"offset {offset}"
    return (
        f"the watermark of upstream partition {upstream.partition}{of_topic} (cluster "
        f"{upstream.cluster}, epoch {upstream.epoch}) was at {position}, set by {watermark.set_by}"
    )
