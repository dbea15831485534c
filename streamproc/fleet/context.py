"""What all the lanes of one worker share."""

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.fleet.group.members import GroupMetadata
from streamproc.fleet.topics import Topics
from streamproc.state.rocks import Database


class WorkerContext(Struct, frozen=True, kw_only=True):
    """A worker's configuration, its local state, and what it knows of its topics and its group."""

    config: Config
    config_changed_ms: int | None
    """When its file was last written or put in place. None if it was given no file."""
    database: Database
    topics: Topics
    group: GroupMetadata
    stalls: list[str] = []
    """Why it is about to exit, if it has stalled."""
