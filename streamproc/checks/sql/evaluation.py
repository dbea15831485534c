"""Binds a statement to say why it would fail, and what it would compute."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from streamproc.checks.sql.tables import ROWS, Tables
from streamproc.checks.unlinked_sql import BINDS_VIEWS_EARLY
from streamproc.formats.sql.script import FORMULA
from streamproc.model import plans
from streamproc.model.binding import Binder, Result
from streamproc.model.datasets import Dataset, outermost
from streamproc.model.digests import digest_of
from streamproc.model.plan_columns import (
    NOTHING,
    Column,
    Entry,
    Origin,
    TooMuchWork,
    Value,
    may_hold,
)
from streamproc.model.plan_scopes import Scope
from streamproc.model.plans import Role
from streamproc.model.schemas import RunStatement

# What is computed is followed as if it were a column of one of these.
_FORMULAS = Dataset("", "formulas")
_ORDERS = Dataset("", "orders")

_BUILT_IN = re.compile(
    r"_\w+|metadata\$\w+|\$\w+|\w+__\w+|rowid|rownum|ctid|oid|tableoid|xmin|xmax|level|sysdate"
    r"|user|default|(?:current|session)_\w+"
)
"""Names that engines answer though no schema lists them."""


class Fault(NamedTuple):
    """One reason why a statement fails."""

    kind: Literal["table", "column", "layout"]
    message: str
    table: Dataset | None = None
    column: str = ""


class Computed(Struct, frozen=True):
    """A column of a result, or its choice of rows."""

    digest: bytes
    uses: tuple[tuple[Dataset, str], ...]
    has_formula: bool


class Evaluation(Struct):
    """A statement's result under some tables."""

    faults: list[Fault]
    names: tuple[str, ...] | None
    values: dict[str, Computed]
    """By column, and for `ROWS`."""
    unresolved: set[Dataset]


def evaluate(each: RunStatement, tables: Tables, *, formulas: bool = True) -> Evaluation:
    """Without `formulas`, it is as exact as a stored statement, which has none."""
    try:
        return _Evaluator(each, tables, formulas).evaluation()
    except (TooMuchWork, RecursionError):
        return Evaluation([], None, {}, {tables.node(each.ref(s)) for s in each.statement.sources})


class _Evaluator(Binder):
    def __init__(self, each: RunStatement, tables: Tables, formulas: bool) -> None:
        self._ref = each.ref
        self._nodes: dict[Dataset, Dataset] = {}
        super().__init__(each.statement, lambda name: tables[self._node(name)].names)
        self._tables = tables
        self._formulas = formulas
        self._faults: list[Fault] = []
        self._unresolved: set[Dataset] = set()

    def evaluation(self) -> Evaluation:
        statement, columns = self._statement, self._columns
        result = self._result(len(statement.plan) - 1, None)
        outputs = columns.known(result.entries)
        names = tuple(each.name for each in outputs)
        for source, column in sorted(columns.used):
            if source.namespace and column:
                self._need(source, column)
        if statement.target and statement.effect == "defines":
            self._need_distinct(names)
        elif statement.target:
            self._check_write(statement.target, names)
        values = {ROWS: self._computed(result.rows)}
        for number, each in enumerate(outputs, 1):
            key = outermost(each.name)
            values[f"#{number}" if key in values else key] = self._computed(each.value)
        unresolved = {self._node(each) for each in columns.unresolved if each.namespace}
        is_listed = not may_hold(columns.expand(result.entries), "") and all(names)
        return Evaluation(
            list(dict.fromkeys(self._faults)),
            names if is_listed else None,
            values,
            unresolved | self._unresolved,
        )

    def _node(self, name: Dataset) -> Dataset:
        if name not in self._nodes:
            self._nodes[name] = self._tables.node(self._ref(name))
        return self._nodes[name]

    def _check_write(self, target: Dataset, names: Sequence[str]) -> None:
        self._need(target)
        last = self._statement.plan[-1]
        while isinstance(last, plans.With):
            last = self._statement.plan[last.relation]
        if isinstance(last, plans.Renamed):
            self._need_width(self._results[last.relation].entries, len(last.names))
            self._need_distinct(last.names)
        if self._statement.effect == "changes" or isinstance(last, plans.Renamed):
            for name in filter(None, names):
                self._need(target, name)

    def _need(self, name: Dataset, column: str = "") -> None:
        node = self._node(name)
        table, key = self._tables[node], outermost(column)
        if table.gone:
            self._faults.append(Fault("table", f"{node.name} no longer exists", node))
        elif column and table.lacks(column) and (key in table.lost or not _BUILT_IN.fullmatch(key)):
            self._faults.append(Fault("column", f'{node.name} has no column "{column}"', node, key))

    def _need_distinct(self, names: Sequence[str]) -> None:
        if len({name.casefold() for name in names if name}) < sum(map(bool, names)):
            self._faults.append(Fault("layout", "it has two columns of one name"))

    def _need_width(self, entries: Sequence[Entry], width: int, *, or_less: bool = False) -> None:
        known, rest = self._columns.leading(entries)
        if len(known) > width or not (rest or or_less or len(known) == width):
            self._faults.append(
                Fault("layout", f"it gives {len(known)} columns where {width} are needed")
            )

    def _digest(self, value: Value) -> bytes:
        parts = (
            (
                self._tables[self._node(dataset)].identity(column) if dataset.namespace else column,
                role,
                within,
            )
            for dataset, column, role, within in value
            if self._formulas or dataset != _FORMULAS
        )
        return digest_of(sorted(set(map(repr, parts))))

    def _computed(self, value: Value) -> Computed:
        uses = {(self._node(o.dataset), outermost(o.column)) for o in value if o.dataset.namespace}
        has_formula = any(each.dataset == _FORMULAS for each in value)
        return Computed(self._digest(value), tuple(sorted(uses)), has_formula)

    def _in_order(self, values: Sequence[Value], kind: Dataset = _ORDERS) -> Value:
        """A value is a set, so `a - b` and `b - a` would be the same without this."""
        digest = digest_of(list(map(self._digest, values))).hex()
        return frozenset({Origin(kind, digest, Role.INDIRECT)})

    def _relation(self, relation: plans.Relation, outer: Scope | None) -> Result:
        entries, rows = super()._relation(relation, outer)
        parts: Sequence[int] = ()
        if isinstance(relation, plans.Table):
            self._need(relation.dataset)
            rows = frozenset({Origin(relation.dataset, ROWS, Role.INDIRECT)})
        elif isinstance(relation, plans.Select):
            parts = [source.relation for source in relation.sources]
        elif isinstance(relation, plans.Combined):
            parts = relation.relations
            first, rest = self._columns.leading(self._results[parts[0]].entries)
            for other in () if rest or relation.by_name else parts[1:]:
                self._need_width(self._results[other].entries, len(first))
            if len(parts) > 1 and not (relation.by_name or rest):
                sides = [self._columns.leading(self._results[part].entries)[0] for part in parts]
                orders = (
                    self._in_order([c.value for c in same]) for same in zip(*sides, strict=False)
                )
                entries = [
                    Column(each.name, each.value | next(orders, NOTHING))
                    for each in self._columns.leading(entries)[0]
                ]
        if isinstance(relation, plans.Limited):
            rows |= {Origin(_ORDERS, "limited", Role.INDIRECT)}
        if len(parts) > 1:
            rows |= self._in_order([self._results[part].rows for part in parts])
        return Result(entries, rows)

    def _renamed(self, result: Result, names: Sequence[str]) -> Result:
        known, rest = self._columns.leading(result.entries)
        if len(known) < len(names) and not rest:
            self._need_width(known, len(names))
        return super()._renamed(result, names)

    def _inserted(self, result: Result, insert: plans.Inserted) -> Result:
        node = self._node(insert.table)
        if (names := self._tables[node].names) is None:
            self._unresolved.add(node)
        else:
            skipped = {*map(outermost, insert.skipped)} - {*map(outermost, insert.last)}
            width = len({*map(outermost, (*names, *insert.last))} - skipped)
            # PostgreSQL gives the remaining columns their defaults.
            self._need_width(
                result.entries, width, or_less=node.namespace.startswith(BINDS_VIEWS_EARLY)
            )
        return super()._inserted(result, insert)

    def _select(self, select: plans.Select, outer: Scope | None) -> Result:
        result = super()._select(select, outer)
        sides = [self._results[source.relation].entries for source in select.sources]
        for at, source in enumerate(select.sources):
            for name in source.using or ():
                self._need_among(sides[at], name)
                self._need_among([entry for side in sides[:at] for entry in side], name)
        for star in select.outputs:
            if isinstance(star, plans.Star):
                for name in (*star.excluded, *(old for old, _ in star.renamed)):
                    self._need_among([entry for side in sides for entry in side], name)
        return result

    def _need_among(self, entries: Sequence[Entry], name: str) -> None:
        expanded = self._columns.expand(entries)
        if all(
            isinstance(e, Column) and e.name and outermost(e.name) != outermost(name)
            for e in expanded
        ):
            self._no_column(name)

    def _no_column(self, name: str) -> None:
        if not _BUILT_IN.fullmatch(key := outermost(name)):
            self._faults.append(
                Fault("column", f'none of its tables has a column "{name}"', None, key)
            )

    def _value(self, terms: plans.Terms, scope: Scope) -> Value:
        formulas = [
            t for t in terms if isinstance(t, plans.Name) and t.parts[0].startswith(FORMULA)
        ]
        values = [self._columns.use(self._term(t, scope)) for t in terms if t not in formulas]
        if formulas:
            written = (frozenset({Origin(_ORDERS, t.parts[0], t.role)}) for t in formulas)
            values.append(self._in_order([*values, *written], _FORMULAS))
        return NOTHING.union(*values)

    def _term(self, term: plans.Term, scope: Scope) -> Value:
        if isinstance(term, plans.Name) and len(term.parts) == 1:
            count = scope.meanings(term)
            if count == 0:
                self._no_column(term.parts[0])
            elif count and count > 1:
                self._faults.append(Fault("layout", f'the name "{term.parts[0]}" is ambiguous'))
        value = super()._term(term, scope)
        if isinstance(term, plans.Name) and len(term.parts) > 1 and not value:
            if entries := scope.source(term.parts[:-1]):
                self._need_among(entries, term.parts[-1])
        elif isinstance(term, plans.Position):
            known, rest = self._columns.leading(scope.outputs)
            if term.number > len(known) and not rest:
                self._need_width(known, term.number)
        return value
