"""The schemas of Venice's protocol. Names are Venice's, so a `vtp` schema reads the same way."""

import json

from streamproc.envelopes.venice.avro import Schema

Definition = dict[str, object]

ENVELOPE_NAME = "KafkaMessageEnvelope"


def record(name: str, /, **fields: object) -> Definition:
    """Define an Avro record, leaving out each field whose type is None."""
    listed = [{"name": field, "type": kind} for field, kind in fields.items() if kind is not None]
    return {"type": "record", "name": name, "fields": listed}


def array(items: object) -> Definition:
    return {"type": "array", "items": items}


def _envelope(version: int) -> Definition:
    def since(first: int, kind: object) -> object:
        return kind if version >= first else None

    replication = {"replicationMetadataVersionId": "int", "replicationMetadataPayload": "bytes"}
    swap = record(
        "VersionSwap",
        oldServingVersionTopic="string",
        newServingVersionTopic="string",
        localHighWatermarks=["null", array("long")],
        localHighWatermarkPubSubPositions=since(12, array("bytes")),
        isRepush="boolean",
        isLastVersionSwapMessageFromRealTimeTopic="boolean",
        sourceRegion=since(13, "string"),
        destinationRegion=since(13, "string"),
        generationId=since(13, "long"),
    )
    control = record(
        "ControlMessage",
        controlMessageType="int",
        debugInfo={"type": "map", "values": "string"},
        controlMessageUnion=[*_CONTROLS, swap] if version >= 11 else _CONTROLS,
    )
    footer = record(
        "LeaderMetadata",
        hostName="string",
        upstreamOffset="long",
        upstreamKafkaClusterId="int",
        upstreamPubSubPosition=since(12, "bytes"),
        termId=since(12, "long"),
        upstreamMessageTimestamp=since(14, "long"),
    )
    return record(
        ENVELOPE_NAME,
        messageType="int",
        producerMetadata=record(
            "ProducerMetadata",
            producerGUID={"type": "fixed", "name": "GUID", "size": 16},
            segmentNumber="int",
            messageSequenceNumber="int",
            messageTimestamp="long",
            upstreamOffset="long" if version <= 10 else None,
            logicalTimestamp="long",
        ),
        targetVersion="int" if version == 10 else None,
        payloadUnion=[
            record("Put", putValue="bytes", schemaId="int", **replication),
            record("Update", schemaId="int", updateSchemaId="int", updateValue="bytes"),
            record("Delete", schemaId="int", **replication),
            control,
        ],
        leaderMetadataFooter=["null", footer],
    )


_CONTROLS = [
    record(
        "StartOfPush",
        sorted="boolean",
        chunked="boolean",
        compressionStrategy="int",
        compressionDictionary=["null", "bytes"],
        timestampPolicy="int",
    ),
    record("EndOfPush"),
    record("StartOfSegment", checksumType="int", upcomingAggregates=array("string")),
    record(
        "EndOfSegment",
        checksumValue="bytes",
        computedAggregates=array("long"),
        finalSegment="boolean",
    ),
    record(
        "StartOfBufferReplay",
        sourceOffsets=array("long"),
        sourceKafkaCluster="string",
        sourceTopicName="string",
    ),
    record("StartOfIncrementalPush", version="string"),
    record("EndOfIncrementalPush", version="string"),
    record(
        "TopicSwitch",
        sourceKafkaServers=array("string"),
        sourceTopicName="string",
        rewindStartTimestamp="long",
    ),
]

_MANIFEST = record(
    "ChunkedValueManifest", keysWithChunkIdSuffix=array("bytes"), schemaId="int", size="int"
)

_CHANGE_EVENT = record(
    "RecordChangeEvent",
    previousValue=["null", record("ValueBytes", value="bytes", schemaId="int")],
    currentValue=["null", "ValueBytes"],
    key="bytes",
    replicationCheckpointVector=array("long"),
)

ENVELOPES = {version: Schema(json.dumps(_envelope(version))) for version in range(9, 15)}
MANIFEST = Schema(json.dumps(_MANIFEST))
CHANGE_EVENT = Schema(json.dumps(_CHANGE_EVENT))
