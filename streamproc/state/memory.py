"""State that starts empty, lives in memory, and is thrown away."""

from collections.abc import Iterator, Mapping

from sortedcontainers import SortedDict

from streamproc.state.tables import State


class MemoryStore:
    """One lane's rows in a sorted dictionary, for dry runs."""

    def __init__(self) -> None:
        self._rows: SortedDict[bytes, bytes] = SortedDict()

    def get(self, key: bytes) -> bytes | None:
        return self._rows.get(key)

    def scan(
        self, start: bytes, stop: bytes, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        keys = self._rows.irange(start, stop, inclusive=(True, False), reverse=reverse)
        return ((key, self._rows[key]) for key in keys)

    def write(self, changes: Mapping[bytes, bytes | None]) -> None:
        """Commit what `State.changes` returned."""
        for key, value in changes.items():
            if value is None:
                self._rows.pop(key, None)
            else:
                self._rows[key] = value


def memory_state() -> State:
    return State(MemoryStore())
