"""Database servers, and the unnamed one that stands in where a manifest or a file names none."""

import re
from collections.abc import Callable
from functools import lru_cache

from streamproc.model.datasets import Dataset
from streamproc.naming.canonical import normalize
from streamproc.naming.stores import UNNAMED_HOST, Tables, scheme_of, store_of

GLUE = "arn:aws:glue:"
"""Glue can be Hive's metastore too. It names tables in another way, so it is never joined."""

_EARLY_GLUE = "aws:glue:"
"""As early releases of Spark's integration wrote it."""

GENERIC = f"sql://{UNNAMED_HOST}"
"""The server of SQL in the generic dialect, which may be of any kind."""

_SCHEMES = {
    **dict.fromkeys(("", "ansi", "generic"), "sql"),
    **dict.fromkeys(("spark", "spark2", "sparksql", "hiveql"), "hive"),
    **dict.fromkeys(("tsql", "synapse", "fabric"), "mssql"),
}
"""By dialect or dbt adapter, where that is neither a store's scheme nor one of its synonyms."""

_OTHER_DATABASES = (
    *("bigquery", "clickhouse", "databricks", "doris", "dremio", "drill", "druid", "duckdb"),
    *("exasol", "fabric-warehouse", "materialize", "presto", "risingwave", "singlestore"),
    *("spark", "sql", "sqlite", "starrocks"),
)
"""The schemes of the databases that are not among `STORES` as `Tables`."""

_ALSO_NAMED_AS = {"hive": "spark", "databricks": "unitycatalog", "mssql": "fabric-warehouse"}

_LOWER_CASE_TABLES = {
    *("awsathena", "databricks", "duckdb", "presto", "redshift", "spark", "teradata", "trino"),
    "unitycatalog",
}
_STORED_UNDER_OLDER_RULES = ("bigquery", "db2", "oracle")
"""Formats 1 and 2 kept BigQuery's decorators, and the case of the others."""

_QUERY_ENGINES = {"awsathena", "databricks", "presto", "redshift", "spark", "trino"}

_HAVE_METADATA_TABLES = ("awsathena", "presto", "trino")
_METADATA_TABLE = re.compile(
    r"(?<=\w)\$(?:partitions|properties|history|snapshots|manifests|files|refs)\Z", re.IGNORECASE
)
"""`orders$partitions` describes `orders`, and goes with it."""

_HOST_AND_PORT = r"[\w.-]+:\d{1,5}"
_BARE_ADDRESS = re.compile(rf"{_HOST_AND_PORT}(?:,{_HOST_AND_PORT})*|[\w-]+(?:\.[\w-]+)+")
_WEB_ADDRESS = re.compile(r"https?://[\w.-]+(?::\d{1,5})?")
_GLUE_TABLE = re.compile(r"(?:table/(?=[^.]*\Z)|(?!.*/)(?:[^.]+\.)?)([^./]+)[./]([^./]+)")


def unnamed_server(dialect: str | None) -> str:
    """The namespace for the tables of a dialect or a dbt adapter, such as `postgres://default`."""
    word = (dialect or "").lower()
    word = _SCHEMES.get(word, word)
    store = store_of(word)
    scheme = store.scheme if store else word
    return scheme if scheme == "bigquery" else f"{scheme}://{UNNAMED_HOST}"  # it has no hosts


@lru_cache(maxsize=1024)
def kind_of(namespace: str) -> str | None:
    """The scheme of a database server. None for any other namespace."""
    if namespace.startswith((GLUE, _EARLY_GLUE)):
        return "hive"
    scheme = scheme_of(namespace)
    return scheme if scheme in _OTHER_DATABASES or isinstance(store_of(scheme), Tables) else None


def is_unnamed(namespace: str) -> bool:
    return namespace == f"{kind_of(namespace)}://{UNNAMED_HOST}"


def may_be(unnamed: str, namespace: str) -> bool:
    """Whether the first is an unnamed server, and the second of a kind that it could be."""
    own, kind = kind_of(unnamed), kind_of(namespace)
    if not (own and kind and is_unnamed(unnamed)):
        return False
    return unnamed == GENERIC or kind in (own, _ALSO_NAMED_AS.get(own))


@lru_cache(maxsize=1024)
def is_bare_address(namespace: str) -> bool:
    """Whether it is a host with no scheme, such as `trino:8080`."""
    return _BARE_ADDRESS.fullmatch(namespace) is not None


def is_web_address(namespace: str) -> bool:
    """Whether it is a URL with no path, as which Trino's listener may name its server."""
    return _WEB_ADDRESS.fullmatch(namespace) is not None


def in_metastore(table: Dataset) -> bool:
    return kind_of(table.namespace) == "hive"


def in_query_engine(table: Dataset) -> bool:
    """Whether its server may only give another name to a table of Glue or a Hive metastore."""
    return kind_of(table.namespace) in _QUERY_ENGINES


def in_usual_spelling(dataset: Dataset) -> Dataset:
    """A table in the one spelling that the graph has, where its server accepts several.

    The graph stage applies this, so it also moves the names that an earlier release stored.
    """
    namespace, name = dataset.namespace, dataset.name
    if namespace.startswith(_EARLY_GLUE):
        return in_usual_spelling(Dataset(f"arn:{namespace}", name))
    kind = kind_of(namespace)
    if kind in _HAVE_METADATA_TABLES and "$" in name:
        name = _METADATA_TABLE.sub("", name)
    if kind in _LOWER_CASE_TABLES:
        return Dataset(namespace, name.lower())
    if kind in _STORED_UNDER_OLDER_RULES:
        return normalize(namespace, name)
    if namespace.startswith(GLUE) and (found := _GLUE_TABLE.fullmatch(name)):
        return Dataset(namespace, f"table/{found[1]}/{found[2]}".lower())
    return dataset


def column_fold(namespace: str) -> Callable[[str], str] | None:
    """What gives a column on this server the one case that the graph has it in, if anything."""
    scheme = scheme_of(namespace)
    if scheme == "snowflake":
        return str.upper
    return str.lower if scheme == "hive" or scheme in _LOWER_CASE_TABLES else None
