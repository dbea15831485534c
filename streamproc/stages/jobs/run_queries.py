"""Joins the queries that a run reported one by one, in events of their own."""

from msgspec.structs import replace

from streamproc.model.datasets import Dataset
from streamproc.model.plan_editing import as_read, traced_through, with_tables
from streamproc.model.plans import Statement
from streamproc.model.reports import ANY_NAMESPACE, RUN_OUTPUT, TEMPORARY, Facts
from streamproc.naming.canonical import normalize
from streamproc.naming.tables import dotted_parts, tables_named

_MAX_RELATIONS = 10_000
"""In one traced statement. Past this, a temporary table stays a dataset."""


def with_queries_joined(facts: Facts) -> Facts:
    """Make statements of the `queries` in a run's merged facts."""
    if not facts.queries:
        return facts
    temporary = {each.dataset for each in facts.mentions if each.lifecycle == TEMPORARY}
    mentions = tuple(each for each in facts.mentions if each.dataset not in temporary)
    outputs = [each.dataset for each in mentions if each.written]
    tables = [*outputs, *(each.dataset for each in mentions if not each.written)]

    def named(table: Dataset) -> Dataset:
        if table.namespace != ANY_NAMESPACE or not tables:
            return table
        if table == RUN_OUTPUT:
            return outputs[0] if len(outputs) == 1 else table
        parts = dotted_parts(table.name)
        if len(listed := tables_named(parts, tables)) == 1:
            return listed[0]
        database = dotted_parts(tables[0].name)[: -len(parts)]
        return normalize(tables[0].namespace, ".".join([*database, table.name]))

    statements = _traced([with_tables(each, named) for each in facts.queries], temporary)
    known = (
        each
        for each in statements
        if all(table.namespace != ANY_NAMESPACE for table in (*each.sources, each.target) if table)
    )
    return replace(facts, mentions=mentions, statements=(*facts.statements, *known), queries=())


def _traced(queries: list[Statement], temporary: set[Dataset]) -> list[Statement]:
    writes: dict[Dataset, list[Statement]] = {table: [] for table in temporary}
    unread: set[Dataset] = set()
    statements = []
    for query in queries:
        for table in sorted(writes.keys() & set(query.sources)):
            if sum(len(each.plan) for each in (query, *writes[table])) <= _MAX_RELATIONS:
                query = traced_through(query, table, writes[table])
                unread.discard(table)
            else:
                statements += writes.pop(table)
        if query.target in writes:
            before = [] if query.effect == "defines" else writes[query.target]
            writes[query.target] = [*before, query]
            unread.add(query.target)
        else:
            statements.append(query)
    return statements + [as_read(each) for t in sorted(unread) for each in writes.get(t, ())]
