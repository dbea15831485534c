"""The embedded runtime for asyncio callers."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Self, TypeVar

from streamproc.embedded.runtime import Runtime
from streamproc.runtime.intake_first import taking_in
from streamproc.runtime.lane_status import STALL_SECONDS, LaneStatus
from streamproc.runtime.venice_retry import wait_for_answer
from streamproc.runtime.waits import Wait
from streamproc.stages.ingest.venice.store_info import MissingAnswer

T = TypeVar("T")

_TICK_SECONDS = 1
_ROUTER_RETRY_SECONDS = 2


class AsyncRuntime:
    """Runs a `Runtime` on a thread of its own, one call at a time.

    The event loop stays free to answer requests while a batch is processed and written to disk.
    """

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.lanes: dict[str, LaneStatus] = {}
        """The status of each lane that reads Kafka."""
        self._busy_since: float | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="stages")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Wait for the call in progress, and drop those that are queued."""
        self._thread.shutdown(cancel_futures=True)

    def is_stuck(self) -> bool:
        """Whether one call has been running for so long that the process should be restarted."""
        since = self._busy_since
        return since is not None and monotonic() - since > STALL_SECONDS

    async def call(self, work: Callable[[Runtime], T], status: LaneStatus | None = None) -> T:
        """Run the work on the runtime's thread, and return its result.

        If a `serving` runtime lacks an answer from a Venice router, this asks the router and runs
        the work again. Only this caller waits meanwhile, and `status` shows it.
        """
        while True:
            try:
                with taking_in():
                    return await asyncio.wrap_future(self._thread.submit(self._timed, work))
            except MissingAnswer as missing:
                await _wait_for_router(missing, status)

    def _timed(self, work: Callable[[Runtime], T]) -> T:
        self._busy_since = monotonic()
        try:
            return work(self.runtime)
        finally:
            self._busy_since = None

    async def tick(self) -> None:
        """Do what is due, such as expiry, for ever."""
        while True:
            await self.call(lambda runtime: runtime.process())
            await asyncio.sleep(0 if self.runtime.has_more else _TICK_SECONDS)


async def _wait_for_router(missing: MissingAnswer, status: LaneStatus | None) -> None:
    wait = Wait(f'The source "{missing.info.source.id}"', logging.WARNING, status)
    await wait_for_answer(
        missing, wait, first_pause=_ROUTER_RETRY_SECONDS, longest_pause=_ROUTER_RETRY_SECONDS
    )
