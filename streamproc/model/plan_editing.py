"""Statements made without a parser: from others, or from a list of the columns that are used."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.datasets import Dataset
from streamproc.model.plans import (
    Combined,
    Inserted,
    Name,
    Relation,
    Renamed,
    Role,
    Select,
    Source,
    Statement,
    Table,
    Unclear,
)

_INDEXES = ("relation", "relations", "anchor", "step", "definitions")


def using_columns(
    target: Dataset | None, columns: Mapping[Dataset, Iterable[str] | None]
) -> Statement:
    """One that chooses rows by these columns of each table. With None it may use any."""
    plan: list[Relation] = []
    for table, names in sorted(columns.items()):
        terms = [Unclear()] if names is None else [Name((n,), Role.INDIRECT) for n in sorted(names)]
        plan += Table(table), Select((), (Source(len(plan)),), tuple(terms))
    plan.append(Select((), tuple(map(Source, range(1, len(plan), 2)))))
    return Statement(target, tuple(sorted(columns)), "changes" if target else "reads", tuple(plan))


def as_read(statement: Statement) -> Statement:
    return replace(statement, target=None, effect="reads")


def with_tables(statement: Statement, named: Callable[[Dataset], Dataset]) -> Statement:
    """The statement with each of its tables under another name."""

    def renamed(relation: Relation) -> Relation:
        if isinstance(relation, Inserted):
            return replace(relation, table=named(relation.table))
        return Table(named(relation.dataset)) if isinstance(relation, Table) else relation

    sources = tuple(sorted(set(map(named, statement.sources))))
    target = statement.target and named(statement.target)
    return Statement(target, sources, statement.effect, tuple(map(renamed, statement.plan)))


def traced_through(statement: Statement, table: Dataset, writes: Sequence[Statement]) -> Statement:
    """The statement, reading what `writes` put in a table in place of the table itself."""
    plan: list[Relation] = []
    results = []
    for write in writes:
        plan += _shifted(write.plan, len(plan))
        results.append(len(plan) - 1)
    if len(writes) != 1:
        plan.append(Combined(tuple(results), by_name=True) if writes else Select(()))
    rows = Renamed(len(plan) - 1, ())
    plan += [rows if each == Table(table) else each for each in _shifted(statement.plan, len(plan))]
    sources = {source for each in (statement, *writes) for source in each.sources} - {table}
    return replace(statement, sources=tuple(sorted(sources)), plan=tuple(plan))


def _shifted(part: Any, by: int, *, is_index: bool = False) -> Any:
    if isinstance(part, tuple):
        return tuple(_shifted(each, by, is_index=is_index) for each in part)
    if isinstance(part, Struct):
        fields = part.__struct_fields__
        return type(part)(*(_shifted(getattr(part, f), by, is_index=f in _INDEXES) for f in fields))
    return part + by if is_index else part
