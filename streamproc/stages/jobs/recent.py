"""The cache for what every rerun looks up. A hit in one of `cachetools` takes four calls."""

from collections import OrderedDict
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Keeps the most recently used values, up to a total weight."""

    def __init__(self, max_weight: int) -> None:
        self._max_weight = max_weight
        self._weight = 0
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()

    def get(self, key: K) -> V | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def put(self, key: K, value: V, weight: int) -> None:
        """A value that alone is too heavy is not kept."""
        self.remove(key)
        if weight <= self._max_weight:
            self._entries[key] = (value, weight)
            self._weight += weight
        while self._weight > self._max_weight:
            _, (_, freed) = self._entries.popitem(last=False)
            self._weight -= freed

    def remove(self, key: K) -> None:
        if removed := self._entries.pop(key, None):
            self._weight -= removed[1]
