"""The list of chunks that make up a large value, or its replication metadata."""

from msgspec import Struct

from streamproc.envelopes.venice.schemas import MANIFEST
from streamproc.model.records import BadRecord


class Manifest(Struct, frozen=True):
    keys: list[bytes]
    """The keys of the chunks in order, without the header byte."""
    schema_id: int
    size: int
    """The size of the joined chunks, still compressed."""


def read_manifest(data: bytes) -> Manifest:
    fields = MANIFEST.decode(data, "the manifest")
    manifest = Manifest(fields["keysWithChunkIdSuffix"], fields["schemaId"], fields["size"])
    if manifest.size < 0:
        raise BadRecord("invalid manifest", "its size is negative")
    # Joining one chunk many times over would make a huge value from a small message.
    if len(set(manifest.keys)) < len(manifest.keys):
        raise BadRecord("invalid manifest", "it lists a chunk twice")
    return manifest


def metadata_manifest(payload: bytes, user_key: bytes) -> Manifest | None:
    """The manifest in a replication payload, or None where the payload is the metadata itself.

    No message announces that a store chunks its metadata, so the payload's form has to tell.
    """
    try:
        manifest = read_manifest(payload)
    except BadRecord:
        return None
    if manifest.keys and all(key.startswith(user_key) for key in manifest.keys):
        return manifest
    return None
