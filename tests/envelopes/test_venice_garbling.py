"""Damaged bytes are read or refused. Nothing else is raised, and little is allocated."""

import gzip
import json
import random
from contextlib import suppress

import pytest

from streamproc.envelopes.venice.changes import read_change_event
from streamproc.envelopes.venice.compression import decompress
from streamproc.envelopes.venice.manifests import metadata_manifest, read_manifest
from streamproc.envelopes.venice.messages import Put, decode_message, writer_schema
from streamproc.envelopes.venice.metadata import read_metadata
from streamproc.model.records import BadRecord
from tests.support.venice.encoding import encode
from tests.support.venice.future import FUTURE_SCHEMA, FUTURE_VERSION
from tests.support.venice.samples import (
    K2,
    MIB,
    allocating_under,
    array,
    one_of_each,
    record,
    refused,
    schema,
)

VALUE_SCHEMA = schema(record("Value", name="string", parts=array(["null", "Value"])))
EXTREMES = [encode(number) for number in (-1, 2**31, 2**40, 2**63 - 1, -(2**63))]
WRONG_PARTS = [
    *(None, True, -1, 1.5, 10**400, "", "int", "null", "GUID", "record", "enum", [], {}, [[]]),
    *(["null", "long"], array("null"), record("Put"), {"type": "map", "values": "int"}),
    {"type": "fixed", "name": "D", "size": 10**400, "logicalType": "decimal", "precision": 1},
]


def garbled(data, rng):
    damaged = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(damaged) + 1)
        damaged[at : at + rng.randint(0, 2)] = rng.choice([rng.randbytes(1), rng.choice(EXTREMES)])
    return bytes(damaged)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def is_read(function, *arguments):
    with suppress(BadRecord):
        function(*arguments)
        return True
    return False


@pytest.mark.parametrize("version", range(9, 16))
def test_every_truncation_of_an_envelope_is_refused(version):
    vtp = writer_schema(FUTURE_SCHEMA)
    for one in one_of_each(version=version):
        for size in range(2, len(one.value)):
            with refused("invalid Avro", "the envelope is cut short"):
                decode_message(one.key, one.value[:size], vtp)


@pytest.mark.parametrize("version", [9, 11, 14])
def test_garbled_envelopes(version):
    rng, records = random.Random(version), one_of_each(version=version)
    with allocating_under(MIB):
        outcomes = {
            is_read(decode_message, one.key, garbled(one.value, rng)) for one in records * 100
        }
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    "read",
    [
        read_manifest,
        read_change_event,
        VALUE_SCHEMA.to_event,
        lambda data: decompress(data, None, b"words", MIB),
    ],
    ids=["manifest", "change event", "value", "compressed"],
)
def test_garbled_values(read):
    rng = random.Random(1)
    payloads = [decode_message(one.key, one.value).payload for one in one_of_each()]
    values = [payload.value for payload in payloads if isinstance(payload, Put)]
    values += [gzip.compress(K2, mtime=0), K2 + b"\2\2" + K2 + b"\0\0"]
    with allocating_under(2 * MIB):
        outcomes = {is_read(read, garbled(value, rng)) for value in values * 100}
    assert outcomes == {True, False}


def test_garbled_metadata_never_raises():
    rng = random.Random(1)
    per_field = b"\2" + b"".join(map(encode, [5, 6, 0, 1, [7], [], [], [1, 7]]))
    listed = encode([K2 + b"chunk"]) + b"\2\2"
    with allocating_under(MIB):
        read = {bool(read_metadata(garbled(per_field, rng), VALUE_SCHEMA)) for _ in range(999)}
        lists = {bool(metadata_manifest(garbled(listed, rng), K2)) for _ in range(999)}
    assert read == lists == {True, False}


def test_garbled_vtp_schemas():
    rng, records, outcomes = random.Random(1), one_of_each(version=FUTURE_VERSION), set()
    for _ in range(1000):
        definition = json.loads(FUTURE_SCHEMA)
        node, key = rng.choice(list(places(definition)))
        node[key] = rng.choice(WRONG_PARTS)
        if vtp := writer_schema(json.dumps(definition).encode()):
            outcomes |= {is_read(decode_message, one.key, one.value, vtp) for one in records}
    assert outcomes == {True, False}
