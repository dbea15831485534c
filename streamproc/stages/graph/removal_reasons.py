"""Why a claim stopped naming a source, kept until the target's edges are recomputed.

The two can be several batches apart. If the edge then goes, the reason moves to `edges.REMOVED`.
"""

from typing import Literal

from msgspec import Struct

from streamproc.model.datasets import Dataset, Job
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State, Table

RemovalCause = Literal["replaced", "withdrawn", "expired", "redefined", "retired"]

_RECENT = 20


class RemovalReason(Struct, frozen=True, array_like=True):
    """How a job's claim on an edge ended."""

    cause: RemovalCause
    job: Job
    run_id: str
    """The run that replaced the claim, or else the last run that made it."""
    time_us: int | None
    """That run's event time, or else the retirement's."""
    note: str = ""
    """The reason that was given for a retirement."""


_PENDING = Table(
    "departure", list[tuple[RemovalReason, list[Dataset]]], large=True, on_rebuild="clear"
)
"""By `dataset_key(target)`: each reason, with the sources that it applies to."""


def save_removal_reason(
    state: State, target: Dataset, sources: set[Dataset], reason: RemovalReason
) -> None:
    """Give these sources of a target a reason, in place of any earlier one."""
    if not sources:
        return
    rows = state[_PENDING]
    key = dataset_key(target)
    pending = rows.get(key) or []
    # A later reason wins anyway. Looking only at the last few keeps a crowded target cheap.
    pending[-_RECENT:] = [
        (earlier_reason, others)
        for earlier_reason, earlier_sources in pending[-_RECENT:]
        if (others := [source for source in earlier_sources if source not in sources])
    ]
    pending.append((reason, sorted(sources)))
    rows.put(key, pending)


def take_removal_reasons(state: State, target: Dataset) -> dict[Dataset, RemovalReason]:
    """Remove and return a target's pending reasons, by source."""
    rows = state[_PENDING]
    key = dataset_key(target)
    pending = rows.get(key)
    if not pending:
        return {}
    rows.delete(key)
    return {source: reason for reason, sources in pending for source in sources}
