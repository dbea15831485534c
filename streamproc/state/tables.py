"""Typed tables, and a batch's uncommitted changes to them."""

from collections.abc import Iterable, Iterator
from copy import copy
from heapq import merge
from operator import itemgetter
from typing import Any, ClassVar, Generic, Literal, TypeVar

from msgspec import msgpack
from sortedcontainers import SortedList

from streamproc.state.keys import after_prefix, number_key, text_key
from streamproc.state.store import KeyValueStore

V = TypeVar("V")

PART_BYTES = 768 * 1024
"""A larger value is kept in parts, because each row must fit in one changelog message."""

TIMER_HEADS = "agenda-head"
"""The name of the table that has a row for each `TimerQueue`, under that queue's name."""

_PARTS = text_key("part")
_IN_PARTS = b"\xc1"  # MessagePack never uses this byte. The number of parts follows.

_UNREAD = -1
_READS_PER_SCAN = 16  # about as many as cost the same

_encode = msgpack.Encoder().encode


OnRebuild = Literal["keep", "clear", "merge"]
"""What `rewind --rebuild` does to a table.

Clear what follows from runs, claims and symlinks, which a rebuild reads again or restores. Keep
what consumers and catalogs were already told, and what an operator entered. Merge what only adds up
from events, such as reads: the rows stay, as their events may be gone, unless --force is given.
"""

PartitionBy = Literal["claimant", "time and claimant", "copy"]
"""How a jobs table's rows move when the number of jobs lanes changes.

Either a row's key begins with the claimant that it belongs to, or with a time and then the
claimant, or every lane gets a copy of the row.
"""


class Table(Generic[V]):
    """Declares a table: its stored name, the type of its values, and how operations treat it.

    Declare it at the top level of the module that writes it. Values are never None. Set `large`
    unless the type bounds a value's size: it may cost a read before a write. Only the tables of
    the jobs stage need `partition_by`.
    """

    declared: ClassVar[list["Table[Any]"]] = []
    """Those of the modules imported so far. `operations.tables` imports them all."""

    def __init__(
        self,
        name: str,
        value_type: type[V],
        *,
        on_rebuild: OnRebuild,
        partition_by: PartitionBy | None = None,
        large: bool = False,
    ) -> None:
        self.name = name
        self.prefix = text_key(name)
        self.on_rebuild = on_rebuild
        self.partition_by = partition_by
        self.large = large
        self.decode = msgpack.Decoder(value_type).decode
        for other in Table.declared:
            # The jobs stage has its own lanes, and its tables are those with `partition_by`.
            if other.name == name and bool(other.partition_by) == bool(partition_by):
                raise ValueError(f'a table named "{name}" is already declared')
        Table.declared.append(self)

    def scoped(self, scope: str) -> "Table[V]":
        """A separate table of the same declaration, stored as `NAME/SCOPE`."""
        table = copy(self)
        table.name = f"{self.name}/{scope}"
        table.prefix = text_key(table.name)
        return table


def declared_name(stored_name: str) -> str:
    """A table's name without its scope."""
    return stored_name.partition("/")[0]


class Rows(Generic[V]):
    """One table as a batch sees it: its own changes over the committed rows.

    Values stay decoded until the batch ends, so a hot row is read and encoded once. A value
    that was changed in place must be put again.
    """

    def __init__(self, table: Table[V], store: KeyValueStore) -> None:
        self._table = table
        self._store = store
        self._values: dict[bytes, V | None] = {}  # all that was read or changed; None if absent
        self._changed: dict[bytes, V | None] = {}
        self._stored_parts: dict[bytes, int | None] = {}  # of rows that were read; None if absent
        self._changed_in_order: SortedList[bytes] | None = None  # made by the first scan

    def get(self, key: bytes) -> V | None:
        if key in self._values:
            return self._values[key]
        stored = self._store.get(self._table.prefix + key)
        if stored is None:
            value = self._stored_parts[key] = None
        elif stored[:1] == _IN_PARTS:
            self._stored_parts[key] = _part_count(stored)
            value = self._decode(key, stored)
        else:  # nearly every row, so it makes no further call
            self._stored_parts[key] = 0
            value = self._table.decode(stored)
        self._values[key] = value
        return value

    def put(self, key: bytes, value: V | None) -> None:
        if self._changed_in_order is not None and key not in self._changed:
            self._changed_in_order.add(self._table.prefix + key)
        self._changed[key] = self._values[key] = value

    def insert(self, key: bytes, value: V) -> None:
        """Put a row that is known to be absent. In a `large` table, that saves a read."""
        if key not in self._values:
            self._stored_parts[key] = None
        self.put(key, value)

    def delete(self, key: bytes) -> None:
        self.put(key, None)

    def scan(
        self, prefix: bytes = b"", *, start: bytes = b"", reverse: bool = False
    ) -> Iterator[tuple[bytes, V]]:
        """The rows under a prefix, from `start` on, in key order.

        Collect what you need before you change this table.
        """
        table = self._table.prefix
        low = table + max(prefix, start)
        high = after_prefix(table + prefix)
        committed = self._unchanged(self._store.scan(low, high, reverse))
        if not self._changed:
            return committed
        if self._changed_in_order is None:
            self._changed_in_order = SortedList(table + key for key in self._changed)
        keys = self._changed_in_order.irange(low, high, inclusive=(True, False), reverse=reverse)
        return merge(committed, self._not_deleted(keys), key=itemgetter(0), reverse=reverse)

    def encode_changes(self, changes: dict[bytes, bytes | None]) -> None:
        """Add this table's changed rows to `changes`, and delete the parts of their old values."""
        table, stored_parts, prefix = self._table, self._stored_parts, self._table.prefix
        may_have_parts = table.large and (len(self._changed) < _READS_PER_SCAN or self._has_parts())
        for key, value in self._changed.items():
            old_parts = stored_parts.get(key, _UNREAD)
            if old_parts == _UNREAD and (may_have_parts or (value is None and table.large)):
                stored = self._store.get(prefix + key)
                old_parts = None if stored is None else _part_count(stored)
            if old_parts and old_parts > 0:
                for index in range(old_parts):
                    changes[self._part_key(key, index)] = None
            if value is None:
                if old_parts is not None:  # a row that came and went in one batch leaves no trace
                    changes[prefix + key] = None
                continue
            encoded = _encode(value)
            if len(encoded) > PART_BYTES:
                assert table.large, f"table {table.name} holds a large value, and must say so"
                starts = range(0, len(encoded), PART_BYTES)
                for index, start in enumerate(starts):
                    changes[self._part_key(key, index)] = encoded[start : start + PART_BYTES]
                encoded = _IN_PARTS + b"%d" % len(starts)
            changes[prefix + key] = encoded

    def _has_parts(self) -> bool:
        prefix = _PARTS + self._table.prefix
        return any(self._store.scan(prefix, after_prefix(prefix)))

    def _unchanged(self, rows: Iterable[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, V]]:
        prefix_length = len(self._table.prefix)
        for stored_key, stored in rows:
            key = stored_key[prefix_length:]
            if key not in self._changed:
                yield key, self._decode(key, stored)

    def _not_deleted(self, changed_keys: Iterable[bytes]) -> Iterator[tuple[bytes, V]]:
        prefix_length = len(self._table.prefix)
        for stored_key in changed_keys:
            key = stored_key[prefix_length:]
            value = self._values[key]
            if value is not None:
                yield key, value

    def _decode(self, key: bytes, stored: bytes) -> V:
        if count := _part_count(stored):
            stored = b"".join(self._store.get(self._part_key(key, n)) or b"" for n in range(count))
        return self._table.decode(stored)

    def _part_key(self, key: bytes, index: int) -> bytes:
        return _PARTS + self._table.prefix + key + number_key(index)


def _part_count(stored: bytes) -> int:
    """Zero for a value that is stored whole."""
    return int(stored[1:]) if stored[:1] == _IN_PARTS else 0


def table_of(key: bytes) -> str:
    """The table that a stored row belongs to. Empty for a runtime's own, such as the position."""
    # A part of a value, and the head of a queue, belong to the table that is named next.
    key = key.removeprefix(_PARTS).removeprefix(text_key(TIMER_HEADS))
    return key.partition(b"\0")[0].decode()


class State:
    """A lane's state during one batch. Nothing is durable until a runtime commits `changes()`."""

    def __init__(self, store: KeyValueStore) -> None:
        self.store = store
        self._rows: dict[str, Rows[Any]] = {}

    def __getitem__(self, table: Table[V]) -> Rows[V]:
        rows = self._rows.get(table.name)
        if rows is None:
            rows = self._rows[table.name] = Rows(table, self.store)
        return rows

    def keys(self, table: Table[V], prefix: bytes = b"", start: bytes = b"") -> Iterator[bytes]:
        """The keys of the committed rows, as `Rows.scan` takes its range. No value is decoded."""
        low = table.prefix + max(prefix, start)
        high = after_prefix(table.prefix + prefix)
        return (key[len(table.prefix) :] for key, _ in self.store.scan(low, high))

    def changes(self) -> dict[bytes, bytes | None]:
        """Every changed row as bytes. None deletes."""
        changes: dict[bytes, bytes | None] = {}
        for rows in self._rows.values():
            rows.encode_changes(changes)
        return changes
