"""The queue between the HTTP intake and the runtime that makes its events durable."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic
from typing import NamedTuple

from streamproc.config.settings import MIB

_BATCH_BYTES = 8 * MIB
_HELD_UP_SECONDS = 5  # by then, the requests of a write have been answered 503
_UNAVAILABLE = "events cannot be stored just now"


class IntakeUnavailable(Exception):
    """The events may not be durable. Their producer should send them again."""


class _Request(NamedTuple):
    events: Sequence[bytes]
    stored: asyncio.Future[None]


class IntakeQueue:
    """Hands events from HTTP handlers to a runtime, and tells each handler when they are durable.

    The handlers call `put`, and a runtime runs `deliver` for as long as it can store events. The
    requests that arrive during one write are stored together in the next.
    """

    def __init__(self) -> None:
        self._is_delivering = False
        self._storing_since: float | None = None
        self.answers: Counter[int] = Counter()
        """The intake's responses so far, by HTTP status."""
        self.held_bytes = 0
        """Of the requests that are being read, checked or stored."""
        self._waiting: asyncio.Queue[_Request] = asyncio.Queue()

    @property
    def ready(self) -> bool:
        """Whether `deliver` is running, and is not held up by a write."""
        since = self._storing_since
        return self._is_delivering and (since is None or monotonic() - since < _HELD_UP_SECONDS)

    async def put(self, events: Sequence[bytes]) -> None:
        """Return once the events are durable, or raise `IntakeUnavailable`."""
        if not self._is_delivering:
            raise IntakeUnavailable(_UNAVAILABLE)
        stored: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait(_Request(events, stored))
        await stored

    async def deliver(self, store: Callable[[list[bytes]], Awaitable[None]]) -> None:
        """Pass batches of events to `store`, until this is cancelled or `store` raises.

        Every request that is then still unanswered fails with `IntakeUnavailable`.
        """
        batch: list[_Request] = []
        self._is_delivering = True
        try:
            while True:
                batch = await self._next_batch()
                self._storing_since = monotonic()
                # A request that has timed out was answered 503, and will come again.
                await store([e for events, stored in batch if not stored.done() for e in events])
                self._storing_since = None
                for request in batch:
                    if not request.stored.done():
                        request.stored.set_result(None)
        finally:
            self._is_delivering, self._storing_since = False, None
            while not self._waiting.empty():
                batch.append(self._waiting.get_nowait())
            for request in batch:
                if not request.stored.done():
                    request.stored.set_exception(IntakeUnavailable(_UNAVAILABLE))

    async def _next_batch(self) -> list[_Request]:
        """Wait for a request, and add those that are already queued, up to the size of a batch."""
        batch = [await self._waiting.get()]
        size = sum(map(len, batch[0].events))
        while size < _BATCH_BYTES and not self._waiting.empty():
            request = self._waiting.get_nowait()
            batch.append(request)
            size += sum(map(len, request.events))
        return batch
