"""Telling a changelog that has lost its state from that of a new lane, with no local copy."""

from collections.abc import Container

from streamproc.config.settings import Config
from streamproc.fleet.changelog.restore import CHANGELOG_ID_KEY, Changelog, checkpoint_offset
from streamproc.kafka.admin import open_admin
from streamproc.state.rocks import Database
from streamproc.state.store import FleetDataLost


def is_lost(changelog: Changelog, restored: Database, marks: Container[str]) -> bool:
    """Whether a restored changelog has no id, although it has other rows or once had a state.

    `marks` is the metadata of the group's offsets, as `ChangelogWriter.publish` wrote it.
    """
    if restored.lane(changelog.lane).get(CHANGELOG_ID_KEY):
        return False
    return checkpoint_offset(restored, changelog) > 0 or changelog.transactional_id in marks


async def require_whole(config: Config, changelog: Changelog, restored: Database) -> None:
    """Keep a lane from starting anew if it has lost its state, since it would repeat its output."""
    if restored.lane(changelog.lane).get(CHANGELOG_ID_KEY):
        return
    async with open_admin(config.kafka) as admin:
        marks = await admin.all_offset_metadata(config.name)
    if is_lost(changelog, restored, marks):
        raise FleetDataLost(changelog.loss)
