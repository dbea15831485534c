"""Why a source stopped feeding a target, from the claim's end until the edge is rebuilt."""

from typing import Literal

from msgspec import Struct

from streamproc.model.datasets import Dataset, Job
from streamproc.model.messages import RunInfo
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State, Table

Cause = Literal["replaced", "withdrawn", "expired"]


class RemovalReason(Struct, frozen=True, array_like=True):
    cause: Cause
    job: Job
    run_id: str
    time_us: int | None
    """With `run_id`: the run that replaced the claim, or else the last run that made it."""


_PENDING = Table(
    "departure", list[tuple[RemovalReason, list[Dataset]]], large=True, on_rebuild="clear"
)


def note_departure(
    state: State, target: Dataset, sources: set[Dataset], cause: Cause, job: Job, run_info: RunInfo
) -> None:
    if sources:
        rows, key = state[_PENDING], dataset_key(target)
        earlier = [
            (departure, others)
            for departure, theirs in rows.get(key) or ()
            if (others := [source for source in theirs if source not in sources])
        ]
        departure = RemovalReason(cause, job, run_info.run_id, run_info.time_us)
        rows.put(key, [*earlier, (departure, sorted(sources))])


def take_departures(state: State, target: Dataset) -> dict[Dataset, RemovalReason]:
    """By source."""
    rows, key = state[_PENDING], dataset_key(target)
    if not (pending := rows.get(key)):
        return {}
    rows.delete(key)
    return {source: departure for departure, sources in pending for source in sources}
