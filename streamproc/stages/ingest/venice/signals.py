"""What a runtime tells an ingest lane about its Venice topics, besides their records."""

from msgspec import Struct


class Swap(Struct, frozen=True):
    """The lane has left its topic, and the next records come from the start of another."""

    topic: str
    resync_because: str | None = None
    """A reason that forces a resync whatever `on_swap` says, like "the partition count changed"."""


class CaughtUp(Struct, frozen=True):
    """The lane has read all that its topic holds for now."""

    has_partition: bool = True
    """False where the store's current version has fewer partitions than this lane's number."""


Signal = Swap | CaughtUp
