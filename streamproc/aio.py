"""Running several jobs as one, and a job until a signal."""

import asyncio
import signal
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import Any, TypeVar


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


T = TypeVar("T")


async def in_daemon_thread(call: Callable[[], T]) -> T:
    """With `asyncio.to_thread`, SIGTERM would have to wait for a server that does not answer."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(call())
        except Exception as error:
            result.set_exception(error)

    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)
