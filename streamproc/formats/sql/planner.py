"""Turning sqlglot's tree of a query into the relations of a plan."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect, DialectType

from streamproc.formats.sql.expressions import Expressions, Place, Spelling, words
from streamproc.formats.sql.from_clause import FromClause
from streamproc.formats.sql.plan_builder import PlanBuilder
from streamproc.formats.sql.table_functions import pivot_select
from streamproc.model.datasets import Dataset
from streamproc.model.plans import (
    Aliases,
    Combined,
    Limited,
    Output,
    Outputs,
    Position,
    Recursive,
    Role,
    Select,
    Selected,
    Source,
    Star,
    Table,
    Term,
    Unclear,
    With,
)

TableOf = Callable[[exp.Table], Dataset | int | None]
"""What a name in FROM means: a dataset, the relation of a temporary table, or neither."""

_Ctes = Mapping[str, int]

_FILTERS = ("where", "prewhere", "connect")
_SORTS = ("order", "sort", "cluster", "distribute")
_OTHER_CLAUSES = words(
    """
    expressions from_ joins laterals with_ distinct group having qualify windows limit offset
    into hint locks sample settings format options kind operation_modifiers for_ exclude pivots
    """
)
_STAR = (Star(),)
_VALUES_NAMES = {
    "postgres": ("column", 1),
    "snowflake": ("COLUMN", 1),
    "duckdb": ("col", 0),
    "spark": ("col", 1),
    "databricks": ("col", 1),
}
"""What the columns of VALUES are called: a prefix, and the first one's number."""


class Planner(PlanBuilder):
    """Plans the queries of one script. A relation is known by its index."""

    def __init__(
        self, dialect: DialectType, table_of: TableOf, variables: frozenset[str] = frozenset()
    ) -> None:
        super().__init__()
        self.spelling = Spelling(Dialect.get_or_raise(dialect), variables)
        self._table_of = table_of

    def query(self, node: exp.Expr) -> int:
        """Plan a SELECT, a set operation, VALUES or a table."""
        return self._query(node, {})

    def _query(self, node: exp.Expr, ctes: _Ctes) -> int:
        clause = node.args.get("with_")
        if clause is None:
            return self._body(node, ctes)
        ctes, definitions = dict(ctes), []
        for cte in clause.expressions:
            if not isinstance(cte, exp.CTE):  # Trino's WITH FUNCTION
                continue
            if not cte.args.get("scalar"):
                definitions.append(self._cte(cte, ctes, bool(clause.args.get("recursive"))))
                ctes[self._cte_key(cte.args["alias"])] = definitions[-1]
            else:
                # ClickHouse's `WITH expression AS name` gives a name that looks like a column.
                return self.add(With(tuple(definitions), self._unclear(node, ctes)))
        return self.add(With(tuple(definitions), self._body(node, ctes)))

    def _cte_key(self, node: exp.Expr) -> str:
        name = self.spelling.name(node)
        return name if self.spelling.family in ("postgres", "snowflake", "oracle") else name.lower()

    def _cte(self, cte: exp.CTE, ctes: _Ctes, recursive: bool) -> int:
        key, names, body = (
            self._cte_key(cte.args["alias"]),
            self.spelling.column_list(cte),
            cte.this,
        )
        while isinstance(body, exp.Subquery) and body.is_wrapper:
            body = body.this
        recursive |= self.spelling.family in ("tsql", "fabric", "oracle", "snowflake", "sqlite")
        if recursive and isinstance(body, exp.Union) and not body.args.get("with_"):
            branches = _branches(body)
            steps = [b for b in branches[1:] if self._reads(b, key)]
            if steps:
                first = [self._query(b, ctes) for b in branches if not any(b is s for s in steps)]
                anchor = self.renamed(self.add(Combined(tuple(first))), names)
                step = self.combined([self._query(b, {**ctes, key: anchor}) for b in steps])
                return self.add(Recursive(anchor, step, bool(body.args.get("distinct"))))
        return self.renamed(self._query(body, ctes), names)

    def _reads(self, node: exp.Expr, key: str) -> bool:
        return any(not t.db and self._cte_key(t) == key for t in node.find_all(exp.Table))

    def _body(self, node: exp.Expr, ctes: _Ctes) -> int:
        if isinstance(node, exp.Select):
            return self._select(node, ctes)
        if isinstance(node, exp.SetOperation):
            combined = Combined(
                tuple(self._query(branch, ctes) for branch in _branches(node)),
                by_name=bool(node.args.get("by_name")),
                distinct=bool(node.args.get("distinct")),
                filters=not isinstance(node, exp.Union),
            )
            return self._sorted(self.add(combined), node, ctes)
        if isinstance(node, exp.Subquery | exp.Paren) and not node.args.get("joins"):
            return self._sorted(self._query(node.this, ctes), node, ctes)
        if isinstance(node, exp.Values):
            return self._values(node, ctes)
        if isinstance(node, exp.Pivot) and node.this is not None:
            sources = tuple(self._from(ctes).of_item(node.this))
            return self.add(pivot_select(node, sources, self._reader(ctes)))
        if isinstance(node, exp.Table | exp.Subquery | exp.Unnest):
            return self.add(Select(_STAR, tuple(self._from(ctes).of_item(node))))
        return self._unclear(node, ctes)

    def _unclear(self, node: exp.Expr, ctes: _Ctes) -> int:
        """Something not understood: it reads its tables, in some way."""
        inner = {self._cte_key(cte.args["alias"]) for cte in node.find_all(exp.CTE)}
        parts = node.walk(prune=lambda part: isinstance(part, exp.Into | exp.Lock | exp.Hint))
        tables = [part for part in parts if isinstance(part, exp.Table)]
        tables = [table for table in tables if table.db or self._cte_key(table) not in inner]
        return self._from(ctes).unclear(tables)

    def _from(self, ctes: _Ctes) -> FromClause:
        return FromClause(self, self._reader(ctes), lambda table: self._table(table, ctes))

    def _sorted(self, relation: int, node: exp.Expr, ctes: _Ctes) -> int:
        conditions = tuple(self._conditions(node, self._reader(ctes)))
        if _is_limited(node):
            return self.add(Limited(_STAR, (Source(relation),), conditions))
        return self.add(Select(_STAR, (Source(relation),), conditions)) if conditions else relation

    def _reader(self, ctes: _Ctes, windows: Sequence[exp.Expr] = ()) -> Expressions:
        named = {window.name.casefold(): window for window in windows}
        return Expressions(self.spelling, lambda query: self._query(query, ctes), named)

    def _values(self, node: exp.Values, ctes: _Ctes) -> int:
        reader = self._reader(ctes)
        columns: dict[int, dict[Term, None]] = {}
        for row in node.expressions:
            for at, cell in enumerate(row.expressions if isinstance(row, exp.Tuple) else [row]):
                terms = reader.terms(cell, Place(Role.COPIED))
                columns.setdefault(at, {}).update(dict.fromkeys(terms))
        prefix, first = _VALUES_NAMES.get(self.spelling.family, ("", 0))
        outputs = (
            Output(prefix and f"{prefix}{first + at}", tuple(terms))
            for at, terms in columns.items()
        )
        return self.add(Select(tuple(outputs)))

    def _select(self, node: exp.Select, ctes: _Ctes) -> int:
        reader = self._reader(ctes, node.args.get("windows") or ())
        sources = self._from(ctes).of_select(node)
        conditions = tuple(dict.fromkeys(self._conditions(node, reader)))
        if any(v and k not in (*_FILTERS, *_SORTS, *_OTHER_CLAUSES) for k, v in node.args.items()):
            conditions += (Unclear(),)
        outputs = tuple(self._outputs(node, reader))
        kind = Limited if _is_limited(node) else Select
        relation = self.add(kind(outputs, tuple(sources), conditions))
        if excluded := node.args.get("exclude"):
            star = Star(excluded=tuple(map(self.spelling.name, excluded)))
            return self.add(Select((star,), (Source(relation),)))
        return relation

    def _outputs(self, node: exp.Select, reader: Expressions) -> Iterator[Selected]:
        spelling = self.spelling
        distinct, group, order = (node.args.get(key) for key in ("distinct", "group", "order"))
        all_keys = bool(distinct and not distinct.args.get("on")) or _sorts_by_all(order)
        place = Place(Role.COPIED, spelling.lateral)
        for item in node.expressions:
            groups = group and group.args.get("all") and not _has_own(item, exp.AggFunc, exp.Window)
            # A function that returns several rows decides the rows too.
            explodes = _has_own(item, exp.Explode, exp.Inline, exp.ExplodingGenerateSeries)
            is_key = all_keys or bool(groups) or explodes
            path = ("*",) if isinstance(item, exp.Star) else spelling.path(item)
            if path and path[-1] == "*":
                yield self._star(item, path[:-1], is_key, reader)
            elif isinstance(item, exp.Aliases):
                terms = reader.terms(item.this, place)
                yield from (Output(spelling.name(name), terms, is_key) for name in item.aliases)
            elif isinstance(item, exp.QueryTransform) and (schema := item.args.get("schema")):
                terms = reader.terms(item, place)
                yield from (Output(spelling.name(name), terms) for name in schema.expressions)
            elif (
                item.find(exp.Columns)
                or isinstance(item, exp.Apply | exp.Inline)
                or (item.is_star and not isinstance(item, exp.Subquery))
            ):
                yield Outputs(reader.terms(item, place))
            else:
                yield Output(self._output_name(item), reader.terms(item, place), is_key)

    def _star(
        self, item: exp.Expr, qualifier: tuple[str, ...], is_key: bool, reader: Expressions
    ) -> Selected:
        name = self.spelling.name
        star = item.find(exp.Star) or item
        excluded, replaced, renamed = (
            star.args.get(key) or () for key in ("except_", "replace", "rename")
        )
        if star.args.get("ilike") or any(column.args.get("table") for column in excluded):
            return Outputs((Unclear(),))
        place = Place(Role.COPIED)
        return Star(
            qualifier,
            tuple(map(name, excluded)),
            tuple(Output(name(new.args["alias"]), reader.terms(new, place)) for new in replaced),
            tuple((name(new.this), name(new.args["alias"])) for new in renamed),
            is_key,
        )

    def _output_name(self, item: exp.Expr) -> str:
        """Never the text of an expression, which may hold literals."""
        if isinstance(item, exp.Alias):
            return self.spelling.name(item.args["alias"])
        if isinstance(item, exp.Subquery) and item.alias:
            return self.spelling.name(item.args["alias"])
        if path := self.spelling.path(item):
            return path[-1]
        if isinstance(item, exp.Cast) and self.spelling.family in ("spark", "databricks"):
            return self._output_name(item.this)
        if self.spelling.family in ("postgres", "redshift"):
            if isinstance(item, exp.Cast | exp.Window | exp.Filter):
                return self._output_name(item.this)
            if isinstance(item, exp.Anonymous):
                return item.name.lower()
            if isinstance(item, exp.Count | exp.Sum | exp.Min | exp.Max | exp.Avg | exp.Coalesce):
                return item.key
        return ""

    def _conditions(self, node: exp.Expr, reader: Expressions) -> Iterator[Term]:
        """What filters, groups or sorts the rows of a query."""
        for key, aliases in (
            *((key, self.spelling.in_where) for key in _FILTERS),
            ("having", Aliases.EXPECTED),
            ("qualify", Aliases.EXPECTED),
            ("limit", Aliases.EXPECTED),
            ("offset", Aliases.NEVER),
        ):
            if clause := node.args.get(key):
                yield from reader.terms(clause, Place(Role.INDIRECT, aliases))
        for window in node.args.get("windows") or ():
            # A window that nothing uses may still fail without its columns.
            if not any(w.text("alias") == window.name for w in node.find_all(exp.Window)):
                yield from reader.terms(window, Place(Role.INDIRECT))
        distinct = node.args.get("distinct")
        if isinstance(distinct, exp.Distinct) and (on := distinct.args.get("on")):
            yield from self._keys(on, Aliases.FIRST, reader)
        if group := node.args.get("group"):
            yield from self._keys(group, Aliases.EXPECTED, reader)
        for key in _SORTS:
            if (clause := node.args.get(key)) and not _sorts_by_all(clause):
                yield from self._keys(clause, Aliases.FIRST, reader)

    def _keys(self, node: exp.Expr, aliases: Aliases, reader: Expressions) -> Iterator[Term]:
        if isinstance(node, exp.Literal) and node.is_int:
            yield Position(int(node.name))
        elif isinstance(node, _KEY_LISTS):
            for child in node.iter_expressions():
                yield from self._keys(child, aliases, reader)
        else:
            bare = isinstance(node, exp.Column)
            yield from reader.terms(
                node, Place(Role.INDIRECT, aliases if bare else Aliases.EXPECTED)
            )

    def _table(self, node: exp.Table, ctes: _Ctes) -> int | None:
        if isinstance(node.this, exp.Identifier) and not node.db and self._cte_key(node) in ctes:
            return ctes[self._cte_key(node)]
        found = self._table_of(node)
        if isinstance(found, int):
            return self.temporary(found)
        return None if found is None else self.add(Table(found))


_KEY_LISTS = (
    exp.Group,
    exp.Order,
    exp.Ordered,
    exp.Cluster,
    exp.Rollup,
    exp.Cube,
    exp.GroupingSets,
    exp.Tuple,
    exp.Paren,
)


def _is_limited(node: exp.Expr) -> bool:
    where, source = node.args.get("where"), node.args.get("from_")
    return bool(
        any(node.args.get(key) for key in ("limit", "offset", "sample"))
        or (source and source.this.args.get("sample"))
        or (where and not where.find(exp.Column))
    )


def _branches(node: exp.SetOperation) -> list[exp.Expr]:
    """The operands of a chain of one operator, which may be too long to recurse over."""
    branches, left = [node.expression], node.this
    while type(left) is type(node) and _settings(left) == _settings(node, ("by_name", "distinct")):
        branches.append(left.expression)
        left = left.this
    return [left, *reversed(branches)]


def _settings(node: exp.Expr, keys: Sequence[str] = ()) -> set[str]:
    return {key for key in keys or node.args if node.args.get(key)} - {"this", "expression"}


def _sorts_by_all(order: exp.Expr | None) -> bool:
    keys = [key.this for key in order.expressions] if order else []
    return any(isinstance(key, exp.Var) and key.name.upper() == "ALL" for key in keys)


def _has_own(item: exp.Expr, *kinds: type[exp.Expr]) -> bool:
    """Whether it holds such a node outside its subqueries."""
    nodes = item.walk(prune=lambda node: isinstance(node, exp.Query))
    return any(isinstance(node, kinds) for node in nodes)
