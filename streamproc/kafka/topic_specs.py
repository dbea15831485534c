"""The topics and rights that a configuration needs on Kafka: the one list of them."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

from msgspec import Struct

from streamproc.config.kafka import Kafka
from streamproc.config.settings import Config, Source
from streamproc.model.records import MAX_MESSAGE_BYTES

LEAST_MESSAGE_BYTES = MAX_MESSAGE_BYTES + 1024  # with the header of its record batch
USUAL_REPLICAS = 3

# Each slice of a record has the record's key, so compaction would keep only the last.
UNCOMPACTED = {"cleanup.policy": "delete"}
_COMPACTED = {"cleanup.policy": "compact"}
_CHANGELOG = {**_COMPACTED, "delete.retention.ms": str(24 * 3_600_000)}

_WRITE = ("Write", "DescribeConfigs")
_BOTH = ("Read", "Write", "DescribeConfigs")


class TopicSpec(Struct, frozen=True):
    """One that we create, or that is created for us."""

    name: str
    partitions: int
    replicas: int
    settings: dict[str, str]
    holds: str = ""


class Acl(Struct, frozen=True):
    resource: Literal["topic", "group", "transactional-id"]
    name: str
    operations: tuple[str, ...]
    prefixed: bool = False
    command: Literal["worker", "send", "dead-letters"] = "worker"


class KafkaRequirements(Struct, frozen=True):
    topics: list[TopicSpec]
    rights: list[Acl]


class TopicNames:
    def __init__(self, config: Config) -> None:
        self._prefix = config.name
        self.jobs = f"{config.name}-jobs"
        self.graph = f"{config.name}-graph"
        self.jobs_changelog = f"{self.jobs}-changelog"
        self.graph_changelog = f"{self.graph}-changelog"
        self.edges = config.kafka.edges_topic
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
    replicas = kafka.replicas or min(USUAL_REPLICAS, brokers)
    # With one copy in sync, the loss of one broker could undo a commit.
    safe = {"min.insync.replicas": "2"} if replicas > 1 else {}
    return TopicSpec(name, partitions, replicas, settings | safe, holds)


def requirements_of(
    config: Config, brokers: int, counts: Mapping[str, int], guess: int
) -> KafkaRequirements:
    """`counts` has the partitions of the topics that exist, and `guess` stands for any other's."""
    names, spread = TopicNames(config), config.kafka.partitions
    topics: dict[str, TopicSpec] = {}
    operations: dict[str, tuple[str, ...]] = {}
    changelogs = []

    def allow(name: str, more: tuple[str, ...]) -> None:
        operations[name] = tuple(each for each in _BOTH if each in operations.get(name, ()) + more)

    def own(
        name: str, partitions: int, settings: dict[str, str], rights: tuple[str, ...], holds: str
    ) -> None:
        if settings is not _CHANGELOG:  # it keeps the number that it has
            partitions = counts.get(name, partitions)
        topics[name] = new_topic(config.kafka, brokers, name, partitions, settings, holds)
        allow(name, rights)

    def changelog(name: str, read: str | None) -> None:
        lanes = topics[read].partitions if read in topics else guess
        own(name, counts.get(read or "", lanes), _CHANGELOG, _BOTH, "state")
        changelogs.append(name)

    own(config.intake.topic, spread, UNCOMPACTED, _BOTH, "events")
    own(names.jobs, spread, UNCOMPACTED, _BOTH, "reports")
    own(names.graph, 1, UNCOMPACTED, _BOTH, "claims")
    own(names.edges, spread, _COMPACTED, _WRITE, "edge changes")
    kept = {**UNCOMPACTED, "retention.ms": str(config.limits.dead_letter_age.ms)}
    own(names.dead_letters, spread, kept, _BOTH, "dead letters")
    for source in config.sources:
        if source.records_topic:
            own(source.records_topic, spread, UNCOMPACTED, _WRITE, "forwarded records")
    for source in config.all_sources:
        changelog(names.ingest_changelog(source), newest_topic(source, counts))
        if source.topic:
            allow(source.topic, ("Read",))
    changelog(names.jobs_changelog, names.jobs)
    changelog(names.graph_changelog, names.graph)

    stores = dict.fromkeys(version_prefix(source) for source in config.sources if source.store)
    rights = [
        *(Acl("topic", name, allowed) for name, allowed in operations.items()),
        *(Acl("topic", prefix, ("Read",), prefixed=True) for prefix in stores),
        Acl("group", config.name, ("Read",)),
        # A lane's id is its changelog's name and its partition.
        *(Acl("transactional-id", f"{name}-", ("Write",), prefixed=True) for name in changelogs),
        Acl("topic", config.intake.topic, ("Write",), command="send"),
        *_rights_to_resend(config),
    ]
    return KafkaRequirements(list(topics.values()), rights)


def _rights_to_resend(config: Config) -> list[Acl]:
    """For `dead-letters`, and for `explain --process`."""
    names, right = TopicNames(config), partial(Acl, command="dead-letters")
    stores = dict.fromkeys(version_prefix(source) for source in config.sources if source.store)
    return [
        right("topic", names.dead_letters, ("Read", "Write", "Delete")),
        right("topic", config.intake.topic, ("Read", "Write")),
        right("transactional-id", names.dead_letter_writer, ("Write",)),
        *(right("topic", source.topic, ("Read",)) for source in config.sources if source.topic),
        *(right("topic", prefix, ("Read",), prefixed=True) for prefix in stores),
    ]


def newest_topic(source: Source, counts: Mapping[str, int]) -> str | None:
    """Of a Venice store, the last version that exists."""
    found = filter(source.reads, counts)
    return source.topic or max(found, key=lambda name: source.version_of(name) or 0, default=None)


def version_prefix(source: Source) -> str:
    return source.topic_pattern.partition("*")[0]
