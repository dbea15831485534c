"""An alert, as a webhook of the format "json" receives it."""

from typing import Literal

from msgspec import Struct

from streamproc.config.alerts import AlertKind
from streamproc.queries.datasets.health_responses import Cause
from streamproc.queries.responses import DatasetJson

MAX_LISTED = 50
"""Of the causes, the columns, and the datasets in `reach`."""


class Alert(Struct, kw_only=True):
    """One incident, its recovery, or one change of columns, with all that it reaches."""

    id: str
    """The same each time that it is sent, and for every rule."""
    kind: AlertKind | Literal["test"]
    deployment: str
    time: str | None
    summary: str
    dataset: DatasetJson | None = None
    """Where it began."""
    owners: list[str] = []
    causes: list[Cause] = []
    """The root cause, on each dataset that its job writes."""
    columns: list[str] = []
    tags: list[str] = []
    """Those that have spread."""
    recovers: str | None = None
    """The id of the alert that this one ends."""
    reach: list[DatasetJson] = []
    """The other datasets that it affects, the nearest first."""
    reach_count: int = 0
    truncated: bool = False
    """Whether a list leaves some out."""
