"""The sources of a SELECT: its tables, subqueries and table functions, and their joins."""

from collections.abc import Callable, Sequence
from math import inf

from msgspec.structs import replace
from sqlglot import exp

from streamproc.formats.sql.expressions import Expressions, Place
from streamproc.formats.sql.plan_builder import PlanBuilder
from streamproc.formats.sql.table_functions import function_outputs, pivot_select
from streamproc.model.plans import Name, Output, Outputs, Role, Select, Source, Subquery, Unclear


class FromClause:
    """Plans the FROM clause of one SELECT."""

    def __init__(
        self, plan: PlanBuilder, reader: Expressions, plan_table: Callable[[exp.Table], int | None]
    ) -> None:
        self._plan = plan
        self._reader = reader
        self._spelling = reader.spelling
        self._plan_table = plan_table

    def of_select(self, select: exp.Select) -> list[Source]:
        first = select.args.get("from_")
        sources = self._extended(self.of_item(first.this) if first else [], select)
        return self._pivoted(sources, select)

    def of_item(self, node: exp.Expr) -> list[Source]:
        """One item, and any that are joined to it in brackets."""
        inner = node.this if isinstance(node, exp.Subquery) else None
        if isinstance(inner, exp.Table | exp.Subquery) and not node.alias:
            sources = self.of_item(inner)
        else:
            sources = [self._source(node)]
        return self._extended(self._pivoted(sources, node), node)

    def unclear(self, tables: Sequence[exp.Table]) -> int:
        """A relation that reads the tables in a way that is not understood."""
        found = (self._plan_table(table) for table in tables)
        sources = tuple(Source(relation) for relation in found if relation is not None)
        return self._plan.add(Select((Outputs((Unclear(),)),), sources))

    def _extended(self, sources: list[Source], node: exp.Expr) -> list[Source]:
        items = node.args.get("joins") or []
        if laterals := node.args.get("laterals"):
            items = sorted([*items, *laterals], key=_place_in_text)
        for item in items:
            added = self._joined(item) if isinstance(item, exp.Join) else [self._source(item)]
            sources = self._pivoted([*sources, *added], item)
        return sources

    def _pivoted(self, sources: list[Source], node: exp.Expr) -> list[Source]:
        for pivot in node.args.get("pivots") or ():
            select = self._plan.add(pivot_select(pivot, tuple(sources), self._reader))
            relation = self._plan.renamed(select, self._spelling.column_list(pivot))
            sources = [Source(relation, self._spelling.alias(pivot) or sources[0].name)]
        return sources

    def _joined(self, join: exp.Join) -> list[Source]:
        if join.kind == "ARRAY":
            return [self._array_join(item) for item in (join.this, *join.expressions)]
        *before, last = self.of_item(join.this)
        on = last.on
        for key in ("on", "match_condition"):
            if condition := join.args.get(key):
                on += self._reader.terms(condition, Place(Role.INDIRECT))
        names = tuple(map(self._spelling.name, join.args.get("using") or ()))
        using = None if join.method == "NATURAL" else names
        if before:
            # Which of the tables in the brackets has a USING column is not worked out.
            return [*before, replace(last, on=on if using == () else (*on, Unclear()))]
        in_place = self._spelling.family in ("duckdb", "sqlite", "clickhouse")
        last = replace(last, on=on, using=using, using_first=not in_place)
        if join.kind in ("SEMI", "ANTI"):
            return [replace(last, side="semi")]
        if join.side in ("RIGHT", "FULL"):
            return [replace(last, side="right" if join.side == "RIGHT" else "full")]
        return [last]

    def _array_join(self, item: exp.Expr) -> Source:
        terms = self._reader.terms(item, Place(Role.COMPUTED))
        outputs = tuple(Output(name, terms) for name in self._spelling.alias(item))
        return Source(self._plan.add(Select(outputs, (), terms)), lateral=True)

    def _source(self, node: exp.Expr) -> Source:
        plan, spelling = self._plan, self._spelling
        inner = node.this if isinstance(node, exp.Lateral) and node.this else node
        name = spelling.alias(node) or spelling.alias(inner)
        names = spelling.column_list(node) or spelling.column_list(inner)
        if isinstance(inner, exp.Query | exp.Values):
            query = inner.this if isinstance(inner, exp.Subquery) else inner
            lateral: bool | None = inner is not node
            if not lateral and spelling.family in ("duckdb", "snowflake"):
                lateral = None
            return Source(plan.renamed(self._reader.plan_query(query), names), name, lateral)
        if isinstance(node, exp.Table):
            parts = tuple(spelling.name(p) for p in node.parts if isinstance(p, exp.Identifier))
            if self._is_array_path(node):
                array = (Name(parts, Role.COMPUTED),)
                element = Output((name or parts)[-1], array)
                return Source(plan.add(Select((element, Outputs(array)), (), array)), name, True)
            table = self._plan_table(node)
            if table is None and isinstance(node.this, exp.Identifier):
                table = plan.add(Select((Outputs(()),)))  # such as a system catalog
            if table is not None:
                return Source(plan.renamed(table, names), name or parts)
        outputs, rows = function_outputs(node, name, names, self._reader)
        if tables := _table_arguments(node):
            rows += (Subquery(self.unclear(tables), Role.INDIRECT),)
        return Source(plan.add(Select(outputs, (), rows)), name, lateral=True)

    def _is_array_path(self, node: exp.Table) -> bool:
        """Whether it is an array of an earlier source, as in `FROM orders o, o.items`."""
        if self._spelling.family not in ("bigquery", "redshift") or len(node.parts) < 2:
            return False
        first, select = node.parts[0].name.lower(), node.parent_select
        while select is not None:
            items = [select.args.get("from_"), *(select.args.get("joins") or ())]
            if any(i and i.this is not node and i.this.alias.lower() == first for i in items):
                return True
            select = select.parent_select
        return False


def _place_in_text(node: exp.Expr) -> float:
    starts = (name.meta.get("start", inf) for name in node.find_all(exp.Identifier))
    return float(min(starts, default=inf))


def _table_arguments(node: exp.Expr) -> list[exp.Table]:
    """The tables that are passed to a table function whole."""
    inside = node.walk(prune=lambda n: n is not node and isinstance(n, exp.Query | exp.Join))
    return [n for n in inside if n is not node and isinstance(n, exp.Table)]
