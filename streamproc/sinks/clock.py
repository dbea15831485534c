"""The time, as the delivery loop and the HTTP client see it."""

import asyncio
import time

from streamproc.model.times import wall_clock_ms


class Clock:
    """Tells the time and waits. A test passes a subclass whose time it controls."""

    def now_ms(self) -> int:
        """Milliseconds since the epoch, for times that are stored or sent."""
        return wall_clock_ms()

    def monotonic(self) -> float:
        """Seconds from an arbitrary start, for measuring intervals."""
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


SYSTEM_CLOCK = Clock()
