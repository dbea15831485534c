"""Noticing that a catalog fails while a step of the delivery loop is still trying it.

A step can take minutes to give up: each request has a time limit and several tries, and a batch
that fails is halved. The sink's status must not wait for that.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from streamproc.sinks.clock import Clock
from streamproc.sinks.errors import Faulted, SinkError, Unavailable

T = TypeVar("T")

REPORT_AFTER_SECONDS = 15.0


class RequestWatch:
    """Reports once when a step's requests have had no good answer for `REPORT_AFTER_SECONDS`.

    If the catalog was only slow, and no request has failed, it then reports None.
    """

    def __init__(self, report: Callable[[SinkError | None], Awaitable[None]], clock: Clock) -> None:
        self._report = report
        self._clock = clock
        self._unanswered_since: float | None = None
        self._has_failed = False
        self._has_reported = False

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Watch the requests of this task, whichever catalog's code makes them."""
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    async def follow(self, request: Coroutine[Any, Any, T], origin: str) -> T:
        if self._unanswered_since is None:
            self._unanswered_since = self._clock.monotonic()
        due = self._unanswered_since + REPORT_AFTER_SECONDS
        task = asyncio.create_task(request)
        try:
            await asyncio.wait([task], timeout=max(0, due - self._clock.monotonic()))
            if not task.done():
                seconds = f"{REPORT_AFTER_SECONDS:g}"
                await self._report_once(Faulted(f"{origin} has not answered for {seconds} s"))
            answer = await task
        except (Faulted, Unavailable) as error:
            self._has_failed = True
            pause = error.retry_after_seconds if isinstance(error, Unavailable) else 0
            if self._clock.monotonic() + pause >= due:
                await self._report_once(error)
            raise
        except SinkError:  # a refusal is an answer
            self._unanswered_since = None
            raise
        finally:
            task.cancel()
        self._unanswered_since = None
        if self._has_reported and not self._has_failed:
            self._has_reported = False
            await self._report(None)
        return answer

    async def _report_once(self, error: SinkError) -> None:
        if not self._has_reported:
            self._has_reported = True
            await self._report(error)


_CURRENT: ContextVar[RequestWatch | None] = ContextVar("request_watch", default=None)


async def watched(request: Coroutine[Any, Any, T], origin: str) -> T:
    """Await one try of a request, under the watch that is installed, if any."""
    watch = _CURRENT.get()
    return await (watch.follow(request, origin) if watch else request)
