"""How to reach Kafka, and the topics that a deployment has there."""

from typing import Annotated, Literal

from msgspec import Meta

from streamproc.config.section import Positive, Section, TopicName
from streamproc.config.security import Sasl, Tls
from streamproc.model.times import Duration


class Kafka(Section, frozen=True):
    brokers: str = "localhost:9092"
    partitions: Positive = 8
    replicas: Annotated[int, Meta(gt=0, lt=2**15)] | None = None
    """Of the topics that we create. By default three, or as many as there are brokers."""
    edges_topic: TopicName = "lineage-edges"
    dead_letter_topic: TopicName = "streamproc-dead-letters"
    session_timeout: Duration = Duration("10s")
    """How long a worker may be silent before its lanes go to the others."""
    on_lost_input: Literal["stop", "continue"] = "stop"
    """What a worker does when the next record of a lane is no longer in its topic."""
    tls: Tls | None = None
    sasl: Sasl | None = None

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.brokers.split(",")]
