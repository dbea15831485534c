"""Decoding the key and value of one Kafka message of a Venice topic."""

from typing import Any, TypeVar

from msgspec import Struct

from streamproc.envelopes.venice.avro import Schema, schema_of
from streamproc.envelopes.venice.magic import MAGIC
from streamproc.envelopes.venice.schemas import ENVELOPE_NAME, ENVELOPES
from streamproc.model.records import BadRecord

KNOWN_VERSIONS = frozenset(ENVELOPES)
# A put with one of these schema ids holds a chunk or a manifest, and not a value.
CHUNK_SCHEMA_ID = -10
MANIFEST_SCHEMA_ID = -20
NOT_A_CHUNK = b"\x02\x00"
"""Ends the key of everything but a chunk, in a version that is chunked."""

_INTERNAL_KEY = b"\x08"
_METADATA_VERSION = 1
_MAX_SCHEMA_BYTES = 256 * 1024
_KEY_BYTE_AND_TYPE = {"Put": (0, 0), "Delete": (0, 1), "ControlMessage": (2, 2), "Update": (4, 3)}
_CONTROLS_WE_READ = {0: "StartOfPush", 1: "EndOfPush", 7: "TopicSwitch"}

_Fields = dict[str, Any]
_Kind = TypeVar("_Kind")


class Put(Struct, frozen=True, gc=False):
    value: bytes
    schema_id: int
    metadata: bytes
    """Replication metadata, a part of it on a chunk, or perhaps its manifest on a manifest."""


class Delete(Struct, frozen=True, gc=False):
    schema_id: int
    metadata: bytes


class StartOfPush(Struct, frozen=True):
    """Begins a version's batch push, and says how the version's values are stored."""

    chunked: bool
    compression: int
    dictionary: bytes | None


class EndOfPush(Struct, frozen=True):
    """Ends a version's batch push."""


class TopicSwitch(Struct, frozen=True):
    """Names the real-time (RT) topic from which the writes that follow are copied."""

    topic: str


class OtherControl(Struct, frozen=True):
    """A control message that needs no action, such as a heartbeat. `explain` shows this name."""


Payload = Put | Delete | StartOfPush | EndOfPush | TopicSwitch | OtherControl


class Footer(Struct, frozen=True, gc=False):
    """The leader footer: the region and offset at which Venice's leader read the record."""

    cluster: int
    offset: int
    time_ms: int | None


class VeniceMessage(Struct, frozen=True, gc=False):
    key: bytes
    """Without the header byte, and with the chunk suffix if there is one."""
    payload: Payload
    time_ms: int
    footer: Footer | None


def is_internal(key: bytes | None) -> bool:
    """Recognize Venice's own validation state, which differs from data only in its key byte."""
    return key is not None and key.startswith(_INTERNAL_KEY)


def envelope_version(value: bytes | None) -> int:
    if value is None:
        raise _invalid("the value is null, but even a delete has an envelope")
    if len(value) < 2 or value[0] != MAGIC:
        raise _invalid(f"the value does not start with Venice's magic byte {MAGIC} and a version")
    return value[1]


def writer_schema(header: bytes) -> Schema | None:
    """The envelope schema in a `vtp` header, if that is what it holds."""
    if len(header) > _MAX_SCHEMA_BYTES:
        return None
    try:
        schema = schema_of(header.decode())
    except ValueError:
        return None
    match schema.definition:
        case {"type": "record", "name": name, "fields": fields} if name.endswith(ENVELOPE_NAME):
            names = {field["name"] for field in fields}
            if names >= {"messageType", "producerMetadata", "payloadUnion"}:
                return schema
    return None


def decode_message(
    key: bytes | None, value: bytes | None, schema: Schema | None = None
) -> VeniceMessage:
    """Decode a message, or raise `BadRecord`. `schema` is for a version not in KNOWN_VERSIONS."""
    version = envelope_version(value)
    assert value is not None
    if not key:
        raise _invalid("the key is null or empty")
    schema = ENVELOPES.get(version, schema)
    if not schema:
        raise BadRecord(
            "unknown envelope version",
            f"version {version} is not built in, and no vtp header has given its schema",
        )
    envelope = schema.decode(value[2:], "the envelope", named=True)
    branch, fields = _branch(envelope, "payloadUnion")
    message_type = _field(envelope, "messageType", int)
    if _KEY_BYTE_AND_TYPE.get(branch) != (key[0], message_type):
        raise _invalid(
            f"key byte {key[0]}, messageType {message_type} and payload {branch!r:.40} disagree"
        )
    producer = _field(envelope, "producerMetadata", dict)
    time_ms = _field(producer, "messageTimestamp", int)
    return VeniceMessage(key[1:], _payload(branch, fields), time_ms, _footer(envelope))


def _payload(branch: str, fields: _Fields) -> Payload:
    if branch == "Put":
        schema_id = _field(fields, "schemaId", int)
        return Put(_field(fields, "putValue", bytes), schema_id, _metadata(fields, schema_id))
    if branch == "Delete":
        schema_id = _field(fields, "schemaId", int, -1)
        return Delete(schema_id, _metadata(fields, schema_id))
    if branch == "Update":
        raise BadRecord(
            "partial update",
            "only a real-time topic holds updates: read the store's version topic or a view",
        )
    return _control(fields)


def _metadata(fields: _Fields, schema_id: int) -> bytes:
    # A chunk states no version: its manifest does.
    version = fields.get("replicationMetadataVersionId")
    if version == _METADATA_VERSION or schema_id == CHUNK_SCHEMA_ID:
        return _field(fields, "replicationMetadataPayload", bytes, b"")
    return b""


def _control(control: _Fields) -> Payload:
    control_type = _field(control, "controlMessageType", int)
    branch, fields = _branch(control, "controlMessageUnion")
    if control_type not in _CONTROLS_WE_READ and branch not in _CONTROLS_WE_READ.values():
        return OtherControl()
    if _CONTROLS_WE_READ.get(control_type) != branch:
        raise _invalid(f"controlMessageType {control_type} and payload {branch!r:.40} disagree")
    if branch == "EndOfPush":
        return EndOfPush()
    if branch == "TopicSwitch":
        return TopicSwitch(_field(fields, "sourceTopicName", str))
    return StartOfPush(
        chunked=_field(fields, "chunked", bool, default=False),
        compression=_field(fields, "compressionStrategy", int, default=0),
        dictionary=_field(fields, "compressionDictionary", bytes, default=b"") or None,
    )


def _footer(envelope: _Fields) -> Footer | None:
    if envelope.get("leaderMetadataFooter") is None:
        return None
    _, fields = _branch(envelope, "leaderMetadataFooter")
    offset = _field(fields, "upstreamOffset", int, -1)
    if offset < 0:
        return None
    cluster = _field(fields, "upstreamKafkaClusterId", int, -1)
    time_ms = _field(fields, "upstreamMessageTimestamp", int, -1)
    return Footer(cluster, offset, time_ms if time_ms >= 0 else None)


def _branch(fields: _Fields, union: str) -> tuple[str, _Fields]:
    """The short name and the fields of the record in a union."""
    found = fields.get(union)
    if type(found) is tuple and type(found[1]) is dict:
        return found[0].rpartition(".")[2], found[1]
    raise _invalid(f"{union} is missing from the vtp schema, or has another type there")


def _field(fields: _Fields, name: str, kind: type[_Kind], default: _Kind | None = None) -> _Kind:
    """Read a field with care: a schema from a `vtp` header may lack it, or give it any type."""
    value = fields.get(name)
    if type(value) is kind:
        return value
    if value is None and default is not None:
        return default
    raise _invalid(f"{name} is missing from the vtp schema, or has another type there")


def _invalid(message: str) -> BadRecord:
    return BadRecord("invalid envelope", message)
