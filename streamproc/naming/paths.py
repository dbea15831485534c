"""Names in filesystems and object stores: paths, and the tables of a warehouse folder."""

import re

from streamproc.model.datasets import Dataset
from streamproc.model.partitions import PartitionValues
from streamproc.naming.addresses import Address, address_of, segments
from streamproc.naming.partitions import split_partition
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
    """Whether a canonical name is a path. A table at a bucket's root cannot be told from one."""
    if not in_filesystem(dataset):
        return False
    address = address_of(dataset.namespace, [])
    if not address:
        return False
    if address.path:
        return "/" in dataset.name
    return not _names_table(address, dataset.name)


def table_in_warehouse(path: Dataset, root: Dataset) -> str | None:
    """The table that Hive's default layout puts at this path. Hive's folders are lower case."""
    above = segments(root.name)
    whole = segments(path.name)
    if path.namespace != root.namespace or whole[: len(above)] != above or not is_path(path):
        return None
    found = _HIVE_LAYOUT.fullmatch("/".join(whole[len(above) :]))
    return f"{found[1] or 'default'}.{found[2]}" if found else None


def normalize_in_files(
    address: Address, name: str, applied: list[str]
) -> tuple[Dataset, PartitionValues]:
    """The canonical form of a name in a filesystem, and the partition that was cut from its end."""
    if _names_table(address, name):
        return Dataset(folder_namespace(address, applied), name), ()
    if _URL.match(name) and isinstance(store_of(name), Files):
        applied.append("The name is a whole URL.")
        address = address_of(name, applied) or address
        name = ""
    elif address.path:
        applied.append("A folder moves from the namespace to the name.")
    store, host, folder, parameters = address
    given = segments(name)
    whole = _out_of_dbfs(Address(store, host, folder + given, parameters), applied)
    path, partition = split_partition(whole.path, applied)
    if name and not address.path and name != _joined(address, given):
        applied.append("Slashes are as the store's convention has them.")
    return Dataset(whole.namespace(), _joined(whole, path)), partition


def folder_namespace(address: Address, applied: list[str]) -> str:
    """The namespace of a table in a filesystem, which includes its warehouse's folder."""
    address = _out_of_dbfs(address, applied)
    return address.namespace(address.path)


def _names_table(address: Address, name: str) -> bool:
    """Whether a name in a filesystem is a table's, such as `db.orders`, and not a file's."""
    if not _TABLE.fullmatch(name) or _FILE.fullmatch(name):
        return False
    return bool(address.path) or _has_leading_slash(address) or name.endswith("*")


def _has_leading_slash(address: Address) -> bool:
    return isinstance(address.store, Files) and address.store.leading_slash


def _joined(address: Address, path: tuple[str, ...]) -> str:
    joined = "/".join(path)
    return f"/{joined}" if _has_leading_slash(address) or not path else joined


def _out_of_dbfs(address: Address, applied: list[str]) -> Address:
    if address.namespace() != "file" or address.path[:1] != ("dbfs",):
        return address
    applied.append("The local folder /dbfs is DBFS.")
    return address._replace(store=store_of("dbfs") or address.store, path=address.path[1:])
