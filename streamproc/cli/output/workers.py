"""The part of `streamproc status` that says why lag grows, and who has fallen silent."""

from collections.abc import Iterator

from click import style

from streamproc.cli.output.text import counted, printable
from streamproc.queries.status.summary import Status
from streamproc.queries.status.workers import LaneReport, Workers
from streamproc.stages.ingest.last_seen import LastSeen

_LAG_WORTH_A_LINE_SECONDS = 5


def unavailable_lines(found: Status) -> Iterator[str]:
    if found.unavailable:
        yield style("This answer is incomplete. It leaves out:", fg="yellow")
    for what, why in sorted(found.unavailable.items()):
        yield printable(f"  {what}: {why}")


def worker_lines(fleet: Workers | None) -> Iterator[str]:
    if not fleet:
        return
    lags = (
        f"{stage} {'unknown' if lag is None else f'{lag:,.1f} s'}"
        for stage, lag in fleet.lag_seconds.items()
    )
    yield f"{style('Lag:', bold=True)} {', '.join(lags)}"
    for worker in fleet.workers:
        owned = sum(lane.role == "owner" for lane in worker.lanes)
        facts = ["takes events" if worker.ready else style("takes no events", fg="yellow")]
        facts += [f"runs {counted(owned, 'lane')} on Kafka"] if owned else []
        facts += [style("has stalled", fg="red")] if worker.stalled else []
        yield f"{printable(worker.url)} {', '.join(facts)}"
        yield from (printable(f"  {wait}") for wait in worker.waits)
        for lane in worker.lanes:
            if trouble := _trouble(lane):
                lag = "standby" if lane.lag_seconds is None else f"lag {lane.lag_seconds:,.1f} s"
                yield printable(f"  {lane.lane} ({lag}) {trouble}")


def _trouble(lane: LaneReport) -> str | None:
    if lane.stalled:
        return "has input, and makes no progress"
    if lane.phase == "waiting":
        return f"waits for {lane.waiting_for}"
    if lane.phase == "fencing":
        return "is being taken over"
    if lane.phase == "restoring":
        return f"restores: {lane.restore_done:,} of {lane.restore_total:,} offsets"
    if (lane.lag_seconds or 0) >= _LAG_WORTH_A_LINE_SECONDS:
        return f"works through {counted(max(0, (lane.end or 0) - (lane.position or 0)), 'offset')}"
    return None


def silence_lines(found: Status) -> Iterator[str]:
    def line(who: str, heard: LastSeen) -> str:
        quiet, usual = _span(found.now_ms - heard.last_ms), _span(heard.usual_gap_ms)
        return printable(f"  {who}: last heard {quiet} ago, and usually at least every {usual}")

    sources = [(s.name, s.heard) for s in found.sources if s.heard]
    lines = [line(f"source {n}", heard) for n, heard in sources if heard.is_silent(found.now_ms)]
    producers = found.silent_producers
    lines += [line(f"{p.engine or 'a producer'} in {p.namespace}", p) for p in producers.first]
    if lines:
        yield style("Fallen silent:", fg="yellow")
        yield from lines
    if rest := producers.count - len(producers.first):
        yield f"  and {rest:,} more"


def _span(ms: int) -> str:
    for unit, size in (("days", 86_400_000), ("h", 3_600_000), ("min", 60_000)):
        if ms >= 2 * size:
            return f"{ms // size:,} {unit}"
    return f"{ms // 1000} s"
