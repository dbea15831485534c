"""The dialects, and what must be known of each before its SQL is parsed."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.records import BadRecord


class Dialect(Struct, frozen=True):
    """How a dialect writes its text, and how it names its tables."""

    name: str
    """As in sqlglot, but for "ansi"."""
    syntax: str = ""
    """Its departures from standard quotes and comments. `splitting` lists the words."""
    fold: Callable[[str], str] = str.lower
    """What it does to the case of a table's name."""
    quotes_keep_case: bool = False
    default_schema: str = ""
    has_catalogs: bool = True
    """A table has three levels to its name, and not two."""
    use_sets_schema: bool = False
    """`USE x` chooses the level just above the table, even where there are three."""
    ddl_commits: bool = False
    """A CREATE, ALTER or DROP ends the transaction."""


_POSTGRES = Dialect("postgres", "dollars nested", quotes_keep_case=True, default_schema="public")
_HIVE = Dialect(
    "hive",
    "backslash double nested raw",
    default_schema="default",
    has_catalogs=False,
    ddl_commits=True,
)
_MYSQL = Dialect("mysql", "backslash double hash", str, has_catalogs=False, ddl_commits=True)
_TSQL = Dialect("tsql", "brackets nested", default_schema="dbo")
_TRINO = Dialect("trino", use_sets_schema=True)
_ORACLE = Dialect("oracle", "q", str.upper, quotes_keep_case=True, ddl_commits=True)

DIALECTS = {
    each.name: each
    for each in (
        Dialect("ansi", "dollars go nested", quotes_keep_case=True, use_sets_schema=True),
        _POSTGRES,
        *(replace(_POSTGRES, name=name) for name in ("materialize", "risingwave")),
        Dialect("redshift", "backslash dollars nested", default_schema="public"),
        Dialect("duckdb", "dollars nested", default_schema="main"),
        Dialect("sqlite", "brackets", has_catalogs=False),
        Dialect(
            "snowflake", "backslash dollars slashes", str.upper, True, "PUBLIC", ddl_commits=True
        ),
        Dialect("bigquery", "backslash double hash triple", str),
        _HIVE,
        replace(_HIVE, name="spark"),
        replace(_HIVE, name="databricks", has_catalogs=True, use_sets_schema=True),
        _MYSQL,
        *(replace(_MYSQL, name=name) for name in ("doris", "starrocks", "singlestore")),
        Dialect("clickhouse", "backslash dollars hash nested", str, False, "default", False),
        _TSQL,
        replace(_TSQL, name="fabric"),
        _TRINO,
        *(replace(_TRINO, name=name) for name in ("presto", "athena", "dremio", "drill", "druid")),
        _ORACLE,
        replace(_ORACLE, name="exasol", syntax="", has_catalogs=False, ddl_commits=False),
        Dialect("teradata", "nested", has_catalogs=False),
    )
}

_OTHER_NAMES = {
    "ansi": "generic standard sql ansisql default db2 flink flinksql",
    "postgres": "postgresql pg pgsql psql greenplum cockroachdb timescaledb alloydb vertica",
    "spark": "sparksql spark2 spark3 pyspark glue",
    "hive": "hiveql hql impala",
    "databricks": "databrickssql",
    "bigquery": "bq googlesql googlebigquery",
    "tsql": "mssql sqlserver transactsql synapse azuresql",
    "mysql": "mariadb tidb oceanbase",
    "oracle": "plsql",
    "trino": "starburst",
    "presto": "prestodb prestosql",
    "athena": "awsathena",
    "duckdb": "motherduck",
    "sqlite": "sqlite3",
}
_BY_ANY_NAME = DIALECTS | {
    other: DIALECTS[name] for name, others in _OTHER_NAMES.items() for other in others.split()
}
_NO_SEPARATORS = str.maketrans("", "", " -_")


def find_dialect(name: str) -> Dialect | None:
    """By any of its usual names, such as `PostgreSQL` or `spark-sql`."""
    return _BY_ANY_NAME.get(name.lower().translate(_NO_SEPARATORS))


def dialect_named(name: str | None) -> Dialect:
    """The same, but no name is the generic dialect, and an unknown one is a BadRecord."""
    dialect = find_dialect(name or "ansi")
    if dialect is None:
        raise BadRecord("unknown dialect", f"the dialect is none of: {', '.join(sorted(DIALECTS))}")
    return dialect
