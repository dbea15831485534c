"""Command lines for Kafka's own tools, which an operator can run to set up a cluster."""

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


def grant_command(kafka: Kafka, acl: Acl, principal: str | None = None) -> str:
    """The command that grants an ACL, by default to this client's own principal."""
    words = ["--add", f"--{acl.resource}"]
    if acl.resource != "cluster":
        words.append(acl.name)
    if acl.prefixed:
        words += ["--resource-pattern-type", "prefixed"]
    for operation in acl.operations:
        words += ["--operation", operation]
    principal = principal or own_principal(kafka)
    who = shlex.quote(principal) if principal else UNKNOWN_PRINCIPAL
    return f"{_line('kafka-acls.sh', kafka, *words)} --allow-principal {who}"


def own_principal(kafka: Kafka) -> str | None:
    """This client's principal, if its SASL user is given as text. Only a broker knows others."""
    name = kafka.sasl.username if kafka.sasl else None
    return f"User:{name}" if isinstance(name, str) else None


def _line(tool: str, kafka: Kafka, *words: str) -> str:
    login = ["--command-config", "admin.properties"] if kafka.tls or kafka.sasl else []
    return shlex.join([tool, "--bootstrap-server", ",".join(kafka.servers), *login, *words])
