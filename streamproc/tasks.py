"""Running several jobs as one, and a job until a signal."""

import asyncio
import signal
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from typing import Any


async def all_of(jobs: Iterable[Coroutine[Any, Any, None]]) -> None:
    """The first error ends them all, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def until_signal(work: Coroutine[Any, Any, None]) -> int | None:
    """SIGINT or SIGTERM cancels the work. Gives the signal that ended it, if one did."""
    task = asyncio.create_task(work)
    received: list[int] = []

    def stop(number: int) -> None:
        received.append(number)
        if not task.cancelling():  # a second cancellation would cut the shutdown short
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop, number)
    with suppress(asyncio.CancelledError):
        await task
    return received[0] if received else None
