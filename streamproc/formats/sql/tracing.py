"""Plans a script's actions, and traces its lineage through the tables that do not outlast it."""

import re
from collections.abc import Sequence

from msgspec import Struct
from sqlglot import exp

from streamproc.formats.sql.actions import Action, Alter, Clear, Create, Drop, Rename, Write
from streamproc.formats.sql.anonymous import without_names
from streamproc.formats.sql.parsing import Unreadable
from streamproc.formats.sql.planner import Planner
from streamproc.formats.sql.script import Script, Session, Step
from streamproc.formats.sql.script_tables import ScriptTable, ScriptTables
from streamproc.model import plans
from streamproc.model.binding import bind
from streamproc.model.datasets import Dataset
from streamproc.model.partitions import DYNAMIC
from streamproc.model.plans import Effect, Output, Outputs, Role, Select, Source, Star, Statement
from streamproc.model.reports import Partition
from streamproc.model.schemas import Column, Schema

_USUAL_RELATIONS = 30
_MAX_RELATIONS = 30_000
"""Beyond the usual, in all statements. Each has a copy of the temporary tables that it reads."""

_DBT_STAND_IN = re.compile(r"__dbt_(?:tmp|backup)\d*(?=\W?\Z)", re.IGNORECASE)
_UNKNOWN_COLUMNS = Select((Outputs(()),))


class _Contents(Struct):
    """What is known of a table that the script made."""

    relation: int
    columns: tuple[str, ...] = ()
    """All of them, if they were declared."""
    is_empty: bool = False
    is_unread: bool = False
    """It holds something that no later statement has read."""


class Tracer:
    """Takes the actions of one script in order.

    `last_names` has, for each table that the script makes, its name at the end, or None.
    """

    def __init__(
        self,
        session: Session,
        tables: ScriptTables,
        last_names: Sequence[Dataset | None],
        variables: frozenset[str],
    ) -> None:
        self._tables = tables
        self._last_names = last_names
        self._keeps_stand_ins = session.keeps_stand_ins
        self._dialect = "" if session.dialect.name == "ansi" else session.dialect.name
        self._planner = Planner(self._dialect, self._table_of, variables)
        self._spell = self._planner.spelling.name
        self._contents: dict[ScriptTable, _Contents] = {}
        self._steps: dict[tuple[int, Dataset | None], Step] = {}
        self._schemas: list[Schema] = []
        self._cleared: list[Partition] = []
        self._maybe_read: set[Dataset] = set()
        self._not_dropped: set[Dataset | None] = set()
        self._traced_names: set[str] = set()
        self._number = self._relations = 0

    def take(self, number: int, action: Action, *, is_run: bool = True) -> None:
        """`number` is that of the action's statement. One that is not run removes nothing."""
        self._number = number
        if not is_run and isinstance(action, Drop | Rename | Clear | Alter):
            table = self._find(action.old if isinstance(action, Rename) else action.table)
            if table and table.origin:
                if isinstance(action, Clear | Alter):
                    return
                self._not_dropped.add(table.origin)
        if isinstance(action, Create):
            self._create(action)
        elif isinstance(action, Write):
            self._write(action)
        elif isinstance(action, Clear):
            self._clear(action)
        elif isinstance(action, Alter):
            self._alter(action)
        else:
            self._tables.apply(action)

    def define(self, number: int, query: exp.Expr, target: Dataset) -> None:
        self._number = number
        self._add(self._planner.query(query), target, "defines")

    def read_leftovers(self) -> None:
        """Filling a table that is traced through, and that nothing reads, is a read."""
        self._number += 1
        for contents in self._contents.values():
            self._note_unread(contents)

    def finish(self) -> Script:
        self._relations = 0
        real = self._real
        renamed = {real(old): real(new) for old, new in self._tables.renamed()}
        for old, new in renamed.items():
            if old != new:
                self._number += 1
                rows = Select((Star(),), (Source(self._planner.add(plans.Table(old))),))
                # After a swap, each table's earlier lineage still says where the other's came from.
                self._add(self._planner.add(rows), new, "changes" if new in renamed else "defines")
        dropped = self._tables.dropped() - self._not_dropped
        gone = (d for d in dropped if d == real(d) and renamed.get(d) != d)
        return Script(
            tuple(dict.fromkeys(self._steps.values())),
            tuple(self._schemas),
            tuple(sorted(gone)),
            tuple(sorted(set(self._cleared))),
            tuple(sorted(self._maybe_read)),
        )

    def _find(self, node: exp.Table | None) -> ScriptTable | None:
        name = self._tables.names.of(node) if node else None
        return self._tables.find(name) if name else None

    def _dataset(self, table: ScriptTable | None) -> Dataset | None:
        """None if it is traced through."""
        if table is None:
            return None
        if table.origin is None:
            name = self._last_names[table.number] if table.number >= 0 else None
        else:
            name = table.name if table.name == table.origin else table.origin
        return name and self._real(name)

    def _table_of(self, node: exp.Table) -> Dataset | int | None:
        name = self._tables.names.of(node)
        if name is None:
            return (
                self._planner.add(_UNKNOWN_COLUMNS)
                if isinstance(node.this, exp.Identifier)
                else None
            )
        table = self._tables.find(name)
        if table.origin:
            self._maybe_read.update(name.others)
        if dataset := self._dataset(table):
            return dataset
        contents = self._contents_of(table)
        contents.is_unread = False
        self._traced_names.add(node.name.casefold())
        return contents.relation

    def _contents_of(self, table: ScriptTable) -> _Contents:
        if table not in self._contents:
            self._contents[table] = _Contents(self._planner.add(_UNKNOWN_COLUMNS), is_empty=True)
        return self._contents[table]

    def _statement(self, relation: int, target: Dataset | None, effect: Effect) -> Statement:
        if self._relations > _MAX_RELATIONS:
            raise Unreadable("SQL too large", "the script takes too long to trace")
        statement = self._planner.statement(relation, target, effect)
        self._relations += max(len(statement.plan) - _USUAL_RELATIONS, 0)
        return statement

    def _add(
        self, relation: int, target: Dataset | None, effect: Effect, how: Step | None = None
    ) -> None:
        statement = self._statement(relation, target, effect if target else "reads")
        statement = without_names(statement, self._traced_names)
        if target is None and not statement.sources:
            return
        step = self._steps.get((self._number, target)) or how or Step(())
        statements = tuple(dict.fromkeys((*step.statements, statement)))
        self._steps[self._number, target] = Step(
            statements, step.is_view, step.partitions, step.overwrites
        )

    def _note_unread(self, contents: _Contents) -> None:
        if contents.is_unread:
            contents.is_unread = False
            self._add(contents.relation, None, "reads")

    def _create(self, action: Create) -> None:
        planner = self._planner
        names = tuple(map(self._spell, action.columns))
        try:
            # Its query may read the table that it replaces.
            rows = planner.renamed(planner.query(action.query), names) if action.query else None
            like = [self._table_of(each) for each in action.like]
        finally:
            table = self._tables.apply(action)
        target = self._dataset(table)
        how = Step((), action.is_view, overwrites=not (action.is_view or action.if_absent))
        if rows is not None:
            if table and not target:
                self._contents[table] = _Contents(rows, is_unread=True)
            else:
                sources = self._statement(rows, target, "defines").sources
                self._add(rows, target, "replaces" if sources == (target,) else "defines", how)
        elif table and like:
            empty = self._like(like, names, with_sources=target is not None)
            self._contents[table] = _Contents(empty)
            if target and like != [target]:
                self._add(empty, target, "defines", Step(()))
        elif table and names:
            self._contents[table] = _Contents(self._empty(names), names)
            if target:
                columns = tuple(map(Column, names, map(self._type, action.columns)))
                self._schemas.append(Schema(target, columns, maybe_stale=action.if_absent))

    def _empty(self, names: Sequence[str]) -> int:
        return self._planner.add(Select(tuple(Output(name, ()) for name in names)))

    def _like(
        self, tables: Sequence[Dataset | int | None], names: Sequence[str], *, with_sources: bool
    ) -> int:
        """The tables' columns and then the named ones, with no values in them."""
        planner = self._planner
        parts = []
        for table in tables:
            sources: tuple[Source, ...] = ()
            if with_sources and isinstance(table, Dataset):
                sources = (Source(planner.add(plans.Table(table))),)
            columns = planner.add(Select((Outputs(()),), sources))
            parts.append(
                planner.inserted(columns, table) if isinstance(table, Dataset) else columns
            )
        added = (Output(name, ()) for name in names)
        return planner.add(Select((Star(), *added), tuple(map(Source, parts))))

    def _type(self, column: exp.Expr) -> str:
        kind = column.args.get("kind")
        if not isinstance(kind, exp.DataType):
            return ""
        text = kind.sql(self._dialect, comments=False).lower()
        return re.split(r"[(<]", text)[0] if "'" in text or '"' in text else text

    def _write(self, action: Write) -> None:
        planner = self._planner
        rows = planner.query(action.query)
        table = self._find(action.target)
        target = self._dataset(table)
        contents = self._contents.get(table) if table else None
        names = tuple(map(self._spell, action.columns))
        static = [key for key, _ in action.partition if key != DYNAMIC]
        if not names and action.by_position and contents and contents.columns:
            names = tuple(name for name in contents.columns if name.lower() not in static)
        rows = planner.renamed(rows, names)
        if table and not target:
            self._fill(table, rows, names, action)
            return
        if target and action.by_position and not names:
            last = tuple(map(self._spell, action.dynamic_keys))
            rows = planner.add(plans.Inserted(rows, target, tuple(static), last))
        partitions = (Partition(target, action.partition),) if target and action.partition else ()
        self._add(rows, target, action.effect, Step((), False, partitions, action.overwrites))

    def _fill(self, table: ScriptTable, rows: int, names: Sequence[str], action: Write) -> None:
        """Add what a statement writes to a table that is traced through."""
        planner, contents = self._planner, self._contents_of(table)
        if action.effect == "replaces":
            self._make_empty(contents)
        old = Source(contents.relation, ("old",))
        if contents.is_empty:
            contents.relation = rows
        elif names:
            both = (
                Output(
                    name, tuple(plans.Name((side, name), Role.COPIED) for side in ("old", "new"))
                )
                for name in dict.fromkeys(names)
            )
            star = Star(("old",), replaced=tuple(both))
            contents.relation = planner.add(Select((star,), (old, Source(rows, ("new",)))))
        elif action.query.expressions == [exp.Null()] and not action.by_position:
            contents.relation = planner.add(
                Select((Star(),), (old,), (plans.Subquery(rows, None),))
            )
        else:
            contents.relation = planner.combined([old.relation, rows], not action.by_position)
        contents.is_empty, contents.is_unread = False, True

    def _make_empty(self, contents: _Contents) -> None:
        self._note_unread(contents)
        before = self._statement(contents.relation, None, "reads")
        if not before.sources:
            return
        contents.columns = bind(before, lambda _: None).columns or ()
        contents.is_empty = not contents.columns
        contents.relation = (
            self._empty(contents.columns)
            if contents.columns
            else self._planner.add(_UNKNOWN_COLUMNS)
        )

    def _clear(self, action: Clear) -> None:
        table = self._find(action.table)
        if target := self._dataset(table):
            if not any(key == DYNAMIC for key, _ in action.partition):
                self._cleared.append(Partition(target, action.partition))
        elif table and not action.partition:
            self._make_empty(self._contents_of(table))

    def _alter(self, action: Alter) -> None:
        table = self._find(action.table)
        if table is None:
            return
        changes = tuple(
            (self._spell(old) if old else "", self._spell(new) if new else "")
            for old, new in action.changes
        )
        if target := self._dataset(table):
            self._schemas.append(Schema(target, changes=changes))
            self._contents.pop(table, None)
            return
        contents = self._contents_of(table)
        star = Star(
            excluded=tuple(old for old, new in changes if not new),
            renamed=tuple((old, new) for old, new in changes if old and new),
        )
        added = (Output(new, ()) for old, new in changes if not old)
        contents.relation = self._planner.add(Select((star, *added), (Source(contents.relation),)))
        contents.columns = ()

    def _real(self, dataset: Dataset) -> Dataset:
        """dbt builds `x` as `x__dbt_tmp`, and the rename may be in another record."""
        if self._keeps_stand_ins:
            return dataset
        return Dataset(dataset.namespace, _DBT_STAND_IN.sub("", dataset.name))
