"""Each stage as the fleet runs it: Kafka records in, and addressed Kafka messages out."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any
from zlib import crc32

from aiokafka.partitioner import murmur2
from msgspec import Struct, field

from streamproc.config.settings import Config, Source
from streamproc.envelopes.headers import MIN_CHUNK_BYTES, split_into_chunks
from streamproc.fleet.serde import BatchDeserializer, pack
from streamproc.fleet.topics import Topics
from streamproc.kafka.writer import OutputBatch, new_output_batch
from streamproc.model.digests import digest_of
from streamproc.model.dumps import dump_dead_letter
from streamproc.model.edges import EdgeChange
from streamproc.model.lanes import jobs_partition
from streamproc.model.messages import Barrier, GraphMessage, JobsMessage
from streamproc.model.records import DeadLetter, Incoming, Record
from streamproc.runtime.batch_stats import BatchStats
from streamproc.stages.contract import Output
from streamproc.stages.graph.stage import GraphStage
from streamproc.stages.ingest.stage import IngestStage, process_readable
from streamproc.stages.ingest.venice.signals import Signal
from streamproc.stages.jobs.stage import JobsStage
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State


class Result(Struct):
    outbox: OutputBatch
    warnings: list[str]
    """To log once the batch is committed."""
    more: bool
    stats: BatchStats = field(default_factory=BatchStats)


Work = Sequence[Incoming] | Signal
"""Only a lane of a Venice source is given signals."""

Step = Callable[[Work, State, int], Result]


def ingest_step(config: Config, topics: Topics, lane: str, source: Source) -> Step:
    stage = IngestStage(config, source)
    # The intake forwards for any source whose record is sent again.
    sources = config.sources if source == config.intake else (source,)
    keyed = {each.records_topic for each in sources if each.envelope == "venice"}

    def step(work: Work, state: State, now_ms: int) -> Result:
        if isinstance(work, Signal):
            output = stage.signal(work, state, now_ms)
        else:
            output = process_readable(stage, work, state, now_ms)
        post = Post(topics, lane)
        post.stats.count(source.id, output.outcomes)
        post.to_jobs(output.messages)
        post.forward(output.forwarded, keyed)
        return post.result(output)

    return step


def jobs_step(config: Config, topics: Topics, lane: str) -> Step:
    stage, unpacker = JobsStage(config), BatchDeserializer[JobsMessage](JobsMessage)

    def step(records: Work, state: State, now_ms: int) -> Result:
        assert not isinstance(records, Signal)
        messages, strays = unpacker.unpack(records, state)
        output, post = stage.process(messages, state, now_ms), Post(topics, lane)
        post.to_graph(output.messages)
        return post.result(output, strays)

    return step


def graph_step(config: Config, topics: Topics, lane: str) -> Step:
    stage, unpacker = GraphStage(config), BatchDeserializer[GraphMessage](GraphMessage)

    def step(records: Work, state: State, now_ms: int) -> Result:
        assert not isinstance(records, Signal)
        messages, strays = unpacker.unpack(records, state)
        output, post = stage.process(messages, state, now_ms), Post(topics, lane)
        post.stats.reach_graph(messages)
        post.to_edges(output.messages)
        return post.result(output, strays)

    return step


class Post:
    """Addresses the output of one batch.

    Every message is stamped with the present. With its input's time, retention could delete it
    at once, or the broker refuse it for lying in the future.
    """

    def __init__(self, topics: Topics, lane: str) -> None:
        self._topics = topics
        self._lane = lane
        self._outbox = new_output_batch()
        self.stats = BatchStats()

    def to_jobs(self, messages: Iterable[JobsMessage]) -> None:
        topic = self._topics.jobs
        lanes = self._topics.partitions[topic]
        by_lane: dict[int, list[JobsMessage]] = defaultdict(list)
        for message in messages:
            if isinstance(message, Barrier):
                for partition in range(lanes):
                    by_lane[partition].append(message)
            else:
                by_lane[jobs_partition(message.claimant, lanes)].append(message)
        for partition, group in by_lane.items():
            self._outbox[topic, partition] += pack(group, self._chunk_id())

    def to_graph(self, messages: Sequence[GraphMessage]) -> None:
        if messages:
            self._outbox[self._topics.graph, 0] += pack(messages, self._chunk_id())

    def to_edges(self, changes: Iterable[EdgeChange]) -> None:
        topic = self._topics.edges
        for change in changes:
            partition = crc32(dataset_key(change.edge.target)) % self._topics.partitions[topic]
            self._outbox[topic, partition].append((change.key(), change.value(), (), None))

    def forward(self, records: Iterable[Record], keyed: Container[str | None]) -> None:
        """One source partition goes to one partition, which keeps its keys and offsets in order.

        In the `keyed` topics keys move between source partitions, so each goes where Kafka's own
        producers put it.
        """
        outbox, partitions = self._outbox, self._topics.partitions
        for record in records:
            topic, key, value, headers = record.topic, record.key, record.value, record.headers
            by_key = topic in keyed and key is not None
            number = murmur2(key) & 0x7FFFFFFF if by_key else record.partition
            messages = outbox[topic, number % partitions[topic]]
            if value is None or len(value) <= MIN_CHUNK_BYTES:
                messages.append((key, value, headers, None))
            else:
                pieces = split_into_chunks(
                    key, value, headers, self._chunk_id(record.offset, value)
                )
                messages += [(key, *piece, None) for piece in pieces]

    def result(self, output: Output[Any], strays: Sequence[DeadLetter] = ()) -> Result:
        letters = [*strays, *output.dead_letters]
        topic = self._topics.dead_letters
        partition = crc32(self._lane.encode()) % self._topics.partitions[topic]
        for line in map(dump_dead_letter, letters):
            pieces = split_into_chunks(None, line, (), self._chunk_id(line))
            self._outbox[topic, partition] += [(None, *piece, None) for piece in pieces]
        warnings = [*output.alarms, *(f"dead letter: {letter.error}" for letter in letters)]
        return Result(self._outbox, warnings, output.more, self.stats)

    def _chunk_id(self, *content: object) -> str:
        return digest_of((self._lane, *content)).hex()
