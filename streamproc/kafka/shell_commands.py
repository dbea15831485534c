"""The commands of Kafka's own tools that meet a need, as lines for a shell."""

import shlex

from streamproc.config.kafka import Kafka
from streamproc.kafka.topic_specs import Acl, TopicSpec

UNKNOWN_PRINCIPAL = '"${PRINCIPAL:?}"'


def create_command(kafka: Kafka, topic: TopicSpec) -> str:
    words = ["--create", "--if-not-exists", "--topic", topic.name]
    words += ["--partitions", str(topic.partitions), "--replication-factor", str(topic.replicas)]
    for key, value in topic.settings.items():
        words += ["--config", f"{key}={value}"]
    return _line("kafka-topics.sh", kafka, *words)


def grow_command(kafka: Kafka, topic: str, partitions: int) -> str:
    words = ["--alter", "--topic", topic, "--partitions", str(partitions)]
    return _line("kafka-topics.sh", kafka, *words)


def set_command(kafka: Kafka, topic: str, key: str, value: object) -> str:
    words = ["--alter", "--entity-type", "topics", "--entity-name", topic]
    return _line("kafka-configs.sh", kafka, *words, "--add-config", f"{key}={value}")


def grant_command(kafka: Kafka, right: Acl, principal: str | None = None) -> str:
    words = ["--add", f"--{right.resource}", right.name]
    if right.prefixed:
        words += ["--resource-pattern-type", "prefixed"]
    for operation in right.operations:
        words += ["--operation", operation]
    principal = principal or own_principal(kafka)
    who = shlex.quote(principal) if principal else UNKNOWN_PRINCIPAL
    return f"{_line('kafka-acls.sh', kafka, *words)} --allow-principal {who}"


def own_principal(kafka: Kafka) -> str | None:
    """Only the broker knows what it makes of a certificate or a token."""
    name = kafka.sasl.username if kafka.sasl else None
    return f"User:{name}" if isinstance(name, str) else None


def _line(tool: str, kafka: Kafka, *words: str) -> str:
    login = ["--command-config", "admin.properties"] if kafka.tls or kafka.sasl else []
    return shlex.join([tool, "--bootstrap-server", ",".join(kafka.servers), *login, *words])
