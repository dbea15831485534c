"""What SQL adds to the lineage of an engine's own plan: columns that filter, join, group or sort.

Views and temporary views make such SQL misleading, so it adds no table and no direct link.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from streamproc.formats.sql.script import Script
from streamproc.model.binding import bind
from streamproc.model.datasets import WHOLE_TABLE, Dataset, Link, outermost
from streamproc.model.plan_editing import using_columns, with_tables
from streamproc.model.plans import Inserted, Output, Relation, Renamed, Select, Statement
from streamproc.model.reports import Input
from streamproc.naming.tables import dotted_parts, tables_named


def row_columns(
    script: Script,
    reported: Mapping[Dataset, Sequence[Input]],
    tables: Mapping[Dataset, Dataset],
    columns: Mapping[Dataset, Sequence[str]],
) -> tuple[Statement, ...]:
    """For each reported target, a statement that uses the columns which its links leave out.

    `tables` gives the event's dataset for each table, and `columns` the schemas that it lists.
    """

    def named(table: Dataset) -> Dataset:
        parts = dotted_parts(table.name)
        # A name with no database may be a temporary view's.
        found = {tables[each] for each in tables_named(parts, tables) if len(parts) > 1}
        return found.pop() if len(found) == 1 else table

    def schema_of(table: Dataset) -> list[str] | None:
        return [name for name in columns.get(table, ()) if "." not in name] or None

    added = []
    for statement in () if script.problems else script.statements:
        statement = with_tables(statement, named)
        statement = replace(statement, plan=tuple(map(_with_named_outputs, statement.plan)))
        if not statement.target or statement.target not in reported:
            continue
        known = {each.source: each.links for each in reported[statement.target] if each.links}
        missing = {
            each.source: names
            for each in bind(statement, schema_of).inputs
            if each.source in known and (names := _missing(each.links, known[each.source]))
        }
        if missing:
            added.append(using_columns(statement.target, missing))
    return tuple(added)


def _with_named_outputs(relation: Relation) -> Relation:
    """A value that goes to a column of unknown name would count as one that chooses rows."""
    if isinstance(relation, Inserted):
        return Renamed(relation.relation, ())
    if not isinstance(relation, Select):
        return relation
    outputs = (
        replace(each, name=each.name or "?") if isinstance(each, Output) else each
        for each in relation.outputs
    )
    return replace(relation, outputs=tuple(outputs))


def _missing(found: Sequence[Link], reported: Sequence[Link]) -> set[str]:
    indirect = {outermost(link.source) for link in reported if link.kind == "indirect"}
    names = (link.source for link in found if link.target == WHOLE_TABLE)
    return {name for name in names if name and outermost(name) not in indirect and "." not in name}
