"""Deciding how each target of a round fared. It does no I/O."""

from collections import Counter
from enum import Enum, auto

from msgspec import Struct, field

from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.sinks.delivery.plan import PlannedWrite
from streamproc.sinks.delivery.sender import SendResult
from streamproc.sinks.delivery.target import TargetState
from streamproc.sinks.errors import Faulted, Forbidden, SinkError
from streamproc.stages.graph.sink_tables import PendingTarget

MAX_FAULTED_ROUNDS = 3
"""A target is refused once it has faulted in this many rounds while the catalog was up."""


class TargetVerdict(Enum):
    """How a target fared in a round. Only RETRY leaves it in the queue."""

    DELIVERED = auto()
    """The catalog accepted every write that was due, if there were any."""
    RETRY = auto()
    """A write is undecided, or failed in a way that may not be the item's fault."""
    REFUSED = auto()
    """A write or a look-up failed by the target's own fault."""
    HELD = auto()
    """It would lose edges, so it waits for the deletion limit."""


class FailedWrite(Struct, frozen=True):
    """A write that the catalog did not take, with its error."""

    planned: PlannedWrite | None
    """None if a look-up failed, so that no write could be planned."""
    error: SinkError

    @property
    def digest(self) -> bytes:
        return self.planned.digest if self.planned else digest_of(None)


class TargetAttempt(Struct, frozen=True):
    """What a round is to do for one queued target."""

    entry: PendingTarget
    state: TargetState
    writes: list[PlannedWrite] = field(default_factory=list)
    skipped: list[bytes] = field(default_factory=list)
    """The digests of the writes that are left out because the catalog refused them before."""
    held_edges: int = 0
    """The removals that the deletion limit does not yet allow. With any, there are no writes."""
    provisional: bool = False
    lookup_error: SinkError | None = None
    """Why the target could not be planned."""

    def failures(self, result: SendResult) -> list[FailedWrite]:
        if self.lookup_error is not None:
            return [FailedWrite(None, self.lookup_error)]
        return [
            FailedWrite(planned, result.failed[planned.write.key])
            for planned in self.writes
            if planned.write.key in result.failed and planned.write.key not in result.stored
        ]

    def is_decided(self, result: SendResult) -> bool:
        """Whether each of its writes was either accepted or failed alone."""
        keys = (planned.write.key for planned in self.writes)
        return all(key in result.stored or key in result.failed for key in keys)


class Judge:
    """Gives each target its verdict, and counts across rounds how often a target has faulted.

    The counts are not stored. Losing them costs only a few more tries.
    """

    def __init__(self) -> None:
        self._faulted_rounds: Counter[Dataset] = Counter()

    def has_failed_before(self, attempt: TargetAttempt) -> bool:
        return bool(attempt.state.refusal or self._faulted_rounds[attempt.entry.target])

    def judge(self, attempt: TargetAttempt, result: SendResult) -> TargetVerdict:
        """Call it once for each target of a round."""
        target = attempt.entry.target
        if not attempt.is_decided(result):
            return TargetVerdict.RETRY
        error_types = {type(failure.error) for failure in attempt.failures(result)}
        if attempt.state.refusal is None:  # a target that was refused before gets no more tries
            if Forbidden in error_types and not result.stored:
                return TargetVerdict.RETRY  # the sink may have no rights at all
            if Faulted in error_types:
                self._faulted_rounds[target] += 1
                if self._faulted_rounds[target] < MAX_FAULTED_ROUNDS:
                    return TargetVerdict.RETRY
        self._faulted_rounds.pop(target, None)
        if error_types:
            return TargetVerdict.REFUSED
        return TargetVerdict.HELD if attempt.held_edges else TargetVerdict.DELIVERED
