"""The dataset that a name in a statement means."""

import re
from collections.abc import Callable

from msgspec import Struct
from sqlglot import exp

from streamproc.formats.format import Context
from streamproc.formats.sql.actions import Use
from streamproc.formats.sql.parsing import Unreadable
from streamproc.formats.sql.script import Session
from streamproc.model.datasets import Dataset
from streamproc.naming.canonical import locate
from streamproc.naming.stores import Tables, store_of
from streamproc.naming.tables import dotted_parts

_SYSTEM_SCHEMAS = {"information_schema", "pg_catalog", "performance_schema", "pg_toast"}
_SYSTEM_NAMES = {
    dialect: re.compile(pattern, re.IGNORECASE)
    for dialects, pattern in (
        ("postgres materialize risingwave", r"pg_\w+"),
        ("redshift", r"(?:pg|stl|stv|svl|svv|svcs|sys)_\w+"),
        ("duckdb sqlite", r"(?:sqlite|duckdb|pg|pragma)_\w+"),
        ("tsql fabric", r"(?:.*\.)?(?:sys\.\w+|sysobjects|syscolumns)"),
        ("mysql", r"(?:mysql|sys)\.\w+"),
        ("oracle", r"sys\.\w+|g?v\$\w+|(?:all|dba|user)_(?:tables|tab_columns|views|objects)"),
        ("clickhouse trino presto", r"system\..*"),
        ("bigquery", r".*\.__tables__"),
        ("teradata", r"dbc\.\w+"),
    )
    for dialect in dialects.split()
}
_SESSION_SCHEMAS = {"pg_temp", "_session"}
_FILE_FORMATS = {"parquet", "csv", "json", "orc", "delta", "avro", "text", "binaryfile"}
_FILE_READERS = re.compile(
    r"read_?(?:parquet|csv|json|ndjson|files|xlsx)\w*|(?:parquet|delta)_scan"
)
_FILE_NAME = re.compile(r".*(?:/|\.(?:csv|tsv|parquet|jsonl?|ndjson|xlsx)(?:\.gz|\.zst)?\Z)", re.I)
_FROM_GLOB = re.compile(r"(?<![^/])[^/]*[*{].*", re.DOTALL)


class Name(Struct, frozen=True):
    """A table's name, worked out from where it was typed."""

    dataset: Dataset
    local: Dataset | None = None
    """Its key as a temporary table, if it was typed with no schema."""
    is_temporary: bool = False
    """The name itself says so, as `#orders` does."""
    others: tuple[Dataset, ...] = ()
    """The same name in the later schemas of the search path."""


class TableNames:
    """Names tables as OpenLineage's producers do, under the current database and schema."""

    def __init__(
        self,
        context: Context,
        session: Session,
        resolve: Callable[[tuple[str, ...], Dataset], Dataset] | None,
    ) -> None:
        self._context = context
        self._session = session
        self._resolve = resolve
        self._dialect = dialect = session.dialect
        store = store_of(session.namespace)
        self._store = store if isinstance(store, Tables) else None
        self._has_catalogs = self._store.levels == 3 if self._store else dialect.has_catalogs
        self._database = session.database
        self._schemas: tuple[str, ...] = (session.schema,)

    def use(self, action: Use) -> None:
        if action.database is not None:
            self._database = action.database
        if action.schemas is not None:
            self._schemas = action.schemas or (self._session.schema,)

    def of(self, table: exp.Table) -> Name | None:
        """None for a system catalog, and for what is neither a table nor a file."""
        if path := self._path(table):
            return self._file(path)
        parts = self._parts(table)
        if not parts or self._is_system(parts):
            return None
        this = table.this
        is_marked = isinstance(this, exp.Parameter) or any(
            this.args.get(key) for key in ("temporary", "global_")
        )
        if is_marked or (len(parts) > 1 and parts[-2].lower() in _SESSION_SCHEMAS):
            local = Dataset("", ("#" if is_marked else "") + parts[-1])
            return Name(local, local, is_temporary=True)
        return self._named(parts)

    def of_text(self, name: str) -> Name:
        """For a dotted name that is already as the database keeps it."""
        return self._named(dotted_parts(name), is_exact=False)

    def after_rename(self, old: exp.Table, new: exp.Table) -> Name | None:
        """In most dialects, a table that is given a bare name stays in its schema."""
        before, after = self._parts(old), self._parts(new)
        if not (before and after):
            return None
        if after[-1] == "*":  # SET SCHEMA
            return self._named([*before[:-2], *after[:-1], before[-1]])
        if self._dialect.name not in ("snowflake", "mysql", "hive", "clickhouse"):
            after = [*before[: -len(after)], *after]
        return self._named(after)

    def _named(self, parts: list[str], *, is_exact: bool = True) -> Name:
        first, *others = (self._dataset(parts, schema, is_exact) for schema in self._schemas)
        if self._resolve:
            first = self._resolve(tuple(parts), first)
        if len(parts) > 1:
            return Name(first)
        # Snowflake's temporary tables are in schemas, like any other.
        local = None if self._dialect.name == "snowflake" else Dataset("", parts[0])
        return Name(first, local, others=tuple(others))

    def _dataset(self, parts: list[str], schema: str, is_exact: bool) -> Dataset:
        default = self._dialect.default_schema
        typed = [self._quoted(part or default, is_exact) for part in parts]
        above = [self._database, schema or default]
        if not self._has_catalogs:
            above = [schema or self._database or default]
        elif not self._database and not schema and self._store:
            above = []  # the namespace may name them
        # Those that the record gave are in any case, and those of USE in their own.
        given = (self._session.database, self._session.schema)
        missing = above[: max(len(above) + 1 - len(parts), 0)]
        filled = [self._quoted(part, part not in given) for part in missing if part]
        return self._context.table(self._session.namespace, ".".join(filter(None, filled + typed)))

    def _quoted(self, part: str, is_exact: bool) -> str:
        store = self._store
        if not store:
            return part
        is_mixed = store.fold and store.fold(part) != part and self._dialect.fold(part) != part
        if "." in part or '"' in part or "`" in part or "[" in part or (is_mixed and is_exact):
            return '"' + part.replace('"', '""') + '"'
        return part

    def _parts(self, table: exp.Table) -> list[str]:
        this = table.this
        if isinstance(this, exp.DynamicIdentifier) and this.this.is_string:
            return self._parts(exp.to_table(this.this.name, dialect=self._dialect.name))
        if isinstance(this, exp.Parameter) and self._dialect.name in ("tsql", "fabric"):
            return [f"@{this.name.lower()}"]
        nodes = table.parts
        is_call = not nodes or isinstance(nodes[-1], exp.Func)
        if is_call and not isinstance(this, exp.DynamicIdentifier):
            return []
        if not all(isinstance(node, exp.Identifier) for node in nodes):
            raise Unreadable("unsupported SQL", "a table's name is known only when it runs")
        keeps, fold = self._dialect.quotes_keep_case, self._dialect.fold
        parts = [n.name if keeps and n.args.get("quoted") else fold(n.name) for n in nodes]
        if table.catalog and not table.db:  # db..table
            parts.insert(-1, "")
        return parts

    def _is_system(self, parts: list[str]) -> bool:
        dotted = ".".join(parts).lower()
        pattern = _SYSTEM_NAMES.get(self._dialect.name)
        if dotted == "dual" or (pattern and pattern.fullmatch(dotted)):
            return True
        schemas = dotted.split(".")[:-1] or [self._schemas[0].lower()]
        return not _SYSTEM_SCHEMAS.isdisjoint(schemas)

    def _path(self, table: exp.Table) -> str | None:
        this = table.this
        if isinstance(this, exp.Literal | exp.Var):
            return this.name
        if isinstance(this, exp.Func):
            function = this.name if isinstance(this, exp.Anonymous) else this.key
            first = next((a for a in this.iter_expressions()), None)
            if first and first.is_string and _FILE_READERS.fullmatch(function.lower()):
                return first.name
        elif isinstance(this, exp.Identifier) and this.quoted:
            is_bare_file = self._dialect.name == "duckdb" and not table.db
            if (is_bare_file or table.db.lower() in _FILE_FORMATS) and _FILE_NAME.match(this.name):
                return this.name
        return None

    def _file(self, path: str) -> Name | None:
        self._context.check_name(path, "a path")
        if path.startswith("@"):  # a stage, which may have a table's name
            stage = path[1:].partition("/")[0]
            if stage in ("", "~") or "%" in stage:
                return None
            *above, last = dotted_parts(stage)
            return Name(self._named([*above, f"@{last}"], is_exact=False).dataset)
        found = locate(path)
        return Name(self._context.dataset(found.namespace, _FROM_GLOB.sub("", found.name)))
