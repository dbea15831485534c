"""What reading files yields besides records and dead letters, and what it raises."""

from msgspec import Struct


class InputError(Exception):
    """A path names nothing that can be read."""


class Unreadable(Exception):
    """The rest of a file cannot be read. It becomes a `Notice`."""


class Notice(Struct, frozen=True):
    """Something that the user should know about a file."""

    path: str
    message: str
    unreadable: bool
    """The file could not be read whole, so events may have been missed."""


class Idle(Struct, frozen=True):
    """A stream has nothing more for now. Asking for the next item may block for a long time."""
