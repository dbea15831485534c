"""How to reach Kafka, and the topics that a deployment has there."""

from typing import Literal

from streamproc.config.section import Duration, Positive, Section, TopicName


class Kafka(Section, frozen=True):
    brokers: str = "localhost:9092"
    partitions: Positive = 8
    edges_topic: TopicName = "lineage-edges"
    dead_letter_topic: TopicName = "streamproc-dead-letters"
    session_timeout: Duration = Duration("10s")
    """How long a worker may be silent before its lanes go to the others."""
    on_lost_input: Literal["stop", "continue"] = "stop"
    """What a worker does when the next record of a lane is no longer in its topic."""
