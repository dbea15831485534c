"""Rejecting a record without reading it, because a stage cannot survive it."""

from streamproc.config.settings import Limits, Source
from streamproc.model.messages import JobsMessage
from streamproc.model.records import STAGE_FAILED, DeadLetter, Incoming, Record
from streamproc.stages.contract import Output
from streamproc.stages.ingest.batch_log import BatchLog
from streamproc.stages.ingest.outcome_log import stretches_of
from streamproc.stages.ingest.outcomes import rejected
from streamproc.state.tables import State


def reject_unread(
    record: Incoming, error: str, source: Source, limits: Limits, state: State, now_ms: int
) -> Output[JobsMessage]:
    """Make the record a dead letter, and count and log it as one."""
    dead_letter = DeadLetter(Record.of(record), STAGE_FAILED, error, source.id)
    output: Output[JobsMessage] = Output(dead_letters=[dead_letter])
    stretches = stretches_of([record], {0: rejected(STAGE_FAILED, error)})
    BatchLog(state, limits, output, now_ms).write(stretches)
    return output
