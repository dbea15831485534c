"""The fixed rules that every dataset's name goes through."""

from functools import lru_cache
from typing import NamedTuple

from streamproc.model.datasets import Dataset
from streamproc.model.partitions import PartitionValues
from streamproc.naming.addresses import Address, address_of
from streamproc.naming.credentials import address_without_credentials, without_credentials
from streamproc.naming.local_names import dataset_without_credentials, is_local
from streamproc.naming.partitions import split_decorator
from streamproc.naming.paths import folder_namespace, in_filesystem, normalize_in_files
from streamproc.naming.stores import Files, Folders, Tables, rewritten
from streamproc.naming.tables import database_of, table_name

_MAX_PASSES = 8


class Normalization(NamedTuple):
    """A canonical name, and how it came from the raw one."""

    dataset: Dataset
    rules: tuple[str, ...]
    """A sentence for each rule that changed something. None quotes the name."""
    partition: PartitionValues
    """The values in the folders that were cut off, sorted by key."""


def normalize(namespace: str, name: str) -> Dataset:
    """The dataset under its canonical name, free of credentials."""
    return normalization_of(namespace, name).dataset


@lru_cache(maxsize=16_384)
def normalization_of(namespace: str, name: str) -> Normalization:
    """Apply the rules until they change nothing more."""
    given = dataset = Dataset(namespace, name)
    applied: list[str] = []
    values: dict[str, str] = {}
    # One rule can uncover work for another, as when a parameter contains a host.
    for _ in range(_MAX_PASSES):
        before = dataset
        dataset, partition = _one_pass(before, applied)
        values.update(partition)
        if dataset == before:
            break
    if dataset != given and not applied:
        applied.append("Stray slashes and separators are removed.")
    return Normalization(dataset, tuple(dict.fromkeys(applied)), tuple(sorted(values.items())))


def normalize_namespace(namespace: str) -> str:
    """The canonical namespace. It has a warehouse's folder, but no database: that is in names."""
    return normalize(namespace, "*").namespace


def normalize_table(namespace: str, name: str) -> Dataset:
    """Normalize a name that is known to be a table's, even where it looks like a file's."""
    if "/" in name or not in_filesystem(Dataset(namespace, name)):
        return normalize(namespace, name)
    return Dataset(normalize_namespace(namespace), without_credentials(name))


def locate(url: str) -> Dataset:
    """The dataset at a whole URL or an absolute path."""
    if in_filesystem(Dataset(url, "")):
        return normalize(url, "")
    scheme, separator, rest = address_without_credentials(url).partition("://")
    if not separator:
        return normalize("file", url)
    host, _, name = rest.partition("/")
    return normalize(f"{scheme}://{host}", name)


def _one_pass(given: Dataset, applied: list[str]) -> tuple[Dataset, PartitionValues]:
    dataset = dataset_without_credentials(given)
    if dataset != given:
        applied.append("Credentials, and parameters that name no dataset, are removed.")
    address = address_of(dataset.namespace, applied)
    if not address:
        return dataset, ()
    if isinstance(address.store, Files):
        if is_local(dataset):
            return Dataset(folder_namespace(address, applied), dataset.name), ()
        return normalize_in_files(address, dataset.name, applied)
    name = dataset.name if is_local(dataset) else _name(address, dataset.name, applied)
    path = address.path if address.store.keeps_path else ()
    partition: PartitionValues = ()
    if address.store.scheme == "bigquery":
        name, partition = split_decorator(name, applied)
    return Dataset(address.namespace(path), name), partition


def _name(address: Address, given: str, applied: list[str]) -> str:
    store = address.store
    name = rewritten(given, store.name_rewrites)
    if name != given:
        applied.append(f"The name takes its usual form for {store.scheme}.")
    if isinstance(store, Tables):
        return table_name(store, address, name, applied)
    if isinstance(store, Folders):
        name = name.strip("/")
        database = database_of(address)
        if name and "/" not in name and database:
            applied.append("The database moves from the namespace to the name.")
            return f"{database}/{name}"
    return name
