"""The ingest stage: drop replays, assemble chunks, then parse or forward each record."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from streamproc.config.settings import Config, Source
from streamproc.model.messages import JobsMessage
from streamproc.model.records import DEAD_LETTER, BadRecord, DeadLetter, Incoming, Record
from streamproc.stages.chunks import ChunkBuffer
from streamproc.stages.payloads import Payloads
from streamproc.stages.plain import PlainEnvelope
from streamproc.stages.rebuilding import due_barriers
from streamproc.stages.signals import Signal
from streamproc.stages.stage import Output
from streamproc.stages.venice.store_info import StoreInfo
from streamproc.stages.watermarks import Watermarks
from streamproc.state.tables import State, Table

if TYPE_CHECKING:
    from streamproc.stages.venice.envelope import VeniceEnvelope

OUTCOME_COUNTS = Table("outcome-count", int)
NOTE_COUNTS = Table("note-count", int)


class Ingest:
    def __init__(self, config: Config, source: Source, store_info: StoreInfo | None = None) -> None:
        """The lanes of one source may share what they learn of its Venice store."""
        self.source = source
        self._config = config
        self._store_info = store_info or StoreInfo(source)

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
            take = PlainEnvelope(Watermarks(state, output.alarms), chunks, payloads, limits).take

        for record in batch:
            try:
                outcome = take(record)
            except BadRecord as error:
                rejected = error.record or Record.of(record)
                output.dead_letters.append(DeadLetter(rejected, error.cause, str(error)))
                outcome = DEAD_LETTER
            output.outcomes[outcome] += 1

        # Their pieces were counted when they were buffered, so these are no new outcome.
        given_up, output.more = chunks.give_up()
        output.notes.update(letter.cause for letter in given_up)
        output.dead_letters = [
            replace(letter, source=self.source.id) for letter in output.dead_letters + given_up
        ]
        if venice:
            output.more |= venice.finish()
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

    def _venice(
        self, state: State, chunks: ChunkBuffer, payloads: Payloads, now_ms: int
    ) -> "VeniceEnvelope":
        from streamproc.stages.venice.envelope import VeniceEnvelope

        return VeniceEnvelope(self._config, self._store_info, state, chunks, payloads, now_ms)


def _count(state: State, output: Output[JobsMessage]) -> None:
    for table, counts in ((OUTCOME_COUNTS, output.outcomes), (NOTE_COUNTS, output.notes)):
        for name, count in counts.items():
            state[table].put(name.encode(), (state[table].get(name.encode()) or 0) + count)
