"""The decoder and the tests' encoder, against Venice's own schemas and vectors."""

import json
from io import BytesIO

import fastavro
import pytest

from streamproc.envelopes.venice import schemas
from streamproc.envelopes.venice.avro import Schema
from streamproc.envelopes.venice.changes import ChangeEvent, read_change_event
from streamproc.envelopes.venice.manifests import metadata_manifest, read_manifest
from streamproc.envelopes.venice.messages import (
    KNOWN_VERSIONS,
    NOT_A_CHUNK,
    Put,
    decode_message,
    writer_schema,
)
from streamproc.envelopes.venice.metadata import ReplicationMetadata, read_metadata
from streamproc.envelopes.venice.partitioner import default_partition
from tests.support.venice.encoding import Named, encode, load_schema
from tests.support.venice.samples import K1, K2, V1, one_of_each
from tests.support.venice.wire import GUID, HEARTBEAT_GUID, TIME_MS, Partition, avro_string


@pytest.fixture
def examples(corpus):
    return json.loads((corpus / "venice" / "examples.json").read_text())


@pytest.fixture
def golden(corpus):
    return json.loads((corpus / "venice" / "golden.json").read_text())


def schema_path(corpus, name, version):
    return corpus / "venice" / "avro" / name / f"v{version}" / f"{name}.avsc"


def wire_shape(definition):
    """The canonical form, without namespaces and with version 9's field names brought forward."""
    canonical = fastavro.schema.to_parsing_canonical_form(definition)
    parts = [part.rpartition(".")[2] for part in canonical.split('"')]
    return '"'.join(parts).replace("timestampMetadata", "replicationMetadata")


def pairs(examples):
    return [(bytes.fromhex(one["key"]), bytes.fromhex(one["value"])) for one in examples]


def written(records):
    return [(record.key, record.value) for record in records]


@pytest.mark.parametrize(
    ("name", "version", "ours"),
    [
        *(("KafkaMessageEnvelope", *entry) for entry in schemas.ENVELOPES.items()),
        ("ChunkedValueManifest", -20, schemas.MANIFEST),
        ("RecordChangeEvent", 1, schemas.CHANGE_EVENT),
    ],
)
def test_our_schemas_have_the_shape_of_venices(corpus, name, version, ours):
    theirs = load_schema(schema_path(corpus, name, version))
    assert wire_shape(ours.definition) == wire_shape(theirs)


@pytest.mark.parametrize("version", sorted(KNOWN_VERSIONS))
def test_the_encoder_writes_what_fastavro_does_with_venices_schemas(corpus, version):
    ours = one_of_each(version=version)
    assert written(ours) == written(one_of_each(version=version, own_schemas=corpus))
    schema = load_schema(schema_path(corpus, "KafkaMessageEnvelope", version))
    for record in ours:
        body = BytesIO(record.value[2:])
        assert fastavro.schemaless_reader(body, schema)["leaderMetadataFooter"]["hostName"] == "h"
        assert body.read() == b""


def test_the_encoder_writes_the_single_examples(examples):
    def at(sequence, version, **options):
        partition = Partition("s_v1", 0, version=version, **options)
        partition.sequence = sequence
        return partition

    regions = {"source": "dc-0", "destination": "dc-1", "generation": TIME_MS}
    records = [
        *(at(1, version).put(K1, V1)[0] for version in (11, 12, 13, 14)),
        *at(2, 14).delete(K1),
        *at(0, 14).heartbeat(footer=(1, 45)),
        *at(3, 11).version_swap("s_v1", "s_v2", [100, 200]),
        *at(3, 14).version_swap("s_v1", "s_v2", **regions),
        *at(1, 11, chunked=True).change_event(K1, V1, [0, 42], previous=avro_string("v0")),
    ]
    assert written(records) == pairs(examples["single_messages"])


def test_the_encoder_writes_the_example_segment(examples):
    segment = examples["version_topic_segment"]
    partition = Partition("s_v1", 0, chunked=True)
    partition.start_of_segment()
    partition.start_of_push()
    partition.end_of_push()
    partition.put(K1, V1, vector=[0, 42], footer=(1, 42))
    sizes = {"chunk_bytes": 8, "metadata_chunk_bytes": 99}
    large = partition.put(K2, avro_string("hello world"), vector=[7, 43], footer=(1, 43), **sizes)
    partition.delete(K2, vector=[7, 44], footer=(1, 44))
    partition.clean_up(large, footer=(1, 44))
    checksum = bytes.fromhex(segment["checksums_by_type"]["4"])
    end = Named("EndOfSegment", checksumValue=checksum, computedAggregates=[], finalSegment=True)
    partition.control(3, end)
    assert written(partition.records) == pairs(segment["messages"])


def test_every_example_decodes_to_what_it_states(examples):
    listed = examples["single_messages"] + examples["version_topic_segment"]["messages"]
    for example, (key, value) in zip(listed, pairs(listed), strict=True):
        message, envelope = decode_message(key, value), example["envelope"]
        branch, fields = envelope["payloadUnion"]["branch"], envelope["payloadUnion"]["fields"]
        if branch == "ControlMessage":
            branch = {0: "StartOfPush", 1: "EndOfPush"}.get(fields["controlMessageType"])
        else:
            assert message.payload.schema_id == fields["schemaId"]
            assert message.payload.metadata.hex() == fields["replicationMetadataPayload"]["hex"]
        if branch == "Put":
            assert message.payload.value.hex() == fields["putValue"]["hex"]
        assert type(message.payload).__name__ == (branch or "OtherControl")
        offset = message.footer.offset if message.footer else -1
        assert offset == envelope["leaderMetadataFooter"]["upstreamOffset"]
        assert (message.key, message.time_ms) == (key[1:], TIME_MS)


def test_the_example_chunks_assemble(examples):
    messages = pairs(examples["version_topic_segment"]["messages"])[4:8]
    *chunks, last = [decode_message(*message) for message in messages]
    by_key = {chunk.key: chunk.payload for chunk in chunks}
    value = b"".join(by_key[key].value for key in read_manifest(last.payload.value).keys)
    keys = metadata_manifest(last.payload.metadata, K2).keys
    metadata = b"".join(by_key[key].metadata for key in keys)
    assert value == avro_string("hello world")
    assert read_metadata(metadata, None) == ReplicationMetadata([7, 43], TIME_MS)


def test_the_example_change_event_gives_its_after_image(examples):
    message = decode_message(*pairs(examples["single_messages"])[-1])
    assert read_change_event(message.payload.value) == ChangeEvent(V1, 1, [0, 42])


def test_partitions_are_those_of_venices_partitioner(golden):
    facts = golden["from_running_venice_code"]
    cases = facts["default_partitioner"]
    found = [default_partition(bytes.fromhex(case["key"]), case["partitions"]) for case in cases]
    assert found == [case["partition"] for case in cases]
    assert HEARTBEAT_GUID.hex() == facts["heartbeat_guid"]


def test_chunk_keys_are_those_of_venices_tests(golden):
    facts = golden["from_venice_tests"]
    chunk_id = facts["keys"][1]["suffix"]["chunkId"]
    guid = bytes.fromhex(chunk_id["producerGUID"]["hex"])
    partition = Partition("s_v1", 0, chunked=True, guid=guid)
    partition.sequence = chunk_id["messageSequenceNumber"]
    user_key = bytes.fromhex(facts["user_key"])
    first, second, whole = partition.put(user_key, b"ab", chunk_bytes=1)
    keys = [decode_message(record.key, record.value).key for record in (whole, first, second)]
    assert [key.hex() for key in keys] == [key["hex"] for key in facts["keys"]]
    assert keys[0] == user_key + NOT_A_CHUNK


def test_each_of_venices_envelope_schemas_serves_as_a_vtp_header(corpus):
    for version in range(1, 15):
        header = schema_path(corpus, "KafkaMessageEnvelope", version).read_bytes()
        assert isinstance(writer_schema(header), Schema)
    assert writer_schema(schema_path(corpus, "RecordChangeEvent", 1).read_bytes()) is None


def test_an_old_version_is_read_through_its_vtp_header(corpus):
    schema = writer_schema(schema_path(corpus, "KafkaMessageEnvelope", 1).read_bytes())
    value = b"\x17\x01\0" + GUID + b"".join(map(encode, [0, 1, TIME_MS, 0, 5, V1]))
    assert decode_message(b"\0" + K1, value, schema).payload == Put(V1, 5, b"")
