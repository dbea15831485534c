"""Makes an Avro schema safe for fastavro to read any bytes with, or refuses it."""

import json
from decimal import Decimal
from typing import Any

import msgspec
from fastavro import parse_schema
from fastavro.read import LOGICAL_READERS
from fastavro.schema import UnknownType

MAX_DEPTH = 200
_MAX_VALUES_IN_NO_BYTES = 1_000
_MAX_DECIMAL_BYTES = 128
_MAX_DECIMAL_SCALE = 255
_DECIMAL = "bounded-decimal"
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


def parse(text: str) -> tuple[Any, bool]:
    """The parsed schema, and whether its data can nest without bound. Raises ValueError."""
    try:
        definition = parse_schema(_load(text))
        check = _SchemaCheck()
        check.values_in_no_bytes(definition)
    except Exception as error:  # fastavro lets many kinds escape from a malformed schema
        raise ValueError(f"not an Avro schema: {_explain(error)}") from None
    return definition, check.recursive or len(check.named) > MAX_DEPTH


class _SchemaCheck:
    """Walks a schema, and refuses one by which a few bytes could decode to a huge value.

    fastavro believes any count, so a type that takes no bytes must not be repeated freely.
    """

    def __init__(self) -> None:
        self.named: dict[str, int | None] = {}
        """The count of each named type, or None while its own definition is being walked."""
        self.recursive = False

    def values_in_no_bytes(self, kind: Any) -> int:
        """Count the values that a type decodes from no bytes. Zero if it always takes a byte."""
        match kind:
            case "null" | {"type": "null"}:
                return 1
            case str(name):
                if self.named.get(name, 0) is None:
                    self.recursive = True
                return self.named.get(name) or 0
            case [*branches]:
                if any(isinstance(branch, list) for branch in branches):
                    raise ValueError("a union holds another union")
                for branch in branches:
                    self.values_in_no_bytes(branch)
            case {"type": "array", "items": items} if self.values_in_no_bytes(items):
                raise ValueError("an array's items take no bytes, so nothing bounds their number")
            case {"type": "map", "values": values}:
                self.values_in_no_bytes(values)
            case {"type": "fixed", "name": name, "size": size}:
                if not isinstance(size, int) or size < 0:
                    raise ValueError("the size of a fixed is not a whole number")
                count = self.named[name] = int(size == 0)
                return count
            case {"type": "record" | "error", "name": name, "fields": fields}:
                if not all(isinstance(field["name"], str) for field in fields):
                    raise ValueError("a field's name is not a string")
                self.named[name] = None
                counts = [self.values_in_no_bytes(field["type"]) for field in fields]
                if sum(counts) > _MAX_VALUES_IN_NO_BYTES:
                    raise ValueError("a record makes too many values from no bytes")
                count = self.named[name] = 1 + sum(counts) if all(counts) else 0
                return count
        return 0


def _load(text: str) -> Any:
    try:
        definition = msgspec.json.decode(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except msgspec.DecodeError as error:
        raise ValueError(f'{error}; a type name needs its quotes, as in "string"') from None
    level = [definition]
    for _ in range(MAX_DEPTH):  # fastavro's parser recurses on the C stack
        level = [child for node in level for child in _cleaned_children(node)]
    if level:
        raise ValueError(_TOO_DEEP)
    return definition


def _cleaned_children(node: Any) -> list[Any]:
    if not isinstance(node, dict):
        return node if isinstance(node, list) else []
    # Reading uses no default, and Java accepts ones that fastavro refuses.
    node.pop("default", None)
    # With this key, fastavro would take the schema as already checked.
    node.pop("__fastavro_parsed", None)
    # A time that Python cannot hold is still a good number.
    if node.pop("logicalType", None) == "decimal":
        scale = node.get("scale", 0)
        if type(scale) is not int or not 0 <= scale <= _MAX_DECIMAL_SCALE:
            raise ValueError(f"a decimal's scale is not from 0 to {_MAX_DECIMAL_SCALE}")
        node["logicalType"] = _DECIMAL
    return list(node.values())


def _read_decimal(unscaled: bytes, schema: Any, _reader_schema: object) -> str:
    if len(unscaled) > _MAX_DECIMAL_BYTES:  # converting one takes quadratic time
        raise OverflowError(f"a decimal of more than {_MAX_DECIMAL_BYTES} bytes")
    number = Decimal(f"{int.from_bytes(unscaled, signed=True)}e-{schema.get('scale', 0)}")
    return format(number, "f")


LOGICAL_READERS.update({f"{kind}-{_DECIMAL}": _read_decimal for kind in ("bytes", "fixed")})


def _explain(error: Exception) -> str:
    if isinstance(error, UnknownType):
        return f"unknown type {json.dumps(error.name):.80}"
    if isinstance(error, KeyError):
        return f"{error} is missing"
    if isinstance(error, TypeError | AttributeError):
        return "a type, a name or a list of fields has the wrong form"
    return f"{error!s:.200}"
