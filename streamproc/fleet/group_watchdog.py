"""Notices that a worker is out of its group, where it would be given no lane and lose none."""

import asyncio
import logging

from streamproc.fleet.context import WorkerContext
from streamproc.fleet.stalls import MAX_TRIES, give_up, is_kafka_healthy, until_unchanged
from streamproc.kafka.clients import REQUEST_SECONDS
from streamproc.runtime.waits import Wait

_REPORT_SECONDS = 15
_TRY_SECONDS = REQUEST_SECONDS + 10  # longer than a rebalance may take


class GroupWatchdog:
    """Reports a lack of answered heartbeats, and ends the worker if that lasts without a cause."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker
        self._heartbeats = 0
        self._wait = Wait("This worker", logging.WARNING)

    def record_heartbeat(self) -> None:
        """Any thread may call this."""
        self._heartbeats += 1

    async def run(self) -> None:
        while True:
            await until_unchanged(lambda: self._heartbeats, _REPORT_SECONDS)
            self._worker.group.is_cut_off = True
            await self._wait_for_heartbeat(self._heartbeats)
            self._worker.group.is_cut_off = False

    async def _wait_for_heartbeat(self, last: int) -> None:
        seconds = tries = 0
        while self._heartbeats == last:
            self._wait.report("its group's coordinator to answer")
            await asyncio.sleep(1)
            seconds += 1
            if seconds % _TRY_SECONDS == 0:
                tries = tries + 1 if await is_kafka_healthy(self._worker) else 0
                if tries == MAX_TRIES and self._heartbeats == last:
                    await give_up(self._worker, f"it has been out of its group for {seconds} s")
        self._wait.end()
