"""Replication metadata: when a key was last written, and at which offset of each cluster."""

import json
from functools import lru_cache
from typing import Any

from msgspec import Struct

from streamproc.envelopes.venice.avro import Schema
from streamproc.envelopes.venice.schemas import array, record
from streamproc.model.records import BadRecord

_PER_FIELD = b"\x02"
_NULL_BRANCH = b"\x00"


class ReplicationMetadata(Struct, frozen=True):
    vector: list[int]
    """The checkpoint vector: by region, an RT offset of this key's writes."""
    time_ms: int
    """The greatest timestamp in it."""


def needs_value_schema(payload: bytes) -> bool:
    """Say whether it has a timestamp for each field, and so depends on the value's schema."""
    return payload.startswith(_PER_FIELD)


def read_metadata(payload: bytes, value_schema: Schema | None) -> ReplicationMetadata | None:
    """Decode it, or return None. A record is never rejected for its metadata."""
    try:
        schema = _metadata_schema(value_schema if needs_value_schema(payload) else None)
        fields = schema.decode(_NULL_BRANCH + payload)
        return ReplicationMetadata(fields["vector"], max(_times(fields["timestamp"])))
    except (BadRecord, ValueError):
        return None


def _times(timestamp: Any) -> list[int]:
    if isinstance(timestamp, int):
        return [timestamp]
    times = []
    for entry in timestamp.values():
        if isinstance(entry, int):
            times.append(entry)
        else:
            times += [entry["time"], *entry["live"], *entry["gone"]]
    return times


@lru_cache(maxsize=256)
def _metadata_schema(value_schema: Schema | None) -> Schema:
    """Derive the metadata's schema from the value's, with an entry for each field."""
    definition = value_schema.definition if value_schema else None
    types: list[object] = ["null"]
    timestamp: list[object] = ["long"]
    if value_schema and isinstance(definition, dict) and "fields" in definition:
        # A field that is never there, only so that the value's named types are defined.
        types.append(json.loads(value_schema.text))
        entries = {
            f"field{number}": _entry(number, field["type"])
            for number, field in enumerate(definition["fields"])
        }
        timestamp.append(record("FieldTimes__", **entries))
    whole = record("Metadata__", types=types, timestamp=timestamp, vector=array("long"))
    return Schema(json.dumps(whole))


def _entry(number: int, field_type: Any) -> object:
    element = _element_type(field_type)
    if element is None:
        return "long"
    return record(
        f"CollectionTimes{number}__",
        time="long",
        region="int",
        put_only_length="int",
        live=array("long"),
        deleted_elements=array(_by_name(element)),
        gone=array("long"),
    )


def _element_type(definition: Any) -> Any:
    match definition:
        case ["null" | {"type": "null"}, other] | [other, "null" | {"type": "null"}]:
            return _element_type(other)
        case {"type": "array", "items": items}:
            return items
        case {"type": "map"}:
            return "string"
    return None


def _by_name(definition: Any) -> Any:
    """The same type, referring to its named types where it defined them."""
    match definition:
        case [*branches]:
            return [_by_name(branch) for branch in branches]
        case {"type": "record" | "error" | "enum" | "fixed", "name": name}:
            return name
        case {"type": "array", "items": items}:
            return array(_by_name(items))
        case {"type": "map", "values": values}:
            return {"type": "map", "values": _by_name(values)}
    return definition
