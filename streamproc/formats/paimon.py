"""The Paimon tables and CDC sinks in the Flink agent's events."""

import re

import msgspec
from msgspec import Struct

from streamproc.formats.format import Context, invalid
from streamproc.model.datasets import Dataset
from streamproc.model.reports import Mention, Symlink, TablePattern
from streamproc.naming.local_names import is_local
from streamproc.naming.paths import in_filesystem, is_path

_TABLE_FOLDER = re.compile(r"/[^/]+\.db/[^/]+\Z")
_BOOLEANS: dict[str | None, bool] = {"true": True, "false": False}


class PaimonProperties(Struct, rename="camel"):
    """The `properties` of a Paimon source or sink. The agent sends every value as a string."""

    warehouse: str | None = None
    table_path: str | None = None
    sink_mode: str | None = None
    source_database_include_pattern: str | None = None
    source_database_exclude_pattern: str | None = None
    source_table_include_pattern: str | None = None
    source_table_exclude_pattern: str | None = None
    table_name_case_sensitive: str | None = None
    table_name_merge_shards: str | None = None
    table_name_prefix: str | None = None
    table_name_suffix: str | None = None
    database_prefix_mapping: str | None = None
    database_suffix_mapping: str | None = None
    table_name_mapping: str | None = None


def mention(
    context: Context, namespace: str | None, name: str, properties: PaimonProperties
) -> Mention:
    """A Paimon table with a weak symlink from its folder, or a CDC sink with its pattern."""
    folder = (properties.table_path or "").rstrip("/")
    # A table outside the default layout has only its own folder to set it apart.
    warehouse = namespace or properties.warehouse or _TABLE_FOLDER.sub("", folder)
    table = context.table(warehouse.rstrip("/") or "paimon", name)
    if properties.sink_mode == "CDC_COMBINED":
        return Mention(table, pattern=_pattern(properties))
    # A branch or a system table shares its folder with the table itself.
    if "$" in name or is_local(table):
        return Mention(table)
    folder = folder or _default_folder(table)
    if not folder:
        return Mention(table)
    path = context.dataset(folder, "")
    return Mention(table, symlinks=(Symlink(path, table, weak=True),) if is_path(path) else None)


def _default_folder(table: Dataset) -> str:
    """Empty unless the name is `db.table`, and the namespace a warehouse's URL."""
    parts = table.name.split(".")
    if len(parts) != 2 or not in_filesystem(table) or ":" not in table.namespace:
        return ""
    return f"{table.namespace}/{parts[0]}.db/{parts[1]}"


def _pattern(given: PaimonProperties) -> TablePattern:
    return TablePattern(
        include_databases=given.source_database_include_pattern or ".*",
        include_tables=given.source_table_include_pattern or ".*",
        exclude_databases=given.source_database_exclude_pattern or None,
        exclude_tables=given.source_table_exclude_pattern or None,
        case_sensitive=_BOOLEANS.get(given.table_name_case_sensitive),
        merge_shards=_BOOLEANS.get(given.table_name_merge_shards, True),
        prefix=given.table_name_prefix or "",
        suffix=given.table_name_suffix or "",
        prefix_by_database=_mapping(given.database_prefix_mapping, "databasePrefixMapping"),
        suffix_by_database=_mapping(given.database_suffix_mapping, "databaseSuffixMapping"),
        renamed=_mapping(given.table_name_mapping, "tableNameMapping"),
    )


def _mapping(text: str | None, key: str) -> tuple[tuple[str, str], ...]:
    try:
        mapping = msgspec.json.decode(text or "{}", type=dict[str, str])
    except msgspec.DecodeError:
        problem = "Expected a JSON object of strings, inside a string"
        raise invalid(problem, f"$.sinks[...].properties.{key}") from None
    return tuple(sorted({name.lower(): value for name, value in mapping.items()}.items()))
