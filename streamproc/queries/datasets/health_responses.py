"""The JSON of `health`, `statuses` and `incidents`."""

from typing import Literal

from msgspec import Struct, field

from streamproc.queries.responses import DatasetJson, JobJson, PartialResponse

Status = Literal["ok", "failed", "late", "stale", "unknown"]

CauseKind = Literal["failed", "late", "test", "warning"]

TROUBLE: tuple[Status, ...] = ("failed", "late", "stale")


class Cause(Struct):
    """A failed run, a missed run, a failed test, or a warning, which changes no status."""

    kind: CauseKind
    dataset: DatasetJson
    job: JobJson
    run: str | None
    """The run's id. If it is late, that of the last good run."""
    time: str | None
    """When the run ended, or when the missed run was due."""
    error: str | None
    incident: str
    """The id of its incident, which is listed if it is a root. Failures do not change it."""
    owner: str | None = None
    """The dataset's owners, with commas between."""
    path: list[DatasetJson] = field(default_factory=list)
    """From its dataset to the one asked about, with both."""
    root: bool = True
    """False if another cause explains it."""


class DatasetStatus(Struct):
    """How one dataset is."""

    dataset: DatasetJson
    status: Status
    reason: str


class HealthResponse(PartialResponse):
    """How a dataset is, and why. Root causes come first."""

    dataset: DatasetJson
    now: str | None
    status: Status
    reason: str
    last_written: str | None
    rhythm: str | None
    next_due: str | None
    causes: list[Cause]
    total_causes: int


class StatusesResponse(PartialResponse):
    """The statuses of several datasets, in the order asked."""

    now: str | None
    statuses: list[DatasetStatus]


class Incident(Struct):
    """One root cause, and all that it affects."""

    id: str
    status: Literal["failed", "late"]
    dataset: DatasetJson
    causes: list[Cause]
    """For each dataset on which its job's trouble is the root. Another may have failed since."""
    reach: int
    """How many datasets it affects, with its own."""
    affected: list[DatasetJson]
    """The nearest first."""
    truncated: bool
    """Whether `affected` or `causes` leaves some out."""
    since_ms: int
    """The event time of the first failure, or when it became late."""


class IncidentsResponse(PartialResponse):
    """The open incidents, the widest first. Unless it is complete, an absent one may be open."""

    now: str | None
    incidents: list[Incident]
    total: int
