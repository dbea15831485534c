"""The contract between a stage and a runtime."""

from collections import Counter
from collections.abc import Sequence
from typing import Generic, Protocol, TypeVar

from msgspec import Struct, field

from streamproc.model.records import DeadLetter, Record
from streamproc.state.tables import State

In = TypeVar("In", contravariant=True)
Out = TypeVar("Out")

# The notes that are neither a reason for "no lineage" nor an outcome.
UNFINISHED_CHUNKS = "unfinished chunks"
UNFILTERED = "unfiltered"
NO_RT_PARTITION = "no RT partition"
SKIPPED_BATCH = "skipped batch"
RESYNC_WITHDRAWAL = "withdrawn by a resync"


class Output(Struct, Generic[Out]):
    """All that a batch gives. It must become durable together with the batch's state changes."""

    messages: list[Out] = field(default_factory=list)
    """For the next stage, in order. The graph stage's are edge changes."""
    forwarded: list[Record] = field(default_factory=list)
    """Each names its records topic, and the partition and offset that it was read at."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    outcomes: Counter[str] = field(default_factory=Counter)
    """Records by outcome. They add up to the records that came in."""
    notes: Counter[str] = field(default_factory=Counter)
    """Counts that are no outcome: "unfiltered", and each reason for "no lineage"."""
    alarms: list[str] = field(default_factory=list)
    """What an operator must hear of, with its remedy."""
    more: bool = False
    """Work is left over: call again soon, with or without input."""


class Stage(Protocol[In, Out]):
    def process(self, batch: Sequence[In], state: State, now_ms: int) -> Output[Out]:
        """Take one batch of a lane. With an empty batch it does what is due, and often nothing."""
        ...
