"""Names in filesystems and object stores: paths, and the tables of a warehouse folder."""

import re

from streamproc.model.datasets import Dataset
from streamproc.naming.addresses import Address, address_of, segments
from streamproc.naming.partitions import PartitionValues, trimmed
from streamproc.naming.stores import Files, store_of

_URL = re.compile(r"\w+:/")
_TABLE = re.compile(r"(?:[\w-]+\.)+[\w$-]+|(?:[^/]+\.)?\*")
_FILE = re.compile(
    r".*\.(?:avro|bz2|csv|dat|db|delta|gz|jsonl?|orc|parquet|snappy|tsv|txt|xlsx?|xml|zip|zst)",
    re.IGNORECASE,
)
_HIVE_LAYOUT = re.compile(r"(?:([a-z0-9_]+)\.db/)?([a-z0-9_]+)")


def in_filesystem(dataset: Dataset) -> bool:
    """Whether the namespace is a filesystem's or an object store's. The name may be a table's."""
    return isinstance(store_of(dataset.namespace), Files)


def is_path(dataset: Dataset) -> bool:
    """Whether a spelled dataset is a path. A table at a bucket's root cannot be told from one."""
    if not in_filesystem(dataset) or not (address := address_of(dataset.namespace, [])):
        return False
    if address.path:
        return "/" in dataset.name
    return not _names_table(address, dataset.name)


def table_in_warehouse(path: Dataset, root: Dataset) -> str | None:
    """The table that Hive's default layout puts at this path. Hive's folders are lower case."""
    above, whole = segments(root.name), segments(path.name)
    if path.namespace != root.namespace or whole[: len(above)] != above or not is_path(path):
        return None
    found = _HIVE_LAYOUT.fullmatch("/".join(whole[len(above) :]))
    return f"{found[1] or 'default'}.{found[2]}" if found else None


def spell_in_files(
    address: Address, name: str, rules: list[str]
) -> tuple[Dataset, PartitionValues]:
    if _names_table(address, name):
        return Dataset(folder_namespace(address, rules), name), ()
    if _URL.match(name) and isinstance(store_of(name), Files):
        rules.append("The name is a whole URL.")
        address, name = address_of(name, rules) or address, ""
    elif address.path:
        rules.append("A folder moves from the namespace to the name.")
    whole = _out_of_dbfs(address._replace(path=address.path + segments(name)), rules)
    path, partition = trimmed(whole.path, rules)
    if name and not address.path and name != _joined(address, segments(name)):
        rules.append("Slashes are as the store's convention has them.")
    return Dataset(whole.namespace(), _joined(whole, path)), partition


def folder_namespace(address: Address, rules: list[str]) -> str:
    address = _out_of_dbfs(address, rules)
    return address.namespace(address.path)


def _names_table(address: Address, name: str) -> bool:
    if not _TABLE.fullmatch(name) or _FILE.fullmatch(name):
        return False
    return bool(address.path) or _has_leading_slash(address) or name.endswith("*")


def _has_leading_slash(address: Address) -> bool:
    return isinstance(address.store, Files) and address.store.leading_slash


def _joined(address: Address, path: tuple[str, ...]) -> str:
    return ("/" if _has_leading_slash(address) or not path else "") + "/".join(path)


def _out_of_dbfs(address: Address, rules: list[str]) -> Address:
    if address.namespace() != "file" or address.path[:1] != ("dbfs",):
        return address
    rules.append("The local folder /dbfs is DBFS.")
    return address._replace(store=store_of("dbfs") or address.store, path=address.path[1:])
