"""Bare Avro, as Venice stores keys and values. Bad bytes raise BadRecord and nothing else."""

from functools import lru_cache
from io import BytesIO
from typing import Any

import fastavro
import msgspec
from fastavro import _read_py

from streamproc.envelopes.venice.avro_schema import parse
from streamproc.model.records import BadRecord

_PROBLEMS = {
    EOFError: "is cut short, or has a negative length",
    UnicodeDecodeError: "has a string that is not UTF-8",
    IndexError: "has a union branch or an enum symbol that its schema lacks",
    RecursionError: "is nested too deeply",
}


class Schema:
    """An Avro schema with which untrusted bytes can be decoded. Raises ValueError if invalid."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.definition, may_nest_deeply = parse(text)
        # The compiled reader follows deep data until the C stack overflows. The Python one raises.
        self._read: Any = (_read_py if may_nest_deeply else fastavro).schemaless_reader

    def decode(self, data: bytes, what: str = "the value", *, named: bool = False) -> Any:
        """Decode exactly one datum. `what` names it in errors.

        With `named`, a record in a union comes as (name, fields).
        """
        value, size = self._first(data, what, named=named)
        if size != len(data):
            raise _invalid(what, "goes on after its schema ends", size, data)
        return value

    def split(self, data: bytes) -> tuple[bytes, bytes]:
        """The bytes of the first datum, and the rest."""
        _, size = self._first(data, "the key", named=False)
        return data[:size], data[size:]

    def to_json(self, data: bytes, what: str = "the value") -> bytes:
        """Convert to JSON. Bytes and fixed become base64, and NaN and the infinities null."""
        return msgspec.json.encode(self.decode(data, what))

    def to_event(self, data: bytes) -> bytes:
        """The JSON text of a lineage event that is held as a string, as bytes or as a record."""
        match self.decode(data):
            case str(text):
                return text.encode()
            case bytes(raw):
                return raw
            case dict(fields):
                return msgspec.json.encode(_without_nulls(fields))
        raise BadRecord("not an event", "the value is not an Avro string, bytes or record")

    def _first(self, data: bytes, what: str, *, named: bool) -> tuple[Any, int]:
        stream = BytesIO(data)
        try:
            return self._read(stream, self.definition, None, named), stream.tell()
        except Exception as error:  # fastavro has no error type of its own for bad data
            problem = _PROBLEMS.get(type(error), "does not fit its schema")
            if isinstance(error, OverflowError):
                problem = f"has {error}"
            raise _invalid(what, problem, stream.tell(), data) from None


@lru_cache(maxsize=256)
def schema_of(text: str) -> Schema:
    return Schema(text)


def check_schema(text: str) -> None:
    """Raises ValueError, saying why, unless the text is an Avro schema."""
    schema_of(text)


def _invalid(what: str, problem: str, at: int, data: bytes) -> BadRecord:
    return BadRecord("invalid Avro", f"{what} {problem}, at byte {at:,} of {len(data):,}")


def _without_nulls(event: dict[str, Any]) -> dict[str, Any]:
    """Drop null fields: formats are told apart by their keys, and Avro cannot omit a field."""
    waiting: list[Any] = [event]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            for name in [name for name, item in value.items() if item is None]:
                del value[name]
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
    return event
