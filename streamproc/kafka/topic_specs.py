"""The one list of the topics and ACLs that a configuration needs on Kafka."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

from msgspec import Struct

from streamproc.config.kafka import Kafka
from streamproc.config.settings import Config, Source
from streamproc.model.records import MAX_MESSAGE_BYTES

MIN_TOPIC_MESSAGE_BYTES = MAX_MESSAGE_BYTES + 1024  # with the header of its record batch
DEFAULT_REPLICAS = 3

# Each chunk of a record has the record's key, so compaction would keep only the last.
UNCOMPACTED = {"cleanup.policy": "delete"}
_COMPACTED = {"cleanup.policy": "compact"}
_CHANGELOG = {**_COMPACTED, "delete.retention.ms": str(24 * 3_600_000)}

_WRITE = ("Write", "DescribeConfigs")
_READ_WRITE = ("Read", "Write", "DescribeConfigs")


class TopicSpec(Struct, frozen=True):
    """A topic of our own, as it should be created. `topics --json` prints these fields."""

    name: str
    partitions: int
    replicas: int
    settings: dict[str, str]
    holds: str = ""
    """What its records are, in a word or two."""


class Acl(Struct, frozen=True):
    """Operations that must be allowed on one resource. `topics --json` prints these fields."""

    resource: Literal["topic", "group", "transactional-id", "cluster"]
    name: str
    operations: tuple[str, ...]
    prefixed: bool = False
    """It covers every resource whose name begins with `name`."""
    command: Literal["worker", "send", "dead-letters"] = "worker"
    """The command that needs it."""


IDEMPOTENT_WRITE = Acl("cluster", "kafka-cluster", ("IdempotentWrite",))
"""For writes outside a transaction, before Kafka 2.8. Since then, Write on any topic implies it."""


class KafkaRequirements(Struct, frozen=True):
    """What a deployment needs on its cluster."""

    topics: list[TopicSpec]
    acls: list[Acl]


DEPLOYMENT_HEADER = "sp-deployment"
"""Names the deployment that wrote an edge change. Several may have kept the default topic."""


class TopicNames:
    """The names of a deployment's own topics."""

    def __init__(self, config: Config) -> None:
        self._prefix = config.name
        self.jobs = f"{config.name}-jobs"
        self.graph = f"{config.name}-graph"
        self.jobs_changelog = f"{self.jobs}-changelog"
        self.graph_changelog = f"{self.graph}-changelog"
        self.edges = config.kafka.edges_topic
        self.edges_header = (DEPLOYMENT_HEADER, config.name.encode())
        self.dead_letters = config.kafka.dead_letter_topic
        self.dead_letter_writer = f"{config.name}-dead-letters"
        """The transactional id of `dead-letters replay` and `purge`."""

    def ingest_changelog(self, source: Source) -> str:
        return f"{self._prefix}-ingest-{source.id}-changelog"


def new_topic(
    kafka: Kafka,
    brokers: int,
    name: str,
    partitions: int,
    settings: dict[str, str],
    holds: str = "",
) -> TopicSpec:
    """Specify a topic, with the replication that suits a cluster of this many brokers."""
    replicas = kafka.replicas or min(DEFAULT_REPLICAS, brokers)
    # With one copy in sync, the loss of one broker could undo a commit.
    safe = {"min.insync.replicas": "2"} if replicas > 1 else {}
    return TopicSpec(name, partitions, replicas, settings | safe, holds)


def requirements_of(
    config: Config, brokers: int, counts: Mapping[str, int], guess: int
) -> KafkaRequirements:
    """Work out the topics to create and the ACLs to grant.

    `counts` has the partition counts of the topics that exist. A source that is not among them is
    taken to have `guess` partitions.
    """
    names = TopicNames(config)
    partitions = config.kafka.partitions
    topics: dict[str, TopicSpec] = {}
    operations: dict[str, tuple[str, ...]] = {}
    changelogs = []

    def allow(name: str, more: tuple[str, ...]) -> None:
        allowed = operations.get(name, ()) + more
        operations[name] = tuple(each for each in _READ_WRITE if each in allowed)

    def add_topic(
        name: str, count: int, settings: dict[str, str], allowed: tuple[str, ...], holds: str
    ) -> None:
        count = counts.get(name, count)  # an existing topic keeps its partitions
        topics[name] = new_topic(config.kafka, brokers, name, count, settings, holds)
        allow(name, allowed)

    def add_changelog(name: str, input_topic: str | None) -> None:
        """A changelog needs a partition for each one of its stage's input."""
        planned = topics[input_topic].partitions if input_topic in topics else guess
        count = counts.get(input_topic or "", planned)
        topics[name] = new_topic(config.kafka, brokers, name, count, _CHANGELOG, "state")
        allow(name, _READ_WRITE)
        changelogs.append(name)

    add_topic(config.intake.topic, partitions, UNCOMPACTED, _READ_WRITE, "events")
    add_topic(names.jobs, partitions, UNCOMPACTED, _READ_WRITE, "reports")
    add_topic(names.graph, 1, UNCOMPACTED, _READ_WRITE, "claims")
    add_topic(names.edges, partitions, _COMPACTED, _WRITE, "edge changes")
    expiring = {**UNCOMPACTED, "retention.ms": str(config.limits.dead_letter_age.ms)}
    add_topic(names.dead_letters, partitions, expiring, _READ_WRITE, "dead letters")
    for source in config.sources:
        if source.records_topic:
            add_topic(source.records_topic, partitions, UNCOMPACTED, _WRITE, "forwarded records")
    for source in config.all_sources:
        add_changelog(names.ingest_changelog(source), newest_topic(source, counts))
        if source.topic:
            allow(source.topic, ("Read",))
    add_changelog(names.jobs_changelog, names.jobs)
    add_changelog(names.graph_changelog, names.graph)

    acls = [
        *(Acl("topic", name, allowed) for name, allowed in operations.items()),
        *(Acl("topic", prefix, ("Read",), prefixed=True) for prefix in _store_prefixes(config)),
        Acl("group", config.name, ("Read",)),
        # A lane's transactional id is its changelog's name and its partition.
        *(Acl("transactional-id", f"{name}-", ("Write",), prefixed=True) for name in changelogs),
        Acl("topic", config.intake.topic, ("Write",), command="send"),
        *_dead_letter_acls(config),
    ]
    return KafkaRequirements(list(topics.values()), acls)


def _dead_letter_acls(config: Config) -> list[Acl]:
    """The ACLs of `dead-letters` and `explain --process`."""
    names = TopicNames(config)
    acl = partial(Acl, command="dead-letters")
    return [
        acl("topic", names.dead_letters, ("Read", "Write", "Delete")),
        acl("topic", config.intake.topic, ("Read", "Write")),
        acl("transactional-id", names.dead_letter_writer, ("Write",)),
        *(acl("topic", source.topic, ("Read",)) for source in config.sources if source.topic),
        *(acl("topic", prefix, ("Read",), prefixed=True) for prefix in _store_prefixes(config)),
    ]


def _store_prefixes(config: Config) -> list[str]:
    """For each followed Venice store, what the topics of all its versions begin with."""
    prefixes = (source.topic_pattern.partition("*")[0] for source in config.sources if source.store)
    return list(dict.fromkeys(prefixes))


def newest_topic(source: Source, counts: Mapping[str, int]) -> str | None:
    """The topic that a source reads. For a Venice store, the latest version in `counts`."""
    found = filter(source.reads, counts)
    return source.topic or max(found, key=lambda name: source.version_of(name) or 0, default=None)
