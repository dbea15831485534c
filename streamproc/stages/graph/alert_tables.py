"""What alerts keep in the graph lane. `streamproc.alerts` writes it, between two batches.

A rebuild keeps it all, because it says what webhooks were told.
"""

from collections.abc import Iterable

from msgspec import Struct

from streamproc.model.datasets import Dataset
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue


class RuleProgress(Struct, array_like=True):
    """One rule's outbox, and how its webhook is doing."""

    since_ms: int
    """When the rule first ran."""
    baseline_ms: int | None = None
    """When the input had first been read to its end after that."""
    first: int = 0
    end: int = 0
    """The outbox has the sequence numbers from `first` up to, but not including, `end`."""
    sent: int = 0
    dropped: int = 0
    error: str | None = None
    """Why the last request failed, or None if it did not."""


class QueuedAlert(Struct, frozen=True, array_like=True):
    """An alert that its webhook has yet to accept."""

    id: str
    queued_ms: int
    json: bytes


class ScanProgress(Struct, array_like=True):
    """How far the search for new alerts has come."""

    scanned_ms: int
    caught_up_ms: int
    """All input from before this time has been scanned."""
    next_change: int
    """The first sequence number in `history` that is still to be scanned."""
    waiting_for: str | None = None
    """Why the last scan was not of all input."""
    outages: list[tuple[int, int]] = []
    """The start and end of the last few times when nothing scanned, so events may be missing."""


class OpenIncident(Struct, array_like=True):
    """What alerts know of one incident."""

    id: str
    """The id of its alert."""
    datasets: list[Dataset]
    time_ms: int
    """The event time of its last failure, or when it became late."""
    seen_ms: int
    due_ms: int
    """When its alert is sent."""
    is_test: bool = False
    marks: list[bytes] = []
    """Digests of its datasets and runs, by which the next scan knows it."""
    told: list[str] | None = None
    """The rules that it was sent to, or that want only its recovery. None until it is due."""
    covered: list[str] = []
    """The rules that were told of trouble that explains it, and so are not told of it."""
    has_outlasted: bool = False
    """That trouble has ended for some of them, which are told at `due_ms`."""


RULE_PROGRESS = Table("alert-rule", RuleProgress, on_rebuild="keep")
"""By `text_key` of a rule's name."""

OUTBOX = Table("alert-outbox", QueuedAlert, large=True, on_rebuild="keep")
"""By `text_key` of a rule's name, and `number_key` of a sequence number."""

SCAN_PROGRESS = Table("alert-scan", ScanProgress, on_rebuild="keep")
"""One row, once there has been a rule."""

OPEN_INCIDENTS = Table("alert-incident", OpenIncident, large=True, on_rebuild="keep")
"""By a digest: an incident that was news when it was first seen, until it ends."""

NOT_IMPORTED = {RULE_PROGRESS.name, OUTBOX.name, SCAN_PROGRESS.name, OPEN_INCIDENTS.name}
"""After an import every rule starts anew: a backup does not know what was sent since."""

REPORTED = Table("alert-reported", int, on_rebuild="keep")
"""By a digest: a change of columns that an alert has covered, and until when that counts."""

REPORTED_BY_EXPIRY = TimerQueue("alert-reported-by-expiry", bytes, on_rebuild="keep")

CHANGED_SCHEMAS = Table("alert-schema", tuple[Dataset, int, int], on_rebuild="keep")
"""By `dataset_key`: a node whose schema may have changed since its last scan, first and last."""


def note_changed_schemas(state: State, nodes: Iterable[Dataset], now_ms: int) -> None:
    rows = state[CHANGED_SCHEMAS]
    for node in nodes:
        _, first_ms, _ = rows.get(dataset_key(node)) or (node, now_ms, now_ms)
        rows.put(dataset_key(node), (node, first_ms, now_ms))
