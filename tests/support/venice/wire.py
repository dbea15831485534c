"""Writes Venice's messages for tests, with none of the product's decoder or schemas.

Keys and values are given Avro-encoded and uncompressed: `put(avro_string("k"), avro_string("v"))`.
Every data message takes these options: `footer=(cluster, offset)`, `upstream_time`, `time_ms`
and `headers`.
"""

import gzip
import struct
from typing import NamedTuple

import zstandard

from streamproc.model.records import Record
from tests.support.venice.encoding import Branch, Fixed, Named, encode, encode_with, nullable
from tests.support.venice.future import FUTURE_SCHEMA, FUTURE_VERSION

TIME_MS = 1_700_000_000_000
GUID = bytes(range(16))
HEARTBEAT_GUID = bytes.fromhex("81545f3cbd093909a467a583ef39e468")
GZIP, ZSTD = 1, 3
CHUNK, MANIFEST = -10, -20

_KEY_BYTE_TYPE_AND_BRANCH = {
    "Put": (0, 0, 0),
    "Update": (4, 3, 1),
    "Delete": (0, 1, 2),
    "ControlMessage": (2, 2, 3),
}


class Message(NamedTuple):
    """A Kafka message that has no offset yet."""

    key: bytes
    value: bytes
    headers: tuple = ()
    time_ms: int = TIME_MS


def avro_string(text):
    return encode(text)


def replication_metadata(vector, time_ms=TIME_MS):
    return b"\0" + encode(time_ms) + encode(list(vector))


class Partition:
    """One partition of a Venice topic. Methods that append return the Records they appended.

    `version` may be changed between messages. FUTURE_VERSION is readable only through the `vtp`
    header of `start_of_segment()` or `heartbeat()`. With `own_schemas`, the path of the corpus,
    fastavro encodes with Venice's own schema files.
    """

    def __init__(
        self,
        topic,
        number,
        *,
        chunked=False,
        compression=0,
        dictionary=None,
        version=14,
        own_schemas=None,
        guid=GUID,
    ):
        self.topic, self.number = topic, number
        self.chunked, self.compression, self.dictionary = chunked, compression, dictionary
        self.version, self.own_schemas, self.guid = version, own_schemas, guid
        self.sequence = 1
        self.records = []

    def append(self, *messages):
        start = len(self.records)
        for offset, (key, value, headers, time_ms) in enumerate(messages, start):
            place = (self.topic, self.number, offset, time_ms)
            self.records.append(Record(*place, key, value, tuple(headers)))
        return self.records[start:]

    def start_of_segment(self, **options):
        return self._segment_start(self.guid, **options)

    def heartbeat(self, **options):
        return self._segment_start(HEARTBEAT_GUID, **options)

    def start_of_push(self, **options):
        start = Named(
            "StartOfPush",
            sorted=False,
            chunked=self.chunked,
            compressionStrategy=self.compression,
            compressionDictionary=nullable(self.dictionary),
            timestampPolicy=0,
        )
        return self.control(0, start, **options)

    def end_of_push(self, **options):
        return self.control(1, Named("EndOfPush"), **options)

    def topic_switch(self, topic, **options):
        switch = Named(
            "TopicSwitch",
            sourceKafkaServers=["localhost:9092"],
            sourceTopicName=topic,
            rewindStartTimestamp=TIME_MS,
        )
        return self.control(7, switch, **options)

    def version_swap(
        self, old, new, watermarks=None, *, source="", destination="", generation=-1, **options
    ):
        swap = Named(
            "VersionSwap",
            oldServingVersionTopic=old,
            newServingVersionTopic=new,
            localHighWatermarks=nullable(watermarks),
            localHighWatermarkPubSubPositions=self._since(12, []),
            isRepush=False,
            isLastVersionSwapMessageFromRealTimeTopic=False,
            sourceRegion=self._since(13, source),
            destinationRegion=self._since(13, destination),
            generationId=self._since(13, generation),
        )
        return self.control(8, swap, **options)

    def control(self, kind, body, *, branch=None, producer=None, **options):
        control = Named(
            "ControlMessage",
            controlMessageType=kind,
            debugInfo={},
            controlMessageUnion=Branch(kind if branch is None else branch, body),
        )
        guid, sequence = producer = producer or self._next()
        key = guid + struct.pack(">ii", 0, sequence)
        return self.append(self._message(key, control, -1, producer, **options))

    def put(self, key, value, **options):
        """Takes the options of `put_messages`."""
        return self.append(*self.put_messages(key, value, **options))

    def put_messages(
        self,
        key,
        value,
        *,
        schema_id=1,
        vector=None,
        metadata_time=None,
        metadata=None,
        chunk_bytes=None,
        metadata_chunk_bytes=None,
        compress=True,
        **options,
    ):
        """Value chunks, metadata chunks, then the manifest or the only put. None is appended.

        `metadata` is a raw replication payload, in place of `vector` and `metadata_time`.
        """
        value = self._compress(value) if compress else value
        metadata = _metadata(vector, metadata_time) if metadata is None else metadata
        chunks = []
        time_ms = options.get("time_ms", TIME_MS)
        if chunk_bytes or metadata_chunk_bytes:
            assert self.chunked, "only a chunked version has chunks"
            pieces = [(piece, b"") for piece in _cut(value, chunk_bytes or len(value))]
            chunks = self._chunks(key, pieces, 0, time_ms)
            value = self._manifest(chunks, schema_id, len(value))
            if metadata_chunk_bytes and metadata:
                pieces = [(b"", piece) for piece in _cut(metadata, metadata_chunk_bytes)]
                more = self._chunks(key, pieces, len(chunks), time_ms)
                metadata = self._manifest(more, schema_id, len(metadata))
                chunks += more
            schema_id = MANIFEST
        fields = self._replication(1 if metadata else -1, metadata)
        put = Named("Put", putValue=value, schemaId=schema_id, **fields)
        return [*chunks, self._message(self._whole_key(key), put, **options)]

    def delete(self, key, **options):
        return self.append(self.delete_message(key, **options))

    def delete_message(
        self, key, *, schema_id=None, vector=None, metadata_time=None, metadata=None, **options
    ):
        metadata = _metadata(vector, metadata_time) if metadata is None else metadata
        version = 1 if metadata else -1
        fields = self._replication(version, metadata)
        delete = Named("Delete", schemaId=schema_id or version, **fields)
        return self._message(self._whole_key(key), delete, **options)

    def update(self, key, value, **options):
        update = Named("Update", schemaId=1, updateSchemaId=1, updateValue=value)
        return self.append(self._message(key, update, **options))

    def change_event(self, key, value, vector, **options):
        """A value of None is a delete."""
        return self.append(*self.change_event_messages(key, value, vector, **options))

    def change_event_messages(self, key, value, vector, *, previous=None, schema_id=1, **options):
        def image(data):
            if data is None:
                return nullable(None)
            return nullable(Named("ValueBytes", value=self._compress(data), schemaId=schema_id))

        event = Named(
            "RecordChangeEvent",
            previousValue=image(previous),
            currentValue=image(value),
            key=key,
            replicationCheckpointVector=list(vector),
        )
        return self.put_messages(key, self._encode(event, 1), compress=False, **options)

    def clean_up(self, chunks, **options):
        """Deletes the chunks among a put's messages or records. Its manifest is passed over."""
        delete = Named("Delete", schemaId=CHUNK, **self._replication(1, b""))
        keys = [chunk.key[1:] for chunk in chunks if chunk.key.endswith(b"\1")]
        return self.append(*(self._message(key, delete, **options) for key in keys))

    def _segment_start(self, guid, headers=(), **options):
        if self.version == FUTURE_VERSION:
            headers = (*headers, ("vtp", FUTURE_SCHEMA))
        elif self.own_schemas:
            path = self._schema_path("KafkaMessageEnvelope", self.version)
            headers = (*headers, ("vtp", path.read_bytes()))
        start = Named("StartOfSegment", checksumType=4, upcomingAggregates=[])
        return self.control(2, start, producer=(guid, 0), headers=headers, **options)

    def _chunks(self, key, pieces, first_index, time_ms):
        prefix = key + b"\0" + self.guid + encode(0) + encode(self.sequence)
        return [
            self._message(
                prefix + encode(index) + b"\1",
                Named("Put", putValue=value, schemaId=CHUNK, **self._replication(-1, metadata)),
                -1,
                time_ms=time_ms,
            )
            for index, (value, metadata) in enumerate(pieces, first_index)
        ]

    def _manifest(self, chunks, schema_id, size):
        keys = [chunk.key[1:] for chunk in chunks]
        fields = {"keysWithChunkIdSuffix": keys, "schemaId": schema_id, "size": size}
        return self._encode(Named("ChunkedValueManifest", **fields), MANIFEST)

    def _message(
        self,
        key,
        payload,
        logical_time=-2,
        producer=None,
        *,
        footer=None,
        upstream_time=None,
        headers=(),
        time_ms=TIME_MS,
    ):
        key_byte, message_type, branch = _KEY_BYTE_TYPE_AND_BRANCH[payload.name]
        guid, sequence = producer or self._next()
        envelope = Named(
            "KafkaMessageEnvelope",
            messageType=message_type,
            producerMetadata=Named(
                "ProducerMetadata",
                producerGUID=Fixed(guid),
                segmentNumber=0,
                messageSequenceNumber=sequence,
                messageTimestamp=time_ms,
                upstreamOffset=-1 if self.version <= 10 else None,
                logicalTimestamp=logical_time,
            ),
            targetVersion=-1 if self.version == 10 else None,
            priority=self._since(FUTURE_VERSION, "high"),
            payloadUnion=Branch(branch, payload),
            leaderMetadataFooter=nullable(self._footer(*(footer or (-1, -1)), upstream_time)),
        )
        value = bytes([23, self.version]) + self._encode(envelope, self.version)
        return Message(bytes([key_byte]) + key, value, tuple(headers), time_ms)

    def _footer(self, cluster, offset, time_ms):
        position = encode(0) + encode(encode(offset)) if offset >= 0 else encode(-2) + encode(b"")
        return Named(
            "LeaderMetadata",
            hostName="h",
            upstreamOffset=offset,
            upstreamKafkaClusterId=cluster,
            upstreamPubSubPosition=self._since(12, b"\x22\x01" + position),
            termId=self._since(12, -1),
            upstreamMessageTimestamp=self._since(14, -1 if time_ms is None else time_ms),
        )

    def _replication(self, version, payload):
        name = "timestampMetadata" if self.version == 9 else "replicationMetadata"
        return {f"{name}VersionId": version, f"{name}Payload": payload}

    def _compress(self, value):
        if self.compression == GZIP:
            return gzip.compress(value, 1, mtime=0)
        if self.compression == ZSTD:
            dictionary = self.dictionary and zstandard.ZstdCompressionDict(self.dictionary)
            return zstandard.ZstdCompressor(dict_data=dictionary).compress(value)
        return value

    def _encode(self, record, version):
        if self.own_schemas and version != FUTURE_VERSION:
            return encode_with(self._schema_path(record.name, version), record)
        return encode(record)

    def _schema_path(self, name, version):
        return self.own_schemas / "venice" / "avro" / name / f"v{version}" / f"{name}.avsc"

    def _whole_key(self, key):
        return key + b"\2\0" if self.chunked else key

    def _since(self, version, value):
        return value if self.version >= version else None

    def _next(self):
        self.sequence += 1
        return self.guid, self.sequence - 1


def _metadata(vector, time_ms):
    if vector is None and time_ms is None:
        return b""
    return replication_metadata(vector or [], TIME_MS if time_ms is None else time_ms)


def _cut(data, size):
    return [data[start : start + size] for start in range(0, len(data), size or 1)] or [b""]
