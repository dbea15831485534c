"""What SQL adds to the lineage of an engine's own plan: columns that choose rows, and hashes.

Views and temporary views make such SQL misleading, so it adds no table and no direct link.
"""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from streamproc.formats.sql.script import Script
from streamproc.model.binding import Bound, bind
from streamproc.model.datasets import (
    WHOLE_TABLE,
    Dataset,
    Link,
    columns_overlap,
    merge_links,
    outermost,
)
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
    added = []
    for statement, bound, _ in _bound(script, reported, tables, columns):
        assert statement.target
        known = {each.source: each.links for each in reported[statement.target] if each.links}
        missing = {
            each.source: names
            for each in bound.inputs
            if each.source in known and (names := _missing(each.links, known[each.source]))
        }
        if missing:
            added.append(using_columns(statement.target, missing))
    return tuple(added)


def with_hashes(
    script: Script,
    reported: Mapping[Dataset, Sequence[Input]],
    tables: Mapping[Dataset, Dataset],
    columns: Mapping[Dataset, Sequence[str]],
) -> dict[Dataset, tuple[Input, ...]]:
    """The reported inputs of a lone statement's target, masking where its text shows only hashes.

    A link that it shows only as a count becomes indirect.
    The text must name the same tables as the engine, or a view may pass a value in the clear.
    """
    found = list(_bound(script, reported, tables, columns))
    if len(found) != 1:
        return {}
    statement, bound, by_position = found[0]
    assert statement.target
    inputs = reported[statement.target]
    in_text = {each.source: each.links for each in bound.inputs}
    if bound.unresolved or not in_text.keys() <= {each.source for each in inputs}:
        return {}

    def shown(source: Dataset, link: Link) -> Link:
        same = [
            each
            for each in in_text.get(source, ())
            if link.kind == "direct"
            and (each.kind == "direct" or each.is_count)
            and columns_overlap(each.source, link.source)
            and (by_position or columns_overlap(each.target, link.target))
        ]
        if same and all(each.is_count for each in same):
            return replace(link, kind="indirect", masking=True)
        return replace(link, masking=True) if same and all(each.masking for each in same) else link

    masked = (replace(e, links=merge_links(shown(e.source, n) for n in e.links)) for e in inputs)
    return {statement.target: tuple(masked)}


def _bound(
    script: Script,
    reported: Mapping[Dataset, Sequence[Input]],
    tables: Mapping[Dataset, Dataset],
    columns: Mapping[Dataset, Sequence[str]],
) -> Iterator[tuple[Statement, Bound, bool]]:
    """Each statement that writes a reported target, and whether it fills columns by position."""

    def named(table: Dataset) -> Dataset:
        parts = dotted_parts(table.name)
        # A name with no database may be a temporary view's.
        found = {tables[each] for each in tables_named(parts, tables) if len(parts) > 1}
        return found.pop() if len(found) == 1 else table

    def schema_of(table: Dataset) -> list[str] | None:
        return [name for name in columns.get(table, ()) if "." not in name] or None

    for statement in () if script.problems else script.statements:
        by_position = any(isinstance(each, Inserted) for each in statement.plan)
        statement = with_tables(statement, named)
        statement = replace(statement, plan=tuple(map(_with_named_outputs, statement.plan)))
        if statement.target in reported:
            yield statement, bind(statement, schema_of), by_position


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
