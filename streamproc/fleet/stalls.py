"""Tells a stalled worker from a Kafka outage, and ends the former, for its supervisor to restart.

A restart does not shorten an outage, so a worker gives up only while Kafka is healthy.
"""

import asyncio
import faulthandler
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from streamproc.aio import aligned
from streamproc.fleet.context import WorkerContext
from streamproc.kafka.admin import open_admin
from streamproc.kafka.errors import KafkaFailure
from streamproc.runtime.lane_status import STALL_SECONDS

log = logging.getLogger(__name__)

MAX_TRIES = 3
"""How often in a row a part of the worker may get no answer from a healthy Kafka."""
_NOTICE_SECONDS = 15  # between failing /healthz and exiting, so that a probe or a scrape sees it
_CHECK_SECONDS = 1
_REARM_SECONDS = 5
_SHUTDOWN_SECONDS = 45


async def is_kafka_healthy(worker: WorkerContext) -> bool:
    """Whether a new client finds a controller, and every replica of our topics in sync."""
    topics = {*worker.topics.partitions, *(lane.topic for lane in worker.group.lanes.values())}
    try:
        async with open_admin(worker.config.kafka) as admin:
            if not await admin.is_fully_replicated(list(filter(None, topics))):
                return False
            await admin.require_controller(worker.config.intake.topic)
            return True
    except KafkaFailure:
        return False


async def until_unchanged(progress: Callable[[], object], seconds: float) -> None:
    """Return once `progress` has given one value for this long.

    Seconds are counted in checks, so that a long stage or a pause of the process does not count.
    """
    last, unchanged_seconds = progress(), 0.0
    while unchanged_seconds < seconds:
        await asyncio.sleep(aligned(_CHECK_SECONDS))
        now = progress()
        unchanged_seconds = unchanged_seconds + _CHECK_SECONDS if now == last else 0
        last = now


async def give_up(worker: WorkerContext, cause: str) -> NoReturn:
    """Fail /healthz, and a moment later raise the error that ends the worker."""
    worker.stalls.append(cause)
    log.error("This worker has stalled, and exits in %d s: %s.", _NOTICE_SECONDS, cause)
    await asyncio.sleep(_NOTICE_SECONDS)
    raise KafkaFailure(
        f"this worker has stalled, though Kafka is healthy: {cause}. Start it again; if this "
        "recurs, check that it can reach every broker at its advertised address"
    )


async def exit_if_blocked() -> None:
    """End the process, with each thread's stack on stderr, if its event loop stays blocked."""
    while True:
        faulthandler.dump_traceback_later(STALL_SECONDS, exit=True)
        await asyncio.sleep(_REARM_SECONDS)


@contextmanager
def shutdown_deadline() -> Iterator[None]:
    """End the process in the same way if the block takes too long."""
    faulthandler.dump_traceback_later(_SHUTDOWN_SECONDS, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
