"""What one stage sends to the next. In a fleet these cross an internal topic.

A claimant is whoever makes a claim: a job, a Venice key, or a source that reports its own route.
It is written as a `text_key`, such as that of `("job", namespace, name)`. A fourth text
names a part of a job: see `Report.part`.
"""

from msgspec import Struct

from streamproc.model.claims import Claim, Target
from streamproc.model.dataset_facts import AnyDatasetFact
from streamproc.model.partitions import PartitionValues
from streamproc.model.records import Origin, Record
from streamproc.model.reports import EdgeFacet, Report, RunContext, Symlink, WriteMode


class Admitted(Struct, frozen=True, array_like=True, tag=1, gc=False):
    """A report that passed ingest."""

    claimant: bytes
    """All messages of one claimant go to one jobs lane."""
    report: Report
    origin: Origin
    source: str
    """The id of the configured source that it was read from."""
    sent_ms: int | None = None
    """The timestamp of its Kafka record, or the time when its file was last written."""


class Replaced(Struct, frozen=True, array_like=True, tag=2):
    """An upsert: these reports replace all of a claimant's earlier ones.

    It is ignored if the claimant already has one of the same or a higher rank.
    """

    claimant: bytes
    rank: bytes
    reports: tuple[Report, ...]
    origin: Origin
    source: str
    was_rejected: bool = False
    """It comes from a dead letter, so the rank that it left the first time does not stop it."""


class Barrier(Struct, frozen=True, array_like=True, tag=3):
    """An ingest lane has read all that a rebuild asked of it.

    It goes to every jobs lane. Each sends the graph lane one, once it has had them all.
    """

    rebuild_id: str


class Moved(Struct, frozen=True, array_like=True, tag=30):
    """A final claim that formats 1 and 2 stored with credentials, under its clean names."""

    claimant: bytes
    target: Target
    run_info: "RunInfo"
    claim: Claim


class Reread(Struct, frozen=True, array_like=True, tag=27):
    """The fingerprints of the events that an ingest lane has read again for a rebuild.

    It goes to every jobs lane, since a changed rule may have moved a job from one to another.
    """

    read: tuple[bytes, ...]
    skipped: tuple[bytes, ...]


class Skipped(Struct, frozen=True, array_like=True, tag=28):
    """What a record would have said, had an operator not skipped it."""

    claimant: bytes
    message: Admitted | Replaced


class Ranked(Struct, frozen=True, array_like=True, tag=57):
    """A record to forward, unless another partition has had a later write of its key."""

    claimant: bytes
    """The source. One lane takes all its records, so that their positions still ascend."""
    rank: bytes
    record: Record


JobsMessage = Ranked | Admitted | Replaced | Barrier | Moved | Reread | Skipped
"""What ingest sends to the jobs stage."""


class RunInfo(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """Which run a claim comes from."""

    rank: bytes
    """Of a claimant's claims on one target, the greatest rank wins. See `stages.jobs.ranking`."""
    run_id: str
    time_us: int | None
    """The time of the run's latest event, or of its arrival if earlier. None if implausible."""
    origin: Origin
    """Where that event was read."""
    source: str
    partitions: tuple[PartitionValues, ...] = ()
    """The values of each partition of the target that the run wrote."""
    ongoing: bool = False
    """A streaming run that has not completed. It may be at work long after its last event."""
    run_context: RunContext | None = None
    started_us: int | None = None
    """When the run began, if that was before `time_us`."""
    facet: EdgeFacet | None = None
    """See `Report.facet`. Formats 1 and 2 did not store it."""
    parent: str = ""
    """See `Report.parent`."""
    mode: WriteMode = ""
    """How the run wrote the claim's target."""
    pipeline: str = ""
    """See `Report.pipeline`."""
    replacing_since_us: int | None = None
    """If it replaced the target, the time of its slot's first run that did."""

    @property
    def part(self) -> str:
        """A run replaces only those of its claimant's that have the same."""
        return (self.run_context.part if self.run_context else "") or self.pipeline


class Claimed(Struct, frozen=True, array_like=True, tag=11, gc=False):
    """The slot of this claimant and target has a new claim."""

    claimant: bytes
    target: Target
    run_info: RunInfo
    claim: Claim


class Touched(Struct, frozen=True, array_like=True, tag=12, gc=False):
    """The slot's claim is the same, but its run has changed. A rerun sends this."""

    claimant: bytes
    target: Target
    run_info: RunInfo
    sightings: bytes = b""
    """As in `Sighted`, which a rerun then does not need."""


class Sighted(Struct, frozen=True, array_like=True, tag=80, gc=False):
    """Runs have made or taken back claims on this slot, whether or not its winner has changed."""

    claimant: bytes
    target: Target
    sightings: bytes
    """A list of `Sighting`, encoded, so that the graph can set it aside unread."""
    claims: tuple[Claim, ...]
    """Those of their claims that the graph may lack."""


class Withdrawn(Struct, frozen=True, array_like=True, tag=13):
    """The slot has no claim any more."""

    claimant: bytes
    target: Target
    expired: bool = False
    """The cause is `expire_after`."""


class Linked(Struct, frozen=True, array_like=True, tag=14, gc=False):
    """An event said that a path is the storage of a table."""

    symlink: Symlink


class Scrubbed(Struct, frozen=True, array_like=True, tag=31):
    """A jobs lane has withdrawn all its claims whose names had credentials."""


class Observed(Struct, frozen=True, array_like=True, tag=19):
    """A batch had events of one day, from this event time to that."""

    first_ms: int
    last_ms: int
    untimed: bool = False
    """They had no time, so these are the times of their arrival."""


class UsedAgain(Struct, frozen=True, array_like=True, tag=40, gc=False):
    """Reruns on these days made every use that was sent with this `Used.group`."""

    group: bytes
    days: tuple[int, ...]
    run_id: str = ""
    """Empty where this covers several runs."""


class Retired(Struct, frozen=True, order=True, array_like=True, tag=94):
    """An operator ended a job, with all its parts, at this time."""

    claimant: bytes
    time_us: int
    reason: str
    has_run_since: bool = False

    def ends(self, time_us: int | None) -> bool:
        """Whether it ends a run of that time. One with no time may be later."""
        return time_us is not None and time_us <= self.time_us


GraphMessage = (
    Claimed
    | Touched
    | Sighted
    | Withdrawn
    | Scrubbed
    | Linked
    | Observed
    | UsedAgain
    | Retired
    | AnyDatasetFact
    | Barrier
)
"""What the jobs stage sends to the graph stage."""
