"""A dataset's columns with their types, and how they changed, from every kind of schema."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from streamproc.model.datasets import Dataset, Ref, outermost
from streamproc.model.schemas import Column
from streamproc.stages.graph.claim_reader import ClaimReader
from streamproc.stages.graph.descriptions import Columns, JobDescription, descriptions_of
from streamproc.stages.graph.schemas import Schemas, schemas_of, schemas_over_time
from streamproc.stages.graph.usage import columns_named
from streamproc.state.tables import State

_SAME_TYPES = (
    ("int", "int4", "integer"),
    ("bigint", "int8", "int64", "long"),
    ("smallint", "int2", "short"),
    ("text", "string", "varchar", "character varying"),
    ("char", "bpchar", "character"),
    ("bool", "boolean"),
    ("decimal", "numeric", "number"),
    ("double", "double precision", "float8", "float64"),
    ("real", "float", "float4"),
    ("timestamp", "timestamp without time zone"),
    ("timestamptz", "timestamp with time zone"),
)
_USUAL_NAME = {name: names[0] for names in _SAME_TYPES for name in names}
_SIZE = re.compile(r"\s*\(([\d, ]+)\)")


class SchemaChange(NamedTuple):
    """How one schema differs from the one before. The first adds every column."""

    time_us: int
    """0 for an event with no time."""
    added: list[Column]
    removed: list[Column]
    retyped: list[tuple[Column, Column]]
    """Before and after."""
    columns: Columns
    """The whole schema after it."""


def columns_of(state: State, node: Dataset) -> tuple[Columns, bool]:
    """Its columns now, and whether a schema gave them. If not, they are all ever named."""
    rows = descriptions_of(state, node)
    partial = (column for row in rows for column in row.description.some_columns or ())
    types = {column.name.casefold(): column.type for column in partial if column.type}
    history = schema_history(state, node)
    columns = history[-1].columns if history else map(Column, sorted(columns_named(state, node)))
    typed = (
        Column(each.name, each.type or types.get(each.name.casefold(), "")) for each in columns
    )
    return tuple(typed), bool(history)


def current_columns(state: State, node: Dataset) -> tuple[set[str], bool]:
    """The names in `columns_of`, with the fields of its structs that any run has named."""
    columns, has_schema = columns_of(state, node)
    names = {each.name.casefold(): each.name for each in reversed(columns)}
    for name in sorted(columns_named(state, node)):
        if "." in name and outermost(name) in names:
            names.setdefault(name.casefold(), name)
    for name in () if has_schema else _documented(state, node):
        names.setdefault(name.casefold(), name)
    return set(names.values()) - {"", "*"}, has_schema


def possible_columns(state: State, node: Dataset) -> set[str]:
    """A quicker `current_columns`, which also has those that the table has lost."""
    named = columns_named(state, node)
    schemas = list(schemas_of(state, node))
    if not schemas:
        named.update(_documented(state, node))
    elif any(schema.statement for schema in schemas):
        named.update(Schemas(state).at(None)(Ref(node)) or ())
    return named - {"", "*"}


def _documented(state: State, node: Dataset) -> Iterator[str]:
    """The columns that only a description may name, as dbt's of a source does."""
    for said in (row.description for row in descriptions_of(state, node)):
        yield from (each.name for each in (*(said.columns or ()), *(said.some_columns or ())))
        yield from (name for name, _ in said.column_texts or ())
        yield from (tag.column for tag in said.tags or ())


def schema_history(state: State, node: Dataset) -> list[SchemaChange]:
    """Oldest first, by event time. A column keeps its type through a schema that gives none."""
    seen = [*schemas_over_time(state, node)]
    seen += ((t, columns, False) for t, columns in _reported(state, node))
    has_current = not all(is_stale for _, _, is_stale in seen)
    types: dict[str, str] = {}
    before: dict[str, Column] = {}
    changes: list[SchemaChange] = []
    for time_us, columns, is_stale in sorted(seen, key=lambda each: (each[0], not each[2])):
        types |= {each.name.casefold(): each.type for each in columns if each.type}
        if is_stale and has_current:  # it may be from before a change, so only its types count
            columns = tuple(before.values())
        after = {
            each.name.casefold(): Column(each.name, types.get(each.name.casefold(), ""))
            for each in columns
        }
        added = [each for name, each in after.items() if name not in before]
        removed = [each for name, each in before.items() if name not in after]
        pairs = ((before[name], each) for name, each in after.items() if name in before)
        retyped = [(old, new) for old, new in pairs if _differ(old.type, new.type)]
        if added or removed or retyped:
            changes.append(SchemaChange(time_us, added, removed, retyped, tuple(after.values())))
        elif changes:
            changes[-1] = changes[-1]._replace(columns=tuple(after.values()))
        before = after
    return changes


def _reported(state: State, node: Dataset) -> Iterator[tuple[int, Columns]]:
    """Where each job's schema changed, and where the last writer repeated one after another job."""
    rows = [row for row in descriptions_of(state, node) if row.sightings]
    for row in rows:
        yield from row.schema_changes()
    claims = ClaimReader(state)
    writes = (each for each in claims.slots_on(node) if len(rows) > 1 and not each[1].dropped)
    last = max(writes, key=lambda each: (each[1].run_info.time_us or 0, each[0]), default=None)
    if last:
        job, time_us = claims.claim_in(last[0]).job, last[1].run_info.time_us or 0
        yield from ((time_us, _at(row, time_us)) for row in rows if row.job == job)


def _at(row: JobDescription, time_us: int) -> Columns:
    changes = list(row.schema_changes())
    return next((columns for t, columns in reversed(changes) if t <= time_us), changes[0][1])


def _differ(one: str, other: str) -> bool:
    """Producers spell one type in different ways, and some leave out its size."""
    names = {
        _USUAL_NAME.get(name, name) for name in (_SIZE.sub("", t.lower()) for t in (one, other))
    }
    sizes = {found[1].replace(" ", "") for found in map(_SIZE.search, (one, other)) if found}
    return bool(one and other) and (len(names) > 1 or len(sizes) > 1)
