"""Timers for keys that come many at once. Those of one time share a row of a `TimerQueue`."""

from typing import Any

from streamproc.state.keys import number_key
from streamproc.state.tables import State
from streamproc.state.timers import TimerQueue

KEYS: Any = list[bytes] | bytes
"""The type of such a queue's values. Formats 1 and 2 have a row for each key."""

_ROW_BYTES = 4_000


class KeyTimers:
    """Adds and takes timers during one batch."""

    def __init__(self, state: State, queue: TimerQueue[list[bytes] | bytes]) -> None:
        self._state = state
        self._queue = queue
        self._row: list[bytes] = []
        self._row_time = 0
        self._room = 0

    def add(self, time: int, key: bytes) -> None:
        if time == self._row_time and len(key) <= self._room:
            self._row.append(key)  # it has been put, and is encoded only when the batch ends
            self._room -= len(key)
        # A row is stored under its first key. So if there is one, this timer is already set.
        elif not self._state[self._queue.table].get(number_key(time) + key):
            self._row, self._row_time, self._room = [key], time, _ROW_BYTES
            self._queue.add(self._state, time, key, self._row)

    def take(self, until: int, limit: int) -> list[bytes]:
        """Remove and return the earliest keys up to a time, in whole rows until `limit` is met."""
        self._room = 0
        due: list[bytes] = []
        while len(due) < limit and (rows := self._queue.take(self._state, until, 1)):
            due += rows[0] if isinstance(rows[0], list) else [rows[0]]
        return due
