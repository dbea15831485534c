"""Work that waits in a lane's state until its time has come."""

from typing import Generic

from streamproc.state.keys import key_number, number_key
from streamproc.state.tables import AGENDA_HEADS, State, Table, V

# No entry sorts before its agenda's head. Starting there skips the tombstones of finished work,
# and a lane with nothing due needs no scan at all.
_HEADS = Table(AGENDA_HEADS, bytes)


class Agenda(Generic[V]):
    """Entries in order of time. One key may stand at several times."""

    def __init__(self, name: str, value_type: type[V]) -> None:
        self._table = Table(name, value_type)
        self._name = self._table.prefix

    def add(self, state: State, time: int, key: bytes, value: V) -> None:
        row = number_key(time) + key
        state[self._table].put(row, value)
        head = state[_HEADS].get(self._name)
        if head is None or row < head:
            state[_HEADS].put(self._name, row)

    def remove(self, state: State, time: int, key: bytes) -> None:
        state[self._table].delete(number_key(time) + key)

    def is_due(self, state: State, until: int) -> bool:
        """False is certain. True may turn out to be an entry that was removed."""
        head = state[_HEADS].get(self._name)
        return head is not None and key_number(head) <= until

    def take(self, state: State, until: int, limit: int) -> list[V]:
        """Remove and return the earliest entries, up to and including a time."""
        heads, rows = state[_HEADS], state[self._table]
        head = heads.get(self._name)
        if head is None or key_number(head) > until:
            return []
        taken: dict[bytes, V] = {}
        for row, value in rows.scan(start=head):
            if key_number(row) > until or len(taken) == limit:
                heads.put(self._name, row)
                break
            taken[row] = value
        else:
            heads.delete(self._name)
        for row in taken:
            rows.delete(row)
        return list(taken.values())
