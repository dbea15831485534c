"""Bare Avro, as Venice stores keys and values. Bad bytes raise BadRecord and nothing else."""

import json
from functools import lru_cache
from typing import Any

import msgspec
from fastavro import parse_schema
from fastavro.schema import UnknownType

from streamproc.envelopes.venice.cursor import MAX_DEPTH, Cursor, Shape
from streamproc.envelopes.venice.readers import Readers
from streamproc.model.records import BadRecord

_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


class Schema:
    def __init__(self, text: str) -> None:
        self.readers = Readers()
        try:
            self.definition: Any = parse_schema(_load(text))
            self._read = self.readers.of(self.definition)
        except Exception as error:  # fastavro lets many kinds escape from a malformed schema
            raise ValueError(f"not an Avro schema: {_explain(error)}") from None

    def decode(self, data: bytes, what: str = "the value", shape: Shape | None = None) -> Any:
        """Unions are unwrapped and decimals are strings. `what` names the data in errors."""
        cursor = Cursor(data, what, shape)
        value = self._read(cursor)
        cursor.finish()
        return value

    def split(self, data: bytes) -> tuple[bytes, bytes]:
        """The bytes of the first datum, and the rest."""
        cursor = Cursor(data, "the key")
        self._read(cursor)
        return data[: cursor.at], data[cursor.at :]

    def to_json(self, data: bytes, what: str = "the value") -> bytes:
        """Bytes and fixed become base64. NaN and the infinities, which JSON lacks, become null."""
        return msgspec.json.encode(self.decode(data, what))

    def to_event(self, data: bytes) -> bytes:
        """The JSON text of a lineage event that is held as a string, as bytes or as a record."""
        match self.decode(data, shape=_without_nulls):
            case str(text):
                return text.encode()
            case bytes(raw):
                return raw
            case dict(fields):
                return msgspec.json.encode(fields)
        raise BadRecord("not an event", "the value is not an Avro string, bytes or record")


@lru_cache(maxsize=256)
def schema_of(text: str) -> Schema:
    return Schema(text)


def check_schema(text: str) -> None:
    """Raises ValueError, saying why, unless the text is an Avro schema."""
    schema_of(text)


def _without_nulls(_name: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Formats are told apart by their keys, and Avro cannot leave a field out."""
    return {name: value for name, value in fields.items() if value is not None}


def _load(text: str) -> Any:
    try:
        definition = msgspec.json.decode(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except msgspec.DecodeError as error:
        raise ValueError(f'{error}; a type name needs its quotes, as in "string"') from None
    level = [definition]
    for _ in range(MAX_DEPTH):  # fastavro's parser recurses on the C stack
        level = [child for node in level for child in _children(node)]
    if level:
        raise ValueError(_TOO_DEEP)
    return definition


def _children(node: Any) -> list[Any]:
    if isinstance(node, dict):
        # Reading uses no default, and Java accepts ones that fastavro refuses.
        node.pop("default", None)
        # With this mark, fastavro would take the schema as already checked.
        node.pop("__fastavro_parsed", None)
        return list(node.values())
    return node if isinstance(node, list) else []


def _explain(error: Exception) -> str:
    if isinstance(error, UnknownType):
        return f"unknown type {json.dumps(error.name):.80}"
    if isinstance(error, KeyError):
        return f"{error} is missing"
    if isinstance(error, TypeError | AttributeError):
        return "a type, a name or a list of fields has the wrong form"
    return f"{error!s:.200}"
