"""A deployment's topics: their names and settings, and keeping them in step with its sources."""

import asyncio
import logging
from collections.abc import Mapping

from streamproc.config.settings import Config, Source
from streamproc.kafka.admin import UNCOMPACTED, Admin, TopicError
from streamproc.model.records import MAX_MESSAGE_BYTES

log = logging.getLogger(__name__)

_TOMBSTONE_MS = 24 * 3_600_000
_BATCH_HEADER_BYTES = 1024

_COMPACTED = {"cleanup.policy": "compact"}
_CHANGELOG = {**_COMPACTED, "delete.retention.ms": str(_TOMBSTONE_MS)}


class Topics:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.jobs = f"{config.name}-jobs"
        self.graph = f"{config.name}-graph"
        self.jobs_changelog = f"{self.jobs}-changelog"
        self.graph_changelog = f"{self.graph}-changelog"
        self.edges = config.kafka.edges_topic
        self.dead_letters = config.kafka.dead_letter_topic
        self.partitions: dict[str, int] = {}
        """Of each topic that we write to, as Kafka has it."""
        self.tombstone_ms: dict[str, int] = {}
        """How long each changelog remembers a delete."""
        self._readable: dict[str, int] = {}  # the partitions of each topic that lanes read
        self._changed = asyncio.Condition()

    def ingest_changelog(self, source: Source) -> str:
        return f"{self._config.name}-ingest-{source.id}-changelog"

    async def create(self, admin: Admin) -> None:
        """Create those of our topics that are missing, and check those that are not."""
        config = self._config
        spread = config.kafka.partitions
        records = [source.records_topic for source in config.sources if source.records_topic]
        for topic in (config.intake.topic, self.jobs, self.dead_letters, *records):
            await self._ensure(admin, topic, spread, UNCOMPACTED)
        await self._ensure(admin, self.edges, spread, _COMPACTED)
        await self._ensure(admin, self.graph, 1, UNCOMPACTED)
        await self._ensure(admin, self.graph_changelog, 1, _CHANGELOG)
        await self._ensure(admin, self.jobs_changelog, self.partitions[self.jobs], _CHANGELOG)
        self._check_jobs_partitions()
        self._readable |= {topic: self.partitions[topic] for topic in (self.jobs, self.graph)}

        found = await admin.partition_counts([s.topic for s in config.all_sources if s.topic])
        for source in config.all_sources:
            lanes = found.get(source.topic, 1)
            await self._ensure(admin, self.ingest_changelog(source), lanes, _CHANGELOG)
        await self.follow_sources(admin)

    async def follow_sources(self, admin: Admin) -> None:
        """Give each partition of a plain source a changelog partition, which makes it a lane."""
        sources = [source for source in self._config.all_sources if source.envelope == "plain"]
        found = await admin.partition_counts([source.topic for source in sources])
        for source in sources:
            count = found.get(source.topic, 0)
            await self.grow(admin, self.ingest_changelog(source), count)
            if not count and self._readable.get(source.topic) != 0:
                log.warning(
                    'Waiting for the source topic "%s", which does not exist. Create it, or mend '
                    "its name in the configuration. The other sources are read meanwhile.",
                    source.topic,
                )
        self._readable |= {source.topic: found.get(source.topic, 0) for source in sources}
        async with self._changed:
            self._changed.notify_all()

    async def grow(self, admin: Admin, changelog: str, lanes: int) -> None:
        if lanes > self.partitions[changelog]:
            await admin.grow(changelog, lanes)
            self.partitions[changelog] = lanes

    async def wait_for(self, topic: str, partition: int) -> None:
        async with self._changed:
            await self._changed.wait_for(lambda: partition < self._readable[topic])

    async def _ensure(
        self, admin: Admin, topic: str, partitions: int, settings: Mapping[str, str]
    ) -> None:
        self.partitions[topic] = await admin.ensure(topic, partitions, settings)
        actual = {**settings, **await admin.settings(topic)}
        policy = settings["cleanup.policy"]
        if topic != self.edges and actual["cleanup.policy"] != policy:
            raise TopicError(
                f'the topic "{topic}" has cleanup.policy={actual["cleanup.policy"]}, which would '
                f"lose data; set it to {policy}"
            )
        needed = MAX_MESSAGE_BYTES + _BATCH_HEADER_BYTES
        if int(actual.get("max.message.bytes", needed)) < needed:
            raise TopicError(
                f'the topic "{topic}" has max.message.bytes={actual["max.message.bytes"]}; '
                f"set it to {needed} or more"
            )
        if settings is _CHANGELOG:
            self.tombstone_ms[topic] = int(actual["delete.retention.ms"])

    def _check_jobs_partitions(self) -> None:
        """A job's state is in the lane that its name hashes to, so their number is fixed."""
        count, lanes = self.partitions[self.jobs], self.partitions[self.jobs_changelog]
        if count != lanes:
            raise TopicError(
                f'the topic "{self.jobs}" has {count} partitions and "{self.jobs_changelog}" has '
                f"{lanes}, so jobs would be parted from their state; to change their number, "
                "start a deployment under another name"
            )
        if lanes != self._config.kafka.partitions:
            log.warning(
                "kafka.partitions is %d, but the jobs stage keeps the %d that it began with.",
                self._config.kafka.partitions,
                lanes,
            )
