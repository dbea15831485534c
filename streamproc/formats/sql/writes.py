"""The actions of queries, and of the statements that change rows."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from sqlglot import exp

from streamproc.formats.sql import trees
from streamproc.formats.sql.actions import Action, Clear, Create, Write
from streamproc.formats.sql.parsing import unsupported
from streamproc.formats.sql.trees import bare, select, select_all, table_and_columns

_CHANGES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
ROW_STATEMENTS = (*_CHANGES, exp.MultitableInserts, exp.Query, exp.Values, exp.Pivot)


def row_actions(node: exp.Expr) -> Iterator[Action]:
    """The actions of one of `ROW_STATEMENTS`, and of any others in its WITH clause."""
    clause = node.args.get("with_")
    ctes: list[exp.Expr] = list(clause.expressions) if clause else []
    if not clause or (isinstance(node, exp.Query) and not clause.find(*_CHANGES)):
        yield from _actions(node)
        return
    node = node.copy()
    node.set("with_", None)
    own: list[tuple[int, Action]] = []
    for at, cte in enumerate(ctes):
        if isinstance(cte.this, _CHANGES):
            own += ((at, action) for action in _actions(cte.this))
            ctes[at] = exp.CTE(this=_returned(cte.this), alias=cte.args["alias"].copy())
    has_one_write = not own and not isinstance(node, exp.MultitableInserts)
    own += ((len(ctes), action) for action in _actions(node))
    for visible, action in own:
        if isinstance(action, Write | Create) and action.query:
            needed = ctes if has_one_write else _needed(ctes[:visible], action.query)
            query = trees.under_ctes(action.query, needed, recursive=clause.recursive)
            action = replace(action, query=query)
        yield action


def _needed(ctes: list[exp.Expr], query: exp.Expr) -> list[exp.Expr]:
    """Where a statement has several writes, one's CTEs are no sources of another's target."""
    needed = [query]
    names = {table.name.lower() for table in query.find_all(exp.Table)}
    for cte in reversed(ctes):
        if cte.alias.lower() in names:
            needed.insert(0, cte)
            names.update(table.name.lower() for table in cte.find_all(exp.Table))
    return needed[:-1]


def _actions(node: exp.Expr) -> Iterator[Action]:
    if isinstance(node, exp.Insert):
        yield from _insert(node, node.expression)
    elif isinstance(node, exp.MultitableInserts):
        yield from _multi_insert(node)
    elif isinstance(node, exp.Update):
        yield from _update(node)
    elif isinstance(node, exp.Delete):
        yield from _delete(node)
    elif isinstance(node, exp.Merge):
        yield from _merge(node)
    else:
        yield _query(node)
    if returning := node.args.get("returning"):
        into = returning.args.get("into")
        if isinstance(into, exp.Identifier):
            into = exp.Table(this=into.copy())
        target, columns = table_and_columns(into) if into else (None, [])
        yield Write(target, _returned(node), columns=columns, by_position=True)


def _query(node: exp.Expr) -> Action:
    into = node.find(exp.Into)
    if (
        not into
        or not isinstance(into.this, exp.Table)
        or isinstance(into.this.this, exp.Parameter)
    ):
        return Write(None, node)
    return Create(into.this, node, is_temporary=bool(into.args.get("temporary")))


def _insert(node: exp.Expr, query: exp.Expr | None) -> Iterator[Action]:
    if source := node.args.get("source"):  # INSERT INTO t TABLE s
        query = select_all(source)
    query = query or select([], [])
    overwrites = bool(node.args.get("overwrite"))
    if isinstance(node.this, exp.Directory):
        yield Write(trees.path_table(node.this.name), query, "replaces", overwrites=True)
        return
    table, columns = table_and_columns(node.this)
    clause = table.args.get("partition") or node.args.get("partition")
    keys = clause.expressions if clause else []
    dynamic = [key for key in keys if isinstance(key, exp.Column)]
    if columns:
        listed = {column.name.lower() for column in columns}
        columns = [*columns, *(key for key in dynamic if key.name.lower() not in listed)]
    yield Write(
        table,
        query,
        "replaces" if overwrites and not clause else "changes",
        columns,
        by_position=not node.args.get("by_name"),
        partition=trees.partition_of(clause),
        overwrites=overwrites,
        dynamic_keys=dynamic,
    )
    if condition := node.args.get("where"):  # REPLACE WHERE
        yield Write(table, select([], [bare(table)], condition))
    if conflict := node.args.get("conflict"):
        yield _on_conflict(conflict, table, columns, query)


def _on_conflict(
    conflict: exp.Expr, table: exp.Table, columns: Sequence[exp.Expr], query: exp.Expr
) -> Write:
    """An UPDATE of the table, from the row that was to be inserted."""
    own = bare(table)
    name = own.args["alias"].this if own.alias else own.this
    new_row = {"excluded", query.alias.lower()} - {""}
    new_name = exp.to_identifier("excluded") if columns else name

    def qualified(node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.Anonymous) and node.name.lower() == "values":
            return exp.column(node.expressions[0].name, new_name)
        if isinstance(node, exp.Column) and not node.find_ancestor(exp.Select):
            if node.table.lower() in new_row:
                return exp.column(node.this, new_name)
            if not node.table:
                return exp.column(node.this, name)
        return node

    # The INSERT itself has the link of `a = excluded.a`.
    pairs = [(column, value.transform(qualified)) for column, value in _assigned(conflict)]
    pairs = [(c, v) for c, v in pairs if v != exp.column(c.name, new_name)]
    keys = [
        key.this if isinstance(key, exp.Ordered) else key
        for key in _listed(conflict, "conflict_keys")
    ]
    tests = [each.transform(qualified) for each in (*keys, *_listed(conflict, "where"))]
    tables = [own, trees.subquery(query, "excluded", columns)] if columns else [own]
    return _assignment(table, pairs, tables, *tests)


def _multi_insert(node: exp.MultitableInserts) -> Iterator[Action]:
    source = node.args["source"]
    earlier: list[exp.Expr] = []
    condition = None
    for branch in node.expressions:
        if isinstance(branch, exp.Insert):  # Hive's FROM s INSERT ... INSERT ...
            query = branch.expression.copy()
            trees.from_tables(query, [source])
            yield from _insert(branch, query)
            continue
        if not isinstance(branch, exp.ConditionalInsert):
            raise unsupported()
        if branch.expression or branch.args.get("else_"):
            earlier += filter(None, [condition])
            condition = branch.expression
        is_exclusive = condition is None or node.text("kind").upper() == "FIRST"
        values = branch.this.expression
        outputs = values.expressions[0].expressions if values else [exp.Star()]
        tests = [condition, *(earlier if is_exclusive else ())]
        yield from _insert(branch.this, select(outputs, [trees.subquery(source, "_rows")], *tests))


def _listed(node: exp.Expr, key: str) -> list[exp.Expr]:
    value = node.args.get(key)
    return list(value) if isinstance(value, list) else [value] if value else []


def _scope(node: exp.Expr) -> tuple[list[exp.Table], list[exp.Expr]]:
    """The tables that an UPDATE or DELETE names as targets, and all that it reads from."""
    others = [each.this for each in _listed(node, "from_")] + _listed(node, "using")
    targets = _listed(node, "tables")
    if targets and node.this:
        others.insert(0, node.this)
    targets = targets or [node.this]
    if not all(isinstance(each, exp.Table) for each in targets):
        raise unsupported()
    found = [_among(target, others) for target in targets]
    if all(found):
        return [each for each in found if each], others
    return [each for each in targets if isinstance(each, exp.Table)], [*targets, *others]


def _among(name: exp.Expr, items: Sequence[exp.Expr]) -> exp.Table | None:
    """The item of FROM that a target means, as in `UPDATE o ... FROM orders o`."""
    if name.alias:
        return None
    for item in items:
        for table in (item, *(join.this for join in _listed(item, "joins"))):
            is_named = table.alias_or_name.lower() == name.name.lower()
            if isinstance(table, exp.Table) and is_named and name.text("db") in ("", table.db):
                return table
    return None


def _assigned(node: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Expr]]:
    """The column and the value of each item after SET."""
    for item in node.expressions:
        if not isinstance(item, exp.EQ):
            raise unsupported()
        left, right = item.this, item.expression
        columns = left.expressions if isinstance(left, exp.Tuple) else [left.unnest()]
        for at, column in enumerate(columns):
            value = right
            if len(columns) > 1:
                value = _nth(right, at, len(columns))
            while isinstance(column, exp.Bracket | exp.Dot):
                column = column.this
            if not isinstance(column, exp.Parameter):
                yield column, value


def _nth(row: exp.Expr, at: int, width: int) -> exp.Expr:
    if isinstance(row, exp.Subquery):
        names = [exp.to_identifier(f"_{number}") for number in range(width)]
        return exp.Subquery(
            this=select([exp.column(names[at])], [trees.subquery(row.this, "_row", names)])
        )
    if len(row.expressions) != width:
        raise unsupported()
    value: exp.Expr = row.expressions[at]
    return value


def _assignment(
    table: exp.Table,
    pairs: Sequence[tuple[exp.Expr, exp.Expr]],
    tables: Sequence[exp.Expr],
    *conditions: exp.Expr | None,
) -> Write:
    query = select((value for _, value in pairs), tables, *conditions)
    return Write(table, query, columns=[column for column, _ in pairs])


def _row_tests(node: exp.Expr) -> list[exp.Expr]:
    orders = [key.this for order in _listed(node, "order") for key in order.expressions]
    return [*_listed(node, "where"), *orders]


def _update(node: exp.Update) -> Iterator[Write]:
    (default,), tables = _scope(node)
    by_table: dict[exp.Table, list[tuple[exp.Expr, exp.Expr]]] = {}
    for column, value in _assigned(node):
        # MySQL updates any of the joined tables.
        qualifier = column.text("table")
        table = _among(exp.table_(qualifier), tables) if qualifier else None
        by_table.setdefault(table or default, []).append((column, value))
    for table, pairs in by_table.items():
        yield _assignment(table, pairs, tables, *_row_tests(node))


def _delete(node: exp.Delete) -> Iterator[Action]:
    targets, tables = _scope(node)
    tests = [t for t in _row_tests(node) if t.this != exp.true()]
    for table in targets:
        if tests or len(tables) > 1 or tables[0].args.get("joins") or node.args.get("limit"):
            yield Write(table, select([], tables, *tests))
        else:
            yield Clear(table)


def _merge(node: exp.Merge) -> Iterator[Write]:
    table, _ = table_and_columns(node.this)
    source = node.args["using"]
    if not source.alias_or_name:
        source = trees.subquery(source, "_source")
    both = [bare(table), source]
    keys = _listed(node, "using_cond")
    joined = exp.Join(this=source.copy(), on=node.args.get("on") and node.args["on"].copy())
    joined.set("using", [key.copy() for key in keys])
    matching = select([], both[:1])
    matching.append("joins", joined)
    yield Write(table, matching)
    for when in node.args["whens"].expressions:
        then, test = when.args["then"], when.args.get("condition")
        is_matched = when.args.get("matched")
        tables = both if is_matched else both[:1] if when.args.get("source") else both[1:]
        tests = (test, then.args.get("where"))
        if not isinstance(then, exp.Insert | exp.Update):
            yield Write(table, select([], tables, *tests))
        elif isinstance(then, exp.Insert) and isinstance(then.expression, exp.Tuple):
            columns = then.this.expressions or [then.this.unnest()] if then.this else []
            query = select(then.expression.expressions, tables, *tests)
            yield Write(table, query, columns=columns, by_position=True)
        elif isinstance(then, exp.Update) and then.expressions and not then.expressions[0].is_star:
            yield _assignment(table, list(_assigned(then)), tables, *tests)
        else:  # UPDATE SET *, INSERT *, INSERT ROW and the like
            name = source.args["alias"].this if source.alias else source.this
            star = exp.Column(this=exp.Star(), table=name.copy())
            if starred := next((s for s in then.iter_expressions() if s.is_star), None):
                star.set("this", (starred.find(exp.Star) or exp.Star()).copy())
            by_position = not (starred or then.args.get("by_name"))
            yield Write(table, select([star], tables, *tests), by_position=by_position)


def _returned(node: exp.Expr) -> exp.Expr:
    """The query for a RETURNING or OUTPUT clause."""
    returning = node.args.get("returning")
    table, _ = table_and_columns(node.this or node.args["tables"][0])
    tables: list[exp.Expr] = [bare(table)]
    if isinstance(node, exp.Update | exp.Delete):
        (table, *_), tables = _scope(node)
    elif isinstance(node, exp.Merge):
        tables.append(node.args["using"])
    query = select(returning.expressions if returning else [], tables, *_row_tests(node))
    for column in query.find_all(exp.Column):
        if column.table.lower() in ("inserted", "deleted", "old", "new"):
            column.set("table", (table.args["alias"].this if table.alias else table.this).copy())
    return query
