"""Events on their way from a request to where they are durable. Those that wait go together."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

from streamproc.config.settings import MIB

_BATCH_BYTES = 8 * MIB


class IntakeUnavailable(Exception):
    """The events may not be durable. Their producer should send them again."""


class IntakeQueue:
    """The handlers `put`, and a runtime calls `deliver` for as long as it can store events."""

    def __init__(self) -> None:
        self.ready = False
        self.answers: Counter[int] = Counter()
        """By HTTP status."""
        self.held_bytes = 0
        """Of the requests that are being read, checked or stored."""
        self._waiting: asyncio.Queue[tuple[Sequence[bytes], asyncio.Future[None]]] = asyncio.Queue()

    async def put(self, events: Sequence[bytes]) -> None:
        """Returns once they are durable."""
        if not self.ready:
            raise IntakeUnavailable("events cannot be stored just now")
        stored: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait((events, stored))
        await stored

    async def deliver(self, store: Callable[[list[bytes]], Awaitable[None]]) -> None:
        """Until it is cancelled or `store` raises."""
        taken = []
        self.ready = True
        try:
            while True:
                taken = [await self._waiting.get()]
                size = sum(map(len, taken[0][0]))
                while size < _BATCH_BYTES and not self._waiting.empty():
                    taken.append(self._waiting.get_nowait())
                    size += sum(map(len, taken[-1][0]))
                # A request that has timed out was answered 503, and will come again.
                await store([e for events, stored in taken if not stored.done() for e in events])
                for _, stored in taken:
                    if not stored.done():
                        stored.set_result(None)
        finally:
            self.ready = False
            taken += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
            for _, stored in taken:
                if not stored.done():
                    stored.set_exception(IntakeUnavailable("events cannot be stored just now"))
