"""Replication metadata: when a key was last written, and at which offset of each cluster."""

from functools import lru_cache
from typing import Any

from msgspec import Struct

from streamproc.envelopes.venice.avro import Schema
from streamproc.envelopes.venice.cursor import Cursor
from streamproc.envelopes.venice.readers import Read, Readers
from streamproc.envelopes.venice.schemas import array
from streamproc.model.records import BadRecord

_WHOLE_VALUE = b"\x00"
_PER_FIELD = b"\x02"

_read_longs = Readers().of(array("long"))


class Metadata(Struct, frozen=True):
    vector: list[int]
    time_ms: int
    """The greatest timestamp in it."""


def needs_value_schema(payload: bytes) -> bool:
    return payload.startswith(_PER_FIELD)


def read_metadata(payload: bytes, value_schema: Schema | None) -> Metadata | None:
    """None where it proves nothing: a record is never refused for its metadata."""
    cursor = Cursor(payload[1:], "the replication metadata")
    try:
        if payload.startswith(_WHOLE_VALUE):
            time_ms = cursor.long()
        elif needs_value_schema(payload) and value_schema and (fields := _fields(value_schema)):
            time_ms = max(_field_time(cursor, read_deleted) for read_deleted in fields)
        else:
            return None
        vector = _read_longs(cursor)
        cursor.finish()
    except BadRecord:
        return None
    return Metadata(vector, time_ms)


def _field_time(cursor: Cursor, read_deleted: Read | None) -> int:
    times = [cursor.long()]
    if read_deleted:
        cursor.integer()  # the region that wrote the whole collection
        cursor.integer()  # how many elements that write held
        times += _read_longs(cursor)
        read_deleted(cursor)
        times += _read_longs(cursor)
    return max(times)


@lru_cache(maxsize=256)
def _fields(schema: Schema) -> list[Read | None]:
    """For each field of the value, the reader of its deleted elements if it is a collection."""
    fields = schema.definition.get("fields", []) if isinstance(schema.definition, dict) else []
    elements = [_element_type(field["type"]) for field in fields]
    return [None if kind is None else schema.readers.of(array(kind)) for kind in elements]


def _element_type(definition: Any) -> Any:
    match definition:
        case ["null" | {"type": "null"}, other] | [other, "null" | {"type": "null"}]:
            return _element_type(other)
        case {"type": "array", "items": items}:
            return items
        case {"type": "map"}:
            return "string"
    return None
