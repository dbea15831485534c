"""What one stage sends to the next. In a fleet these cross an internal topic."""

from msgspec import Struct

from streamproc.model.claims import Claim, Target
from streamproc.model.datasets import Job, Ref
from streamproc.model.records import Origin
from streamproc.model.reports import Report, RunContext, Symlink


class Admitted(Struct, frozen=True, array_like=True, tag=1):
    """A report that passed ingest."""

    claimant: bytes
    """Whose claims it bears on. All messages of one owner go to one jobs lane."""
    report: Report
    origin: Origin
    source: str


class Replaced(Struct, frozen=True, array_like=True, tag=2):
    """All that an owner says from now on, unless it has said something of a higher rank."""

    claimant: bytes
    rank: bytes
    reports: tuple[Report, ...]
    origin: Origin
    source: str


class Barrier(Struct, frozen=True, array_like=True, tag=3):
    """An ingest lane has read all that a rebuild asked of it. It goes to every jobs lane."""

    rebuild_id: str


JobsMessage = Admitted | Replaced | Barrier


class RunInfo(Struct, frozen=True, array_like=True):
    """Which run a claim comes from."""

    rank: bytes
    """Of an owner's claims on one target, the greatest rank is the one that holds."""
    run_id: str
    time_us: int | None
    origin: Origin
    source: str
    partitions: tuple[tuple[tuple[str, str], ...], ...] = ()
    """The values of each partition of the target that the run wrote."""
    ongoing: bool = False
    """A streaming run that has not said it ended. It may be at work long after its last event."""
    run_context: RunContext | None = None


class Claimed(Struct, frozen=True, array_like=True, tag=11):
    """A slot, which is an owner and a target as it spelled it, holds a new claim."""

    claimant: bytes
    target: Target
    run_info: RunInfo
    claim: Claim


class Touched(Struct, frozen=True, array_like=True, tag=12):
    """Another run made the claim that the slot already holds."""

    claimant: bytes
    target: Target
    run_info: RunInfo


class Withdrawn(Struct, frozen=True, array_like=True, tag=13):
    claimant: bytes
    target: Target
    expired: bool = False


class Linked(Struct, frozen=True, array_like=True, tag=14):
    symlink: Symlink


class ColumnsSeen(Struct, frozen=True, array_like=True, tag=15):
    """A run named a dataset, and these columns of it, in its lineage or its schema."""

    dataset: Ref
    columns: tuple[str, ...]
    is_view: bool = False
    """Engines report the use of a view as that of its tables, so its own users are unknown."""


class Read(Struct, frozen=True, array_like=True, tag=16):
    """A run read a dataset, and made no lineage of it: a query, or a job with no output."""

    dataset: Ref
    reader: Job
    columns: tuple[str, ...] | None
    """None where the engine does not say."""
    time_ms: int
    run_id: str = ""
    """Empty where it stands for several runs."""
    ongoing: bool = False


class Wrote(Struct, frozen=True, array_like=True, tag=17):
    """A run that completed wrote these partitions or, if `undone`, turned out to have failed."""

    dataset: Ref
    partitions: tuple[tuple[tuple[str, str], ...], ...]
    run: bytes
    time_us: int | None
    undone: bool = False


GraphMessage = Claimed | Touched | Withdrawn | Linked | ColumnsSeen | Read | Wrote | Barrier
