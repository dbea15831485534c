"""Waiting for a Venice router's answer, however long it takes, without blocking the event loop."""

import asyncio
from functools import partial

from streamproc import router
from streamproc.aio import in_daemon_thread
from streamproc.fleet.waits import Wait
from streamproc.stages.ingest.venice.store_info import MissingAnswer


async def wait_for_answer(
    missing: MissingAnswer, wait: Wait, first_pause: float, longest_pause: float
) -> None:
    pause = first_pause
    while True:
        try:
            await in_daemon_thread(partial(router.look_up, missing))
            return wait.end()
        except router.RouterError as error:
            wait.report("the router", f": {error}")
            await asyncio.sleep(pause)
            pause = min(pause * 2, longest_pause)
