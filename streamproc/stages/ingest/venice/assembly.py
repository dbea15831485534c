"""Venice's chunks, which wait under their own keys until a manifest lists them."""

from zlib import crc32

from msgspec.structs import replace

from streamproc.config.settings import Limits
from streamproc.envelopes.venice.manifests import Manifest, metadata_manifest
from streamproc.model.digests import digest_of
from streamproc.model.records import BadRecord, Incoming, Record
from streamproc.stages.ingest.chunks import (
    MAX_MISSING_LISTED,
    UNKNOWN_COUNT,
    ChunkBuffer,
    incomplete_record,
)
from streamproc.stages.ingest.drop_runs import checksum_of


def attempt_of(chunk_key: bytes) -> bytes:
    return b"v" + digest_of(chunk_key)


class ChunkAssembler:
    """Joins Venice's chunks into values.

    Each chunk waits in the chunk buffer as an attempt of its own. The manifest comes last, and
    lists the keys of its chunks in order. In every method, `record` is the message being read.
    """

    def __init__(self, chunks: ChunkBuffer, limits: Limits) -> None:
        self._chunks = chunks
        self._limits = limits

    @property
    def is_empty(self) -> bool:
        return self._chunks.is_empty

    def has(self, chunk_key: bytes) -> bool:
        return self._chunks.get(attempt_of(chunk_key)) is not None

    def add(self, chunk_key: bytes, value: bytes, record: Incoming) -> bytes:
        """Buffer a chunk, and return the attempt that it waits under."""
        attempt = attempt_of(chunk_key)
        self._chunks.add(attempt, 0, UNKNOWN_COUNT, replace(Record.of(record), value=value))
        return attempt

    def metadata(self, payload: bytes, key: bytes, record: Incoming) -> bytes:
        """Return a manifest's replication metadata, joined if chunked, or empty if incomplete."""
        manifest = metadata_manifest(payload, key)
        if manifest is None:
            return payload
        if manifest.size > self._limits.event_bytes:
            return b""
        joined = b"".join(self._take(manifest, record))
        return joined if len(joined) == manifest.size else b""

    def first_offset(self, manifest: Manifest, record: Incoming) -> int:
        """Find where the earliest of a manifest's chunks was read."""
        waiting = (self._chunks.get(attempt_of(key)) for key in manifest.keys)
        return min((chunk.origin.offset for chunk in waiting if chunk), default=record.offset)

    def checksum(self, manifest: Manifest, key: bytes) -> int:
        """Return the `checksum_of` a key and the listed chunks, which stay in the buffer."""
        checksum = checksum_of(key, None)
        for chunk_key in dict.fromkeys(manifest.keys):
            checksum = crc32(self._chunks.peek(attempt_of(chunk_key), 0), checksum)
        return checksum

    def evict(self, manifest: Manifest, record: Incoming) -> None:
        """Discard the chunks of a manifest that is a replay."""
        self._take(manifest, record)

    def value(self, manifest: Manifest, record: Incoming) -> bytes:
        """Join and remove the listed chunks. Raises `BadRecord` if the value is not whole."""
        limit = self._limits.event_bytes
        waiting = [self._chunks.get(attempt_of(key)) for key in manifest.keys]
        size = max(manifest.size, sum(chunk.size for chunk in waiting if chunk))
        if size > limit:
            raise BadRecord("too large", f"{size:,} bytes is over limits.event_bytes ({limit:,})")
        value = b"".join(self._take(manifest, record))
        if len(value) == manifest.size:  # an empty chunk is never kept, and is not missed
            return value

        sizes = f"{len(value):,} bytes, where the manifest says {manifest.size:,}"
        missing = [str(index) for index, chunk in enumerate(waiting) if chunk is None]
        if missing:
            listed = ", ".join(missing[:MAX_MISSING_LISTED])
            if len(missing) > MAX_MISSING_LISTED:
                listed += ", ..."
            error = BadRecord(
                "missing chunk", f"of {len(waiting)} chunks, missing {listed}; the rest are {sizes}"
            )
        else:
            error = BadRecord("wrong size", f"its {len(waiting)} chunks are {sizes}")
        error.record = incomplete_record(record, value)
        raise error

    def _take(self, manifest: Manifest, record: Incoming) -> list[bytes]:
        return [self._chunks.take(attempt_of(key), by=record).get(0, b"") for key in manifest.keys]
