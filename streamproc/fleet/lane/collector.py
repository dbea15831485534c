"""Turns a stage's output into Kafka messages, and chooses the partition of each."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from zlib import crc32

from aiokafka.partitioner import murmur2

from streamproc.envelopes.headers import MIN_CHUNK_BYTES, split_into_chunks
from streamproc.fleet.serde import pack
from streamproc.fleet.topics import Topics
from streamproc.kafka.aiokafka_batches import EncodedMessages
from streamproc.kafka.writer import OutputBatch, Partition, new_output_batch
from streamproc.model.digests import digest_of
from streamproc.model.dumps import dump_dead_letter
from streamproc.model.edges import Edge, EdgeChange
from streamproc.model.lanes import jobs_partition
from streamproc.model.messages import Barrier, GraphMessage, JobsMessage, Reread
from streamproc.model.record_batches import EncodedRecords, encode_body
from streamproc.model.records import DeadLetter, Headers, Record
from streamproc.native import kernel
from streamproc.state.keys import dataset_key


class RecordCollector:
    """Collects the messages of one batch in `output`, by topic and partition. It writes nothing.

    No message is given a timestamp, so each gets the time of its write. With its input's time,
    retention could delete it at once, or the broker refuse it for lying in the future.
    """

    def __init__(self, topics: Topics, lane: str) -> None:
        self._topics = topics
        self._lane = lane
        self._messages = new_output_batch()
        self._encoded: dict[Partition, EncodedMessages] = {}

    @property
    def output(self) -> OutputBatch:
        return {**self._messages, **self._encoded}

    def send_to_jobs(self, messages: Iterable[JobsMessage]) -> None:
        """Send each message to the jobs lane of its claimant, or to all if it has none."""
        topic = self._topics.jobs
        partitions = self._topics.partitions[topic]
        by_partition: dict[int, list[JobsMessage]] = defaultdict(list)
        for message in messages:
            if isinstance(message, Barrier | Reread):
                for partition in range(partitions):
                    by_partition[partition].append(message)
            else:
                by_partition[jobs_partition(message.claimant, partitions)].append(message)
        for partition, group in by_partition.items():
            self._messages[topic, partition] += pack(group, self._chunk_id())

    def send_to_graph(self, messages: Sequence[GraphMessage]) -> None:
        if messages:
            self._messages[self._topics.graph, 0] += pack(messages, self._chunk_id())

    def send_edge_changes(self, changes: Iterable[EdgeChange]) -> None:
        """Partition by target dataset, which keeps the changes to one target's edges in order."""
        for change in changes:
            self._send_edge(change, change.value())

    def send_tombstones(self, edges: Iterable[Edge]) -> None:
        """Have compaction delete every record of these edges, and then their keys."""
        for edge in edges:
            self._send_edge(EdgeChange("remove", edge), None)

    def forward(self, records: Iterable[Record], keyed_topics: Container[str | None]) -> None:
        """Send records on to the topics that they name, in chunks if they are large.

        One source partition goes to one partition, which keeps its keys and offsets in order. But
        the records for `keyed_topics` have keys that move between source partitions, so each of
        those goes where Kafka's own producers would put it.
        """
        output, partitions = self._messages, self._topics.partitions
        for record in records:
            topic, key, value, headers = record.topic, record.key, record.value, record.headers
            by_key = topic in keyed_topics and key is not None
            number = murmur2(key) & 0x7FFFFFFF if by_key else record.partition
            messages = output[topic, number % partitions[topic]]
            if value is None or len(value) <= MIN_CHUNK_BYTES:
                messages.append((key, value, headers, None))
            else:
                messages += [(key, *chunk, None) for chunk in self._chunks_of(record)]

    def forward_encoded(
        self, encoded: EncodedRecords, others: Sequence[Record], *, by_key: bool
    ) -> None:
        """The same for the kernel's records and the others of their batch, in order."""
        bodies: list[bytes] = []
        start = 0
        for record in others:
            stop = bisect(encoded.offsets, record.offset, start)
            bodies += encoded.bodies[start:stop]
            bodies += (encode_body(record.key, *chunk) for chunk in self._chunks_of(record))
            start = stop
        bodies += encoded.bodies[start:]
        partitions = self._topics.partitions[encoded.topic]
        groups = {encoded.partition % partitions: bodies}
        if by_key:
            groups = dict(enumerate(kernel.split_by_key(bodies, partitions)))
        for partition, group in groups.items():
            if group:
                self._encoded[encoded.topic, partition] = EncodedMessages(group)

    def send_dead_letters(self, dead_letters: Iterable[DeadLetter]) -> None:
        """All of one lane's dead letters go to one partition, as lines of a dump."""
        topic = self._topics.dead_letters
        partition = crc32(self._lane.encode()) % self._topics.partitions[topic]
        for line in map(dump_dead_letter, dead_letters):
            chunks = split_into_chunks(None, line, (), self._chunk_id(line))
            self._messages[topic, partition] += [(None, *chunk, None) for chunk in chunks]

    def _chunks_of(self, record: Record) -> Iterable[tuple[bytes | None, Headers]]:
        if record.value is None or len(record.value) <= MIN_CHUNK_BYTES:
            return [(record.value, record.headers)]
        chunk_id = self._chunk_id(record.offset, record.value)
        return split_into_chunks(record.key, record.value, record.headers, chunk_id)

    def _send_edge(self, change: EdgeChange, value: bytes | None) -> None:
        topic = self._topics.edges
        partition = crc32(dataset_key(change.edge.target)) % self._topics.partitions[topic]
        headers = (self._topics.edges_header,)
        self._messages[topic, partition].append((change.key(), value, headers, None))

    def _chunk_id(self, *content: object) -> str:
        """It includes the lane, because the chunks of several lanes interleave in one partition."""
        return digest_of((self._lane, *content)).hex()
