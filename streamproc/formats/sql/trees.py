"""Builds the queries that stand for what other statements read. No given tree is changed."""

from collections.abc import Iterable, Sequence

from sqlglot import exp

from streamproc.formats.sql.parsing import unsupported
from streamproc.model.partitions import DYNAMIC, PartitionValues


def select(
    outputs: Iterable[exp.Expr], tables: Sequence[exp.Expr], *conditions: exp.Expr | None
) -> exp.Select:
    """SELECT outputs FROM tables WHERE conditions."""
    query = exp.Select(expressions=[each.copy() for each in outputs] or [exp.Null()])
    from_tables(query, tables)
    tests = [c.this if isinstance(c, exp.Where) else c for c in conditions if c]
    if tests:
        query.set("where", exp.Where(this=exp.and_(*tests)))
    return query


def select_all(table: exp.Expr) -> exp.Select:
    return select([exp.Star()], [table])


def from_tables(query: exp.Expr, tables: Sequence[exp.Expr]) -> None:
    """Give a new query its FROM clause. A table may carry its own joins and lateral views."""
    for table in (each.copy() for each in tables):
        joins, laterals = (table.args.pop(key, None) or [] for key in ("joins", "laterals"))
        if query.args.get("from_"):
            query.append("joins", exp.Join(this=table))
        else:
            query.set("from_", exp.From(this=table))
        for join in joins:
            query.append("joins", join)
        for lateral in laterals:
            query.append("laterals", lateral)


def subquery(query: exp.Expr, name: str, columns: Iterable[exp.Expr] = ()) -> exp.Subquery:
    alias = exp.TableAlias(this=exp.to_identifier(name), columns=[c.copy() for c in columns])
    return exp.Subquery(this=query.copy(), alias=alias)


def under_ctes(query: exp.Expr, ctes: Sequence[exp.Expr], *, recursive: bool) -> exp.Expr:
    """The query, inside a WITH clause that was written before its statement."""
    if not ctes:
        return query
    is_free = isinstance(query, exp.Select) and not query.args.get("with_")
    outer = query.copy() if is_free else select_all(subquery(query, "_rows"))
    outer.set("with_", exp.With(expressions=[cte.copy() for cte in ctes], recursive=recursive))
    return outer


def table_and_columns(node: exp.Expr | None) -> tuple[exp.Table, list[exp.Expr]]:
    """The parts of `t (a, b)`."""
    table = node.this if isinstance(node, exp.Schema) else node
    if not isinstance(table, exp.Table):
        raise unsupported()
    if isinstance(node, exp.Schema):
        return table, node.expressions
    alias = table.args.get("alias")
    return table, alias.columns if alias else []


def bare(table: exp.Table) -> exp.Table:
    """Only its name and alias."""
    parts = {key: table.args.get(key) for key in ("this", "db", "catalog", "alias")}
    result = exp.Table(**{k: v.copy() for k, v in parts.items() if isinstance(v, exp.Expr)})
    if alias := result.args.get("alias"):
        alias.set("columns", None)
    return result


def partition_of(clause: exp.Expr | None) -> PartitionValues:
    """The values in a PARTITION clause. A key that has no constant makes it dynamic."""
    values = set()
    for each in clause.expressions if clause else ():
        value = each.args.get("expression")
        value = value.this if isinstance(value, exp.Cast) else value
        if isinstance(each, exp.EQ) and isinstance(value, exp.Literal):
            values.add((each.this.name.lower(), value.name))
        else:
            values.add((DYNAMIC, ""))
    return tuple(sorted(values))


def path_table(path: str) -> exp.Table:
    """A file or a folder, where a table may stand."""
    return exp.Table(this=exp.Literal.string(path))
