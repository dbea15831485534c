import json

import pytest

from streamproc.envelopes.venice.changes import ChangeEvent, read_change_event
from streamproc.envelopes.venice.manifests import Manifest, metadata_manifest, read_manifest
from streamproc.envelopes.venice.messages import (
    CHUNK_SCHEMA_ID,
    MANIFEST_SCHEMA_ID,
    Delete,
    EndOfPush,
    Footer,
    OtherControl,
    Put,
    StartOfPush,
    TopicSwitch,
    VeniceMessage,
    decode_message,
    envelope_version,
    is_internal,
    writer_schema,
)
from streamproc.envelopes.venice.metadata import (
    ReplicationMetadata,
    needs_value_schema,
    read_metadata,
)
from tests.support.venice.encoding import Named, encode
from tests.support.venice.future import FUTURE_SCHEMA, FUTURE_VERSION
from tests.support.venice.samples import K1, V1, array, one_of_each, record, refused, schema
from tests.support.venice.wire import TIME_MS, Partition, replication_metadata


def decoded(records, vtp=None):
    return [decode_message(one.key, one.value, vtp) for one in records]


def joined(*values):
    return b"".join(map(encode, values))


@pytest.fixture
def partition():
    return Partition("s_v1", 0)


def test_versions_mix_in_one_partition(partition):
    vtp = writer_schema(FUTURE_SCHEMA)
    for version in (14, 9, 15, 12, 10, 13, 11):
        partition.version = version
        [put] = partition.put(K1, V1, schema_id=2, vector=[4], footer=(1, 0), upstream_time=7)
        footer = Footer(1, 0, 7 if version >= 14 else None)
        assert envelope_version(put.value) == version
        assert decoded([put], vtp) == [
            VeniceMessage(K1, Put(V1, 2, replication_metadata([4])), TIME_MS, footer)
        ]


@pytest.mark.parametrize("version", range(9, 16))
def test_control_messages_are_told_apart(version):
    messages = decoded(one_of_each(version=version), writer_schema(FUTURE_SCHEMA))
    assert [message.payload for message in messages[:4]] == [
        OtherControl(),
        StartOfPush(True, 3, b"words"),
        EndOfPush(),
        TopicSwitch("s_rt"),
    ]
    assert (messages[-1].payload == OtherControl()) == (version >= 11)


def test_a_record_with_no_upstream_has_no_footer(partition):
    assert decoded(partition.delete(K1)) == [VeniceMessage(K1, Delete(-1, b""), TIME_MS, None)]


def test_a_newer_version_needs_its_vtp_header():
    partition = Partition("s_v1", 0, version=FUTURE_VERSION)
    vtp = writer_schema(dict(partition.start_of_segment()[0].headers)["vtp"])
    invented = partition.control(9, Named("Invented", note="x"))
    assert decoded(invented, vtp)[0].payload == OtherControl()
    with refused("unknown envelope version", r"version 15 .* vtp"):
        decoded(invented)


@pytest.mark.parametrize(
    "header",
    [b"", b"\xff", b'"string"', b"[" * 9999, json.dumps(record("KafkaMessageEnvelope")).encode()],
    ids=["empty", "not text", "a string", "deep", "no fields"],
)
def test_a_vtp_header_that_is_no_envelope_is_ignored(header):
    assert writer_schema(header) is None


def test_a_vtp_schema_that_changes_a_fields_type_is_refused():
    changed = FUTURE_SCHEMA.replace(b'"putValue", "type": "bytes"', b'"putValue", "type": "string"')
    with refused("invalid envelope", "putValue"):
        decoded(Partition("s_v1", 0, version=FUTURE_VERSION).put(K1, V1), writer_schema(changed))


def test_parts_that_are_missing_or_disagree_are_refused(partition):
    [put] = partition.put(K1, V1)
    [mislabelled] = partition.control(0, Named("EndOfPush"), branch=1)
    for key, value, text in [
        (None, put.value, "key is null"),
        (b"", put.value, "key is null"),
        (put.key, None, "value is null"),
        (put.key, b"\x17", "magic"),
        (put.key, b"{}", "magic"),
        (b"\2" + K1, put.value, "key byte 2"),
        (put.key, put.value[:2] + encode(1) + put.value[3:], "messageType 1"),
        (mislabelled.key, mislabelled.value, "controlMessageType 0"),
    ]:
        with refused("invalid envelope", text):
            decode_message(key, value)


def test_an_update_is_refused(partition):
    with refused("partial update", "real-time topic"):
        decoded(partition.update(K1, V1))


def test_internal_state_is_known_by_its_key():
    keys = [b"\x08k", b"\0\x08", b"", None]
    assert [is_internal(key) for key in keys] == [True, False, False, False]


def test_metadata_of_an_unknown_version_is_left_out(partition):
    [put] = partition.put(K1, V1, metadata=b"raw")
    newer = put.value.replace(joined(1, b"raw"), joined(2, b"raw"))
    assert decode_message(put.key, newer).payload == Put(V1, 1, b"")


def test_a_manifest_lists_its_chunks():
    put = Partition("s_v1", 0, chunked=True).put(K1, b"abc", schema_id=4, chunk_bytes=2)
    first, second, last = decoded(put)
    assert first.payload == Put(b"ab", CHUNK_SCHEMA_ID, b"")
    assert last.payload.schema_id == MANIFEST_SCHEMA_ID
    assert read_manifest(last.payload.value) == Manifest([first.key, second.key], 4, 3)


def test_an_impossible_manifest_is_refused():
    with refused("invalid manifest", "twice"):
        read_manifest(joined([b"a", b"a"], 1, 2))
    with refused("invalid manifest", "negative"):
        read_manifest(joined([b"a"], 1, -2))


def test_metadata_is_a_manifest_only_if_it_lists_chunks_of_its_own_key():
    assert metadata_manifest(joined([K1 + b"x"], 1, 5), K1) == Manifest([K1 + b"x"], 1, 5)
    assert metadata_manifest(joined([K1 + b"x", b"other"], 1, 5), K1) is None
    assert metadata_manifest(replication_metadata([], 5), K1) is None
    assert metadata_manifest(b"", K1) is None


def test_a_change_event_without_an_after_image_is_a_delete(partition):
    [message] = decoded(partition.change_event(K1, None, [3, 4], previous=V1))
    assert read_change_event(message.payload.value) == ChangeEvent(None, -1, [3, 4])


def test_whole_value_metadata_needs_no_schema():
    payload = replication_metadata([1, 7], 99)
    assert not needs_value_schema(payload)
    assert read_metadata(payload, None) == ReplicationMetadata([1, 7], 99)
    for unreadable in (b"", payload[:-1], payload + b"\0", b"\4" + payload[1:]):
        assert read_metadata(unreadable, None) is None


@pytest.mark.parametrize("newest", range(5))
def test_per_field_metadata_is_read_by_the_value_schema(newest):
    value = record(
        "a.Value",
        point=record("Point", x="int", label="string"),
        path=["null", array("Point")],
        tags={"type": "map", "values": "long"},
        mixed=["null", "string", array("int")],
    )
    times = [99 if index == newest else index for index in range(5)]
    payload = b"\2" + joined(
        times[0],
        *(times[1], 0, 1, [times[2]], [Named("Point", x=1, label="gone")], [times[3]]),
        *(1, -1, 0, [], ["gone"], [2]),
        times[4],
        [1, 7],
    )
    assert needs_value_schema(payload)
    assert read_metadata(payload, schema(value)) == ReplicationMetadata([1, 7], 99)
    for other in (None, schema("string"), schema(record("Other", x="int"))):
        assert read_metadata(payload, other) is None
