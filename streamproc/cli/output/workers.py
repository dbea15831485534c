"""The section of `streamproc status` that shows the lag, and what each worker is doing about it."""

from collections.abc import Iterator

from click import style

from streamproc.cli.output.text import counted, printable
from streamproc.model.times import format_time
from streamproc.queries.status.workers import LaneReport, Reload, WorkerReport, Workers

_MIN_LAG_SHOWN_SECONDS = 5
_MAX_LANES_NAMED = 6


def worker_lines(fleet: Workers) -> Iterator[str]:
    """The lag of each stage, and then each worker with only those lanes that need attention."""
    lags = (f"{stage} {_lag(seconds)}" for stage, seconds in fleet.lag_seconds.items())
    yield f"{style('Lag:', bold=True)} {', '.join(lags)}"
    if fleet.lanes_without_owner:
        yield style(f"No worker runs {_named(fleet.lanes_without_owner)}", fg="red")
    if fleet.lanes_without_standby:
        yield style(f"No standby for {_named(fleet.lanes_without_standby)}", fg="yellow")
    for gone in fleet.left:
        left = f"{printable(gone.url)} left the group at {format_time(gone.left_ms)}"
        yield style(left, fg="yellow")
    for worker in fleet.workers:
        yield _worker_line(worker)
        if worker.forwarding:
            yield printable(f"  {worker.forwarding}")
        if worker.reload:
            yield from _reload_lines(worker.reload)
        yield from (printable(f"  {wait}") for wait in worker.waits)
        for lane in worker.lanes:
            if problem := _problem(lane):
                lag = "standby" if lane.lag_seconds is None else f"lag {_lag(lane.lag_seconds)}"
                yield printable(f"  {lane.lane} ({lag}) {problem}")


def _reload_lines(reload: Reload) -> Iterator[str]:
    at = format_time(reload.time_ms)
    if reload.error:
        failed = f"  The reload at {at} failed, so the old rules stay: {reload.error}"
        yield style(printable(failed), fg="red")
    else:
        yield f"  Reloaded its configuration at {at}"
    if reload.needs_restart:
        keys = ", ".join(reload.needs_restart)
        yield style(printable(f"  These changes need a restart: {keys}"), fg="yellow")


def _named(lanes: list[str]) -> str:
    more = len(lanes) - _MAX_LANES_NAMED
    names = ", ".join(lanes[:_MAX_LANES_NAMED]) + (f" and {more:,} more" if more > 0 else "")
    return printable(f"{counted(len(lanes), 'lane')}: {names}")


def _lag(seconds: float | None) -> str:
    return "unknown" if seconds is None else f"{seconds:,.1f} s"


def _worker_line(worker: WorkerReport) -> str:
    facts = ["takes events" if worker.ready else style("takes no events", fg="yellow")]
    owned = sum(1 for lane in worker.lanes if lane.role == "owner")
    if owned:
        facts.append(f"runs {counted(owned, 'lane')} on Kafka")
    if worker.is_out_of_group:
        facts.append(style("is out of its group", fg="red"))
    if worker.stalled:
        facts.append(style("has stalled", fg="red"))
    return f"{printable(worker.url)} {', '.join(facts)}"


def _problem(lane: LaneReport) -> str | None:
    """Why a lane is behind, or None if it keeps up."""
    if lane.stalled:
        return "has input, and makes no progress"
    if lane.waiting_for:
        return f"waits for {lane.waiting_for}"
    if lane.phase == "fencing":
        return "is being taken over"
    if lane.phase == "restoring":
        return f"restores: {lane.restore_done:,} of {lane.restore_total:,} offsets"
    if (lane.lag_seconds or 0) >= _MIN_LAG_SHOWN_SECONDS:
        backlog = max(0, (lane.end or 0) - (lane.position or 0))
        return f"works through {counted(backlog, 'offset')}"
    return None
