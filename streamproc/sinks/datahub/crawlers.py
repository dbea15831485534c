"""What DataHub's crawlers call a dataset by default, and what that name leaves out."""

import re
from collections.abc import Callable
from typing import NamedTuple

from streamproc.model.datasets import Dataset
from streamproc.naming.paths import in_filesystem
from streamproc.naming.stores import Tables, store_of
from streamproc.naming.tables import dotted_parts

_PLATFORMS = {
    "gs": "gcs",
    "abfss": "abs",
    "wasbs": "abs",
    "adl": "adlsGen1",
    "awsathena": "athena",
    "azurekusto": "kusto",
    "unitycatalog": "databricks",
}
_GLUE = "arn:aws:glue:"
_LOCAL_FOLDER = "file:/"
_ATHENA_CATALOG = "awsdatacatalog"
_BROKER_NUMBER = re.compile(r"\A([a-z][a-z_-]*?)-?\d{1,2}(?=[.:])")
_BIGQUERY_DECORATOR = re.compile(r"\$.*|@-?\d+(?:--?\d*)?\Z|(?:_\d*)?\*\Z")
_BIGQUERY_DATE = re.compile(r"(?<!\d)\d{4}(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])\Z")


class CrawledName(NamedTuple):
    """A dataset's platform and name, before its case is changed."""

    platform: str
    name: str
    server: str = ""
    """The host or account that the name leaves out. Empty if it has it, or none is known."""
    database: str = ""
    """The Oracle database or Athena catalog that the name leaves out."""


def crawled_name(dataset: Dataset, *, with_database: bool) -> CrawledName:
    if dataset.namespace.startswith(_GLUE):
        name = dataset.name.removeprefix("table/").replace("/", ".")
        return CrawledName("glue", name, dataset.namespace.removeprefix(_GLUE))
    if dataset.namespace.startswith(_LOCAL_FOLDER) and "://" not in dataset.namespace:
        folder = dataset.namespace.removeprefix("file:").rstrip("/")
        return CrawledName("file", f"{folder}/{dataset.name}")
    scheme, _, authority = dataset.namespace.partition("://")
    platform = _PLATFORMS.get(scheme, scheme)
    if authority and in_filesystem(dataset):
        root, _, host = authority.partition("@") if platform == "abs" else (authority, "", "")
        name = f"{root}/{dataset.name.strip('/')}".rstrip("/")
        return CrawledName(platform, name, host.partition(".")[0])
    if isinstance(store_of(dataset.namespace), Tables):
        parts = dotted_parts(dataset.name)
        database = ""
        if platform in ("oracle", "athena") and len(parts) == 3 and not with_database:
            database = parts.pop(0).lower()
        return CrawledName(platform, ".".join(parts), authority, database)
    if platform == "kafka":
        # A namespace is a client's first broker, so one cluster is both kafka-1 and kafka-2.
        return CrawledName(platform, dataset.name, _BROKER_NUMBER.sub(r"\1", authority))
    if platform == "bigquery":
        return CrawledName(platform, _bigquery_table(dataset.name), authority)
    if platform == "pubsub" and dataset.name.startswith(("topic:", "subscription:")):
        kind, _, name = dataset.name.partition(":")
        # A subscription has no crawler, and may have its topic's name.
        return CrawledName(platform, name.replace(":", ".") if kind == "topic" else dataset.name)
    return CrawledName(platform, dataset.name, authority)


def is_same_database(first: CrawledName, second: CrawledName) -> bool:
    """Of two names on one server. Athena has a default, and Oracle's may just not be stated."""
    if first.platform == "athena":
        return (first.database or _ATHENA_CATALOG) == (second.database or _ATHENA_CATALOG)
    return first.database == second.database or not (first.database and second.database)


def crawled_case(platform: str) -> Callable[[str], str]:
    """What a platform's crawler does to the case of a column, or of each part of a name."""
    if platform == "oracle":
        return lambda text: text.lower() if text.isupper() else text
    return str.lower if platform in ("snowflake", "athena") else str


def _bigquery_table(name: str) -> str:
    """All the shards, partitions and snapshots of a table are one dataset."""
    if name.count(".") < 2:
        return name
    folder, _, table = name.rpartition(".")
    table, dates = _BIGQUERY_DATE.subn("", _BIGQUERY_DECORATOR.sub("", table))
    table = table.rstrip("_") if dates else table
    return f"{folder}.{table or folder.rpartition('.')[2]}"
