"""The rows that each sink stores. They are in the graph lane, and keys begin with the sink's name.

A rebuild keeps them all, because they describe the catalog and not the graph.
"""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct, field

from streamproc.model.datasets import Dataset, Job
from streamproc.model.digests import digest_of
from streamproc.naming.stored_names import is_scrubbed
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State, Table

ErrorState = Literal["retrying", "paused"]
SweptTable = Literal["graph", "sent", "held", "nodes"]


class PendingTarget(Struct, frozen=True, array_like=True):
    """A queued target, which may differ from what was sent. Many changes share one entry."""

    target: Dataset
    verify: bool = False
    """Read its items back from the catalog, instead of trusting the stored digests."""
    retry: bool = False
    """Send even the writes that the catalog has refused."""
    allowed_removals: int = 0
    """How many of its edges the deletion limit lets it remove."""
    jobs: tuple[Job, ...] = ()
    """If there are any, only these jobs' items may differ."""


class SentItem(Struct, frozen=True, array_like=True):
    """What a sink remembers of an item in the catalog. See `Item` for its fields."""

    digest: bytes | None
    """None while a write is in flight, when the catalog may have any version of the item."""
    sources: tuple[Dataset, ...] = ()
    footprint: tuple[str, ...] = ()
    has_old_job: bool = False
    """Its key spells out a job's name that format 1 or 2 stored with credentials."""


def item_digest(job: Job, target: Dataset) -> str:
    """What is unique in the key of an item for one job's lineage of one target."""
    return digest_of((job, target)).hex()[:16]


class RefusedTarget(Struct, frozen=True, array_like=True):
    """A target of which the catalog refused at least one item."""

    target: Dataset
    message: str
    time_ms: int
    digests: tuple[bytes, ...]
    """The digests of the refused writes, which are skipped until they change or are retried."""


class Sweep(Struct, array_like=True):
    """A pass over whole tables that queues every target in them. It can take many commits."""

    tables: list[SweptTable]
    """The tables that remain. The first is being swept."""
    verify: bool = False
    start: bytes = b""
    """The key of the first table at which to continue."""


class SinkProgress(Struct, array_like=True):
    """A sink's position, counters and flags.

    `lifecycle` changes `withdrawn`, `seek_orphans` and `error_state`. `DeletionLimit` changes
    `held_edges`, `held_since_ms`, `braked`, `removals` and `holds_orphans`.
    """

    type: str = ""
    """The kind of catalog, so that `status` can name it without a configuration."""
    settings_digest: bytes = b""
    cursor: int | None = None
    """The number of the next change in the graph's history. None until the sink first runs."""
    sweep: Sweep | None = None
    pending: int = 0
    """The number of queued targets."""
    items: int = 0
    """The number of items that are in the catalog, or in flight."""
    refused: int = 0
    """The number of refused targets."""
    held_edges: int = 0
    """The number of edges whose removal waits for the deletion limit."""
    held_since_ms: int = 0
    braked: bool = False
    """The held removals wait for `sinks confirm`."""
    removals: list[tuple[int, int]] = field(default_factory=list)
    """The removals allowed in the last hour, as pairs of a minute (in ms) and a count of edges."""
    withdrawn: bool = False
    seek_orphans: bool = False
    """The catalog is still to be searched for items of this deployment that no target has."""
    repaired_ms: int = 0
    """When the last repair began. `repair_every` counts from here."""
    write_time_ms: int = 0
    """The `Write.time_ms` of the last round. It rises even if the wall clock goes back."""
    delivered_ms: int | None = None
    """When the catalog last accepted a write."""
    writes: int = 0
    """The number of writes that the catalog has accepted."""
    error_state: ErrorState | None = None
    """Set while the loop's last step failed."""
    error: str | None = None
    """The last error's message, which stays after the sink has recovered."""
    error_ms: int | None = None
    holds_orphans: bool = False
    """Orphans were found, so even one removal waits for `sinks confirm`."""
    deployment: str = ""
    """The configuration's `name` when the sink last ran. Item keys can depend on it."""
    destination: str = ""
    """The catalog that it last ran with."""
    left_behind: dict[str, int] = field(default_factory=dict)
    """The number of items in each earlier catalog, until they are withdrawn or confirmed."""
    details_digest: bytes = b""
    """Of the settings that owners and tags depend on. Empty if the catalog takes no details."""


PROGRESS = Table("sink", SinkProgress, on_rebuild="keep")

# These five are keyed by sink and target.
PENDING = Table("sink-pending", PendingTarget, on_rebuild="keep")
HELD = Table("sink-held", PendingTarget, on_rebuild="keep")
"""The entry to queue on release. Its `allowed_removals` counts the edges that it would remove."""
SENT = Table("sink-sent", tuple[Dataset, dict[str, SentItem]], large=True, on_rebuild="keep")
"""Its items by key. With none, they are too many for one row, and are in `SENT_ITEMS`."""
REFUSED = Table("sink-refused", RefusedTarget, large=True, on_rebuild="keep")
REVISIT_AT = Table("sink-revisit-at", int, on_rebuild="keep")
"""When a target is to be queued again, so that its row in `REVISITS` can be found."""

SENT_ITEMS = Table("sink-sent-item", SentItem, large=True, on_rebuild="keep")
"""Keyed by sink, target and the item's key."""
REVISITS = Table("sink-revisit", Dataset, on_rebuild="keep")
"""The targets to queue again, keyed by sink, time and target."""
ITEM_TARGETS = Table("sink-item", Dataset, on_rebuild="keep")
"""The target of each sent item, keyed by sink and the digest of the item's key."""

DETAILS_MARKED = Table("sink-details-marked", Dataset, on_rebuild="keep")
"""By sink and node: one whose owners, tags or schema may have changed since the sink looked."""
DETAILS_SEEN = Table("sink-details-seen", bytes, on_rebuild="keep")
"""By sink and target: the digest of the details that its last round had."""


def mark_details(state: State, nodes: Collection[Dataset]) -> None:
    """Have the sinks look at these nodes' details. Their queues are theirs alone to change."""
    if not nodes:
        return
    for prefix, progress in list(state[PROGRESS].scan()):
        if progress.details_digest and not progress.withdrawn:
            for node in filter(is_scrubbed, nodes):
                state[DETAILS_MARKED].put(prefix + dataset_key(node), node)
