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


class Metadata(Struct, frozen=True):
    vector: list[int]
    time_ms: int
    """The greatest timestamp in it."""


def needs_value_schema(payload: bytes) -> bool:
    return payload.startswith(_PER_FIELD)


def read_metadata(payload: bytes, value_schema: Schema | None) -> Metadata | None:
    """None where it proves nothing: a record is never refused for its metadata."""
    try:
        schema = _metadata_schema(value_schema if needs_value_schema(payload) else None)
        fields = schema.decode(_NULL_BRANCH + payload)
        return Metadata(fields["vector"], max(_times(fields["timestamp"])))
    except (BadRecord, ValueError):
        return None


def _times(timestamp: Any) -> list[int]:
    if isinstance(timestamp, int):
        return [timestamp]
    return [
        time
        for entry in timestamp.values()
        for time in (
            [entry] if isinstance(entry, int) else [entry["time"], *entry["live"], *entry["gone"]]
        )
    ]


@lru_cache(maxsize=256)
def _metadata_schema(value_schema: Schema | None) -> Schema:
    """Venice derives it from the value's schema, with an entry for each field."""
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
    if (element := _element_type(field_type)) is None:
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
