"""The plain envelope's side of the kernel."""

from collections.abc import Sequence

from streamproc.config.settings import Limits
from streamproc.envelopes.headers import read_chunk_header, read_position
from streamproc.model.record_batches import RecordBatches, decode_headers, decode_record
from streamproc.model.records import Origin, Record
from streamproc.native import kernel
from streamproc.stages.ingest.chunks import ChunkBuffer
from streamproc.stages.ingest.kernel_reading import Take
from streamproc.stages.ingest.kernel_watermarks import Copies, WatermarkCopy
from streamproc.stages.ingest.outcomes import Outcome
from streamproc.stages.ingest.plain import attempt_key, next_buffered_offset
from streamproc.stages.ingest.watermarks import Watermarks


class PlainKernelEnvelope:
    """The `KernelEnvelope` of a plain source that forwards records."""

    def __init__(
        self, watermarks: Watermarks, chunks: ChunkBuffer, limits: Limits, batch: RecordBatches
    ) -> None:
        self.filter = kernel.PlainFilter(limits.event_bytes)
        self.copies: Copies = {}
        self._batch = batch
        self._watermarks = watermarks
        self._chunks = chunks

    def resume(self) -> None:
        self.filter.load = self._load
        self.filter.is_on = True

    def suspend(self) -> None:
        for each in self.copies.values():
            each.store()
        self.copies.clear()
        self.filter.watermarks.clear()
        self.filter.load = None  # a cycle would keep the batch in memory until a collection

    def attempts(self, chunks: Sequence[kernel.Chunk]) -> list[bytes]:
        first = decode_record("", 0, 0, 0, chunks[0].body)
        headers = dict(first.headers)
        chunk = read_chunk_header(headers)
        assert chunk
        return [attempt_key(first, read_position(headers), chunk)] * len(chunks)

    def buffer(self, chunk: kernel.Chunk, record: Record, take: Take) -> Outcome:
        return take(record)

    def _load(
        self, headers: list[tuple[bytes, bytes | None]], offset: int
    ) -> kernel.Watermark | None:
        position = read_position(dict(decode_headers(headers)))
        if position is None:
            return None
        upstream = position.upstream
        if upstream not in self.copies:
            at = Origin(self._batch.topic, self._batch.partition, offset)
            stored = self._watermarks.settled(upstream, at)
            made = stored and WatermarkCopy.of(stored, at, self._watermarks.above_open(stored))
            if not made:
                return None
            # A chunk can outlive its watermark, and then wait at a position that is new again.
            buffered = next_buffered_offset(self._chunks, upstream, made.copy.high)
            if buffered is not None:
                made.copy.ceiling = min(made.copy.ceiling, buffered)
            self.copies[upstream] = made
        return self.copies[upstream].copy
