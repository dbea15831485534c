"""Reading a batch of one source through that source's envelope."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from streamproc.config.settings import Config, Limits
from streamproc.model.messages import JobsMessage
from streamproc.model.record_batches import RecordBatches
from streamproc.model.records import BadRecord, DeadLetter, EscapedName, Incoming, Record
from streamproc.stages.contract import BatchTooLarge, Output
from streamproc.stages.ingest.chunks import ChunkBuffer, OnChunkEnd
from streamproc.stages.ingest.envelope import Envelope
from streamproc.stages.ingest.kernel_reading import KernelEnvelope, KernelReading
from streamproc.stages.ingest.outcome_log import Stretch, stretches_of
from streamproc.stages.ingest.outcomes import PROCESSED_OUTCOME, Outcome, rejected
from streamproc.stages.ingest.payloads import Payloads
from streamproc.stages.ingest.plain import PlainEnvelope
from streamproc.stages.ingest.plain_kernel import PlainKernelEnvelope
from streamproc.stages.ingest.restarts import RECOVERY, RecoveringEnvelope, RereadingEnvelope
from streamproc.stages.ingest.skips import SkippingEnvelope, stored_skips
from streamproc.stages.ingest.venice.store_info import StoreInfo
from streamproc.stages.ingest.watermarks import Watermarks
from streamproc.state.tables import State

if TYPE_CHECKING:
    from streamproc.stages.ingest.venice.envelope import VeniceEnvelope


class BatchReader:
    """Gives each message of a batch to the envelope, and makes dead letters of the bad ones.

    It reads the source of `store_info`, and appends what that produces to `output`. Only the
    intake has a `redrive`, which handles the records that an operator sends again.
    """

    def __init__(
        self,
        config: Config,
        store_info: StoreInfo,
        state: State,
        output: Output[JobsMessage],
        now_ms: int,
        *,
        on_chunk_end: OnChunkEnd | None = None,
        redrive: Callable[[Incoming], Outcome] | None = None,
    ) -> None:
        self._source = store_info.source
        self._output = output
        self._chunks = ChunkBuffer(state, config.limits, now_ms, on_chunk_end)
        payloads = Payloads(config, self._source, output, now_ms)
        self._on_chunk_end = on_chunk_end
        self._kernel_envelope: Callable[[RecordBatches], KernelEnvelope] | None
        unwrapping: RereadingEnvelope
        if self._source.envelope == "venice":
            venice = open_venice(config, store_info, state, self._chunks, payloads, now_ms)
            unwrapping = venice
            self._kernel_envelope = partial(_venice_kernel, venice, output, config.limits)
        else:
            watermarks = Watermarks(state, output.alarms)
            unwrapping = PlainEnvelope(watermarks, self._chunks, payloads, config.limits, redrive)
            self._kernel_envelope = partial(
                PlainKernelEnvelope, watermarks, self._chunks, config.limits
            )
        envelope: Envelope = unwrapping
        if recovery := state[RECOVERY].get(b""):
            envelope = RecoveringEnvelope(unwrapping, recovery, state)
        if skips := stored_skips(state):
            forwards = self._source.payload == "records"
            envelope = SkippingEnvelope(envelope, skips, output, forwards=forwards)
        self._envelope = envelope
        if envelope is not unwrapping:
            self._kernel_envelope = None

    def read(self, batch: Sequence[Incoming]) -> dict[int, Outcome]:
        """Return the outcomes by index in the batch, leaving out `PROCESSED_OUTCOME`."""
        records = list(batch)  # first, since decoding them may show an escaped name
        # Looking at every header's name would slow every record, for a fault that is very rare.
        take = self._check_header_names_and_take if EscapedName.seen else self._envelope.take
        outcomes = {}
        for index, record in enumerate(records):
            try:
                outcome = take(record)
            except BadRecord as error:
                outcome = self._reject(record, error)
            except BatchTooLarge:
                raise BatchTooLarge(len(batch) / max(index, 1)) from None
            if outcome is not PROCESSED_OUTCOME:
                outcomes[index] = outcome
        return outcomes

    def read_all(self, batch: Sequence[Incoming]) -> list[Stretch]:
        """Read with the kernel, if the batch is still encoded and no skip or recovery is stored."""
        topic = self._source.records_topic
        if not (batch and isinstance(batch, RecordBatches) and topic and self._kernel_envelope):
            return stretches_of(batch, self.read(batch))
        envelope = self._kernel_envelope(batch)
        reading = KernelReading(batch, envelope, self._take_one, self._output, self._on_chunk_end)
        return [reading.read(topic)]

    def expire(self) -> None:
        """Give up on overdue chunks, and run the envelope's timed work."""
        output = self._output
        dead_letters, more_chunks_due = self._chunks.expire(self._source.id)
        output.dead_letters += dead_letters
        # These chunks got their outcome when they were buffered, so they count only as a note.
        output.notes.update(dead_letter.cause for dead_letter in dead_letters)
        envelope_has_more = self._envelope.finish()
        if more_chunks_due or envelope_has_more:
            output.more = True

    def _take_one(self, record: Incoming) -> Outcome:
        take = self._check_header_names_and_take if EscapedName.seen else self._envelope.take
        try:
            return take(record)
        except BadRecord as error:
            return self._reject(record, error)

    def _check_header_names_and_take(self, record: Incoming) -> Outcome:
        if not any(type(name) is EscapedName for name, _ in record.headers):
            return self._envelope.take(record)
        error = BadRecord(
            "invalid header",
            "a header's name is not UTF-8; here its bad bytes are escaped, as in \\xff",
        )
        plain_headers = tuple((str(name), value) for name, value in record.headers)
        error.record = replace(Record.of(record), headers=plain_headers)
        raise error

    def _reject(self, record: Incoming, error: BadRecord) -> Outcome:
        kept = error.record or Record.of(record)
        self._output.dead_letters.append(DeadLetter(kept, error.cause, str(error), self._source.id))
        return rejected(error.cause, str(error))


def open_venice(
    config: Config,
    store_info: StoreInfo,
    state: State,
    chunks: ChunkBuffer,
    payloads: Payloads,
    now_ms: int,
) -> "VeniceEnvelope":
    """Make a Venice envelope. It is imported on first use, because Avro is slow to load."""
    from streamproc.stages.ingest.venice.envelope import VeniceEnvelope

    return VeniceEnvelope(config, store_info, state, chunks, payloads, now_ms)


def _venice_kernel(
    envelope: "VeniceEnvelope", output: Output[JobsMessage], limits: Limits, batch: RecordBatches
) -> KernelEnvelope:
    from streamproc.stages.ingest.venice.kernel import VeniceKernelEnvelope

    return VeniceKernelEnvelope(batch, envelope, output, limits)
