"""What the connections of one process have learned of a broker that stopped answering.

A hung broker, or a firewall that has forgotten a connection, gives no error: only a deadline finds
it. A worker has several connections for each lane. If each had to find out for itself, one after
another, the deadlines would add up to minutes.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cache
from time import monotonic
from typing import Protocol, TypeVar

CONNECT_SECONDS = 10
_PROBE_WAIT_SECONDS = 0.5
_POLL_SECONDS = 0.02


class _Closable(Protocol):
    def close(self) -> object: ...


C = TypeVar("C", bound=_Closable)


class BrokerSilence:
    """Whether one broker answers. Clients on several threads share it."""

    def __init__(self) -> None:
        self.began_at = float("-inf")
        """When its last silence began. A connection that has heard nothing since may be dead."""
        self.lasts = False
        """Whether no connection has been opened since that silence was found."""
        self._found_at = 0.0
        self._probe: asyncio.Task[None] | None = None

    def record(self, began_at: float) -> None:
        self.began_at = max(self.began_at, began_at)
        if not self.lasts:
            self.lasts, self._found_at = True, monotonic()

    def has_lasted(self, seconds: float) -> bool:
        """Whether the broker has taken no connection for this long since it was found silent."""
        return self.lasts and monotonic() - self._found_at >= seconds

    def probe(self, open_connection: Callable[[], Awaitable[C]]) -> None:
        """Find out in the background whether the silence lasts, unless that is under way."""
        if self.lasts and (self._probe is None or self._probe.done()):
            self._probe = asyncio.create_task(self._run_probe(open_connection))

    async def connect(self, open_connection: Callable[[], Awaitable[C]]) -> C:
        """Open a connection, or raise `TimeoutError`: soon, if the broker is known to be silent.

        The caller can then turn to another broker, while one probe waits for this one.
        """
        self.probe(open_connection)
        async with asyncio.timeout(_PROBE_WAIT_SECONDS):
            while self.lasts:
                await asyncio.sleep(_POLL_SECONDS)
        began_at = monotonic()
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                return await open_connection()
        except TimeoutError:
            self.record(began_at)
            raise

    async def _run_probe(self, open_connection: Callable[[], Awaitable[C]]) -> None:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                (await open_connection()).close()
        except TimeoutError:
            return
        except Exception:  # a refusal is an answer too, and the caller's own attempt reports it
            pass
        self.lasts = False


@cache
def silence_of(host: str, port: int) -> BrokerSilence:
    return BrokerSilence()
