"""The `[kafka]` table."""

from typing import Annotated, Literal

from msgspec import Meta

from streamproc.config.section import Positive, Section, TopicName
from streamproc.config.security import Sasl, Tls
from streamproc.model.times import Duration


class Kafka(Section, frozen=True):
    """How to reach Kafka, and the topics that a deployment has there."""

    brokers: str = "localhost:9092"
    """The bootstrap servers, separated by commas."""
    partitions: Positive = 8
    """The partition count of the jobs stage and the output topics, when they are created."""
    replicas: Annotated[int, Meta(gt=0, lt=2**15)] | None = None
    """The replication factor of new topics. By default 3, or the broker count if that is lower."""
    edges_topic: TopicName = "lineage-edges"
    """The compacted topic of edge changes."""
    dead_letter_topic: TopicName = "streamproc-dead-letters"
    """The topic of rejected records."""
    session_timeout: Duration = Duration("8s")
    """How long a worker may be silent before its lanes go to the others."""
    transaction_timeout: Duration = Duration("60s")
    """How long one commit may take. At most the brokers' `transaction.max.timeout.ms`."""
    on_lost_input: Literal["stop", "continue"] = "stop"
    """What a worker does when the next record of a lane is no longer in its topic."""
    tls: Tls | None = None
    """Turns TLS on, even as an empty table."""
    sasl: Sasl | None = None
    """Turns SASL on."""

    def __post_init__(self) -> None:
        # A longer commit would be taken for a stalled lane.
        if not 1000 <= self.transaction_timeout.ms <= 240_000:
            raise ValueError('transaction_timeout must be from "1s" to "4m"')

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.brokers.split(",")]
