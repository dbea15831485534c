"""The actions of the statements that create, alter, load, export and drop tables."""

from collections.abc import Iterator

from sqlglot import exp

from streamproc.formats.sql import trees
from streamproc.formats.sql.actions import Action, Alter, Clear, Create, Drop, Rename, Write
from streamproc.formats.sql.parsing import unsupported
from streamproc.formats.sql.trees import path_table, select, select_all, table_and_columns

_TEMPORARY = (exp.TemporaryProperty, exp.VolatileProperty)
_CLIENT_STREAMS = ("stdin", "stdout", "pstdin", "pstdout", "program")


def table_actions(node: exp.Expr) -> Iterator[Action]:
    """Raises for any statement that is not understood."""
    if isinstance(node, exp.Create) and node.kind in ("TABLE", "VIEW"):
        yield from _create(node)
    elif isinstance(node, exp.Cache):
        if node.expression:
            yield Create(node.this, node.expression, is_temporary=True)
    elif isinstance(node, exp.Drop) and node.kind in ("TABLE", "VIEW"):
        yield from map(Drop, node.args["tables"])
    elif isinstance(node, exp.TruncateTable) and not node.args.get("is_database"):
        for table in node.expressions:
            clause = node.args.get("partition") or table.args.get("partition")
            yield Clear(table, trees.partition_of(clause))
    elif isinstance(node, exp.Alter):
        for action in node.args["actions"]:
            yield from alter_actions(node.this, action)
    elif isinstance(node, exp.Copy):
        yield from _copy(node)
    elif isinstance(node, exp.LoadData):
        yield from _load(node)
    elif isinstance(node, exp.Export):
        paths = _option(node.args["options"], "uri")
        yield Write(path_table(paths[0]) if paths else None, node.this, "replaces")
    else:
        raise unsupported()


def _create(node: exp.Create) -> Iterator[Action]:
    table, items = table_and_columns(node.this)
    properties = node.args["properties"].expressions if node.args.get("properties") else []
    query = node.expression
    if clone := node.args.get("clone"):
        query = select_all(trees.bare(clone.this))
    columns = [item for item in items if isinstance(item, exp.ColumnDef | exp.Identifier)]
    like: list[exp.Table] = []
    paths: list[str] = []
    for each in (*items, *properties):
        if isinstance(each, exp.LikeProperty | exp.PartitionedOfProperty):
            like.append(each.this)
        elif isinstance(each, exp.InheritsProperty):
            like += each.expressions
        elif isinstance(each, exp.PartitionedByProperty) and columns and not query:
            columns += (key for key in each.this.expressions if key.args.get("kind"))
        elif isinstance(each, exp.ToTableProperty) and query:  # ClickHouse
            target, _ = table_and_columns(each.this)
            yield Write(target, query)
            return
        elif isinstance(each, exp.LocationProperty):
            paths.append(each.name)
        elif each.key == "property" and each.name.lower() in ("uris", "external_location"):
            paths += _strings(each.args["value"])
        elif isinstance(each, exp.OptionsProperty) and node.kind == "VIEW" and not query:
            files = _option(each, "path")  # Spark's view of files
            query = select_all(path_table(files[0])) if files else None
    if query and not isinstance(query, exp.Query | exp.Values | exp.Table | exp.Pivot):
        raise unsupported()
    if query and (clause := node.args.get("with_")):
        query = trees.under_ctes(query, clause.expressions, recursive=clause.recursive)
    is_temporary = any(
        isinstance(each, _TEMPORARY) and each.args.get("this") is not False for each in properties
    )
    yield Create(
        table,
        query,
        columns,
        like,
        is_temporary,
        node.kind == "VIEW",
        bool(node.args.get("exists")),
    )
    if not query and any(isinstance(each, exp.ExternalProperty) for each in properties):
        yield from (Write(table, select_all(path_table(path))) for path in paths)


def alter_actions(table: exp.Table, action: exp.Expr) -> Iterator[Action]:
    if isinstance(action, exp.AlterRename | exp.SwapTable):
        yield Rename(table, action.this, swaps=isinstance(action, exp.SwapTable))
    elif isinstance(action, exp.Query):
        yield Create(table, action, is_view=True)
    elif isinstance(action, exp.DropPartition):
        for clause in action.expressions:
            if values := trees.partition_of(clause):
                yield Clear(table, values)
    elif isinstance(action, exp.RenameColumn):
        yield Alter(table, [(action.this, action.args["to"])])
    elif isinstance(action, exp.Drop) and action.kind == "COLUMN":
        dropped = [*(action.args.get("tables") or ()), *action.expressions]
        yield Alter(
            table, [(name, None) for each in dropped for name in each.expressions or [each]]
        )
    elif isinstance(action, exp.ColumnDef | exp.Schema):
        if action.find(exp.ColumnPosition):
            raise unsupported()  # a schema's changes cannot say where a column goes
        yield Alter(table, [(None, column) for column in action.expressions or [action]])
    elif isinstance(action, exp.Delete | exp.Update):
        raise unsupported()
    elif old := action.args.get("rename_from"):
        yield Alter(table, [(old, action.this)])
    elif new := action.args.get("rename_to"):
        yield Alter(table, [(action.this, new)])


def _copy(node: exp.Copy) -> Iterator[Action]:
    """COPY a FROM b and COPY b TO a, where either may be a table, a path or a stage."""
    others = [_endpoint(each) for each in node.args.get("files") or ()]
    if isinstance(node.this, exp.Query):
        yield Write(others[0] if isinstance(others[0], exp.Table) else None, node.this, "replaces")
        return
    table, columns = table_and_columns(node.this)
    if not node.args.get("kind"):
        outputs = [exp.Column(this=column.copy()) for column in columns]
        target = others[0] if isinstance(others[0], exp.Table) else None
        yield Write(target, select(outputs or [exp.Star()], [table]), "replaces")
        return
    for source in others:
        query = select_all(source) if isinstance(source, exp.Table) else source or select([], [])
        yield Write(table, query, columns=columns)


def _endpoint(node: exp.Expr) -> exp.Expr | None:
    """None for the client, or a program, whose command line may hold secrets."""
    if isinstance(node, exp.Table | exp.Query):
        return node
    if isinstance(node, exp.Literal):
        return path_table(node.name)
    if node.name.lower() in _CLIENT_STREAMS:
        return None
    raise unsupported()


def _load(node: exp.LoadData) -> Iterator[Action]:
    table, _ = table_and_columns(node.this)
    files = node.args.get("files")
    paths = _option(files, "uris") if files else [node.text("inpath")]
    partition = trees.partition_of(node.args.get("partition") or table.args.get("partition"))
    overwrites = bool(node.args.get("overwrite"))
    yield Write(
        table,
        select([exp.Star()], [path_table(path) for path in paths]),
        "replaces" if overwrites and not partition else "changes",
        partition=partition,
        overwrites=overwrites,
    )


def _option(options: exp.Expr, name: str) -> list[str]:
    values = (each.args.get("value") for each in options.expressions if each.name.lower() == name)
    return [text for value in values if value for text in _strings(value)]


def _strings(node: exp.Expr) -> list[str]:
    """A string, or those of a list."""
    return [each.name for each in node.expressions or [node] if each.is_string]
