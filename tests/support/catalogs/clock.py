"""A clock for the delivery loop and the HTTP client that never waits."""

import asyncio

from streamproc.sinks.clock import Clock


class FakeClock(Clock):
    """Its time moves only when it is set, or by what it is asked to sleep."""

    def __init__(self, seconds=0):
        self.seconds = seconds
        self.pauses = []

    def now_ms(self):
        return round(self.seconds * 1000)

    def monotonic(self):
        return self.seconds

    async def sleep(self, seconds):
        self.pauses.append(seconds)
        self.seconds += seconds
        await asyncio.sleep(0)
