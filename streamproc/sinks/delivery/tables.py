"""What is kept of each sink. It lives in the graph's lane, under the sink's name."""

from typing import Literal

from msgspec import Struct, field

from streamproc.model.datasets import Dataset
from streamproc.state.tables import Table


class Todo(Struct, frozen=True, array_like=True):
    """A target that may differ from what was sent. However often it changed, it has one."""

    target: Dataset
    verify: bool = False
    """Read its items back, and do not trust what we remember."""
    retry: bool = False
    """Send even what was refused."""
    cleared: int = 0
    """How many of its edges the brake has let go."""


class Sent(Struct, frozen=True, array_like=True):
    digest: bytes | None
    """None from before a write until it is known to be stored: any version may be there."""
    sources: tuple[Dataset, ...] = ()
    footprint: tuple[str, ...] = ()


class Refusal(Struct, frozen=True, array_like=True):
    target: Dataset
    message: str
    time_ms: int
    digests: tuple[bytes, ...]
    """Of the writes that are not tried again until they change."""


class Sweep(Struct, array_like=True):
    """A pass over whole tables, which queues every target in them."""

    tables: list[Literal["graph", "sent", "held"]]
    verify: bool = False
    start: bytes = b""


class Progress(Struct, array_like=True):
    type: str = ""
    settings: bytes = b""
    cursor: int | None = None
    """The next change of the graph's history to look at."""
    sweep: Sweep | None = None
    pending: int = 0
    items: int = 0
    refused: int = 0
    held_edges: int = 0
    held_since_ms: int = 0
    braked: bool = False
    removals: list[tuple[int, int]] = field(default_factory=list)
    """The edges that the brake let go within the last hour, by minute."""
    withdrawn: bool = False
    seek_orphans: bool = False
    repaired_ms: int = 0
    clock_ms: int = 0
    delivered_ms: int | None = None
    writes: int = 0
    trouble: Literal["retrying", "paused"] | None = None
    error: str | None = None
    """The last one. It stays after the trouble has passed."""
    error_ms: int | None = None
    holds_orphans: bool = False
    """They may be another state's of the same name, so even one waits for `sinks confirm`."""
    deployment: str = ""


PROGRESS = Table("sink", Progress, on_rebuild="keep")

# These are by target.
PENDING = Table("sink-pending", Todo, on_rebuild="keep")
HELD = Table("sink-held", Todo, on_rebuild="keep")
"""With `cleared` set to the edges that it would lose."""
SENT = Table("sink-sent", tuple[Dataset, dict[str, Sent]], large=True, on_rebuild="keep")
REFUSED = Table("sink-refused", Refusal, large=True, on_rebuild="keep")
REVISIT_AT = Table("sink-revisit-at", int, on_rebuild="keep")

REVISITS = Table("sink-revisit", Dataset, on_rebuild="keep")
"""By time and target."""
OWNERS = Table("sink-item", Dataset, on_rebuild="keep")
"""The target of each item that was sent, by the digest of its key."""
