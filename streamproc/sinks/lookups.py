"""A cache of a catalog's answers about names. Look-ups use up its rate limit as writes do."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from cachetools import TLRUCache

from streamproc.config.sinks import SinkSettings

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_MAX_NAMES = 100_000
_FINAL_SECONDS = 86_400


class LookupCache(Generic[K, V]):
    """Calls `look_up` for a key, and keeps the answer.

    A final answer is kept for a day. Any other is kept for half of `recheck`, so that it has
    expired when its target is revisited.
    """

    def __init__(
        self,
        settings: SinkSettings,
        look_up: Callable[[K], Awaitable[V]],
        is_final: Callable[[V], bool] = bool,
    ) -> None:
        provisional_seconds = settings.recheck.ms / 1000 / 2

        def expiry(_key: K, boxed: tuple[V], now: float) -> float:
            return now + (_FINAL_SECONDS if is_final(boxed[0]) else provisional_seconds)

        self._look_up = look_up
        # Each answer is in a tuple, to tell an answer of None from a miss.
        self._answers: TLRUCache[K, tuple[V]] = TLRUCache(_MAX_NAMES, expiry)

    async def get(self, key: K) -> V:
        boxed = self._answers.get(key)
        if boxed is None:
            boxed = self._answers[key] = (await self._look_up(key),)
        return boxed[0]

    def put(self, key: K, value: V) -> None:
        self._answers[key] = (value,)

    def clear(self) -> None:
        self._answers.clear()
