"""Whether a server or a fleet has input that it has not yet processed, in any stage."""

import asyncio
from collections.abc import Awaitable, Callable, Collection

from streamproc.kafka.ends import Partition
from streamproc.kafka.errors import KafkaFailure, TopicError
from streamproc.model.lanes import partition_of, stage_of
from streamproc.queries.status.workers import LaneReport, Workers

_POLL_SECONDS = 0.2
_MAX_POLLS = 25


async def await_backlog(
    collect: Callable[[], Awaitable[Workers]],
    ends_of: Callable[[Collection[Partition]], Awaitable[dict[Partition, int]]],
) -> list[str]:
    """Wait a few seconds for the input that is there now to reach the graph, and say what has not.

    Kafka is asked where the input ends, since a lane knows only what it saw at its last fetch.
    Under a live stream some input is always on its way, so later input is not waited for. The
    stages are taken in order, since each adds to the input of the next.
    """
    workers = await collect()
    polls = 0
    for stage in ("ingest", "jobs", "graph"):
        ends: dict[Partition, int] = {}
        while True:
            lanes = _owners(workers, stage)
            if unasked := {at for lane in lanes if (at := _input_of(lane))} - ends.keys():
                try:
                    ends |= await ends_of(unasked)
                except (KafkaFailure, TopicError) as failure:
                    return [f"there may be a backlog (Kafka: {failure})"]
            behind = {lane.lane: lane for lane in lanes if _may_have_input(lane, ends)}
            if not behind:
                break
            if polls >= _MAX_POLLS:
                more = f", as have {len(behind) - 1:,} more" if len(behind) > 1 else ""
                first = behind[min(behind)]
                delayed = first.phase == "running" and first.waiting_for
                why = f"; it waits for {first.waiting_for}" if delayed else ""
                return [f"the lane {first.lane} has a backlog of input to process{more}{why}"]
            polls += 1
            await asyncio.sleep(_POLL_SECONDS)
            workers = await collect()
        if workers.unavailable:  # a lane of this stage may be among them, and be back later
            break

    unknown = [f"{name}: {why}" for name, why in workers.unavailable.items()]
    unknown += [wait for each in workers.workers for wait in each.waits if "Kafka at" in wait]
    return [f"there may be a backlog ({unknown[0]})"] if unknown else []


def _owners(workers: Workers, stage: str) -> list[LaneReport]:
    lanes = (lane for worker in workers.workers for lane in worker.lanes)
    return [lane for lane in lanes if stage_of(lane.lane) == stage and lane.role == "owner"]


def _input_of(lane: LaneReport) -> Partition | None:
    return (lane.topic, partition_of(lane.lane)) if lane.topic and lane.phase == "running" else None


def _may_have_input(lane: LaneReport, ends: dict[Partition, int]) -> bool:
    if partition := _input_of(lane):
        return (lane.position or 0) < ends[partition]
    # One that waits for its topic to be created has nothing to read.
    return not (lane.phase == "waiting" and (lane.waiting_for or "").startswith("partition "))
