"""Reading one record back from Kafka, with the other slices or chunks of its value."""

from collections.abc import AsyncIterator
from contextlib import suppress

from streamproc.config.settings import Config
from streamproc.envelopes.headers import read_chunk_header, read_position
from streamproc.envelopes.venice import messages as wire
from streamproc.envelopes.venice.manifests import read_manifest
from streamproc.kafka.admin import Admin
from streamproc.kafka.errors import TopicError
from streamproc.kafka.reader import Reader, open_reader
from streamproc.model.records import BadRecord, Incoming, Origin, Record
from streamproc.operations.dead_letters.redrive import records_between, venice_message
from streamproc.stages.ingest.chunks import whole_record
from streamproc.stages.ingest.redrive import Redrive

_REACHES = (100, 3_000, 100_000)
"""How many offsets to either side are searched for pieces, in turn."""


async def gather(config: Config, admin: Admin, origin: Origin) -> Redrive:
    """Raises TopicError where Kafka does not have all of it, and BadRecord where it is broken."""
    topic, source = origin.topic, config.source_of(origin.topic)
    if origin.partition >= (await admin.partition_counts([topic])).get(topic, 0):
        raise TopicError(f"Kafka has no partition {topic}:{origin.partition}")
    async with open_reader(config.kafka, topic, origin.partition) as reader:
        search = _Search(reader, await reader.span(), origin)
        found = [record async for record in search.around(origin.offset, 0, 0)]
        if not found:
            raise TopicError(f"Kafka has no committed record at {origin}")
        if source.envelope == "venice":
            *chunks, last = await search.with_chunks(found[0])
            return Redrive(source.id, last, chunks)
        return Redrive(source.id, await search.joined(found[0]))


class _Search:
    def __init__(self, reader: Reader, span: range, origin: Origin) -> None:
        self._reader = reader
        self._span = span
        self._origin = origin

    async def around(self, offset: int, before: int, after: int) -> AsyncIterator[Incoming]:
        start = max(offset - before, self._span.start)
        stop = min(offset + after + 1, self._span.stop)
        async for record in records_between(self._reader, start, stop):
            yield record

    async def joined(self, record: Incoming) -> Record:
        if (piece := read_chunk_header(dict(record.headers))) is None:
            return Record.of(record)
        attempt = _attempt_of(record)
        for reach in _REACHES:
            slices: dict[int, Incoming] = {}
            async for other in self.around(record.offset, reach, reach):
                if _attempt_of(other) == attempt and (
                    its := read_chunk_header(dict(other.headers))
                ):
                    slices[its.index] = other
                    if len(slices) == piece.count and other.offset >= record.offset:
                        value = b"".join(slices[n].value or b"" for n in range(piece.count))
                        return whole_record(other, value)
        raise self._incomplete(f"only {len(slices):,} of its {piece.count:,} slices are")

    async def with_chunks(self, record: Incoming) -> list[Record]:
        """The chunks of its value, and last the message that completes it."""
        message = venice_message(record)
        if message and _schema_id(message) == wire.CHUNK_SCHEMA_ID:
            record = await self._manifest_of(record, message.key)
        keys = _listed_chunks(record)
        for reach in _REACHES if keys else (0,):
            chunks = {
                found.key: Record.of(other)
                async for other in self.around(record.offset, reach, -1)
                if (other.key or b"")[1:] in keys
                and (found := venice_message(other))
                and isinstance(found.payload, wire.Put)
            }
            if len(chunks) == len(keys):
                return [*sorted(chunks.values(), key=lambda c: c.offset), Record.of(record)]
        raise self._incomplete(f"only {len(chunks):,} of its {len(keys):,} chunks are")

    async def _manifest_of(self, chunk: Incoming, key: bytes) -> Incoming:
        async for other in self.around(chunk.offset, 0, _REACHES[-1]):
            if key in _listed_chunks(other):
                return other
        raise self._incomplete("no manifest that lists this chunk is")

    def _incomplete(self, what: str) -> TopicError:
        return TopicError(f"{self._origin}: {what} in Kafka within {_REACHES[-1]:,} offsets of it")


def _attempt_of(record: Incoming) -> object:
    headers = dict(record.headers)
    with suppress(BadRecord):
        if piece := read_chunk_header(headers):
            return read_position(headers) or record.key, piece.id, piece.count
    return None


def _schema_id(message: wire.Message) -> int | None:
    return message.payload.schema_id if isinstance(message.payload, wire.Put) else None


def _listed_chunks(record: Incoming) -> set[bytes]:
    if (message := venice_message(record)) and isinstance(put := message.payload, wire.Put):
        with suppress(BadRecord):
            if put.schema_id == wire.MANIFEST_SCHEMA_ID:
                return set(read_manifest(put.value).keys)
    return set()
