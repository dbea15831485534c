"""What all the lanes of one worker share."""

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.fleet.group.members import GroupMetadata
from streamproc.fleet.topics import Topics
from streamproc.state.rocks import Database


class WorkerContext(Struct, frozen=True, kw_only=True):
    """A worker's configuration, its local state, and what it knows of its topics and its group."""

    config: Config
    has_config_file: bool
    """False if the worker runs on the defaults, because it was given no file."""
    database: Database
    topics: Topics
    group: GroupMetadata
