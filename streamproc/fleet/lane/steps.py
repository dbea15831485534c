"""Each stage as the fleet runs it: a step takes Kafka records, and returns Kafka messages."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from msgspec import Struct, field

from streamproc.config.settings import Config, Source
from streamproc.fleet.jobs_lanes import require_same_jobs_lanes
from streamproc.fleet.lane.collector import RecordCollector
from streamproc.fleet.lane.parts import PartialBatch, dead_letter_of
from streamproc.fleet.serde import BatchDeserializer
from streamproc.fleet.topics import Topics
from streamproc.kafka.writer import OutputBatch
from streamproc.model.lanes import jobs_partition, partition_of
from streamproc.model.messages import (
    Claimed,
    GraphMessage,
    JobsMessage,
    Sighted,
    Touched,
    Withdrawn,
)
from streamproc.model.records import DeadLetter, Incoming
from streamproc.runtime.batch_stats import BatchStats
from streamproc.stages.contract import Output
from streamproc.stages.graph.stage import GraphStage
from streamproc.stages.ingest.stage import IngestStage
from streamproc.stages.ingest.unread import reject_unread
from streamproc.stages.ingest.venice.signals import Signal
from streamproc.stages.ingest.venice.store_info import StoreInfo
from streamproc.stages.jobs.stage import JobsStage
from streamproc.state.tables import State

M = TypeVar("M")


class StepResult(Struct):
    """What one batch gives, apart from its changes to the state."""

    output: OutputBatch
    """The messages to write in the batch's transaction."""
    warnings: list[str]
    """To log once the batch is committed."""
    more: bool
    """Whether the stage has work left over, and should be called again soon."""
    stats: BatchStats = field(default_factory=BatchStats)


StepInput = Sequence[Incoming] | PartialBatch | Signal
"""A batch of records. A lane of a Venice source is also given signals."""

Step = Callable[[StepInput, State, int], StepResult]
"""Takes a batch, the lane's state and the time in milliseconds. It does no I/O."""


def ingest_step(config: Config, topics: Topics, lane: str, source: Source) -> Step:
    """From a source's topic to the jobs topic, and to the topic of any forwarded records."""
    stage = IngestStage(config, source, StoreInfo(source, config.kafka), bounded=True)
    # A dead letter of any source is redriven through the intake, which then forwards for it.
    sources = config.sources if source == config.intake else (source,)
    keyed_topics = {each.records_topic for each in sources if each.envelope == "venice"}

    def step(batch: StepInput, state: State, now_ms: int) -> StepResult:
        if isinstance(batch, Signal):
            output = stage.signal(batch, state, now_ms)
        elif not isinstance(batch, PartialBatch):
            output = stage.process(batch, state, now_ms)
        elif batch.error:
            output = reject_unread(
                batch.records[0], batch.error, source, config.limits, state, now_ms
            )
        else:
            output = stage.process(batch.records, state, now_ms)
        collector = RecordCollector(topics, lane)
        collector.send_to_jobs(output.messages)
        if output.encoded:
            by_key = output.encoded.topic in keyed_topics
            collector.forward_encoded(output.encoded, output.forwarded, by_key=by_key)
        else:
            collector.forward(output.forwarded, keyed_topics)
        result = _finish(collector, output)
        result.stats.count_outcomes(source.id, output.outcomes)
        return result

    return step


def jobs_step(config: Config, topics: Topics, lane: str) -> Step:
    """From the jobs topic to the graph topic."""
    own = partition_of(lane)
    stage = JobsStage(
        config,
        owns=lambda claimant: jobs_partition(claimant, topics.partitions[topics.jobs]) == own,
    )
    deserializer = BatchDeserializer[JobsMessage](JobsMessage)

    def step(batch: StepInput, state: State, now_ms: int) -> StepResult:
        messages, rejected = _unpack(deserializer, batch, state)
        output = stage.process(messages, state, now_ms)
        collector = RecordCollector(topics, lane)
        collector.send_to_jobs(output.rerouted)
        collector.send_to_graph(output.messages)
        collector.forward(output.forwarded, {record.topic for record in output.forwarded})
        return _finish(collector, output, rejected)

    return step


def graph_step(config: Config, topics: Topics, lane: str, *, skips_claims: bool = False) -> Step:
    """From the graph topic to the edges topic.

    A salvage `skips_claims`, since their messages build on earlier ones that may be lost.
    """
    stage = GraphStage(config)
    deserializer = BatchDeserializer[GraphMessage](GraphMessage)

    def step(batch: StepInput, state: State, now_ms: int) -> StepResult:
        require_same_jobs_lanes(state, topics.jobs, topics.partitions[topics.jobs])
        messages, rejected = _unpack(deserializer, batch, state)
        if skips_claims:
            of_claims = (Claimed, Touched, Withdrawn, Sighted)
            messages = [m for m in messages if not isinstance(m, of_claims)]
        output = stage.process(messages, state, now_ms)
        collector = RecordCollector(topics, lane)
        collector.send_edge_changes(output.messages)
        collector.send_tombstones(output.erased)
        result = _finish(collector, output, rejected)
        result.stats.record_graph_input(messages)
        return result

    return step


def _unpack(
    deserializer: BatchDeserializer[M], batch: StepInput, state: State
) -> tuple[list[M], list[DeadLetter]]:
    """The messages for a stage, and the dead letters of what it is not to see."""
    assert not isinstance(batch, Signal)
    part = batch if isinstance(batch, PartialBatch) else PartialBatch(batch)
    messages, foreign = deserializer.unpack(part.records, state, part.stop)
    if part.error:
        return [], foreign + [dead_letter_of(m, part.records[0], part.error) for m in messages]
    return messages, foreign


def _finish(
    collector: RecordCollector, output: Output[Any], rejected: Sequence[DeadLetter] = ()
) -> StepResult:
    """Add what every stage has in common: dead letters, warnings and leftover work."""
    dead_letters = [*rejected, *output.dead_letters]
    collector.send_dead_letters(dead_letters)
    warnings = [*output.alarms, *(f"dead letter: {each.error}" for each in dead_letters)]
    return StepResult(collector.output, warnings, output.more)
