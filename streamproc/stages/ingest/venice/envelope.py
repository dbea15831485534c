"""The Venice envelope: control messages, chunks, and the writes that they add up to."""

from msgspec.structs import replace

from streamproc.config.settings import Config
from streamproc.envelopes.headers import (
    OFFSET,
    HeaderMap,
    Position,
    Upstream,
    is_stated,
    position_headers,
)
from streamproc.envelopes.venice import messages as wire
from streamproc.envelopes.venice.changes import read_change_event
from streamproc.envelopes.venice.manifests import Manifest, read_manifest
from streamproc.envelopes.venice.metadata import (
    ReplicationMetadata,
    needs_value_schema,
    read_metadata,
)
from streamproc.envelopes.venice.topics import VeniceTopic
from streamproc.model.records import (
    CONTROL,
    DEAD_LETTER_HEADER,
    REPLAY,
    BadRecord,
    Headers,
    Incoming,
)
from streamproc.stages.contract import NO_RT_PARTITION, SKIPPED_BATCH, UNFILTERED
from streamproc.stages.ingest.chunks import ChunkBuffer, refuse_incomplete, whole_record
from streamproc.stages.ingest.drop_runs import checksum_of
from streamproc.stages.ingest.outcomes import CONTROL_OUTCOME, Outcome, Reason, buffered
from streamproc.stages.ingest.payloads import Payloads
from streamproc.stages.ingest.restarts import READ_BEFORE, Recovery
from streamproc.stages.ingest.venice import topology
from streamproc.stages.ingest.venice.assembly import ChunkAssembler
from streamproc.stages.ingest.venice.decoding import decode
from streamproc.stages.ingest.venice.open_topic import OpenTopic, is_live, lacks_end
from streamproc.stages.ingest.venice.positions import MAX_CLUSTERS, positions_of, upstream_partition
from streamproc.stages.ingest.venice.signals import Signal, Swap
from streamproc.stages.ingest.venice.store_info import StoreInfo
from streamproc.stages.ingest.venice.values import FORM_HEADER, KeyWrite, ValueHandler
from streamproc.stages.ingest.venice.versions import (
    Version,
    VersionTracker,
    is_version_topic,
    version_number,
)
from streamproc.stages.ingest.venice.watermarks import KeyVector, VeniceWatermarks
from streamproc.state.tables import State

_OLD_VERSION = Outcome(REPLAY, Reason("the lane has read this version, and left it"))
_OLD_VECTOR = Outcome(REPLAY, Reason("its key has had this checkpoint vector, or a later one"))
_SKIPPED_PUSH = Outcome(REPLAY, Reason(SKIPPED_BATCH))


class VeniceEnvelope:
    """The `Envelope` of a Venice source.

    A control message updates what is known of its version, and a chunk waits for its manifest. A
    put or a delete is checked against the watermarks, unless it is part of a batch push, and is
    then handed to `ValueHandler`.
    """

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
        self._output = payloads.output
        self.watermarks = VeniceWatermarks(state, self._output.alarms, now_ms)
        self.versions = VersionTracker(info.source, state, self.watermarks, self._output.alarms)
        self.assembler = ChunkAssembler(chunks, config.limits)
        self.values = ValueHandler(config, info, state, payloads)
        self.topics: dict[str, OpenTopic] = {}
        info.forget_unknown_schemas(now_ms)

    def take(self, record: Incoming) -> Outcome:
        topic = self.topics.get(record.topic) or self._open_topic(record)
        version = topic.version
        headers = dict(record.headers)
        if DEAD_LETTER_HEADER in headers:
            return self._take_dead_letter(record, headers, topic)
        if record.offset <= version.high_offset and not self.versions.is_current(version):
            return _OLD_VERSION
        if record.offset <= version.last_offset:
            version.high_time_ms = 0  # a dump that is read again gives the ranks that it gave
        version.last_offset = record.offset
        version.high_offset = max(version.high_offset, record.offset)

        if wire.is_internal(record.key):
            return CONTROL_OUTCOME
        message = decode(record, headers, self._state)
        if not isinstance(message.payload, wire.Put | wire.Delete):
            return self._take_control(message, record, version)
        version.has_data = True
        version.high_time_ms = max(version.high_time_ms, message.time_ms)
        filtered = is_live(message, record, headers, topic)
        if not filtered:
            if self._skip(message.payload, record, topic):
                self._output.notes[SKIPPED_BATCH] += 1
                return _SKIPPED_PUSH
        elif version.in_batch(record.offset):
            self._note_stated(record, headers, version)
        rank = version.rank(version.high_time_ms, record.offset)
        return self._take_data(message, message.payload, record, topic, rank, filtered=filtered)

    def take_again(self, record: Incoming, recovery: Recovery) -> Outcome:
        topic = self.topics.get(record.topic) or self._open_topic(record)
        headers = dict(record.headers)
        version = topic.version
        in_plain_push = version.in_batch(record.offset) and version.last_stated < record.offset
        if DEAD_LETTER_HEADER in headers or wire.is_internal(record.key) or in_plain_push:
            return READ_BEFORE
        message = decode(record, headers, self._state)
        if not isinstance(message.payload, wire.Put | wire.Delete):
            return READ_BEFORE
        if version.is_copied(record.offset) and version.skips(record.offset):
            return READ_BEFORE
        filtered = is_live(message, record, headers, topic)
        rank = version.rank(message.time_ms, record.offset)
        return self._take_data(
            message, message.payload, record, topic, rank, filtered=filtered, recovery=recovery
        )

    def signal(self, signal: Signal) -> None:
        """Apply a swap, or start withdrawing stale keys once a resync has caught up."""
        if isinstance(signal, Swap):
            self.versions.swap(signal.topic, signal.resync_because)
        elif generation := self.versions.take_stale_generation(signal.has_partition):
            self.values.keys.begin_sweep(generation)

    def finish(self) -> bool:
        self.values.withdraw_stale_keys()
        self.values.placement.finish()
        self.watermarks.report_alarms()
        return self.watermarks.forget() or self.values.keys.sweeping

    def _open_topic(self, record: Incoming) -> OpenTopic:
        version = self.versions.enter(record.topic)
        source = self._info.source
        if partitioning := self._info.partitioning(version_number(record.topic)):
            self.versions.set_partition_count(version, partitioning.count)
        if source.payload == "records":
            edges = topology.announce(self._config, source, record, self._state, self._now_ms)
            self._output.messages += edges
        topic = OpenTopic(
            version,
            VeniceTopic.parse(record.topic),
            partitioning,
            not is_version_topic(record.topic),
        )
        return self.topics.setdefault(record.topic, topic)

    def _skip(self, payload: wire.Put | wire.Delete, record: Incoming, topic: OpenTopic) -> bool:
        """Say whether to skip a record that is not a live write. If not, prepare to process it."""
        version = topic.version
        if payload.schema_id == wire.CHUNK_SCHEMA_ID:
            # In a view, only the manifest shows whether its chunks are of the push.
            return version.skips(record.offset) and not topic.may_lack_end
        if not version.skips(record.offset):
            if version.in_batch(record.offset):
                self.versions.read_push(version)
            return False
        is_manifest = payload.schema_id == wire.MANIFEST_SCHEMA_ID
        if topic.may_lack_end and is_manifest and isinstance(payload, wire.Put):
            self.assembler.evict(read_manifest(payload.value), record)
        return True

    def _note_stated(self, record: Incoming, headers: HeaderMap, version: Version) -> None:
        """Record that a position came before any EndOfPush."""
        if not is_stated(headers, OFFSET):
            if version.follows_ended_push:  # it may yet prove to be a record of the push
                self.versions.read_push(version)
            version.trusted_footers = True
        version.last_stated = max(version.last_stated, record.offset)

    def _take_control(
        self, message: wire.VeniceMessage, record: Incoming, version: Version
    ) -> Outcome:
        match message.payload:
            case wire.StartOfPush() as start:
                self.versions.start_push(version, start, record.offset)
            case wire.EndOfPush():
                self.versions.end_push(version, record.offset)
            case wire.TopicSwitch(topic=rt_topic):
                self.versions.switch_topic(version, rt_topic, record.offset)
        return Outcome(CONTROL, Reason(type(message.payload).__name__))

    def _take_dead_letter(self, record: Incoming, headers: HeaderMap, topic: OpenTopic) -> Outcome:
        """Read a dead letter again. It keeps its rank, so it cannot overwrite a newer write."""
        refuse_incomplete(headers)
        if FORM_HEADER in headers:
            return self._deliver(KeyWrite.of_dead_letter(record, headers), record, topic, None)
        message = decode(record, headers, self._state)
        if not isinstance(message.payload, wire.Put | wire.Delete):
            return self._take_control(message, record, topic.version)
        rank = topic.version.rank(message.time_ms, record.offset)
        return self._take_data(message, message.payload, record, topic, rank, filtered=False)

    def _take_data(
        self,
        message: wire.VeniceMessage,
        payload: wire.Put | wire.Delete,
        record: Incoming,
        topic: OpenTopic,
        rank: bytes,
        *,
        filtered: bool,
        recovery: Recovery | None = None,
    ) -> Outcome:
        """Handle a put, a delete or a chunk. Unless `filtered`, no watermark can drop it."""
        value = payload.value if isinstance(payload, wire.Put) else None
        if payload.schema_id == wire.CHUNK_SCHEMA_ID:
            chunk = value or payload.metadata
            # A clean-up delete, or an empty copy of a metadata chunk that no manifest will list.
            if value is None or not chunk:
                return CONTROL_OUTCOME
            return buffered(self.assembler.add(message.key, chunk, record))

        write = KeyWrite(self.user_key(message.key, topic.version), value, payload.schema_id, rank)
        write.time_ms = message.time_ms
        manifest = None
        read_from = record.offset
        metadata = payload.metadata
        if value is not None and payload.schema_id == wire.MANIFEST_SCHEMA_ID:
            manifest = read_manifest(value)
            read_from = self.assembler.first_offset(manifest, record)
            metadata = self.assembler.metadata(metadata, write.key, record)
            write.schema_id = manifest.schema_id
        vector = None
        if value is not None and topic.name and topic.name.change_capture:
            vector = self._unwrap_change(write, manifest, record)
            manifest = None

        positions = (
            self._positions(message, record, topic, write, metadata, vector) if filtered else []
        )
        if recovery and not any(recovery.wants(each.upstream, record) for each in positions):
            for position in positions:
                if recovery.has_begun(position.upstream, record):
                    self.watermarks.pass_over(position, write.key, record)
            if manifest:
                self.assembler.evict(manifest, record)
            return READ_BEFORE
        own = None if filtered or not metadata else self._key_vector(write, metadata, record, topic)
        if own and self.watermarks.key_has_had(write.key, own):
            if manifest:
                self.assembler.evict(manifest, record)
            return _OLD_VECTOR
        # A chunked record is judged here, at its manifest, because chunks have no position.
        current = self.versions.is_current(topic.version)
        if manifest:
            checksum = self.assembler.checksum(manifest, write.key)
        else:
            checksum = checksum_of(write.key, write.value)
        verdict = self.watermarks.judge(
            positions, write.key, record, current=current, checksum=checksum, read_from=read_from
        )
        if not verdict.keep:
            if manifest:
                self.assembler.evict(manifest, record)
            return Outcome(REPLAY, Reason(watermarks=self.watermarks.snapshots(positions)))
        try:
            if manifest:
                write.value = self.assembler.value(manifest, record)
            outcome = self._deliver(write, record, topic, verdict.position)
        except BadRecord:
            # The watermark has passed it now, so without this no replay could repair it.
            self.watermarks.await_repair(positions, write.key)
            raise
        if not filtered and lacks_end(record, topic):
            # A writer that restarts can repeat its push, and then the writes that followed it.
            if topic.version.last_stated >= 0:
                self.watermarks.await_writes(write.key)
            if not own:
                self.watermarks.forget_vector(write.key)
        if own:
            self.watermarks.remember_vector(write.key, own)
        elif not positions:
            self._output.notes[UNFILTERED] += 1
        return outcome

    def _unwrap_change(
        self, write: KeyWrite, manifest: Manifest | None, record: Incoming
    ) -> ReplicationMetadata:
        """Put a change event's new value in `write`, and return the checkpoint vector in it."""
        stored = self.assembler.value(manifest, record) if manifest else write.value or b""
        try:
            change = read_change_event(stored)
        except BadRecord as error:
            error.record = whole_record(record, stored) if manifest else None
            raise
        write.value, write.schema_id = change.value, change.schema_id
        return ReplicationMetadata(vector=change.vector, time_ms=0)

    def _positions(
        self,
        message: wire.VeniceMessage,
        record: Incoming,
        topic: OpenTopic,
        write: KeyWrite,
        metadata: bytes,
        vector: ReplicationMetadata | None,
    ) -> list[Position]:
        """Find a write's RT positions. With none, it cannot be recognized as a replay."""

        def read_vector() -> ReplicationMetadata | None:
            # With no EndOfPush seen this may be a repush, whose vectors are in no order.
            if vector or not metadata or topic.version.end_of_push is None:
                return vector
            return self._read_metadata(metadata, write)

        headers = dict(record.headers)
        partition = upstream_partition(
            headers, write.key, topic.partitioning, topic.name, record.partition
        )
        if partition is None:
            if message.footer or metadata or is_stated(headers, OFFSET):
                self._output.notes[NO_RT_PARTITION] += 1
            return []
        return positions_of(partition, headers, message.footer, read_vector)

    def _key_vector(
        self, write: KeyWrite, metadata: bytes, record: Incoming, topic: OpenTopic
    ) -> KeyVector | None:
        """Read the vector of a view's record that may be of the push, or a live write."""
        if not lacks_end(record, topic):
            return None
        read = self._read_metadata(metadata, write)
        if read is None or not 0 < len(read.vector) <= MAX_CLUSTERS:
            return None
        return KeyVector(record.offset, list(read.vector), read.time_ms)

    def _read_metadata(self, metadata: bytes, write: KeyWrite) -> ReplicationMetadata | None:
        try:
            needed = needs_value_schema(metadata)
            schema = self.values.value_schema(write.schema_id) if needed else None
        except BadRecord:
            return None
        return read_metadata(metadata, schema)

    def user_key(self, body: bytes, version: Version) -> bytes:
        """Strip the suffix that a chunked version adds to every key."""
        if version.chunked is False:
            return body
        if version.chunked is None:  # never announced, so only the key's schema can tell
            key, suffix = self.values.key_schema().split(body)
            if suffix in (b"", wire.NOT_A_CHUNK):
                return key
        elif body.endswith(wire.NOT_A_CHUNK):
            return body.removesuffix(wire.NOT_A_CHUNK)
        raise BadRecord("invalid key", "it does not end as the key of a chunked version does")

    def _deliver(
        self, write: KeyWrite, record: Incoming, topic: OpenTopic, position: Position | None
    ) -> Outcome:
        version = topic.version
        captured = topic.name is not None and topic.name.change_capture
        compression = None if captured else version.compression
        dictionary = self.versions.dictionary(version)
        return self.values.deliver(
            write, record, self._headers(position, record), compression, dictionary
        )

    def forwarded_epoch(self, upstream: Upstream, partition: int) -> str:
        """Positions ascend only within one lane, and only until its watermarks are cleared.

        So the epoch names the lane's partition and the number of clears.
        """
        return f"{upstream.epoch[:200]}.{partition}.{self.watermarks.epoch.clears}"

    def _headers(self, position: Position | None, record: Incoming) -> Headers:
        """State a forwarded record's position, so that consumers can drop replays too."""
        if position is None or self._info.source.payload != "records":
            return ()
        epoch = self.forwarded_epoch(position.upstream, record.partition)
        upstream = replace(position.upstream, epoch=epoch)
        return position_headers(replace(position, upstream=upstream))
