"""An invented envelope version, which a reader can learn only from its `vtp` header.

It is version 14 with one more field, `priority`, before the payload.
"""

import json

FUTURE_VERSION = 15


def _record(name, /, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def _array(items):
    return {"type": "array", "items": items}


_METADATA = {"replicationMetadataVersionId": "int", "replicationMetadataPayload": "bytes"}
_CONTROLS = [
    _record(
        "StartOfPush",
        sorted="boolean",
        chunked="boolean",
        compressionStrategy="int",
        compressionDictionary=["null", "bytes"],
        timestampPolicy="int",
    ),
    _record("EndOfPush"),
    _record("StartOfSegment", checksumType="int", upcomingAggregates=_array("string")),
    *(_record(f"Unused{index}") for index in range(3, 7)),
    _record(
        "TopicSwitch",
        sourceKafkaServers=_array("string"),
        sourceTopicName="string",
        rewindStartTimestamp="long",
    ),
    _record(
        "VersionSwap",
        oldServingVersionTopic="string",
        newServingVersionTopic="string",
        localHighWatermarks=["null", _array("long")],
        localHighWatermarkPubSubPositions=_array("bytes"),
        isRepush="boolean",
        isLastVersionSwapMessageFromRealTimeTopic="boolean",
        sourceRegion="string",
        destinationRegion="string",
        generationId="long",
    ),
    _record("Invented", note="string"),
]
_ENVELOPE = _record(
    "com.linkedin.venice.kafka.protocol.KafkaMessageEnvelope",
    messageType="int",
    producerMetadata=_record(
        "ProducerMetadata",
        producerGUID={"type": "fixed", "name": "GUID", "size": 16},
        segmentNumber="int",
        messageSequenceNumber="int",
        messageTimestamp="long",
        logicalTimestamp="long",
    ),
    priority="string",
    payloadUnion=[
        _record("Put", putValue="bytes", schemaId="int", **_METADATA),
        _record("Update", schemaId="int", updateSchemaId="int", updateValue="bytes"),
        _record("Delete", schemaId="int", **_METADATA),
        _record(
            "ControlMessage",
            controlMessageType="int",
            debugInfo={"type": "map", "values": "string"},
            controlMessageUnion=_CONTROLS,
        ),
    ],
    leaderMetadataFooter=[
        "null",
        _record(
            "LeaderMetadata",
            hostName="string",
            upstreamOffset="long",
            upstreamKafkaClusterId="int",
            upstreamPubSubPosition="bytes",
            termId="long",
            upstreamMessageTimestamp="long",
        ),
    ],
)

FUTURE_SCHEMA = json.dumps(_ENVELOPE).encode()
