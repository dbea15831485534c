"""The stores whose names are understood. To add one, add a row to STORES."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

from msgspec import Struct

UNNAMED_HOST = "default"
"""In the place of a database's host, where the source names none."""


class Store(Struct, frozen=True):
    """A kind of system that has datasets. Subclasses have rules for names; this one keeps them."""

    scheme: str
    synonyms: tuple[str, ...] = ()
    """Other schemes that mean the same store."""
    port: int | None = None
    """The default, which is written out."""
    host_rewrites: tuple[tuple[str, str], ...] = ()
    """Regexes and their replacements, for the lower-case host with its port."""
    keeps_path: bool = False
    """What follows the host belongs to the namespace."""
    name_rewrites: tuple[tuple[str, str], ...] = ()
    """Regexes and their replacements, for the name."""


class Files(Store, frozen=True):
    """A filesystem or an object store."""

    leading_slash: bool = True
    """Names are `/a/b`, and not `a/b`."""
    containers: bool = False
    """What comes before the `@` is a container and not a user."""
    nameservices: bool = False
    """A name with no port is a key in the client's configuration, whose case matters."""


class Tables(Store, frozen=True):
    """A database, whose names are dotted."""

    levels: Literal[2, 3] = 3
    """`database.table` or `database.schema.table`."""
    default_schema: str | None = None
    """For the level just above the table."""
    default_catalog: str | None = None
    """A level above all others that some engines put in, and that says nothing."""
    fold: Callable[[str], str] | None = None
    """`str.lower` or `str.upper`, where names are not case-sensitive."""
    quotes_keep_case: bool = False
    quotes: str = '""'
    """The opening and the closing character, for a part that needs them."""


class Folders(Store, frozen=True):
    """A database, whose names are `database/table`."""


_NO_HTTPS_PORT = (r":443$", "")

STORES: tuple[Store, ...] = (
    Files("file", host_rewrites=((r"^localhost$", ""),)),
    Files("dbfs"),
    *(Files(scheme, nameservices=True) for scheme in ("hdfs", "webhdfs", "swebhdfs", "viewfs")),
    *(Files(scheme, nameservices=True) for scheme in ("ofs", "o3fs", "alluxio", "maprfs")),
    Files("s3", ("s3a", "s3n"), leading_slash=False),
    Files("gs", ("gcs",), leading_slash=False),
    Files("abfss", ("abfs",), containers=True, host_rewrites=((r"\.blob\.core\.", ".dfs.core."),)),
    Files("wasbs", ("wasb",), containers=True, host_rewrites=((r"\.dfs\.core\.", ".blob.core."),)),
    Files("adl", host_rewrites=(_NO_HTTPS_PORT,)),
    Files("cos", ("cosn",), leading_slash=False),
    *(Files(scheme, leading_slash=False) for scheme in ("oss", "obs", "swift")),
    Files("oci", containers=True, leading_slash=False),
    Files("ftp", port=21),
    Files("ftps"),
    Files("sftp", port=22),
    Tables(
        "hive",
        ("thrift",),
        port=9083,
        levels=2,
        default_schema="default",
        default_catalog="spark_catalog",
        fold=str.lower,
        quotes="``",
    ),
    Tables("postgres", ("postgresql",), port=5432, default_schema="public"),
    Tables(
        "mssql",
        ("sqlserver",),
        port=1433,
        host_rewrites=((r"^tcp:(?=\D)", ""), (r"\\[^:]*:", ":")),  # a port outranks an instance
        default_schema="dbo",
        fold=str.lower,
        quotes="[]",
    ),
    Tables("mysql", ("mariadb",), port=3306, levels=2, quotes="``"),
    Tables("oceanbase", port=2881, levels=2, quotes="``"),
    Tables("teradata", port=1025, levels=2),
    Tables("cassandra", port=9042, levels=2),
    Tables("db2", port=50000, fold=str.upper, quotes_keep_case=True),
    Tables("crate", ("cratedb",), port=4200, default_schema="doc"),
    Tables("oracle", port=1521, fold=str.upper, quotes_keep_case=True),
    Tables("trino", port=8080),
    Tables("unitycatalog", host_rewrites=(_NO_HTTPS_PORT,), quotes="``"),
    Tables(
        "snowflake",
        host_rewrites=(_NO_HTTPS_PORT, (r"(\.privatelink)?\.snowflakecomputing\.com$", "")),
        default_schema="PUBLIC",
        fold=str.upper,
        quotes_keep_case=True,
    ),
    Tables(
        "redshift",
        port=5439,
        host_rewrites=((r"^([^.]+)\.[^.]+\.([^.]+)\.redshift\.amazonaws\.com\b", r"\1.\2"),),
        default_schema="public",
    ),
    Tables("spanner", quotes="``"),
    Tables("awsathena", ("athena",), host_rewrites=(_NO_HTTPS_PORT,)),
    Folders("azurekusto", host_rewrites=(_NO_HTTPS_PORT,)),
    Store(
        "azurecosmos",
        host_rewrites=(_NO_HTTPS_PORT,),
        keeps_path=True,
        name_rewrites=((r"^/+", ""),),
    ),
    Store("bigquery", name_rewrites=(("`", ""), (r"^([^.:]+):([^.:]+\.[^.:]+)$", r"\1.\2"))),
    Store("pubsub"),
    Store("kafka", port=9092),
)

_BY_SCHEME = {scheme: store for store in STORES for scheme in (store.scheme, *store.synonyms)}

PATH_SCHEMES = {scheme for scheme, store in _BY_SCHEME.items() if isinstance(store, Files)}
CONTAINER_SCHEMES = {
    scheme for scheme, store in _BY_SCHEME.items() if isinstance(store, Files) and store.containers
}

# A driver may come before the store's scheme or after it, as in postgresql+psycopg2.
_SCHEME = re.compile(r"(?:jdbc:(?:jtds:)?)?(\w+)(?:\+\w+)?(?::|\Z)", re.IGNORECASE)


def scheme_of(namespace: str) -> str:
    """The lower-case scheme. A namespace may also be a bare scheme, or a bare local folder."""
    return "file" if namespace.startswith("/") else namespace.partition(":")[0].lower()


def split_scheme(namespace: str) -> tuple[Store | None, str, str]:
    """The store, its scheme as written, and what follows the colon."""
    if namespace.startswith("/"):
        return _BY_SCHEME["file"], "", "/" + namespace.lstrip("/")
    found = _SCHEME.match(namespace)
    if not found:
        return None, "", namespace
    return _BY_SCHEME.get(found[1].lower()), found[0].removesuffix(":"), namespace[found.end() :]


@lru_cache(maxsize=1024)  # many names share few namespaces
def store_of(namespace: str) -> Store | None:
    return split_scheme(namespace)[0]


def rewritten(text: str, rewrites: tuple[tuple[str, str], ...]) -> str:
    for pattern, replacement in rewrites:
        text = re.sub(pattern, replacement, text)
    return text
