"""Helpers for asyncio: groups of tasks, deadlines, stopping on a signal, and blocking calls."""

import asyncio
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from threading import Thread
from time import monotonic
from typing import Any, TypeVar

T = TypeVar("T")

_RECANCEL_SECONDS = 1
_HANGUP_POLL_SECONDS = 0.5


def aligned(seconds: float) -> float:
    """The delay until the clock is next at a multiple of `seconds`, so at most that long.

    Repeated timers then fire together. Waking up costs an idle process more than its timers' work.
    """
    return seconds - monotonic() % seconds


async def all_of(coroutines: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Run coroutines together. The first error cancels the rest, and is raised without a group."""
    try:
        async with asyncio.TaskGroup() as group:
            # The group alone would go on without a coroutine that ends as if it were cancelled.
            await asyncio.gather(*map(group.create_task, coroutines))
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


def on_failure(task: asyncio.Task[None], report: Callable[[BaseException], None]) -> None:
    """Call `report` with the error if a background task fails. Cancellation is no failure."""

    def on_done(_: object) -> None:
        error = None if task.cancelled() else task.exception()
        if error:
            report(error)

    task.add_done_callback(on_done)


@asynccontextmanager
async def firm_timeout(seconds: float) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but it cancels again until a block that ignores it has ended."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    earlier, ours = task.cancelling(), 0
    timer: asyncio.TimerHandle

    def cancel() -> None:
        nonlocal timer, ours
        ours += 1
        task.cancel()
        timer = loop.call_later(_RECANCEL_SECONDS, cancel)

    timer = loop.call_later(seconds, cancel)
    try:
        yield
    except asyncio.CancelledError:
        if ours and task.cancelling() - ours <= earlier:
            raise TimeoutError from None
        raise
    finally:
        timer.cancel()
        for _ in range(ours):
            task.uncancel()


@asynccontextmanager
async def interrupted_by(wait: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """End the block with a `TimeoutError` as soon as `wait` returns."""

    async def interrupt() -> None:
        await wait()
        deadline.reschedule(0)

    task = asyncio.create_task(interrupt())
    try:
        async with asyncio.timeout(None) as deadline:
            yield
    finally:
        task.cancel()


async def until_signal(work: Coroutine[Any, Any, None]) -> int | None:
    """Run the work until it ends, or SIGINT or SIGTERM cancels it. Return that signal, if any."""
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


class Hangups:
    """Catches SIGHUP from now on. An event loop's handler would miss the start and the shutdown."""

    def __init__(self) -> None:
        self._has_come = False
        signal.signal(signal.SIGHUP, self._on_signal)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])  # the command line held it

    def _on_signal(self, *_: object) -> None:
        self._has_come = True

    async def wait(self) -> None:
        """Return once one has come since the last call returned."""
        while not self._has_come:
            await asyncio.sleep(aligned(_HANGUP_POLL_SECONDS))
        self._has_come = False


async def in_daemon_thread(call: Callable[[], T]) -> T:
    """Make a blocking call on a thread that the process does not wait for when it exits.

    With `asyncio.to_thread`, SIGTERM would have to wait for a server that does not answer.
    """
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(call())
        except Exception as error:
            result.set_exception(error)

    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)
