"""Venice's chunks, which wait under their own keys until a manifest lists them."""

from msgspec.structs import replace

from streamproc.config.settings import Limits
from streamproc.envelopes.venice.manifests import Manifest, metadata_manifest
from streamproc.model.digests import digest_of
from streamproc.model.records import BadRecord, Incoming, Record
from streamproc.stages.ingest.chunks import UNKNOWN_COUNT, ChunkBuffer, incomplete_record

_MISSING_LISTED = 10


def _attempt(chunk_key: bytes) -> bytes:
    return b"v" + digest_of(chunk_key)


class Assembly:
    def __init__(self, chunks: ChunkBuffer, limits: Limits) -> None:
        self._chunks = chunks
        self._limits = limits

    def add(self, chunk_key: bytes, piece: bytes, record: Incoming) -> None:
        chunk = replace(Record.of(record), value=piece)
        self._chunks.add(_attempt(chunk_key), 0, UNKNOWN_COUNT, chunk)

    def metadata(self, payload: bytes, key: bytes) -> bytes:
        """A manifest's replication metadata, which may be chunked too. Empty if incomplete."""
        if (manifest := metadata_manifest(payload, key)) is None:
            return payload
        if manifest.size > self._limits.event_bytes:
            return b""
        joined = b"".join(self._take(manifest))
        return joined if len(joined) == manifest.size else b""

    def evict(self, manifest: Manifest) -> None:
        for key in manifest.keys:
            self._chunks.take(_attempt(key))

    def value(self, manifest: Manifest, record: Incoming) -> bytes:
        """Join and evict the listed chunks, and no others."""
        limit = self._limits.event_bytes
        waiting = [self._chunks.get(_attempt(key)) for key in manifest.keys]
        if (size := max(manifest.size, sum(chunk.size for chunk in waiting if chunk))) > limit:
            raise BadRecord("too large", f"{size:,} bytes is over limits.event_bytes ({limit:,})")
        value = b"".join(self._take(manifest))
        if len(value) == manifest.size:  # an empty chunk is never kept, and is not missed
            return value

        sizes = f"{len(value):,} bytes, where the manifest says {manifest.size:,}"
        if missing := [str(index) for index, chunk in enumerate(waiting) if chunk is None]:
            listed = ", ".join(missing[:_MISSING_LISTED]) + ", ..." * (
                len(missing) > _MISSING_LISTED
            )
            error = BadRecord(
                "missing chunk", f"of {len(waiting)} chunks, missing {listed}; the rest are {sizes}"
            )
        else:
            error = BadRecord("wrong size", f"its {len(waiting)} chunks are {sizes}")
        error.record = incomplete_record(record, value)
        raise error

    def _take(self, manifest: Manifest) -> list[bytes]:
        return [self._chunks.take(_attempt(key)).get(0, b"") for key in manifest.keys]
