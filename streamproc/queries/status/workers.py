"""What the running processes report about themselves: lag, restores, waits and stalls.

These structs are the JSON of `WORKERS_PATH`, which the commands and other workers read back.
"""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from streamproc.model.lanes import stage_of
from streamproc.runtime.lane_status import LaneStatus, Phase, Role

WORKERS_PATH = "/api/v1/workers"


class LaneReport(Struct):
    """What one lane is doing on one worker, and how far it has read."""

    lane: str
    role: Role
    phase: Phase
    waiting_for: str | None
    restore_done: int
    restore_total: int
    """Both are in offsets of the changelog."""
    topic: str | None
    position: int | None
    end: int | None
    lag_seconds: float | None
    """None for a standby."""
    stalled: bool


class Departure(Struct, frozen=True):
    """A worker that has left the group, by stopping or by being dropped, and has not come back."""

    url: str
    left_ms: int


class Membership(Struct):
    """What a worker knows of its place in the group."""

    in_group: bool
    """False before it has joined, and while the group's coordinator does not answer it."""
    standbys: int
    """How many it is configured to want for each lane."""
    left: list[Departure]
    """Those that it has seen leave within the last hour."""


class Reload(Struct, frozen=True):
    """How a process's last SIGHUP ended."""

    time_ms: int
    changed: list[str] = []
    """The keys of the configuration whose new values now apply."""
    needs_restart: list[str] = []
    """The keys whose values in the file do not apply until a restart."""
    error: str | None = None
    """Why the file was refused, in which case the old rules still apply."""


class WorkerReport(Struct):
    """One process and its lanes. `ready` says whether it can store events sent over HTTP."""

    url: str
    ready: bool
    stalled: bool
    waits: list[str]
    """What it waits for that belongs to no single lane."""
    lanes: list[LaneReport]
    forwarding: str | None = None
    """Whether it uses the kernel, and why not. None if it has no source that forwards records."""
    membership: Membership | None = None
    """None for `serve`, which has no group."""
    reload: Reload | None = None
    """None if it has had no SIGHUP."""

    @property
    def is_out_of_group(self) -> bool:
        return self.membership is not None and not self.membership.in_group


class Workers(Struct):
    """The reports of all processes of a deployment that answered."""

    complete: bool
    unavailable: dict[str, str]
    """Each worker that did not answer, and each lane that no answer covers, with the reason."""
    lag_seconds: dict[str, float | None]
    """By stage, the lag of its slowest lane. None if that is not known.

    So it is if a lane is unavailable, or if none is behind while `kafka_is_away`.
    """
    workers: list[WorkerReport]
    left: list[Departure] = []
    """The workers that left within the last hour, the latest first."""
    lanes_without_owner: list[str] = []
    lanes_without_standby: list[str] = []
    """Empty if no worker wants standbys. One that is still catching up counts as a standby."""
    kafka_is_away: bool = False
    """Whether each worker of a fleet is out of its group, or cannot write to the intake topic."""


def lane_reports(lanes: Mapping[str, LaneStatus]) -> list[LaneReport]:
    """A snapshot of each lane's live status, in the order of their names."""
    return [
        LaneReport(
            lane=lane,
            role=status.role,
            phase=status.phase,
            waiting_for=status.delay_cause(lane),
            restore_done=status.restore_done,
            restore_total=status.restore_total,
            topic=status.topic,
            position=status.position,
            end=status.end,
            lag_seconds=status.lag_seconds() if status.role == "owner" else None,
            stalled=status.is_stalled(),
        )
        for lane, status in sorted(lanes.items())
    ]


def join_reports(
    reports: Iterable[WorkerReport], unreachable: Mapping[str, str], expected: Iterable[str]
) -> Workers:
    """Join the workers' reports.

    `unreachable` gives, by URL, why each other worker sent none. `expected` names the lanes that
    must have an owner.
    """
    workers = sorted(reports, key=lambda worker: worker.url)
    # A group that goes on without a worker gives its lanes to others. In an outage, none does.
    members = [worker for worker in workers if not worker.is_out_of_group]
    lanes = [lane for worker in members or workers for lane in worker.lanes]
    owned = [lane for lane in lanes if lane.role == "owner"]
    names = {*expected, *(lane.lane for worker in workers for lane in worker.lanes)}
    missing = sorted(names - {lane.lane for lane in owned})
    wants_standbys = any(worker.membership and worker.membership.standbys for worker in workers)
    with_standby = {lane.lane for lane in lanes if lane.role == "standby"}

    lags: dict[str, float | None] = {"ingest": 0.0, "jobs": 0.0, "graph": 0.0}
    for lane in owned:
        stage = stage_of(lane.lane)
        lags[stage] = max(lags[stage] or 0.0, lane.lag_seconds or 0.0)
    # An idle lane takes longer to notice an outage than the intake or the group's heartbeat.
    kafka_is_away = not any(worker.ready or not worker.membership for worker in members)
    if kafka_is_away:
        lags = {stage: seconds or None for stage, seconds in lags.items()}
    unavailable = dict(unreachable)
    for name in missing:
        lags[stage_of(name)] = None
        unavailable[name] = "no worker that answered runs it"
    return Workers(
        complete=not unavailable,
        unavailable=unavailable,
        lag_seconds=lags,
        workers=workers,
        left=_departures(workers, back={worker.url for worker in members}),
        lanes_without_owner=missing,
        lanes_without_standby=sorted(names - with_standby) if wants_standbys else [],
        kafka_is_away=kafka_is_away,
    )


def _departures(workers: list[WorkerReport], back: set[str]) -> list[Departure]:
    """Each worker's latest departure that any other remembers, unless it is back."""
    seen = (each for worker in workers if worker.membership for each in worker.membership.left)
    latest = {each.url: each for each in sorted(seen, key=lambda each: each.left_ms)}
    gone = (each for each in latest.values() if each.url not in back)
    return sorted(gone, key=lambda each: -each.left_ms)
