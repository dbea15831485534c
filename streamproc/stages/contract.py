"""The contract between a stage and the runtime that calls it."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import Generic, Protocol, TypeVar

from msgspec import Struct, field

from streamproc.model.edges import Edge
from streamproc.model.messages import JobsMessage
from streamproc.model.record_batches import EncodedRecords
from streamproc.model.records import DeadLetter, Record
from streamproc.state.tables import State

In = TypeVar("In", contravariant=True)
Out = TypeVar("Out")

# Keys of `Output.notes`. Its other keys are the reasons why events had no lineage.
UNFINISHED_CHUNKS = "unfinished chunks"
UNFILTERED = "unfiltered"
NO_RT_PARTITION = "no RT partition"
SKIPPED_BATCH = "skipped batch"
RESYNC_WITHDRAWAL = "withdrawn by a resync"


class BatchTooLarge(Exception):
    """A batch of several records gives too much output for one commit. Give it again in pieces."""

    def __init__(self, times_too_large: float = 1) -> None:
        self.pieces = int(times_too_large * 1.25) + 1  # records differ in size


class Output(Struct, Generic[Out]):
    """All that a stage produced from one batch.

    It must become durable together with the batch's state changes, or not at all.
    """

    messages: list[Out] = field(default_factory=list)
    """The input of the next stage, in order. The graph stage's messages are edge changes."""
    forwarded: list[Record] = field(default_factory=list)
    """Records to publish. Each has its destination topic, and its input partition and offset."""
    encoded: EncodedRecords | None = None
    """More such records, from the kernel. The input offsets give the order of both together."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    outcomes: Counter[str] = field(default_factory=Counter)
    """The number of records with each outcome. They add up to the records that came in."""
    notes: Counter[str] = field(default_factory=Counter)
    """Further counters, such as "unfiltered" and each reason for "no lineage"."""
    alarms: list[str] = field(default_factory=list)
    """Warnings for an operator."""
    more: bool = False
    """Work is left over, so the runtime should call again soon, with or without input."""
    rerouted: list[JobsMessage] = field(default_factory=list)
    """From one jobs lane to others: the claims and runs of a job whose name was scrubbed."""
    erased: list[Edge] = field(default_factory=list)
    """Edges whose names were scrubbed. Each gets a tombstone on the edges topic."""
    room_bytes: float = float("inf")
    """How much more the batch's Venice values may decode to. Below 0, no further one is taken."""

    def all_forwarded(self) -> list[Record]:
        if self.encoded is None:
            return self.forwarded
        return sorted([*self.forwarded, *self.encoded.decoded()], key=attrgetter("offset"))


class Stage(Protocol[In, Out]):
    """One step of the pipeline, which keeps all that must last in the state that it is given."""

    def process(self, batch: Sequence[In], state: State, now_ms: int) -> Output[Out]:
        """Process one batch of a lane. An empty batch runs only the timed work that is due."""
        ...
