"""Telling a changelog that has lost its state from that of a new lane, with no local copy."""

import asyncio
from collections.abc import Container
from contextlib import suppress

from streamproc.config.settings import Config
from streamproc.fleet.changelog.restore import CHANGELOG_ID_KEY, Changelog, checkpoint_offset
from streamproc.fleet.topics import Topics
from streamproc.kafka.admin import open_admin
from streamproc.kafka.ends import partition_ends
from streamproc.kafka.errors import KafkaFailure
from streamproc.state.rocks import Database
from streamproc.state.store import FleetDataLost

_WATCH_SECONDS = 30
_CONFIRM_SECONDS = 2


def is_lost(changelog: Changelog, restored: Database, marks: Container[str]) -> bool:
    """Whether a restored changelog has no id, although it has other rows or once had a state.

    `marks` is the metadata of the group's offsets, as `ChangelogWriter.publish` wrote it.
    """
    if restored.lane(changelog.lane).get(CHANGELOG_ID_KEY):
        return False
    return checkpoint_offset(restored, changelog) > 0 or changelog.transactional_id in marks


async def watch_changelogs(config: Config, topics: Topics) -> None:
    """Raise once a changelog is empty again. A lane would notice only at its next commit."""
    suspects: set[tuple[str, int]] = set()
    while True:
        await asyncio.sleep(_CONFIRM_SECONDS if suspects else _WATCH_SECONDS)
        with suppress(KafkaFailure):  # the lanes report an outage
            async with open_admin(config.kafka) as admin:
                marks = await admin.all_offset_metadata(config.name)
            used = [
                (topic, n)
                for topic in topics.tombstone_ms
                for n in range(topics.partitions[topic])
                if f"{topic}-{n}" in marks
            ]
            ends = await partition_ends(config.kafka, used)
            empty = {partition for partition, end in ends.items() if not end}
            # Twice in a row, since a partition that a broker does not know yet also ends at 0.
            if lost := empty & suspects:
                raise FleetDataLost(f'the topic "{min(lost)[0]}" was deleted or recreated')
            suspects = empty


async def require_whole(config: Config, changelog: Changelog, restored: Database) -> None:
    """Keep a lane from starting anew if it has lost its state, since it would repeat its output."""
    if restored.lane(changelog.lane).get(CHANGELOG_ID_KEY):
        return
    async with open_admin(config.kafka) as admin:
        marks = await admin.all_offset_metadata(config.name)
    if is_lost(changelog, restored, marks):
        raise FleetDataLost(changelog.loss)
