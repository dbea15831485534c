"""Work that waits in a lane's state until its time has come."""

from collections.abc import Callable
from copy import copy
from typing import Generic, Literal, Self, TypeVar

from streamproc.state.keys import key_number, number_key
from streamproc.state.tables import TIMER_HEADS, OnRebuild, State, Table, V

Row = TypeVar("Row")

# No entry sorts before its queue's head. Starting there skips the tombstones of finished work,
# and a lane with nothing due needs no scan at all. `table_of` counts a head as a row of its
# queue, so a rebuild treats it as the queue says.
_HEADS = Table(TIMER_HEADS, bytes, on_rebuild="clear")
"""By the prefix of a queue's table: the key from which to look for its first entry."""


class TimerQueue(Generic[V]):
    """Declares a table of entries in order of time, like Flink's timers.

    An entry is identified by its time and its key together, so one key may have several.
    """

    def __init__(
        self,
        name: str,
        value_type: type[V],
        *,
        on_rebuild: OnRebuild,
        partition_by: Literal["claimant"] | None = None,
    ) -> None:
        """`partition_by` describes the keys given to `add`. See `Table` for the rest."""
        self._table = Table(
            name,
            value_type,
            on_rebuild=on_rebuild,
            partition_by="time and claimant" if partition_by else None,
        )

    def scoped(self, scope: str) -> Self:
        """A separate queue of the same declaration."""
        queue = copy(self)
        queue._table = self._table.scoped(scope)
        return queue

    @property
    def table(self) -> Table[V]:
        """For a pass over every entry. A row's key is `number_key(time)` and the entry's key."""
        return self._table

    def add(self, state: State, time: int, key: bytes, value: V) -> None:
        row = number_key(time) + key
        state[self._table].put(row, value)
        head = state[_HEADS].get(self._table.prefix)
        if head is None or row < head:
            state[_HEADS].put(self._table.prefix, row)

    def remove(self, state: State, time: int, key: bytes) -> None:
        state[self._table].delete(number_key(time) + key)

    def trim_head(self, state: State) -> None:
        """Forget the key of a first entry that was removed."""
        self.take(state, 2**63, limit=0)

    def is_due(self, state: State, until: int) -> bool:
        """Whether an entry may be due by then. It can be True for one that was removed."""
        head = state[_HEADS].get(self._table.prefix)
        return head is not None and key_number(head) <= until

    def take(self, state: State, until: int, limit: int) -> list[V]:
        """Remove and return the earliest entries, up to and including a time."""
        heads = state[_HEADS]
        head = heads.get(self._table.prefix)
        if head is None or key_number(head) > until:
            return []
        rows = state[self._table]
        taken: dict[bytes, V] = {}
        for row, value in rows.scan(start=head):
            if key_number(row) > until or len(taken) == limit:
                heads.put(self._table.prefix, row)
                break
            taken[row] = value
        else:
            heads.delete(self._table.prefix)
        for row in taken:
            rows.delete(row)
        return list(taken.values())


def expire_rows(
    state: State,
    table: Table[Row],
    timers: TimerQueue[bytes],
    time_of: Callable[[Row], int],
    until: int,
    limit: int,
) -> bool:
    """Delete up to `limit` rows whose time is no later than `until`. True if more may be due.

    `timers` has each row's key, at or before the row's time. So a row can be renewed without its
    timer, which is moved on only when it is due.
    """
    due = timers.take(state, until, limit)
    for key in due:
        row = state[table].get(key)
        if row is not None and time_of(row) > until:
            timers.add(state, time_of(row), key, key)
        else:
            state[table].delete(key)
    return len(due) == limit
