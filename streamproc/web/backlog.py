"""Whether a server or a fleet has input that it has not yet processed, in any stage."""

import asyncio
from collections.abc import Awaitable, Callable

from streamproc.model.lanes import stage_of
from streamproc.queries.status.workers import LaneReport, Workers

_POLL_SECONDS = 0.2
_MAX_POLLS = 25


async def await_backlog(collect: Callable[[], Awaitable[Workers]]) -> list[str]:
    """Wait a few seconds for the input that is there now to reach the graph, and say what has not.

    Under a live stream some input is always on its way, so later input is not waited for. The
    stages are taken in order, since each adds to the input of the next.
    """
    workers = await collect()
    polls = 0
    for stage in ("ingest", "jobs", "graph"):
        awaited = {lane.lane: _Awaited(lane) for lane in _busy(workers, stage)}
        was_busy = bool(awaited)
        while awaited:
            if polls >= _MAX_POLLS:
                more = f", as have {len(awaited) - 1:,} more" if len(awaited) > 1 else ""
                return [f"the lane {min(awaited)} has a backlog of input to process{more}"]
            polls += 1
            await asyncio.sleep(_POLL_SECONDS)
            workers = await collect()
            awaited = {
                lane.lane: awaited[lane.lane]
                for lane in _busy(workers, stage)
                if lane.lane in awaited and not awaited[lane.lane].has_passed(lane)
            }
        if was_busy:  # the next stage needs a moment to fetch what this one has committed
            await asyncio.sleep(_POLL_SECONDS)
            workers = await collect()

    unknown = [f"{name}: {why}" for name, why in workers.unavailable.items()]
    unknown += [wait for each in workers.workers for wait in each.waits if "Kafka at" in wait]
    return [f"there may be a backlog ({unknown[0]})"] if unknown else []


class _Awaited:
    """How far a lane has to read. Its reported end is current only once it has committed again."""

    def __init__(self, lane: LaneReport) -> None:
        self._start = lane.position
        self._end: int | None = None

    def has_passed(self, lane: LaneReport) -> bool:
        if lane.phase != "running" or lane.position is None or lane.position == self._start:
            return False
        if self._end is None:
            self._end = lane.end or 0
        return lane.position >= self._end


def _busy(workers: Workers, stage: str) -> list[LaneReport]:
    lanes = (lane for worker in workers.workers for lane in worker.lanes)
    return [lane for lane in lanes if stage_of(lane.lane) == stage and _may_have_input(lane)]


def _may_have_input(lane: LaneReport) -> bool:
    if lane.role != "owner":
        return False
    if lane.phase == "running":
        return bool(lane.lag_seconds) or (lane.position or 0) < (lane.end or 0)
    # One that waits for its topic to be created has nothing to read.
    return not (lane.phase == "waiting" and (lane.waiting_for or "").startswith("partition "))
