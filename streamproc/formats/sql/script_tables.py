"""Which table each name stands for, as a script creates, renames and drops them."""

from collections.abc import Iterator

from msgspec import Struct

from streamproc.formats.sql.actions import Action, Create, Drop, Rename, Use
from streamproc.formats.sql.tables import Name, TableNames
from streamproc.model.datasets import Dataset


class ScriptTable(Struct, eq=False):
    """One table, whatever it is called at the moment."""

    name: Dataset | None
    """None once it is dropped, and for a temporary table."""
    origin: Dataset | None = None
    """Its name before the script, unless the script made it."""
    number: int = -1
    """Of those that the script made."""


class ScriptTables:
    """Follows the actions that change what names mean."""

    def __init__(self, names: TableNames) -> None:
        self.names = names
        self.made: list[ScriptTable] = []
        self._older: list[ScriptTable] = []
        self._stored: dict[Dataset, ScriptTable | None] = {}
        self._temporary: dict[Dataset, ScriptTable] = {}
        self._made_names: set[Dataset] = set()

    def known(self, name: Name) -> ScriptTable | None:
        """The table, if the script has met it."""
        temporary = (self._temporary.get(key) for key in (name.local, name.dataset) if key)
        stored = (self._stored.get(key) for key in (name.dataset, *name.others))
        return next((table for table in (*temporary, *stored) if table), None)

    def find(self, name: Name) -> ScriptTable:
        """A table that the script has not met is taken to have been there before it."""
        if table := self.known(name):
            return table
        if name.is_temporary:
            return self._temporary.setdefault(name.dataset, ScriptTable(None))
        table = self._stored[name.dataset] = ScriptTable(name.dataset, name.dataset)
        self._older.append(table)
        return table

    def apply(self, action: Action) -> ScriptTable | None:
        """Returns the table that it makes, if any."""
        if isinstance(action, Use):
            self.names.use(action)
        elif isinstance(action, Create) and (name := self.names.of(action.table)):
            known = self.known(name)
            if not (action.if_absent and known and known.origin is None):
                return self._make(name, action.is_temporary or name.is_temporary)
        elif isinstance(action, Drop) and (name := self.names.of(action.table)):
            self._remove(self.find(name), name)
        elif isinstance(action, Rename):
            old, new = self.names.of(action.old), self.names.after_rename(action.old, action.new)
            if old and new:
                self._rename(old, new, action.swaps)
        return None

    def renamed(self) -> Iterator[tuple[Dataset, Dataset]]:
        """The first and last name of each older table that ends under another."""
        for table in self._older:
            if table.origin and table.name and table.origin != table.name:
                yield table.origin, table.name

    def dropped(self) -> set[Dataset]:
        """The names of older tables that no table has at the end, less the script's own."""
        origins = {table.origin for table in self._older if table.origin}
        return {name for name in origins - self._made_names if not self._stored.get(name)}

    def _make(self, name: Name, is_temporary: bool) -> ScriptTable:
        table = ScriptTable(None, number=len(self.made))
        self.made.append(table)
        self._put(table, name, is_temporary)
        if not is_temporary:
            self._made_names.add(name.dataset)
        return table

    def _put(self, table: ScriptTable, name: Name, is_temporary: bool) -> None:
        if is_temporary:
            self._temporary[name.local or name.dataset] = table
            return
        if replaced := self._stored.get(name.dataset):
            replaced.name = None
        self._stored[name.dataset] = table
        table.name = name.dataset

    def _remove(self, table: ScriptTable, name: Name) -> bool:
        """Returns whether it was temporary."""
        if table.name:
            self._stored[table.name] = None
            table.name = None
            return False
        if not (name.local and self._temporary.pop(name.local, None)):
            self._temporary.pop(name.dataset, None)
        return True

    def _rename(self, old: Name, new: Name, swaps: bool) -> None:
        moves = [(self.find(old), old, new)]
        if swaps:
            moves.append((self.find(new), new, old))
        were_temporary = [self._remove(table, name) for table, name, _ in moves]
        for (table, _, name), is_temporary in zip(moves, reversed(were_temporary), strict=True):
            self._put(table, name, is_temporary)
