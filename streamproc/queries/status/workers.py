"""What the running processes say of themselves: lag, restores, waits and stalls."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from streamproc.model.lanes import stage_of
from streamproc.runtime.lane_status import LaneStatus, Phase, Role

WORKERS_PATH = "/api/v1/workers"


class LaneReport(Struct):
    lane: str
    role: Role
    phase: Phase
    waiting_for: str | None
    restore_done: int
    restore_total: int
    topic: str | None
    position: int | None
    end: int | None
    lag_seconds: float | None
    """None for a standby."""
    stalled: bool


class WorkerReport(Struct):
    url: str
    ready: bool
    stalled: bool
    waits: list[str]
    """Those that are not one lane's."""
    lanes: list[LaneReport]


class Workers(Struct):
    complete: bool
    unavailable: dict[str, str]
    """Each worker that did not answer, and each lane that no answer covers, with the cause."""
    lag_seconds: dict[str, float | None]
    """By stage: its slowest lane's. None where a lane is unavailable."""
    workers: list[WorkerReport]


def lane_reports(lanes: Mapping[str, LaneStatus]) -> list[LaneReport]:
    return [
        LaneReport(
            lane,
            status.role,
            status.phase,
            status.waiting_for,
            status.restore_done,
            status.restore_total,
            status.topic,
            status.position,
            status.end,
            status.lag_seconds() if status.role == "owner" else None,
            status.is_stalled(),
        )
        for lane, status in sorted(lanes.items())
    ]


def join_reports(
    reports: Iterable[WorkerReport], silent: Mapping[str, str], expected: Iterable[str]
) -> Workers:
    """`silent` says why each other worker gave none. `expected` lanes must have an owner."""
    workers = sorted(reports, key=lambda worker: worker.url)
    owned = [lane for worker in workers for lane in worker.lanes if lane.role == "owner"]
    missing = sorted({*expected} - {lane.lane for lane in owned})
    lags: dict[str, float | None] = dict.fromkeys(("ingest", "jobs", "graph"), 0.0)
    for lane in owned:
        stage = stage_of(lane.lane)
        lags[stage] = max(lags[stage] or 0.0, lane.lag_seconds or 0.0)
    lags |= dict.fromkeys(map(stage_of, missing))
    unavailable = {**silent, **dict.fromkeys(missing, "no worker that answered runs it")}
    return Workers(not unavailable, unavailable, lags, workers)
