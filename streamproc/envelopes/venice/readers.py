"""Turns the types of an Avro schema into functions that read them.

fastavro parses the schemas, but its reader cannot be bounded: it follows a recursive schema
until the C stack overflows, and believes any count of items that take no bytes.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, TypeVar

from streamproc.envelopes.venice.cursor import Cursor

Read = Callable[[Cursor], Any]
_Choice = TypeVar("_Choice")

_MAX_DECIMAL_BYTES = 128
_MAX_DECIMAL_SCALE = 255

_PRIMITIVES: dict[str, Read] = {
    "null": Cursor.null,
    "boolean": Cursor.boolean,
    "int": Cursor.integer,
    "long": Cursor.long,
    "float": Cursor.single,
    "double": Cursor.double,
    "bytes": Cursor.binary,
    "string": Cursor.string,
}


class Readers:
    """The readers of one schema's types, which may refer to each other by name."""

    def __init__(self) -> None:
        self._named = dict(_PRIMITIVES)

    def of(self, definition: Any) -> Read:
        """The definition is as fastavro parsed it, with full names."""
        if isinstance(definition, str):
            return self._named[definition]
        if isinstance(definition, list):
            if any(isinstance(branch, list) for branch in definition):
                raise ValueError("a union holds another union")
            return _union([self.of(branch) for branch in definition])
        match definition["type"]:
            case "record" | "error":
                return self._record(definition)
            case "array":
                return _array(self.of(definition["items"]))
            case "map":
                return _map(self.of(definition["values"]))
            case "enum":
                return self._named.setdefault(definition["name"], _enum(definition["symbols"]))
            case "fixed":
                read = _maybe_decimal(_fixed(definition["size"]), definition)
                return self._named.setdefault(definition["name"], read)
            case "bytes":
                return _maybe_decimal(Cursor.binary, definition)
            case primitive:
                return self._named[primitive]

    def _record(self, definition: dict[str, Any]) -> Read:
        if definition["name"] in self._named:
            return self._named[definition["name"]]
        short_name = definition["name"].rpartition(".")[2]
        fields: list[tuple[str, Read]] = []

        def read(cursor: Cursor) -> object:
            cursor.enter(len(fields))
            record = {}
            for name, read_field in fields:
                record[name] = read_field(cursor)
            cursor.leave()
            return cursor.shape(short_name, record) if cursor.shape else record

        self._named[definition["name"]] = read  # before its fields, which may refer to it
        for field in definition["fields"]:
            if not isinstance(field["name"], str):
                raise ValueError("a field's name is not a string")
            fields.append((field["name"], self.of(field["type"])))
        return read


def _choose(cursor: Cursor, choices: Sequence[_Choice], what: str) -> _Choice:
    index = cursor.long()
    if not 0 <= index < len(choices):
        raise cursor.fault(f"has {what} that its schema lacks")
    return choices[index]


def _union(branches: list[Read]) -> Read:
    return lambda cursor: _choose(cursor, branches, "a union branch")(cursor)


def _enum(symbols: object) -> Read:
    if not isinstance(symbols, list):
        raise ValueError("an enum's symbols are not a list")
    return lambda cursor: _choose(cursor, symbols, "an enum symbol")


def _fixed(size: object) -> Read:
    if not isinstance(size, int) or size < 0:
        raise ValueError("the size of a fixed is not a whole number")
    return lambda cursor: cursor.fixed(size)


def _array(read_item: Read) -> Read:
    def read(cursor: Cursor) -> list[object]:
        cursor.enter()
        items = []
        while count := cursor.block():
            for _ in range(count):
                items.append(read_item(cursor))
        cursor.leave()
        return items

    return read


def _map(read_value: Read) -> Read:
    def read(cursor: Cursor) -> dict[str, object]:
        cursor.enter()
        entries = {}
        while count := cursor.block():
            for _ in range(count):
                key = cursor.string()
                entries[key] = read_value(cursor)
        cursor.leave()
        return entries

    return read


def _maybe_decimal(read_bytes: Read, definition: dict[str, Any]) -> Read:
    if definition.get("logicalType") != "decimal":
        return read_bytes
    scale = definition.get("scale", 0)
    if type(scale) is not int or not 0 <= scale <= _MAX_DECIMAL_SCALE:
        raise ValueError(f"a decimal's scale is not from 0 to {_MAX_DECIMAL_SCALE}")

    def read(cursor: Cursor) -> str:
        unscaled = read_bytes(cursor)
        if len(unscaled) > _MAX_DECIMAL_BYTES:
            raise cursor.fault(f"has a decimal of more than {_MAX_DECIMAL_BYTES} bytes")
        return format(Decimal(f"{int.from_bytes(unscaled, signed=True)}e-{scale}"), "f")

    return read
