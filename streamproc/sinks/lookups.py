"""What a catalog said of a name, kept for a while, since look-ups are charged like writes."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from cachetools import TLRUCache

from streamproc.config.sinks import SinkSettings

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_NAMES = 100_000
_FOUND_SECONDS = 86_400


class Lookups(Generic[K, V]):
    """An answer that is not final is asked again before its target's `recheck` comes round."""

    def __init__(
        self,
        settings: SinkSettings,
        ask: Callable[[K], Awaitable[V]],
        is_final: Callable[[V], bool] = bool,
    ) -> None:
        missed_seconds = settings.recheck.ms / 2000
        self._ask = ask
        self._known: TLRUCache[K, tuple[V]] = TLRUCache(
            _NAMES,
            lambda _, kept, now: now + (_FOUND_SECONDS if is_final(kept[0]) else missed_seconds),
        )

    async def get(self, key: K) -> V:
        if (kept := self._known.get(key)) is None:
            kept = self._known[key] = (await self._ask(key),)
        return kept[0]

    def put(self, key: K, value: V) -> None:
        self._known[key] = (value,)

    def clear(self) -> None:
        self._known.clear()
