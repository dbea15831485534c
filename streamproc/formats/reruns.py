"""Most events are reruns, whose facts need not be built and digested again."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import msgpack

from streamproc.model.digests import digest_of

Fields = TypeVar("Fields")
Built = TypeVar("Built")

_ENTRY_BYTES = 100


class RerunCache(Generic[Fields, Built]):
    """Remembers what `build` made of equal fields, up to a total encoded size."""

    def __init__(self, build: Callable[[Fields], Built], max_bytes: int = 4 * 2**20) -> None:
        self._build = build
        self._room = max_bytes
        self._max_entry_bytes = max_bytes // 4
        self._entries: OrderedDict[bytes, tuple[Built, int]] = OrderedDict()

    def get(self, fields: Fields) -> Built:
        key = digest_of(fields)
        if entry := self._entries.get(key):
            self._entries.move_to_end(key)
            return entry[0]

        built = self._build(fields)
        size = _ENTRY_BYTES + len(msgpack.encode(built))
        if size <= self._max_entry_bytes:
            self._entries[key] = built, size
            self._room -= size
            while self._room < 0:
                _, (_, freed) = self._entries.popitem(last=False)
                self._room += freed
        return built
