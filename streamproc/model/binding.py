"""Working out a statement's column links from its plan and the schemas that are known."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from streamproc.model import plans
from streamproc.model.datasets import WHOLE_TABLE, Dataset, Link, merge_links
from streamproc.model.plan_columns import (
    NOTHING,
    Column,
    Columns,
    Entry,
    SchemaOf,
    TooMuchWork,
    Unlisted,
    Value,
    as_field,
    listed,
)
from streamproc.model.plan_scopes import Scope
from streamproc.model.plans import Role, Statement
from streamproc.model.reports import Input

MAX_LINKS = 50_000


class Bound(Struct, frozen=True):
    """A statement's lineage under some schemas."""

    inputs: tuple[Input, ...]
    """Every source, with the links that are sure.

    A column that the statement needs, but that affects nothing, has an indirect link.
    """
    columns: tuple[str, ...] | None
    """The result's columns in order, if all are known."""
    unresolved: tuple[Dataset, ...]
    """The sources whose links may be incomplete."""


def bind(statement: Statement, schema_of: SchemaOf) -> Bound:
    """Find a statement's links. Past the limits of work, every source is unresolved.

    `schema_of` is called only for what the text leaves open. Of a table that it was called for,
    a column that its answer lacks may still be used.
    """
    try:
        return Binder(statement, schema_of).bound()
    except (TooMuchWork, RecursionError):
        return Bound(tuple(map(Input, statement.sources)), None, statement.sources)


class Result(NamedTuple):
    """A relation's columns, and what decides which rows it has and in which order."""

    entries: Sequence[Entry]
    rows: Value = NOTHING


class Binder:
    """Binds the relations of one plan, each once."""

    def __init__(self, statement: Statement, schema_of: SchemaOf) -> None:
        self._statement = statement
        self._columns = Columns(schema_of)
        self._results: dict[int, Result] = {}

    def bound(self) -> Bound:
        statement, columns = self._statement, self._columns
        result = self._result(len(statement.plan) - 1, None)
        outputs = columns.known(result.entries)
        if statement.target is not None:
            columns.doubt(output for output in outputs if not output.name)
        links: dict[Dataset, list[Link]] = {source: [] for source in statement.sources}
        linked = set()
        for name, value in [*outputs, Column(WHOLE_TABLE, result.rows)]:
            for dataset, column, role, _ in value:
                linked.add((dataset, column))
                if name and role < Role.INDIRECT:
                    links[dataset].append(Link(column, name, "direct", role == Role.MASKED))
                else:
                    is_count = bool(name) and role == Role.COUNTED
                    links[dataset].append(Link(column, name, "indirect", is_count))
        # A struct that is passed on only so that a field can be picked is not itself used.
        linked |= {
            (dataset, column[:at])
            for dataset, column in linked | columns.used
            for at, letter in enumerate(column)
            if letter == "."
        }
        for dataset, column in columns.used - linked:
            links[dataset].append(Link(column, WHOLE_TABLE, "indirect"))
        if sum(map(len, links.values())) > MAX_LINKS:
            raise TooMuchWork
        names = tuple(output.name for output in outputs)
        return Bound(
            tuple(Input(source, merge_links(found)) for source, found in links.items()),
            names if names and all(names) else None,
            tuple(sorted(columns.unresolved)),
        )

    def _result(self, index: int, outer: Scope | None) -> Result:
        if index not in self._results:
            self._results[index] = result = self._relation(self._statement.plan[index], outer)
            self._columns.spend(len(result.entries) + len(result.rows))
        return self._results[index]

    def _relation(self, relation: plans.Relation, outer: Scope | None) -> Result:
        match relation:
            case plans.Table():
                return Result([Unlisted(relation.dataset)])
            case plans.Select():
                return self._select(relation, outer)
            case plans.Combined():
                result, *others = (self._result(index, outer) for index in relation.relations)
                for other in others:
                    result = self._combined(result, other, relation)
                return result
            case plans.Recursive():
                return self._recursive(relation, outer)
            case plans.Renamed():
                return self._renamed(self._result(relation.relation, outer), relation.names)
            case plans.Inserted():
                return self._inserted(self._result(relation.relation, outer), relation)
            case plans.With():
                for index in relation.definitions:
                    self._result(index, outer)
                return self._result(relation.relation, outer)

    def _select(self, select: plans.Select, outer: Scope | None) -> Result:
        columns = self._columns
        scope = Scope(columns, outer)
        rows = NOTHING
        for source in select.sources:
            scope.is_fallback = source.lateral is None
            result = self._result(source.relation, outer if source.lateral is False else scope)
            scope.is_fallback = False
            before = scope.entries
            rows |= result.rows | scope.add(source, result.entries)
            rows |= self._value(source.on, scope)
            if source.side == "semi":
                scope.entries = before
        for output in select.outputs:
            entries: Sequence[Entry]
            if isinstance(output, plans.Outputs):
                scope.outputs.append(Unlisted(None, self._value(output.terms, scope)))
                continue
            if isinstance(output, plans.Star):
                entries = self._star(output, scope)
            else:
                scope.owns_names = len(select.outputs) == len(output.terms) == 1
                entries = [column := Column(output.name, self._value(output.terms, scope))]
                scope.owns_names = False
                scope.aliases.append(column)
            scope.outputs += entries
            if output.is_key:
                rows |= columns.whole(entries, Role.INDIRECT)
        rows |= self._value(select.conditions, scope)
        return Result(scope.outputs, columns.as_role(rows, Role.INDIRECT))

    def _star(self, star: plans.Star, scope: Scope) -> Sequence[Entry]:
        columns = self._columns
        entries = self._starred(star.qualifier, scope)
        changes: list[tuple[str, str | None, Value | None]] = [
            *((name, None, None) for name in star.excluded),
            *((new.name, new.name, self._value(new.terms, scope)) for new in star.replaced),
            *((old, new, None) for old, new in star.renamed),
        ]
        for name, new_name, value in changes:
            if found := columns.find(entries, name):
                old = columns.use(found.column.value)
                new = (
                    None if new_name is None else Column(new_name, old if value is None else value)
                )
                entries = columns.change(entries, found, new)
                # A name that several sources have is left out of each.
                while new is None and (found := listed(entries, name)):
                    entries = columns.change(entries, found, None)
            elif new_name is not None:
                entries = [
                    *entries,
                    Unlisted(None, NOTHING, (("", Column(new_name, value or NOTHING)),)),
                ]
        return entries

    def _starred(self, qualifier: tuple[str, ...], scope: Scope) -> Sequence[Entry]:
        entries = scope.source(qualifier) if qualifier else scope.entries
        if entries is None:
            # The fields of a struct.
            return [Unlisted(None, self._value((plans.Name(qualifier, Role.COMPUTED),), scope))]
        return entries

    def _value(self, terms: plans.Terms, scope: Scope) -> Value:
        return NOTHING.union(*(self._columns.use(self._term(term, scope)) for term in terms))

    def _term(self, term: plans.Term, scope: Scope) -> Value:
        columns = self._columns
        match term:
            case plans.Name():
                return as_field(columns.as_role(scope.value(term), term.role), term.within)
            case plans.Row():
                return columns.whole(self._starred(term.qualifier, scope), term.role)
            case plans.Position():
                outputs, rest = columns.leading(scope.outputs)
                if 0 < term.number <= len(outputs):
                    return outputs[term.number - 1].value
                columns.doubt(rest or outputs)
            case plans.Subquery():
                entries, rows = self._result(term.relation, scope)
                return rows if term.role is None else rows | columns.whole(entries, term.role)
            case plans.Unclear():
                scope.doubt()
        return NOTHING

    def _combined(self, left: Result, right: Result, how: plans.Combined) -> Result:
        columns = self._columns
        rows = left.rows | right.rows
        if how.distinct or how.filters:
            rows |= columns.whole([*left.entries, *right.entries], Role.INDIRECT)
        if how.filters:
            return Result(left.entries, rows)
        merge = self._by_name if how.by_name else self._by_position
        return Result(merge(left.entries, right.entries), rows)

    def _by_name(self, left: Sequence[Entry], right: Sequence[Entry]) -> list[Entry]:
        columns = self._columns
        merged = columns.expand(left)
        for entry in columns.expand(right):
            columns.spend(len(merged))
            if isinstance(entry, Column) and entry.name and (found := listed(merged, entry.name)):
                both = Column(found.column.name, found.column.value | entry.value)
                merged = columns.change(merged, found, both)
            else:
                merged.append(entry)
        columns.doubt(entry for entry in merged if isinstance(entry, Unlisted))
        return merged

    def _by_position(self, left: Sequence[Entry], right: Sequence[Entry]) -> list[Entry]:
        columns = self._columns
        (ours, our_rest), (theirs, their_rest) = columns.leading(left), columns.leading(right)
        # With a column fewer on one side, the statement would fail.
        for column in (*ours, *theirs):
            columns.use(column.value)
        if len(ours) != len(theirs) and not (our_rest or their_rest):
            # A schema is stale, so no position can be trusted.
            columns.doubt([*ours, *theirs])
            return [*ours]
        # The fields of structs may be matched by position too, so their names say nothing.
        merged = [
            Column(a.name, a.value | {origin._replace(within=()) for origin in b.value})
            for a, b in zip(ours, theirs, strict=False)
        ]
        rest = [*ours[len(merged) :], *our_rest]
        columns.doubt([*our_rest, *theirs[len(merged) :], *their_rest])
        return [*merged, *rest]

    def _recursive(self, cte: plans.Recursive, outer: Scope | None) -> Result:
        """Apply the step until it adds no link."""
        how = plans.Combined((), distinct=cte.distinct)
        result = self._result(cte.anchor, outer)
        while True:
            grown = self._combined(result, self._result(cte.step, outer), how)
            if grown == result:
                return result
            self._columns.spend(cte.step - cte.anchor)
            for index in range(cte.anchor, cte.step + 1):
                self._results.pop(index, None)
            result = self._results[cte.anchor] = grown

    def _renamed(self, result: Result, names: Sequence[str]) -> Result:
        columns = self._columns
        known, rest = columns.leading(result.entries)
        renamed = [Column(n, columns.use(c.value)) for n, c in zip(names, known, strict=False)]
        if len(names) <= len(known):
            return Result([*renamed, *known[len(names) :], *rest], result.rows)
        if not rest:
            # There are more names than columns, so a schema is stale.
            columns.doubt(known)
            return Result([Column(name, NOTHING) for name in names], result.rows)
        only = rest[0] if len(rest) == 1 else None
        if isinstance(only, Unlisted) and only.table is None and not only.changes:
            renamed += [Column(name, only.value) for name in names[len(known) :]]
            return Result(renamed, result.rows)
        columns.doubt(rest)
        renamed += [Column(name, NOTHING) for name in names[len(known) :]]
        return Result([*renamed, Unlisted(None)], result.rows)

    def _inserted(self, result: Result, insert: plans.Inserted) -> Result:
        skipped = {name.casefold() for name in (*insert.skipped, *insert.last)}
        schema = self._columns.schema(insert.table) or ()
        names = [name for name in schema if name.casefold() not in skipped]
        names += insert.last if names else ()
        known, rest = self._columns.leading(result.entries)
        if len(known) > len(names) or not names:
            unnamed = [Column("", column.value) for column in self._columns.known(result.entries)]
            return Result(unnamed, result.rows)
        return self._renamed(result, names if rest else names[: len(known)])
