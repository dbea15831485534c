"""The ingest stage: drop replays, assemble chunks, then parse or forward each record."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from streamproc.config.settings import Config, Source
from streamproc.model.messages import JobsMessage
from streamproc.model.records import (
    BUFFERED,
    DEAD_LETTER,
    PROCESSED,
    REPLAY,
    BadRecord,
    DeadLetter,
    Incoming,
    Origin,
    Record,
)
from streamproc.stages.contract import Output
from streamproc.stages.ingest.barriers import due_barriers
from streamproc.stages.ingest.chunks import ChunkBuffer
from streamproc.stages.ingest.last_seen import note_heard
from streamproc.stages.ingest.outcome_log import Fate, OutcomeLog, readings, rejection
from streamproc.stages.ingest.outcomes import UNSAID, ChunkEnd, Reason
from streamproc.stages.ingest.payloads import Payloads
from streamproc.stages.ingest.plain import PlainEnvelope
from streamproc.stages.ingest.redrive import (
    RESENT_HEADER,
    Redrive,
    forget_forwarded,
    note_forwarded,
    was_forwarded,
)
from streamproc.stages.ingest.skips import skipping
from streamproc.stages.ingest.venice.signals import Signal
from streamproc.stages.ingest.venice.store_info import StoreInfo
from streamproc.stages.ingest.watermarks import Watermarks
from streamproc.state.memory import memory_state
from streamproc.state.tables import State, Table

if TYPE_CHECKING:
    from streamproc.stages.ingest.venice.envelope import VeniceEnvelope


from streamproc.model.records import EscapedName

OUTCOME_COUNTS = Table("outcome-count", int, on_rebuild="keep")

NOTE_COUNTS = Table("note-count", int, on_rebuild="keep")


class IngestStage:
    def __init__(self, config: Config, source: Source, store_info: StoreInfo | None = None) -> None:
        """The lanes of one source may share what they learn of its Venice store."""
        self.source = source
        self._config = config
        self._store_info = store_info or StoreInfo(source)
        self._stand_ins: dict[str, IngestStage] = {}

    def process(self, batch: Sequence[Incoming], state: State, now_ms: int) -> Output[JobsMessage]:
        """For a Venice source with a router, this may raise `MissingAnswer`."""
        payloads = Payloads(self._config, self.source, now_ms)
        output, limits = payloads.output, self._config.limits
        chunks = ChunkBuffer(state, limits, now_ms)
        if self.source.envelope == "venice":
            venice = self._venice(state, chunks, payloads, now_ms)
            take = venice.take
        else:
            venice = None
            marks, is_intake = Watermarks(state, output.alarms), self.source == self._config.intake
            take_resent = partial(self._take_resent, state, payloads, now_ms) if is_intake else None
            take = PlainEnvelope(marks, chunks, payloads, limits, take_resent).take
        take = skipping(take, state, payloads)

        fates: dict[int, Fate] = {}
        ends: list[tuple[bytes, ChunkEnd, int]] = []
        for index, record in enumerate(batch):
            try:
                outcome = take(record)
            except BadRecord as error:
                rejected = error.record or Record.of(record)
                output.dead_letters.append(DeadLetter(rejected, error.cause, str(error)))
                outcome, payloads.why = DEAD_LETTER, rejection(error.cause, str(error))
            if outcome != PROCESSED:
                why = Reason(attempt=chunks.last_added) if outcome == BUFFERED else payloads.why
                fates[index], payloads.why = (outcome, why or UNSAID), None
            if chunks.ended:
                ends += [(*end, record.offset) for end in chunks.ended]
                chunks.ended.clear()
        output.outcomes += Counter({PROCESSED: len(batch) - len(fates)})
        output.outcomes.update(outcome for outcome, _ in fates.values())

        # Their pieces were counted when they were buffered, so these are no new outcome.
        given_up, output.more = chunks.give_up()
        output.notes.update(letter.cause for letter in given_up)
        output.dead_letters = [
            replace(letter, source=letter.source or self.source.id)
            for letter in output.dead_letters + given_up
        ]
        log = self.outcome_log(state, now_ms)
        log.add(batch, fates)
        for attempt, how, offset in (*ends, *((*end, None) for end in chunks.ended)):
            log.add_end(attempt, how, offset)
        output.more |= log.trim()
        forget_forwarded(state, now_ms - limits.dead_letter_age.ms)
        if venice:
            output.more |= venice.finish()
        if batch:
            note_heard(state, output.messages, now_ms)
        output.messages += due_barriers(state)
        _count(state, output)
        return output

    def signal(self, signal: Signal, state: State, now_ms: int) -> Output[JobsMessage]:
        """For a Venice source. Commit the result like that of a batch."""
        payloads = Payloads(self._config, self.source, now_ms)
        chunks = ChunkBuffer(state, self._config.limits, now_ms)
        venice = self._venice(state, chunks, payloads, now_ms)
        venice.hear(signal)
        payloads.output.more = venice.finish()
        _count(state, payloads.output)
        return payloads.output

    def outcome_log(self, state: State, now_ms: int) -> OutcomeLog:
        return OutcomeLog(state, self._config.limits, now_ms)

    def _take_resent(self, state: State, payloads: Payloads, now_ms: int, wrapped: Incoming) -> str:
        """Read it as its own source would, on a state that is thrown away."""
        resent, output = Redrive.unwrap(wrapped.value), payloads.output
        source, record = resent.source_in(self._config), resent.unfiltered
        if RESENT_HEADER in dict(record.headers) or (resent.before and source.envelope != "venice"):
            raise BadRecord("invalid header", f"{RESENT_HEADER} holds more than one record")
        if was_forwarded(state, resent):
            outcome, why = REPLAY, Reason("it was sent again before, and forwarded then")
        else:
            if (stage := self._stand_ins.get(source.id)) is None:
                stage = self._stand_ins[source.id] = IngestStage(self._config, source)
            scratch = memory_state()
            stage.process(resent.before, scratch, now_ms)
            made = stage.process([record], scratch, now_ms)
            (outcome,), rows = made.outcomes, readings(scratch, Origin.of(record))
            why = rows[-1].fate_of(record.offset)[1] if rows else UNSAID
            output.dead_letters += made.dead_letters
            output.forwarded += made.forwarded
            if made.forwarded:
                note_forwarded(state, resent, now_ms)
            if not source.records_topic:  # its route is announced by its own lanes
                output.messages += made.messages
        self.outcome_log(state, now_ms).add([record], {0: (outcome, why)}, resent=True)
        payloads.why = None if outcome == PROCESSED else why
        return outcome

    def _venice(
        self, state: State, chunks: ChunkBuffer, payloads: Payloads, now_ms: int
    ) -> "VeniceEnvelope":
        from streamproc.stages.ingest.venice.envelope import VeniceEnvelope

        return VeniceEnvelope(self._config, self._store_info, state, chunks, payloads, now_ms)


def _count(state: State, output: Output[JobsMessage]) -> None:
    for table, counts in ((OUTCOME_COUNTS, output.outcomes), (NOTE_COUNTS, output.notes)):
        for name, count in counts.items():
            state[table].put(name.encode(), (state[table].get(name.encode()) or 0) + count)


_MESSAGE = "a header's name is not UTF-8; here its bad bytes are escaped, as in \\xff"


def process_readable(
    stage: IngestStage, batch: Sequence[Incoming], state: State, now_ms: int
) -> Output[JobsMessage]:
    """`stage.process`, except that a record with a broken header name is a dead letter."""
    suspects = batch if EscapedName.seen else ()
    broken = {r.offset: r for r in suspects for name, _ in r.headers if type(name) is EscapedName}
    if not broken:
        return stage.process(batch, state, now_ms)
    output = stage.process([r for r in batch if r.offset not in broken], state, now_ms)
    for r in broken.values():
        headers = tuple((str(name), value) for name, value in r.headers)
        record = Record(r.topic, r.partition, r.offset, r.timestamp, r.key, r.value, headers)
        output.dead_letters.append(DeadLetter(record, "invalid header", _MESSAGE, stage.source.id))
    fates = dict.fromkeys(range(len(broken)), (DEAD_LETTER, rejection("invalid header", _MESSAGE)))
    stage.outcome_log(state, now_ms).add(list(broken.values()), fates)
    output.outcomes[DEAD_LETTER] += len(broken)
    counts, key = state[OUTCOME_COUNTS], DEAD_LETTER.encode()
    counts.put(key, (counts.get(key) or 0) + len(broken))
    return output
