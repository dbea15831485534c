"""Comparing what a configuration needs with what Kafka has."""

from collections.abc import AsyncIterator, Iterator
from typing import Literal

from msgspec import Struct, structs

from streamproc.config.settings import Config
from streamproc.kafka.admin import Admin, Found, lacking
from streamproc.kafka.errors import TopicError
from streamproc.kafka.shell_commands import create_command, grow_command, set_command
from streamproc.kafka.topic_specs import (
    LEAST_MESSAGE_BYTES,
    Acl,
    KafkaRequirements,
    TopicNames,
    TopicSpec,
    requirements_of,
)


class Finding(Struct, frozen=True):
    kind: Literal["stops", "delays", "advice"]
    """A worker cannot start, or part of its work must wait, or neither."""
    message: str


class Inspection:
    def __init__(
        self, admin: Admin, config: Config, needs: KafkaRequirements, found: dict[str, Found]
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
        return _counts(self.found)

    async def require_transactions(self) -> None:
        if cause := await self._admin.why_no_transactions(f"{self._names.graph_changelog}-0"):
            raise TopicError(
                f"Kafka at {self._config.kafka.brokers} has no transactions ({cause}), as on "
                "Event Hubs Standard, and a worker needs them; use `streamproc run --kafka` or "
                "`streamproc serve`, which read by plain fetches"
            )

    async def findings(self, create: bool) -> list[Finding]:
        """With `create`, a missing topic is a finding only if it cannot be made."""
        findings = []
        for topic in self.needs.topics:
            findings += await self._of_topic(topic, create)
        findings += self._of_jobs()
        findings += self._of_sources()
        rights = [right async for right in self._lacking_rights()]
        return findings + [Finding("stops", lacking(self._config.kafka, r)) for r in rights]

    async def _of_topic(self, topic: TopicSpec, create: bool) -> list[Finding]:
        kafka, name = self._config.kafka, topic.name
        if self.found[name].hidden:
            return []  # the missing right is reported
        if not self.found[name].partitions:
            if not create:
                remedy = create_command(kafka, topic)
                return [Finding("stops", f'the topic "{name}" does not exist; run: {remedy}')]
            try:
                self.found[name] = await self._admin.create(topic)
            except TopicError as error:
                return [Finding("stops", str(error))]
        self.settings[name] = topic.settings | await self._admin.settings(name)
        return [*self._of_settings(topic), *self._of_shape(topic)]

    def _of_settings(self, topic: TopicSpec) -> Iterator[Finding]:
        name, actual = topic.name, self.settings[topic.name]

        def unfit(key: str, remedy: str, value: object) -> str:
            command = set_command(self._config.kafka, name, key, value)
            return f'the topic "{name}" has {key}={actual[key]}{remedy}: {command}'

        policy = topic.settings["cleanup.policy"]
        if name != self._names.edges and actual["cleanup.policy"] != policy:
            remedy = f", which would lose data; set it to {policy}"
            yield Finding("stops", unfit("cleanup.policy", remedy, policy))
        if int(actual.get("max.message.bytes", LEAST_MESSAGE_BYTES)) < LEAST_MESSAGE_BYTES:
            remedy = f"; set it to {LEAST_MESSAGE_BYTES} or more"
            yield Finding("stops", unfit("max.message.bytes", remedy, LEAST_MESSAGE_BYTES))
        if (kept := topic.settings.get("retention.ms")) and actual["retention.ms"] != kept:
            remedy = f", but limits.dead_letter_age is {self._config.limits.dead_letter_age}"
            yield Finding("advice", unfit("retention.ms", remedy, kept))
        safe = int(topic.settings.get("min.insync.replicas", 1))
        if int(actual.get("min.insync.replicas", safe)) < safe <= self.found[name].replicas:
            remedy = f", so the loss of a broker could undo a commit; set it to {safe}"
            yield Finding("advice", unfit("min.insync.replicas", remedy, safe))

    def _of_shape(self, topic: TopicSpec) -> Iterator[Finding]:
        name, found = topic.name, self.found[topic.name]
        if found.replicas < topic.replicas:
            yield Finding(
                "advice",
                f'the topic "{name}" has a replication factor of {found.replicas}, not '
                f"{topic.replicas}; raise it with kafka-reassign-partitions.sh",
            )
        for source in self._config.all_sources:
            read = max((n for t, n in self.counts.items() if source.reads(t)), default=0)
            lanes = min(read, topic.partitions)  # the need may be a guess
            if name == self._names.ingest_changelog(source) and found.partitions < lanes:
                yield Finding(
                    "delays",
                    f'the topic "{name}" needs {lanes} partitions, as its source has; run: '
                    f"{grow_command(self._config.kafka, name, lanes)}",
                )

    def _of_jobs(self) -> Iterator[Finding]:
        """A job's state is in the lane that its name hashes to, so their number is fixed."""
        jobs, changelog = self._names.jobs, self._names.jobs_changelog
        count, lanes = self.found[jobs].partitions, self.found[changelog].partitions
        if count and lanes and count != lanes:
            yield Finding(
                "stops",
                f'the topic "{jobs}" has {count} partitions and "{changelog}" has {lanes}, so '
                "jobs would be parted from their state; give both the same number, and "
                "import a backup as docs/backup.md says",
            )
        elif lanes and lanes != (wanted := self._config.kafka.partitions):
            yield Finding(
                "advice",
                f"kafka.partitions is {wanted}, but the jobs stage keeps the {lanes} that it "
                "began with; set it back, or raise it as docs/backup.md says",
            )

    def _of_sources(self) -> Iterator[Finding]:
        ours = {topic.name for topic in self.needs.topics}
        for name in (s.topic for s in self._config.sources if s.topic and s.topic not in ours):
            if not (self.found[name].partitions or self.found[name].hidden):
                yield Finding(
                    "delays",
                    f'the source topic "{name}" does not exist; create it, or mend its name in '
                    "the configuration",
                )

    async def _lacking_rights(self) -> AsyncIterator[Acl]:
        group = self._config.name
        rights = [right for right in self.needs.rights if right.command == "worker"]
        refusals = {
            right.name: await self._admin.denied_in_transaction(_sample(right), group)
            for right in rights
            if right.resource == "transactional-id"
        }
        for right in rights:
            if right.resource == "topic":
                denied = self.found[_sample(right)].denied
                if operations := tuple(each for each in right.operations if each in denied):
                    yield structs.replace(right, operations=operations)
            elif right.resource == "group":
                if "group" in refusals.values() or not await self._admin.sees_group(group):
                    yield right
            elif refusals[right.name] == right.resource:
                yield right


async def inspect_kafka(admin: Admin, config: Config, for_worker: bool = False) -> Inspection:
    """A worker sizes a changelog by what it comes to read. Others must plan ahead for it."""
    planned = requirements_of(config, 1, {}, 1).rights
    names = {_sample(right) for right in planned if right.resource == "topic"}
    if not for_worker and any(source.store for source in config.sources):
        visible = await admin.visible_topics()
        names |= {name for name in visible if any(s.reads(name) for s in config.sources)}
    found = await admin.describe(names)
    guess = 1 if for_worker else config.kafka.partitions
    needs = requirements_of(config, await admin.broker_count(), _counts(found), guess)
    return Inspection(admin, config, needs, found)


def _sample(right: Acl) -> str:
    """A name that the right covers: lane 0, or version 0, which Venice never makes."""
    return f"{right.name}0" if right.prefixed else right.name


def _counts(found: dict[str, Found]) -> dict[str, int]:
    return {name: topic.partitions for name, topic in found.items() if topic.partitions}
