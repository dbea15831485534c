"""Comparing what a configuration needs with what Kafka has."""

from collections.abc import AsyncIterator, Iterator
from typing import Literal

from msgspec import Struct, structs

from streamproc.config.settings import Config
from streamproc.kafka.admin import Admin, TopicInfo, missing_acl_message
from streamproc.kafka.clients import TIMEOUT_REFUSED
from streamproc.kafka.errors import TopicError
from streamproc.kafka.shell_commands import create_command, grow_command, set_command
from streamproc.kafka.topic_specs import (
    IDEMPOTENT_WRITE,
    MIN_TOPIC_MESSAGE_BYTES,
    Acl,
    KafkaRequirements,
    TopicNames,
    TopicSpec,
    requirements_of,
)


class KafkaFinding(Struct, frozen=True):
    """One way in which the cluster differs from what a worker needs."""

    kind: Literal["stops", "delays", "advice"]
    """Whether a worker cannot start, or part of its work must wait, or neither."""
    message: str


class KafkaInspection:
    """A configuration's requirements beside the cluster's topics. `inspect_kafka` makes one."""

    def __init__(
        self, admin: Admin, config: Config, needs: KafkaRequirements, found: dict[str, TopicInfo]
    ) -> None:
        self._admin = admin
        self._config = config
        self._names = TopicNames(config)
        self.needs = needs
        self.found = found
        self.settings: dict[str, dict[str, str]] = {}
        """Of each of our topics that exists, once `findings` has looked."""

    @property
    def counts(self) -> dict[str, int]:
        """The partition count of each topic that exists."""
        return _counts(self.found)

    async def require_transactions(self) -> None:
        """Raise `TopicError` if the cluster has no transactions."""
        if cause := await self._admin.why_no_transactions(f"{self._names.graph_changelog}-0"):
            raise TopicError(
                f"Kafka at {self._config.kafka.brokers} has no transactions ({cause}), as on "
                "Event Hubs Standard, and a worker needs them; use `streamproc run --kafka` or "
                "`streamproc serve`, which read by plain fetches"
            )

    async def findings(self, create: bool) -> list[KafkaFinding]:
        """Check topics and ACLs. With `create`, a missing topic is created if it can be."""
        findings = []
        for topic in self.needs.topics:
            findings += await self._check_topic(topic, create)
        findings += self._check_jobs_topics()
        findings += self._check_sources()
        async for acl in self._missing_acls():
            findings.append(KafkaFinding("stops", missing_acl_message(self._config.kafka, acl)))
        # The lanes' ACL covers this id, and no lane has it.
        if await self._admin.refuses_transaction_timeout(f"{self._names.graph_changelog}-check"):
            findings.append(KafkaFinding("stops", TIMEOUT_REFUSED))
        return findings

    async def _check_topic(self, topic: TopicSpec, create: bool) -> list[KafkaFinding]:
        name = topic.name
        if self.found[name].hidden:
            return []  # the missing ACL is reported
        if not self.found[name].partitions:
            if not create:
                remedy = create_command(self._config.kafka, topic)
                return [KafkaFinding("stops", f'the topic "{name}" does not exist; run: {remedy}')]
            try:
                self.found[name] = await self._admin.create(topic)
            except TopicError as error:
                return [KafkaFinding("stops", str(error))]
        self.settings[name] = topic.settings | await self._admin.settings(name)
        return [*self._check_settings(topic), *self._check_partitions(topic)]

    def _check_settings(self, topic: TopicSpec) -> Iterator[KafkaFinding]:
        name = topic.name
        actual = self.settings[name]

        def message(key: str, remedy: str, value: object) -> str:
            command = set_command(self._config.kafka, name, key, value)
            return f'the topic "{name}" has {key}={actual[key]}{remedy}: {command}'

        policy = topic.settings["cleanup.policy"]
        if name != self._names.edges and actual["cleanup.policy"] != policy:
            remedy = f", which would lose data; set it to {policy}"
            yield KafkaFinding("stops", message("cleanup.policy", remedy, policy))
        if int(actual.get("max.message.bytes", MIN_TOPIC_MESSAGE_BYTES)) < MIN_TOPIC_MESSAGE_BYTES:
            remedy = f"; set it to {MIN_TOPIC_MESSAGE_BYTES} or more"
            yield KafkaFinding(
                "stops", message("max.message.bytes", remedy, MIN_TOPIC_MESSAGE_BYTES)
            )
        retention = topic.settings.get("retention.ms")
        if retention and actual["retention.ms"] != retention:
            remedy = f", but limits.dead_letter_age is {self._config.limits.dead_letter_age}"
            yield KafkaFinding("advice", message("retention.ms", remedy, retention))
        safe = int(topic.settings.get("min.insync.replicas", 1))
        if int(actual.get("min.insync.replicas", safe)) < safe <= self.found[name].replicas:
            remedy = f", so the loss of a broker could undo a commit; set it to {safe}"
            yield KafkaFinding("advice", message("min.insync.replicas", remedy, safe))

    def _check_partitions(self, topic: TopicSpec) -> Iterator[KafkaFinding]:
        name = topic.name
        found = self.found[name]
        if found.replicas < topic.replicas:
            yield KafkaFinding(
                "advice",
                f'the topic "{name}" has a replication factor of {found.replicas}, not '
                f"{topic.replicas}; raise it with kafka-reassign-partitions.sh",
            )
        for source in self._config.all_sources:
            counts = [count for other, count in self.counts.items() if source.reads(other)]
            lanes = min(max(counts, default=0), topic.partitions)  # the spec may be a guess
            if name == self._names.ingest_changelog(source) and found.partitions < lanes:
                yield KafkaFinding(
                    "delays",
                    f'the topic "{name}" needs {lanes} partitions, as its source has; run: '
                    f"{grow_command(self._config.kafka, name, lanes)}",
                )

    def _check_jobs_topics(self) -> Iterator[KafkaFinding]:
        """A job's state is in the lane that its name hashes to, so their number is fixed."""
        jobs, changelog = self._names.jobs, self._names.jobs_changelog
        count, lanes = self.found[jobs].partitions, self.found[changelog].partitions
        wanted = self._config.kafka.partitions
        if count and lanes and count != lanes:
            yield KafkaFinding(
                "stops",
                f'the topic "{jobs}" has {count} partitions and "{changelog}" has {lanes}, so '
                "jobs would be parted from their state; give both the same number, and "
                "import a backup as docs/backup.md says",
            )
        elif lanes and lanes != wanted:
            yield KafkaFinding(
                "advice",
                f"kafka.partitions is {wanted}, but the jobs stage keeps the {lanes} that it "
                "began with; set it back, or raise it as docs/backup.md says",
            )

    def _check_sources(self) -> Iterator[KafkaFinding]:
        ours = {topic.name for topic in self.needs.topics}
        for source in self._config.sources:
            name = source.topic
            if not name or name in ours:
                continue
            if not (self.found[name].partitions or self.found[name].hidden):
                yield KafkaFinding(
                    "delays",
                    f'the source topic "{name}" does not exist; create it, or mend its name in '
                    "the configuration",
                )

    async def _missing_acls(self) -> AsyncIterator[Acl]:
        group = self._config.name
        acls = [acl for acl in self.needs.acls if acl.command == "worker"]
        denials = {
            acl.name: await self._admin.denied_in_transaction(_sample_name(acl), group)
            for acl in acls
            if acl.resource == "transactional-id"
        }
        for acl in acls:
            if acl.resource == "topic":
                denied = self.found[_sample_name(acl)].denied
                if operations := tuple(each for each in acl.operations if each in denied):
                    yield structs.replace(acl, operations=operations)
            elif acl.resource == "group":
                if "group" in denials.values() or not await self._admin.sees_group(group):
                    yield acl
            elif denials[acl.name] == acl.resource:
                yield acl
        # Newer brokers deny it too, but only until the client may write to some topic.
        intake = self.found[self._config.intake.topic]
        may_write = intake.partitions and "Write" not in intake.denied
        if may_write and await self._admin.denies_idempotence():
            yield IDEMPOTENT_WRITE


async def inspect_kafka(admin: Admin, config: Config, for_worker: bool = False) -> KafkaInspection:
    """Describe the topics that a configuration uses, and work out its requirements.

    A worker grows a changelog when it comes to read the source, so it assumes one partition for a
    source that it has not seen. Other callers must plan ahead, and assume `kafka.partitions`.
    """
    planned = requirements_of(config, brokers=1, counts={}, guess=1).acls
    names = {_sample_name(acl) for acl in planned if acl.resource == "topic"}
    if not for_worker and any(source.store for source in config.sources):
        visible = await admin.visible_topics()
        names |= {name for name in visible if any(each.reads(name) for each in config.sources)}
    found = await admin.describe(names)
    guess = 1 if for_worker else config.kafka.partitions
    needs = requirements_of(config, await admin.broker_count(), _counts(found), guess)
    return KafkaInspection(admin, config, needs, found)


def _sample_name(acl: Acl) -> str:
    """A name that the ACL covers: lane 0, or version 0, which Venice never makes."""
    return f"{acl.name}0" if acl.prefixed else acl.name


def _counts(found: dict[str, TopicInfo]) -> dict[str, int]:
    return {name: topic.partitions for name, topic in found.items() if topic.partitions}
