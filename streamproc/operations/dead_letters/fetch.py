"""Reading one record back from Kafka, together with the other chunks of its value."""

from collections.abc import AsyncIterator
from contextlib import suppress

from streamproc.config.settings import Config
from streamproc.envelopes.headers import read_chunk_header, read_position
from streamproc.envelopes.venice import messages as wire
from streamproc.envelopes.venice.manifests import read_manifest
from streamproc.kafka.admin import Admin
from streamproc.kafka.errors import TopicError
from streamproc.kafka.reader import PartitionReader, open_reader
from streamproc.model.records import BadRecord, Incoming, Origin, Record
from streamproc.operations.dead_letters.redrive import records_between, venice_message
from streamproc.stages.ingest.chunks import whole_record
from streamproc.stages.ingest.redrive import Redrive

_SEARCH_DISTANCES = (100, 3_000, 100_000)
"""How many offsets from a record are searched for its chunks. Each is tried in turn."""


async def fetch_redrive(config: Config, admin: Admin, origin: Origin) -> Redrive:
    """Read the record at `origin`, with all its chunks, so that it can be sent again.

    Raises `TopicError` if Kafka does not have all of it, and `BadRecord` if it is malformed.
    """
    topic = origin.topic
    source = config.source_of(topic)
    if origin.partition >= (await admin.partition_counts([topic])).get(topic, 0):
        raise TopicError(f"Kafka has no partition {topic}:{origin.partition}")
    async with open_reader(config.kafka, topic, origin.partition) as reader:
        search = _ChunkSearch(reader, await reader.span(), origin)
        found = [record async for record in search.between(origin.offset, origin.offset + 1)]
        if not found:
            raise TopicError(f"Kafka has no committed record at {origin}")
        if source.envelope == "venice":
            *chunks, last = await search.with_venice_chunks(found[0])
            return Redrive(source.id, last, chunks)
        return Redrive(source.id, await search.joined(found[0]))


class _ChunkSearch:
    """Looks for the rest of a chunked record in the offsets near one of its messages."""

    def __init__(self, reader: PartitionReader, span: range, origin: Origin) -> None:
        self._reader = reader
        self._span = span
        self._origin = origin

    def between(self, start: int, stop: int) -> AsyncIterator[Incoming]:
        """The records of these offsets, as far as the partition has them."""
        return records_between(
            self._reader, max(start, self._span.start), min(stop, self._span.stop)
        )

    async def joined(self, record: Incoming) -> Record:
        """The whole record that a message in our own envelope is, or is a chunk of."""
        header = read_chunk_header(dict(record.headers))
        if header is None:
            return Record.of(record)
        attempt = _attempt_of(record)
        for distance in _SEARCH_DISTANCES:
            chunks: dict[int, Incoming] = {}
            async for other in self.between(record.offset - distance, record.offset + distance + 1):
                if _attempt_of(other) != attempt:
                    continue
                other_header = read_chunk_header(dict(other.headers))
                if other_header is None:
                    continue
                chunks[other_header.index] = other
                if len(chunks) == header.count and other.offset >= record.offset:
                    value = b"".join(chunks[index].value or b"" for index in range(header.count))
                    return whole_record(other, value)
        raise self._incomplete(f"only {len(chunks):,} of its {header.count:,} slices are")

    async def with_venice_chunks(self, record: Incoming) -> list[Record]:
        """The chunks of a Venice value in offset order, followed by their manifest.

        `record` may be any of those messages. One that is not chunked is returned alone.
        """
        message = venice_message(record)
        if message and _schema_id(message) == wire.CHUNK_SCHEMA_ID:
            record = await self._manifest_listing(record, message.key)
        keys = _chunk_keys_in(record)
        if not keys:
            return [Record.of(record)]
        for distance in _SEARCH_DISTANCES:
            chunks: dict[bytes, Record] = {}
            async for other in self.between(record.offset - distance, record.offset):
                # Venice puts one byte for the message's type before the key.
                if (other.key or b"")[1:] not in keys:
                    continue
                chunk = venice_message(other)
                if chunk and isinstance(chunk.payload, wire.Put):
                    chunks[chunk.key] = Record.of(other)
            if len(chunks) == len(keys):
                return [*sorted(chunks.values(), key=lambda each: each.offset), Record.of(record)]
        raise self._incomplete(f"only {len(chunks):,} of its {len(keys):,} chunks are")

    async def _manifest_listing(self, chunk: Incoming, key: bytes) -> Incoming:
        async for other in self.between(chunk.offset, chunk.offset + _SEARCH_DISTANCES[-1] + 1):
            if key in _chunk_keys_in(other):
                return other
        raise self._incomplete("no manifest that lists this chunk is")

    def _incomplete(self, what: str) -> TopicError:
        distance = _SEARCH_DISTANCES[-1]
        return TopicError(f"{self._origin}: {what} in Kafka within {distance:,} offsets of it")


def _attempt_of(record: Incoming) -> object:
    """A value that is equal for the chunks of one record. None unless it is a valid chunk."""
    headers = dict(record.headers)
    with suppress(BadRecord):
        if header := read_chunk_header(headers):
            return read_position(headers) or record.key, header.id, header.count
    return None


def _schema_id(message: wire.VeniceMessage) -> int | None:
    return message.payload.schema_id if isinstance(message.payload, wire.Put) else None


def _chunk_keys_in(record: Incoming) -> set[bytes]:
    """The keys that a Venice manifest lists. Empty for any other record."""
    message = venice_message(record)
    put = message.payload if message else None
    if isinstance(put, wire.Put) and put.schema_id == wire.MANIFEST_SCHEMA_ID:
        with suppress(BadRecord):
            return set(read_manifest(put.value).keys)
    return set()
