"""The namespaces of servers that a source does not name, such as a manifest or a .sql file."""

from streamproc.naming.stores import UNNAMED_HOST, store_of

_GENERIC = "sql"

_SCHEMES = {
    **dict.fromkeys(("", "ansi", "generic"), _GENERIC),
    **dict.fromkeys(("spark", "spark2", "sparksql", "hiveql"), "hive"),
    **dict.fromkeys(("tsql", "synapse", "fabric"), "mssql"),
}
"""By dialect or dbt adapter, where that is neither a store's scheme nor one of its synonyms."""


def unnamed_server(dialect: str | None) -> str:
    """The namespace for the tables of a dialect or a dbt adapter, such as `postgres://default`."""
    word = (dialect or "").lower()
    word = _SCHEMES.get(word, word)
    store = store_of(word)
    scheme = store.scheme if store else word
    return scheme if scheme == "bigquery" else f"{scheme}://{UNNAMED_HOST}"  # it has no hosts
