import json
from decimal import Decimal
from io import BytesIO

import fastavro
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.envelopes.venice.avro import check_schema
from tests.support.venice.encoding import encode
from tests.support.venice.samples import K1, MIB, allocating_under, array, record, refused, schema

EVERYTHING = record(
    "a.Everything",
    flag="boolean",
    small="int",
    large="long",
    single="float",
    double="double",
    text={"type": "string", "avro.java.string": "String"},
    raw="bytes",
    pair={"type": "fixed", "name": "Pair", "size": 2},
    colour={"type": "enum", "name": "Colour", "symbols": ["RED", "BLUE"]},
    counts={"type": "map", "values": ["null", "long", "Colour"]},
    children=array("Everything"),
)


def everything(children):
    longs = st.integers(-(2**63), 2**63 - 1)
    colours = st.sampled_from(["RED", "BLUE"])
    return st.fixed_dictionaries(
        {
            "flag": st.booleans(),
            "small": st.integers(-(2**31), 2**31 - 1),
            "large": longs,
            "single": st.floats(width=32, allow_nan=False),
            "double": st.floats(allow_nan=False),
            "text": st.text(),
            "raw": st.binary(),
            "pair": st.binary(min_size=2, max_size=2),
            "colour": colours,
            "counts": st.dictionaries(st.text(), st.none() | longs | colours, max_size=3),
            "children": children,
        }
    )


def written(definition, value):
    out = BytesIO()
    fastavro.schemaless_writer(out, definition, value)
    return out.getvalue()


@given(everything(st.lists(everything(st.just([])), max_size=2)))
def test_what_fastavro_writes_is_read_back(value):
    assert schema(EVERYTHING).decode(written(EVERYTHING, value)) == value


def test_blocks_may_state_their_size():
    data = b"".join(map(encode, [-2, 2, 7, 8, 1, 9, 0]))
    assert schema(array("int")).decode(data) == [7, 8, 9]


def test_a_key_is_split_from_its_suffix():
    assert schema("string").split(K1 + b"\2\0") == (K1, b"\2\0")


def test_json_is_plain():
    decimal = {"logicalType": "decimal", "precision": 9, "scale": 8}
    cases = {
        "maybe": (["null", "string"], "é", "é"),
        "absent": (["null", "string"], None, None),
        "raw": ("bytes", b"\xff\0", "/wA="),
        "price": ({"type": "bytes", **decimal}, Decimal("-0.00000012"), "-0.00000012"),
        "tax": ({"type": "fixed", "name": "F", "size": 8, **decimal}, Decimal(1), "1.00000000"),
        "at": ({"type": "long", "logicalType": "timestamp-millis"}, 2**62, 2**62),
        "id": ({"type": "string", "logicalType": "uuid"}, "any text", "any text"),
        "ratio": ("double", float("nan"), None),
    }
    kinds, values, expected = ({name: case[i] for name, case in cases.items()} for i in range(3))
    definition = record("R", **kinds)
    data = written(record("R", **kinds | {"id": "string"}), values)  # fastavro writes only UUIDs
    assert json.loads(schema(definition).to_json(data)) == expected


def test_an_event_is_a_string_bytes_or_a_record_without_its_nulls():
    for kind, prefix in (("string", b""), ("bytes", b""), (["null", "string"], b"\2")):
        assert schema(kind).to_event(prefix + encode('{"a": null}')) == b'{"a": null}'
    maybe = ["null", "string"]
    event = record("Event", run=maybe, jobs=array(record("Job", name=maybe, note=maybe)))
    data = written(event, {"run": None, "jobs": [{"name": "j", "note": None}]})
    assert schema(event).to_event(data) == b'{"jobs":[{"name":"j"}]}'
    with refused("not an event", "string, bytes or record"):
        schema("long").to_event(b"\2")


@pytest.mark.parametrize(
    ("kind", "data", "text"),
    [
        ("string", K1 + b"x", "goes on after its schema ends, at byte 3 of 4"),
        ("string", encode(2**40), "cut short"),
        ("string", encode(-1), "negative length"),
        ("string", encode(b"\xff"), "not UTF-8"),
        ("long", b"\xff" * 99, "at byte 99 of 99"),
        (["null", "int"], encode(2) + b"\0", "union branch"),
        ({"type": "enum", "name": "E", "symbols": ["A"]}, b"\2", "enum symbol"),
        (array("long"), encode(2**60) + b"\0", "cut short"),
        (record("Link", next=["null", "Link"]), b"\2" * 100_000 + b"\0", "nested"),
        (record("Tree", kids=["null", array(["Tree"])]), b"\2\2\0" * 9999, "nested"),
        (record("Loop", again="Loop"), b"", "nested"),
        ({"type": "bytes", "logicalType": "decimal", "precision": 4}, encode(K1 * 9999), "decimal"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_refused_cheaply(kind, data, text):
    reader = schema(kind)
    with allocating_under(MIB), refused("invalid Avro", text):
        reader.to_json(data)


def test_a_schema_cannot_make_a_huge_value_from_no_bytes():
    doubling = record("R0")
    for level in range(1, 50):
        doubling = record(f"R{level}", left=doubling, right=f"R{level - 1}")
    with allocating_under(2 * MIB), pytest.raises(ValueError, match="too many values"):
        schema(doubling)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("string", "needs its quotes"),
        ('"strng"', 'unknown type "strng"'),
        ('{"type": "array"}', "'items' is missing"),
        ('{"type": "fixed", "name": "F", "size": -1}', "size"),
        (json.dumps(array("null")), "take no bytes"),
        (json.dumps(array(record("Empty"))), "take no bytes"),
        ('[["int"]]', "another union"),
        ("[" * 300 + "]" * 300, "nested"),
        ("[" * 100_000, "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_schema_is_explained(text, problem):
    with pytest.raises(ValueError, match=f"not an Avro schema: .*{problem}"):
        check_schema(text)


def test_a_default_of_the_wrong_type_does_not_stop_reading():
    definition = record("R", name="string")
    definition["fields"][0]["default"] = None
    assert schema(definition).decode(K1) == {"name": "k1"}
