"""Most events are reruns, whose facts need not be built and digested again."""

from collections.abc import Callable
from hashlib import sha256
from typing import Generic, TypeVar

from cachetools import LRUCache
from msgspec import msgpack

Fields = TypeVar("Fields")
Built = TypeVar("Built")

_ENTRY_BYTES = 100


class RerunCache(Generic[Fields, Built]):
    """Remembers what `build` made of equal fields, up to a total encoded size."""

    def __init__(self, build: Callable[[Fields], Built], max_bytes: int = 4 * 2**20) -> None:
        self._build = build
        self._known: LRUCache[bytes, Built] = LRUCache(max_bytes, _size)

    def get(self, fields: Fields) -> Built:
        key = sha256(msgpack.encode(fields)).digest()  # processors do this one in hardware
        try:
            return self._known[key]
        except KeyError:
            built = self._build(fields)
        # One huge event must not push out all the others.
        if _size(built) <= self._known.maxsize / 4:
            self._known[key] = built
        return built


def _size(built: object) -> int:
    return _ENTRY_BYTES + len(msgpack.encode(built))
