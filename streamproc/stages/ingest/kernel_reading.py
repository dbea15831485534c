"""Reading whole record batches with the kernel, and their unusual records with the Python path.

Before the Python path takes a record, all that the kernel has changed goes back to the state, and
the kernel forgets its copies. So the Python path never meets state that is out of date, and needs
to know nothing of the kernel.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Protocol

from streamproc.envelopes.headers import Upstream
from streamproc.model.messages import JobsMessage
from streamproc.model.record_batches import EncodedRecords, RecordBatches, decode_record
from streamproc.model.records import Record
from streamproc.native import kernel
from streamproc.stages.contract import UNFILTERED, BatchTooLarge, Output
from streamproc.stages.ingest.chunks import OnChunkEnd
from streamproc.stages.ingest.kernel_watermarks import Copies
from streamproc.stages.ingest.outcome_log import ReplayRun, Stretch
from streamproc.stages.ingest.outcomes import (
    PROCESSED_OUTCOME,
    Outcome,
    buffered,
)

# An unusual record costs more than on the Python path alone. So past this many, and then a quarter
# of those read, the rest of the batch is left to that path.
MIN_UNUSUAL = 64

Take = Callable[[Record], Outcome]


class KernelEnvelope(Protocol):
    """An envelope's side of the kernel, for one batch."""

    copies: Copies

    @property
    def filter(self) -> kernel.Filter: ...

    def resume(self) -> None:
        """Tell the filter what the state now says."""
        ...

    def suspend(self) -> None:
        """Store what the filter has changed, and make it forget its copies of watermarks."""
        ...

    def attempts(self, chunks: Sequence[kernel.Chunk]) -> list[bytes]:
        """The key that each chunk of one record would have had in the chunk buffer."""
        ...

    def buffer(self, chunk: kernel.Chunk, record: Record, take: Take) -> Outcome:
        """Have the Python path take a chunk that the filter has held."""
        ...


class KernelReading:
    """Reads one batch. It gives the outputs, state and outcomes that `take` alone would."""

    def __init__(
        self,
        batch: RecordBatches,
        envelope: KernelEnvelope,
        take: Take,
        output: Output[JobsMessage],
        on_chunk_end: OnChunkEnd | None,
    ) -> None:
        self._batch = batch
        self._envelope = envelope
        self._filter = envelope.filter
        self._take = take
        self._output = output
        self._on_chunk_end = on_chunk_end
        self._outcomes: dict[int, Outcome] = {}
        self._replays: dict[Upstream, list[ReplayRun]] = {}

    def read(self, records_topic: str) -> Stretch:
        filter_, output, partition = self._filter, self._output, self._batch.partition
        try:
            self._run()
        except BatchTooLarge:
            raise BatchTooLarge(len(self._batch) / max(len(filter_.offsets) - 1, 1)) from None
        if filter_.oversized:
            output.forwarded += (
                decode_record(records_topic, partition, *each) for each in filter_.oversized
            )
            output.forwarded.sort(key=attrgetter("offset"))
        if filter_.bodies:
            output.encoded = EncodedRecords(
                records_topic,
                partition,
                filter_.body_offsets,
                filter_.body_timestamps,
                filter_.bodies,
            )
        if filter_.unfiltered:
            output.notes[UNFILTERED] += filter_.unfiltered
        return Stretch(self._batch.topic, partition, filter_.offsets, self._outcomes, self._replays)

    def _run(self) -> None:
        filter_, unusual = self._filter, 0
        self._envelope.resume()
        for batch in self._batch.batches:
            records = batch.records()
            while filter_.run(records):
                if filter_.is_on:
                    self._suspend()
                    filter_.is_on = False
                number = len(filter_.offsets) - 1
                self._log(number, self._take(self._batch.decode(records)))
                unusual += 1
                if unusual < MIN_UNUSUAL + number // 4:
                    self._envelope.resume()
                else:
                    unusual = len(self._batch)
        if filter_.is_on:
            self._suspend()

    def _suspend(self) -> None:
        topic, partition = self._batch.topic, self._batch.partition
        for upstream, each in self._envelope.copies.items():
            if each.copy.replays:
                self._replays.setdefault(upstream, []).extend(each.copy.replays)
        self._log_joined()
        self._envelope.suspend()
        for chunk in sorted(self._filter.release_chunks(), key=attrgetter("number")):
            record = decode_record(topic, partition, chunk.offset, chunk.timestamp, chunk.body)
            self._log(chunk.number, self._envelope.buffer(chunk, record, self._take))

    def _log_joined(self) -> None:
        for chunks, offset in self._filter.joined:
            attempts = self._envelope.attempts(chunks)
            for chunk, attempt in zip(chunks, attempts, strict=True):
                self._outcomes[chunk.number] = buffered(attempt)
            if self._on_chunk_end:
                for attempt in dict.fromkeys(attempts):
                    self._on_chunk_end(attempt, "joined", offset)
        self._filter.joined.clear()

    def _log(self, number: int, outcome: Outcome) -> None:
        if outcome is not PROCESSED_OUTCOME:
            self._outcomes[number] = outcome
