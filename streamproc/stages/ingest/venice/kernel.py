"""The Venice envelope's side of the kernel."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from streamproc.config.settings import Limits
from streamproc.envelopes import headers as sp
from streamproc.envelopes.headers import Position, Upstream
from streamproc.envelopes.venice.topics import VIEW_SUFFIX
from streamproc.model.digests import digest_of
from streamproc.model.messages import JobsMessage
from streamproc.model.record_batches import RecordBatches, decode_headers, encode_headers
from streamproc.model.records import Origin, Record
from streamproc.native import kernel
from streamproc.stages.contract import Output
from streamproc.stages.ingest.kernel_reading import Take
from streamproc.stages.ingest.kernel_watermarks import Copies, WatermarkCopy
from streamproc.stages.ingest.outcomes import Outcome, buffered
from streamproc.stages.ingest.venice.assembly import attempt_of
from streamproc.stages.ingest.venice.envelope import VeniceEnvelope
from streamproc.stages.ingest.venice.open_topic import OpenTopic

_MAX_PARTITIONS = 2**31


class VeniceKernelEnvelope:
    """The `KernelEnvelope` of a Venice source that forwards records.

    The kernel takes positions from headers and footers. It leaves to the Python path the records
    that have only a checkpoint vector, change events, and the time in which a new version repeats
    the old one's writes.
    """

    def __init__(
        self,
        batch: RecordBatches,
        envelope: VeniceEnvelope,
        output: Output[JobsMessage],
        limits: Limits,
    ) -> None:
        self.filter = kernel.VeniceFilter(digest_of, batch.partition, limits.event_bytes)
        self.copies: Copies = {}
        self._batch = batch
        self._envelope = envelope
        self._output = output
        self._history_as_of: tuple[int, int] | None = None
        self._has_history = True

    def resume(self) -> None:
        topic = self._envelope.topics.get(self._batch.topic)  # opened by the first record
        if topic and self._is_ordinary(topic):
            self._describe_log(topic)
            self._describe_keys(topic)
            self.filter.load = self._load
            self.filter.is_on = True

    def suspend(self) -> None:
        filter_, version = self.filter, self._envelope.topics[self._batch.topic].version
        if filter_.last_offset > version.last_offset:
            version.last_offset, version.last_stated = filter_.last_offset, filter_.last_stated
            version.high_offset = max(version.high_offset, filter_.last_offset)
            version.high_time_ms, version.has_data = filter_.high_time, True
        for each in self.copies.values():
            each.store()
            if each.copy.is_raised:
                each.stored.keys_at_high = [digest_of(each.copy.key)]
                each.stored.version_high = each.copy.high
        self.copies.clear()
        filter_.watermarks.clear()
        # A cycle would keep the batch in memory until a collection.
        filter_.load = filter_.has_history = None

    def attempts(self, chunks: Sequence[kernel.Chunk]) -> list[bytes]:
        return [attempt_of(chunk.key) for chunk in chunks]

    def buffer(self, chunk: kernel.Chunk, record: Record, take: Take) -> Outcome:
        # Not by `take`, since the version has been told of this record.
        return buffered(self._envelope.assembler.add(chunk.key, chunk.value, record))

    def _is_ordinary(self, topic: OpenTopic) -> bool:
        version = topic.version
        marks = (version.start_of_push, version.end_of_push, version.topic_switch)
        is_reread = max(version.last_stated, *(mark or 0 for mark in marks)) > version.last_offset
        if is_reread or not self._envelope.versions.is_current(version):
            return False
        if topic.partitioning and topic.partitioning.count >= _MAX_PARTITIONS:
            return False
        if version.topic.endswith(VIEW_SUFFIX):
            return self._envelope.values.placement.proven_count > 0
        return not (topic.name and topic.name.change_capture)

    def _describe_log(self, topic: OpenTopic) -> None:
        """Say which kinds of record need nothing but a verdict, as `VeniceEnvelope.take` has it."""
        filter_, version = self.filter, topic.version
        filter_.last_offset, filter_.last_stated = version.last_offset, version.last_stated
        filter_.high_time = version.high_time_ms
        offset = version.last_offset + 1  # all later ones lie in the same part of the log
        in_push = filter_.in_push = version.in_batch(offset)
        is_live = not in_push and not version.is_copied(offset)
        has_no_end = topic.may_lack_end and version.end_of_push is None
        footer_is_live = has_no_end and not version.skips_batch
        may_resync = version.resyncs_at_push
        is_trusted = version.trusted_footers and not (may_resync and version.follows_ended_push)
        filter_.footers_count = is_live or (in_push and footer_is_live and is_trusted)
        filter_.footers_are_ignored = in_push and not footer_is_live
        filter_.takes_chunks = not version.skips(offset)
        is_read_push = in_push and not version.skips(offset) and not may_resync
        is_remembered = self._envelope.watermarks.replays_may_follow(None)
        filter_.takes_unpositioned = (is_live or is_read_push) and not is_remembered
        filter_.ignores_metadata = in_push and not has_no_end

    def _describe_keys(self, topic: OpenTopic) -> None:
        filter_, envelope, version = self.filter, self._envelope, topic.version
        by_hash = topic.partitioning and topic.partitioning.by_default_partitioner
        filter_.rt_partitions = topic.partitioning.count if topic.partitioning and by_hash else 0
        filter_.is_partitioned_like_rt = bool(topic.name and topic.name.partitioned_like_its_store)
        if version.topic.endswith(VIEW_SUFFIX):
            filter_.view_partitions = envelope.values.placement.proven_count
            filter_.ranked = envelope.values.placement.keys_in_doubt()

        filter_.is_chunked = bool(version.chunked)
        is_announced = version.chunked is not None
        filter_.strip_suffix = None if is_announced else partial(envelope.user_key, version=version)
        dictionary = envelope.versions.dictionary(version)
        filter_.convert = envelope.values.converter(version.topic, version.compression, dictionary)
        filter_.is_buffered = None if envelope.assembler.is_empty else envelope.assembler.has

        watermarks = envelope.watermarks
        as_of = (len(self._output.dead_letters), watermarks.keys_added)
        if as_of != self._history_as_of:
            self._history_as_of = as_of
            self._has_history = watermarks.knows_keys() or envelope.values.knows_keys()
        filter_.has_history = self._key_has_history if self._has_history else None

    def _key_has_history(self, key: bytes) -> bool:
        digest = digest_of(key)
        return self._envelope.watermarks.knows(digest) or self._envelope.values.knows(digest)

    def _load(
        self, raw: list[tuple[bytes, bytes | None]], partition: int, cluster: int, offset: int
    ) -> kernel.Watermark | None:
        headers = dict(decode_headers(raw))
        if sp.PARTITION in headers:
            partition = sp.read_number(headers, sp.PARTITION)
        if sp.OFFSET in headers:
            upstream = sp.read_upstream(headers, partition)
        else:
            upstream = Upstream("", str(cluster), "0", partition)
        if upstream not in self.copies:
            at = Origin(self._batch.topic, self._batch.partition, offset)
            stored = self._envelope.watermarks.settled(upstream, at)
            made = stored and WatermarkCopy.of(stored, at)
            if not made:
                return None
            if len(made.stored.keys_at_high) == 1:
                made.copy.key_digest = made.stored.keys_at_high[0]
            self._set_forwarded_headers(made.copy, upstream)
            self.copies[upstream] = made
        return self.copies[upstream].copy

    def _set_forwarded_headers(self, copy: kernel.Watermark, upstream: Upstream) -> None:
        epoch = self._envelope.forwarded_epoch(upstream, self._batch.partition)
        partition, _offset, *rest = sp.position_headers(Position(replace(upstream, epoch=epoch), 0))
        copy.forwarded_count = 1 + len(rest)
        copy.forwarded_before = encode_headers([partition])
        copy.forwarded_after = encode_headers(rest)
