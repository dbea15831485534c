"""The columns of a plan's relations while it is bound, and finding one by name.

A table's columns stay one `Unlisted` entry for as long as possible, so that its schema is asked
for only when the text does not settle a name.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from streamproc.model.datasets import Dataset
from streamproc.model.plans import Role

SchemaOf = Callable[[Dataset], Sequence[str] | None]
"""A table's top-level columns in order, or None if they are not known."""

MAX_STEPS = 2_000_000
_MAX_FIELD_DEPTH = 8


class TooMuchWork(Exception):
    """Binding a statement took more than `MAX_STEPS`."""


class Origin(NamedTuple):
    """A stored column that a value depends on."""

    dataset: Dataset
    column: str
    role: Role
    within: tuple[str, ...] = ()
    """The one field of the value that depends on it."""


Value = frozenset[Origin]
NOTHING: Value = frozenset()


class Column(NamedTuple):
    """One column of a relation."""

    name: str
    value: Value


class Unlisted(NamedTuple):
    """All the columns of a table or, with no table, any number that depend on `value`."""

    table: Dataset | None
    value: Value = NOTHING
    changes: tuple[tuple[str, Column | None], ...] = ()
    """Columns that are replaced or left out, by their folded names."""


Entry = Column | Unlisted


class Found(NamedTuple):
    """A column, and the index of the entry that holds it."""

    at: int
    column: Column


def field_of(value: Value, fields: Sequence[str]) -> Value:
    """A field of a struct. Of a stored column, it is a column with a dotted name."""
    for field in fields:
        value = frozenset(
            _field_origin(origin, field)
            for origin in value
            if not origin.within or origin.within[0].casefold() == field.casefold()
        )
    return value


def _field_origin(origin: Origin, field: str) -> Origin:
    if origin.within:
        return origin._replace(within=origin.within[1:])
    if origin.role == Role.COPIED and origin.column.count(".") < _MAX_FIELD_DEPTH:
        return origin._replace(column=f"{origin.column}.{field}")
    return origin._replace(role=max(origin.role, Role.COMPUTED))


def as_field(value: Value, fields: tuple[str, ...]) -> Value:
    """A struct with the value as one field."""
    if not fields:
        return value
    return frozenset(o._replace(within=(fields + o.within)[:_MAX_FIELD_DEPTH]) for o in value)


def listed(entries: Iterable[Entry], name: str) -> Found | None:
    """The column of that name among those that the text lists. The same case is preferred."""
    folded = name.casefold()
    found = None
    for at, entry in enumerate(entries):
        for column in [entry] if isinstance(entry, Column) else _replacements(entry):
            if column.name == name:
                return Found(at, column)
            if found is None and column.name.casefold() == folded:
                found = Found(at, column)
    return found


def may_hold(entries: Sequence[Entry], name: str) -> list[tuple[int, Unlisted]]:
    """The unlisted entries that may have a column of that name, with their indexes."""
    return [
        (at, entry)
        for at, entry in enumerate(entries)
        if isinstance(entry, Unlisted) and name.casefold() not in dict(entry.changes)
    ]


def _replacements(entry: Unlisted) -> list[Column]:
    return [column for _, column in entry.changes if column is not None]


def _stored(table: Dataset, name: str) -> Column:
    return Column(name, frozenset({Origin(table, name, Role.COPIED)}))


class Columns:
    """Answers questions about entries from schemas, and keeps what was used or left in doubt."""

    def __init__(self, schema_of: SchemaOf) -> None:
        self.used: set[tuple[Dataset, str]] = set()
        """Columns without which the statement would fail."""
        self.unresolved: set[Dataset] = set()
        self._schema_of = schema_of
        self._schemas: dict[Dataset, Sequence[str] | None] = {}
        self._folded: dict[Dataset, set[str]] = {}
        self._steps = 0

    def spend(self, steps: int) -> None:
        self._steps += steps + 1
        if self._steps > MAX_STEPS:
            raise TooMuchWork

    def schema(self, table: Dataset) -> Sequence[str] | None:
        if table not in self._schemas:
            self._schemas[table] = schema = self._schema_of(table) or None
            self._folded[table] = {name.casefold() for name in schema or ()}
        return self._schemas[table]

    def has(self, entry: Unlisted, name: str) -> bool | None:
        """Whether the entry's table has the column. None if that is not known."""
        if (entry.table, name) in self.used:
            return True
        if entry.table is None or self.schema(entry.table) is None:
            return None
        return name.casefold() in self._folded[entry.table]

    def as_role(self, value: Value, role: Role) -> Value:
        self.spend(len(value))
        if role == Role.COPIED:
            return value
        return frozenset(Origin(o.dataset, o.column, max(o.role, role)) for o in value)

    def use(self, value: Value) -> Value:
        self.spend(len(value))
        self.used.update((origin.dataset, origin.column) for origin in value)
        return value

    def doubt(self, entries: Iterable[Entry]) -> None:
        """Mark every table behind the entries as unresolved."""
        for entry in entries:
            self.spend(len(entry.value))
            self.unresolved.update(origin.dataset for origin in entry.value)
            if isinstance(entry, Unlisted):
                self.doubt(_replacements(entry))
                if entry.table is not None:
                    self.unresolved.add(entry.table)

    def expand(self, entries: Iterable[Entry]) -> list[Entry]:
        """List the columns of each table whose schema is known."""
        expanded: list[Entry] = []
        for entry in entries:
            table = entry.table if isinstance(entry, Unlisted) else None
            schema = None if table is None else self.schema(table)
            if isinstance(entry, Column) or table is None or schema is None:
                expanded.append(entry)
            else:
                changes = dict(entry.changes)
                columns = [changes.pop(n.casefold(), _stored(table, n)) for n in schema]
                expanded += [column for column in columns if column is not None]
                if changes:
                    # The text names a column that the schema lacks, so the schema is stale.
                    expanded.append(Unlisted(None, NOTHING, tuple(changes.items())))
                    self.unresolved.add(table)
        self.spend(len(expanded))
        return expanded

    def known(self, entries: Iterable[Entry]) -> list[Column]:
        """Every column that can be listed. The tables of the others are unresolved."""
        columns = []
        for entry in self.expand(entries):
            if isinstance(entry, Column):
                columns.append(entry)
            else:
                columns += [Column("", entry.value), *_replacements(entry)]
                if entry.table is not None:
                    self.unresolved.add(entry.table)
        return columns

    def whole(self, entries: Iterable[Entry], role: Role) -> Value:
        """A value that depends on every column."""
        return self.as_role(NOTHING.union(*(c.value for c in self.known(entries))), role)

    def leading(self, entries: Iterable[Entry]) -> tuple[list[Column], list[Entry]]:
        """The columns whose positions are known, and the entries after them."""
        expanded = self.expand(entries)
        columns = []
        for entry in expanded:
            if isinstance(entry, Unlisted):
                break
            columns.append(entry)
        return columns, expanded[len(columns) :]

    def find(self, entries: Sequence[Entry], name: str) -> Found | None:
        """The column that the entries must have. If it is unclear which, they are unresolved."""
        self.spend(len(entries))
        if found := listed(entries, name):
            again = listed(entries[found.at + 1 :], name)
            if again and again.column.name == found.column.name and again.column != found.column:
                self.doubt([found.column, again.column])
            return found
        candidates = may_hold(entries, name)
        holders = [(at, e) for at, e in candidates if (e.table, name) in self.used] or candidates
        if len(holders) > 1:
            answers = [(candidate, self.has(candidate[1], name)) for candidate in candidates]
            sure = [candidate for candidate, has in answers if has]
            possible = [candidate for candidate, has in answers if has is None]
            holders = sure[:1] or possible
            # Where one schema alone decides, it may be stale.
            if len(sure) > 1 or any(entry.table for _, entry in possible):
                self.doubt(e for at, e in candidates if [at] != [held for held, _ in holders])
        if len(holders) != 1:
            self.doubt([entry for _, entry in candidates] or entries)
            return None
        at, entry = holders[0]
        if entry.table is None:
            return Found(at, Column(name, entry.value))
        return Found(at, _stored(entry.table, name))

    def change(self, entries: Sequence[Entry], found: Found, column: Column | None) -> list[Entry]:
        """The entries with one column replaced or left out."""
        entry = entries[found.at]
        instead: list[Entry] = [] if column is None else [column]
        if isinstance(entry, Unlisted):
            changes = dict(entry.changes)
            keys = (key for key, changed in entry.changes if changed == found.column)
            changes[next(keys, found.column.name.casefold())] = column
            instead = [entry._replace(changes=tuple(changes.items()))]
        return [*entries[: found.at], *instead, *entries[found.at + 1 :]]
