"""What the stages need of a database, and the errors that it can give."""

from collections.abc import Iterator
from pathlib import Path
from shlex import quote
from typing import Protocol

FORMAT_VERSION = 3
"""Of everything that we store or send to ourselves. Raise it only together with a migration.

Each format has added tables, fields and kinds of message, so the older ones are read as they are.
"""

CHECKPOINT_KEY = b"\0checkpoint"
"""Only a worker's lanes have this row. It says how much of its changelog a lane has applied."""


class StateError(Exception):
    """State cannot be opened or written. The message names the directory and the remedy."""


class NoState(StateError):
    """There is no such state directory or fleet."""


class StateInUse(StateError):
    """Another process is writing the state."""


class FleetDataLost(StateError):
    """Kafka has lost records of a fleet's changelog or internal topic.

    The message is only the cause. The command line adds the remedy, since it knows the paths.
    """


class StateDamaged(StateError):
    """A file of the state is missing, or differs from what was written."""

    def __init__(self, folder: Path, cause: str) -> None:
        super().__init__(
            f"the state in {folder} is damaged: {cause}. Nothing was deleted. Restore a backup "
            "with `streamproc state import BACKUP --state NEW_FOLDER`, or see what can be saved "
            f"with `streamproc state repair --state {quote(str(folder))}`. A worker needs "
            "neither: start it, and it restores its state from the changelogs"
        )
        self.cause = cause


class KeyValueStore(Protocol):
    """One lane's committed state."""

    def get(self, key: bytes) -> bytes | None: ...

    def scan(
        self, start: bytes, stop: bytes, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        """The rows from start up to, but not including, stop, in key order."""
        ...
