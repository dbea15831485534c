"""The embedded runtime for asyncio: it works on a thread of its own, one call at a time."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Self, TypeVar

from streamproc.embedded.runtime import Runtime
from streamproc.runtime.lane_status import STALL_SECONDS, LaneStatus
from streamproc.runtime.waits import Wait
from streamproc.stages.ingest.venice.store_info import MissingAnswer

T = TypeVar("T")

_TICK_SECONDS = 1
_ROUTER_RETRY_SECONDS = 2


class AsyncRuntime:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.lanes: dict[str, LaneStatus] = {}
        """Those that read Kafka."""
        self._busy_since: float | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="stages")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """The commit in hand is finished."""
        self._thread.shutdown(cancel_futures=True)

    def is_stuck(self) -> bool:
        since = self._busy_since
        return since is not None and monotonic() - since > STALL_SECONDS

    async def call(self, work: Callable[[Runtime], T], status: LaneStatus | None = None) -> T:
        """If the runtime leaves its look-ups to us, only this caller waits for the router."""
        while True:
            try:
                return await asyncio.wrap_future(self._thread.submit(self._timed, work))
            except MissingAnswer as missing:
                await _look_up(missing, status)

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


async def _look_up(missing: MissingAnswer, status: LaneStatus | None) -> None:
    from streamproc.runtime.venice_router import wait_for_answer  # slow to import

    wait = Wait(f'The source "{missing.info.source.id}"', logging.WARNING, status)
    await wait_for_answer(missing, wait, _ROUTER_RETRY_SECONDS, _ROUTER_RETRY_SECONDS)
