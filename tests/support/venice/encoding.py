"""Avro written by hand, so that the tests share no code with the decoder."""

import json
from dataclasses import dataclass
from functools import cache
from io import BytesIO

import fastavro


class Fixed(bytes):
    pass


class Named:
    """A record. A field that is None is absent in this version."""

    def __init__(self, name, /, **fields):
        self.name = name
        self.fields = {field: value for field, value in fields.items() if value is not None}


@dataclass
class Branch:
    index: int
    value: object


def nullable(value):
    return Branch(int(value is not None), value)


def avro_long(number):
    rest = (number << 1) ^ (number >> 63)
    out = bytearray()
    while rest > 0x7F:
        out.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*out, rest])


def encode(value):
    """The Python type of a value picks its Avro type."""
    match value:
        case None:
            return b""
        case bool():
            return bytes([value])
        case int():
            return avro_long(value)
        case Fixed():
            return bytes(value)
        case bytes():
            return avro_long(len(value)) + value
        case str():
            return encode(value.encode())
        case [] | {} if not value:
            return b"\0"
        case list():
            return avro_long(len(value)) + b"".join(map(encode, value)) + b"\0"
        case Branch():
            return avro_long(value.index) + encode(value.value)
        case Named():
            return b"".join(map(encode, value.fields.values()))
    raise TypeError(type(value))


def encode_with(path, value):
    """The same value, written by fastavro with the schema in a file."""
    schema = load_schema(path)
    out = BytesIO()
    fastavro.schemaless_writer(out, schema, _datum(value, schema["name"].rpartition(".")[0]))
    return out.getvalue()


@cache
def load_schema(path):
    return fastavro.parse_schema(json.loads(path.read_text()))


def _datum(value, namespace):
    match value:
        case Branch(value=Named() as record):
            return f"{namespace}.{record.name}", _datum(record, namespace)
        case Branch():
            return value.value
        case Named():
            return {name: _datum(field, namespace) for name, field in value.fields.items()}
    return value
