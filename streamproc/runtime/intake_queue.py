"""The queue between the HTTP intake and the runtime that makes its events durable."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from streamproc.config.settings import MIB

_BATCH_BYTES = 8 * MIB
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
        self.ready = False
        """Whether `deliver` is running."""
        self.answers: Counter[int] = Counter()
        """The intake's responses so far, by HTTP status."""
        self.held_bytes = 0
        """Of the requests that are being read, checked or stored."""
        self._waiting: asyncio.Queue[_Request] = asyncio.Queue()

    async def put(self, events: Sequence[bytes]) -> None:
        """Return once the events are durable, or raise `IntakeUnavailable`."""
        if not self.ready:
            raise IntakeUnavailable(_UNAVAILABLE)
        stored: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait(_Request(events, stored))
        await stored

    async def deliver(self, store: Callable[[list[bytes]], Awaitable[None]]) -> None:
        """Pass batches of events to `store`, until this is cancelled or `store` raises.

        Every request that is then still unanswered fails with `IntakeUnavailable`.
        """
        batch: list[_Request] = []
        self.ready = True
        try:
            while True:
                batch = await self._next_batch()
                # A request that has timed out was answered 503, and will come again.
                await store([e for events, stored in batch if not stored.done() for e in events])
                for request in batch:
                    if not request.stored.done():
                        request.stored.set_result(None)
        finally:
            self.ready = False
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
