"""One Venice message at a time: control messages, chunks, and the writes that they add up to."""

from msgspec import Struct
from msgspec.structs import replace

from streamproc.config.settings import Config
from streamproc.envelopes.headers import OFFSET, HeaderMap, Position, has_any, position_headers
from streamproc.envelopes.venice import messages as wire
from streamproc.envelopes.venice.changes import read_change_event
from streamproc.envelopes.venice.manifests import Manifest, read_manifest
from streamproc.envelopes.venice.metadata import Metadata, needs_value_schema, read_metadata
from streamproc.envelopes.venice.topics import VeniceTopic
from streamproc.model.records import (
    BUFFERED,
    CONTROL,
    DEAD_LETTER_HEADER,
    REPLAY,
    BadRecord,
    Headers,
    Incoming,
)
from streamproc.stages.contract import NO_RT_PARTITION, SKIPPED_BATCH, UNFILTERED
from streamproc.stages.ingest.chunks import ChunkBuffer, refuse_incomplete, whole_record
from streamproc.stages.ingest.outcomes import Reason
from streamproc.stages.ingest.payloads import Payloads
from streamproc.stages.ingest.venice import topology
from streamproc.stages.ingest.venice.assembly import Assembly
from streamproc.stages.ingest.venice.positions import positions_of, upstream_partition
from streamproc.stages.ingest.venice.signals import Signal, Swap
from streamproc.stages.ingest.venice.store_info import Partitioning, StoreInfo
from streamproc.stages.ingest.venice.values import FORM_HEADER, Values, Write
from streamproc.stages.ingest.venice.versions import Version, Versions, version_number
from streamproc.stages.ingest.venice.watermarks import VeniceWatermarks
from streamproc.state.keys import number_key
from streamproc.state.tables import State, Table

_SCHEMA_HEADER = "vtp"
_ENVELOPE_SCHEMAS = Table("venice-envelope-schema", bytes, large=True, on_rebuild="clear")
"""Of envelope versions newer than ours. Only the first message of a producer brings one."""


class _Topic(Struct):
    version: Version
    name: VeniceTopic | None
    partitioning: Partitioning | None


class VeniceEnvelope:
    """Takes the messages of one batch."""

    def __init__(
        self,
        config: Config,
        info: StoreInfo,
        state: State,
        chunks: ChunkBuffer,
        payloads: Payloads,
        now_ms: int,
    ) -> None:
        self._config = config
        self._info = info
        self._state = state
        self._now_ms = now_ms
        self._payloads = payloads
        self._output = payloads.output
        self._marks = VeniceWatermarks(state, self._output.alarms, now_ms)
        self._versions = Versions(info.source, state, self._marks, self._output.alarms)
        self._assembly = Assembly(chunks, config.limits)
        self._values = Values(config, info, state, payloads)
        self._topics: dict[str, _Topic] = {}
        info.forget_unknown_schemas(now_ms)

    def take(self, record: Incoming) -> str:
        """Gives the message's outcome."""
        topic = self._topics.get(record.topic) or self._enter(record)
        version, headers = topic.version, dict(record.headers)
        if DEAD_LETTER_HEADER in headers:
            return self._take_dead_letter(record, headers, topic)
        if record.offset <= version.high_offset and not self._versions.is_current(version):
            self._payloads.why = Reason("the lane has read this version, and left it")
            return REPLAY
        if record.offset <= version.last_offset:
            version.high_time_ms = 0  # a dump that is read again gives the ranks that it gave
        version.last_offset = record.offset
        version.high_offset = max(version.high_offset, record.offset)

        if wire.is_internal(record.key):
            return CONTROL
        message = self._decode(record, headers)
        if not isinstance(message.payload, wire.Put | wire.Delete):
            return self._control(message, record, version)
        version.has_data = True
        version.high_time_ms = max(version.high_time_ms, message.time_ms)
        if version.skips(record.offset):
            self._output.notes[SKIPPED_BATCH] += 1
            self._payloads.why = Reason(SKIPPED_BATCH)
            return REPLAY
        rank = version.rank(version.high_time_ms, record.offset)
        judged = not version.in_batch(record.offset)  # a batch's offsets are not the RT's
        return self._data(message, message.payload, record, topic, rank, judged=judged)

    def hear(self, signal: Signal) -> None:
        if isinstance(signal, Swap):
            self._versions.swap(signal.topic, signal.resync_because)
        elif generation := self._versions.take_stale_generation(signal.has_partition):
            self._values.keys.begin_sweep(generation)

    def finish(self) -> bool:
        """Do what is due. True if work is left over."""
        self._values.withdraw_stale_keys()
        return self._marks.forget() or self._values.keys.sweeping

    def _enter(self, record: Incoming) -> _Topic:
        version, source = self._versions.enter(record.topic), self._info.source
        if partitioning := self._info.partitioning(version_number(record.topic)):
            self._versions.note_partitions(version, partitioning.count)
        if source.payload == "records":
            edges = topology.announce(self._config, source, record, self._state, self._now_ms)
            self._output.messages += edges
        topic = _Topic(version, VeniceTopic.parse(record.topic), partitioning)
        return self._topics.setdefault(record.topic, topic)

    def _decode(self, record: Incoming, headers: HeaderMap) -> wire.Message:
        number = wire.envelope_version(record.value)
        if number in wire.KNOWN_VERSIONS:
            return wire.decode_message(record.key, record.value)
        schemas = self._state[_ENVELOPE_SCHEMAS]
        known, offered = schemas.get(number_key(number)), headers.get(_SCHEMA_HEADER)
        if offered and offered != known and wire.writer_schema(offered):
            schemas.put(number_key(number), known := offered)
        schema = wire.writer_schema(known) if known else None
        return wire.decode_message(record.key, record.value, schema)

    def _control(self, message: wire.Message, record: Incoming, version: Version) -> str:
        self._payloads.why = Reason(type(message.payload).__name__)
        match message.payload:
            case wire.StartOfPush() as start:
                self._versions.start_push(version, start, record.offset)
            case wire.EndOfPush():
                self._versions.end_push(version, record.offset)
            case wire.TopicSwitch(topic=rt_topic):
                self._versions.note_rt_topic(version, rt_topic)
        return CONTROL

    def _take_dead_letter(self, record: Incoming, headers: HeaderMap, topic: _Topic) -> str:
        """It keeps its rank, so that it cannot overwrite what its key has said since."""
        refuse_incomplete(headers)
        if FORM_HEADER in headers:
            return self._deliver(Write.of_dead_letter(record, headers), record, topic, None)
        message = self._decode(record, headers)
        if not isinstance(message.payload, wire.Put | wire.Delete):
            return self._control(message, record, topic.version)
        rank = topic.version.rank(message.time_ms, record.offset)
        return self._data(message, message.payload, record, topic, rank, judged=False)

    def _data(
        self,
        message: wire.Message,
        payload: wire.Put | wire.Delete,
        record: Incoming,
        topic: _Topic,
        rank: bytes,
        *,
        judged: bool,
    ) -> str:
        value = payload.value if isinstance(payload, wire.Put) else None
        if payload.schema_id == wire.CHUNK_SCHEMA_ID:
            # A clean-up delete, or an empty copy of a metadata chunk that no manifest will list.
            if value is None or not (piece := value or payload.metadata):
                return CONTROL
            self._assembly.add(message.key, piece, record)
            return BUFFERED

        write = Write(self._user_key(message.key, topic.version), value, payload.schema_id, rank)
        manifest, metadata = None, payload.metadata
        if value is not None and payload.schema_id == wire.MANIFEST_SCHEMA_ID:
            manifest = read_manifest(value)
            metadata = self._assembly.metadata(metadata, write.key)
            write.schema_id = manifest.schema_id
        vector = None
        if value is not None and topic.name and topic.name.change_capture:
            vector = self._unwrap_change(write, manifest, record)
            manifest = None

        positions = (
            self._positions(message, record, topic, write, metadata, vector) if judged else []
        )
        current = self._versions.is_current(topic.version)
        verdict = self._marks.judge(positions, write.key, record, current=current)
        if not verdict.keep:
            if manifest:
                self._assembly.evict(manifest)
            self._payloads.why = Reason(watermarks=self._marks.standing(positions))
            return REPLAY
        try:
            if manifest:
                write.value = self._assembly.value(manifest, record)
            outcome = self._deliver(write, record, topic, verdict.position)
        except BadRecord:
            self._marks.await_repair(positions, write.key)
            raise
        if not positions:
            self._output.notes[UNFILTERED] += 1
        return outcome

    def _unwrap_change(self, write: Write, manifest: Manifest | None, record: Incoming) -> Metadata:
        """Leave the after-image in the write, and give the vector, which is inside the value."""
        stored = self._assembly.value(manifest, record) if manifest else write.value or b""
        try:
            change = read_change_event(stored)
        except BadRecord as error:
            error.record = whole_record(record, stored) if manifest else None
            raise
        write.value, write.schema_id = change.value, change.schema_id
        return Metadata(vector=change.vector, time_ms=0)

    def _positions(
        self,
        message: wire.Message,
        record: Incoming,
        topic: _Topic,
        write: Write,
        metadata: bytes,
        vector: Metadata | None,
    ) -> list[Position]:
        def read_vector() -> Metadata | None:
            # With no EndOfPush seen this may be a repush, whose vectors are in no order.
            if vector or not metadata or topic.version.end_of_push is None:
                return vector
            try:
                needed = needs_value_schema(metadata)
                schema = self._values.value_schema(write.schema_id) if needed else None
            except BadRecord:
                return None
            return read_metadata(metadata, schema)

        headers = dict(record.headers)
        partition = upstream_partition(
            headers, write.key, topic.partitioning, topic.name, record.partition
        )
        if partition is None:
            if message.footer or metadata or has_any(headers, OFFSET):
                self._output.notes[NO_RT_PARTITION] += 1
            return []
        return positions_of(partition, headers, message.footer, read_vector)

    def _user_key(self, body: bytes, version: Version) -> bytes:
        if version.chunked is False:
            return body
        if version.chunked is None:  # never announced, so only the key's schema can tell
            key, suffix = self._values.key_schema().split(body)
            if suffix in (b"", wire.NOT_A_CHUNK):
                return key
        elif body.endswith(wire.NOT_A_CHUNK):
            return body.removesuffix(wire.NOT_A_CHUNK)
        raise BadRecord("invalid key", "it does not end as the key of a chunked version does")

    def _deliver(self, write: Write, record: Incoming, topic: _Topic, at: Position | None) -> str:
        version = topic.version
        captured = topic.name is not None and topic.name.change_capture
        compression = None if captured else version.compression
        dictionary = self._versions.dictionary(version)
        return self._values.deliver(
            write, record, self._headers(at, record), compression, dictionary
        )

    def _headers(self, position: Position | None, record: Incoming) -> Headers:
        """Positions ascend only within one lane and between two resyncs, so the epoch names both.

        A reader of the records topic can then filter by them too.
        """
        if position is None or self._info.source.payload != "records":
            return ()
        epoch = f"{position.upstream.epoch[:200]}.{record.partition}.{self._marks.epoch.clears}"
        upstream = replace(position.upstream, epoch=epoch)
        return position_headers(replace(position, upstream=upstream))
