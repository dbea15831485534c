"""Creates a worker's topics, and adds changelog partitions as its sources gain partitions."""

import asyncio
import logging
from collections.abc import Container

from streamproc.config.settings import Config
from streamproc.kafka.admin import Admin
from streamproc.kafka.errors import TopicError
from streamproc.kafka.inspection import inspect_kafka
from streamproc.kafka.shell_commands import grow_command
from streamproc.kafka.topic_specs import TopicNames
from streamproc.runtime.waits import Wait
from streamproc.state.store import FleetDataLost

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2


class Topics(TopicNames):
    """The deployment's topics, with their partition counts as this worker last saw them.

    The counts are empty until `create` has run.
    """

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._config = config
        self.partitions: dict[str, int] = {}
        """Of each topic that we write to, as Kafka has it."""
        self.tombstone_ms: dict[str, int] = {}
        """Each changelog's `delete.retention.ms`: how long it keeps the record of a delete."""
        self._readable: dict[str, int] = {}  # the partitions of each topic that lanes read
        self._changed = asyncio.Condition()
        self._growth_waits: dict[str, Wait] = {}
        self._missing: set[str] = set()  # of our own topics, at the last refresh

    async def create(self, admin: Admin, *, replaces_lost: bool = False) -> None:
        """Create those of our topics that are missing, and check the others and our rights.

        Only a caller that `replaces_lost` state may create a stage's changelog a second time.
        """
        inspection = await inspect_kafka(admin, self._config, for_worker=True)
        await inspection.require_transactions()
        for changelog in () if replaces_lost else (self.jobs_changelog, self.graph_changelog):
            found = inspection.found[changelog]
            if not (found.partitions or found.hidden) and await self._has_run(admin):
                raise FleetDataLost(f'the topic "{changelog}" was deleted')
        findings = await inspection.findings(create=True)
        errors = [finding.message for finding in findings if finding.kind == "stops"]
        if errors:
            raise TopicError("\n".join(errors))
        for finding in findings:
            if finding.kind == "advice":  # a delay is reported by whoever waits
                log.warning("%s.", finding.message)
        for topic in inspection.needs.topics:
            self.partitions[topic.name] = inspection.counts[topic.name]
            if "delete.retention.ms" in topic.settings:
                settings = inspection.settings[topic.name]
                self.tombstone_ms[topic.name] = int(settings["delete.retention.ms"])
        self._readable |= {topic: self.partitions[topic] for topic in (self.jobs, self.graph)}
        await self.refresh_sources(admin)

    async def refresh_sources(self, admin: Admin) -> None:
        """Give each partition of a plain source a changelog partition, which makes it a lane.

        For a Venice source, its `VersionWatcher` does this.
        """
        sources = [source for source in self._config.all_sources if source.envelope == "plain"]
        found = await admin.partition_counts({*self.partitions, *(each.topic for each in sources)})
        self._require_own_topics(found)
        for source in sources:
            count = found.get(source.topic, 0)
            await self._try_to_grow(admin, self.ingest_changelog(source), count)
            was_missing = self._readable.get(source.topic) == 0
            if not count and not was_missing:
                log.warning(
                    'Waiting for the source topic "%s", which does not exist. Create it, or mend '
                    "its name in the configuration. The other sources are read meanwhile.",
                    source.topic,
                )
        self._readable |= {source.topic: found.get(source.topic, 0) for source in sources}
        async with self._changed:
            self._changed.notify_all()

    async def grow_changelog(self, admin: Admin, changelog: str, lanes: int) -> None:
        """Add partitions for this many lanes. Without the right to, wait until someone else has."""
        while not await self._try_to_grow(admin, changelog, lanes):
            await asyncio.sleep(_RETRY_SECONDS)

    async def wait_for_partition(self, topic: str, partition: int) -> None:
        """Return once an input topic has this partition, as of the last `refresh_sources`."""
        async with self._changed:
            await self._changed.wait_for(lambda: partition < self._readable[topic])

    async def _has_run(self, admin: Admin) -> bool:
        name = self._config.name
        return await admin.sees_group(name) and bool(await admin.all_offset_metadata(name))

    def _require_own_topics(self, found: Container[str]) -> None:
        """End the worker if a topic was deleted, since some lane could never commit again."""
        missing = {topic for topic in self.partitions if topic not in found}
        # Twice in a row, since a broker may learn of a new topic a moment late.
        deleted, self._missing = sorted(missing & self._missing), missing
        for topic in deleted:
            if topic in (self.jobs, self.graph) or topic in self.tombstone_ms:
                raise FleetDataLost(f'the topic "{topic}" was deleted')
        if deleted:
            raise TopicError(
                f'the topic "{deleted[0]}" was deleted, and its records are lost. Start the worker '
                "again, which creates it"
            )

    async def _try_to_grow(self, admin: Admin, changelog: str, lanes: int) -> bool:
        if lanes <= self.partitions[changelog]:
            return True
        wait = self._growth_waits.setdefault(changelog, Wait("This worker", logging.WARNING))
        if not await admin.grow(changelog, lanes):
            wait.report(
                f'{lanes} partitions in "{changelog}"',
                ", as its source has, since Kafka does not let it add them. Run "
                f"`{grow_command(self._config.kafka, changelog, lanes)}`",
            )
            return False
        wait.end()
        self.partitions[changelog] = lanes
        return True
