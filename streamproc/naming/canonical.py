"""The fixed rules that every dataset's name goes through."""

from functools import lru_cache
from typing import NamedTuple

from streamproc.model.datasets import Dataset
from streamproc.naming.addresses import Address, address_of
from streamproc.naming.credentials import without_credentials
from streamproc.naming.local_names import is_local
from streamproc.naming.partitions import PartitionValues
from streamproc.naming.paths import folder_namespace, in_filesystem, spell_in_files
from streamproc.naming.stores import Files, Folders, Tables, rewritten
from streamproc.naming.tables import database_of, table_name

_MAX_PASSES = 8


class Normalization(NamedTuple):
    dataset: Dataset
    rules: tuple[str, ...]
    """A sentence for each rule that changed something. None quotes the name."""
    partition: PartitionValues
    """The values in the folders that were cut off, sorted by key."""


def normalize(namespace: str, name: str) -> Dataset:
    return normalization_of(namespace, name).dataset


@lru_cache(maxsize=16_384)
def normalization_of(namespace: str, name: str) -> Normalization:
    given = dataset = Dataset(namespace, name)
    rules: list[str] = []
    values: dict[str, str] = {}
    # One rule can uncover work for another, as when a parameter holds a host.
    for _ in range(_MAX_PASSES):
        before, (dataset, partition) = dataset, _one_pass(dataset, rules)
        values.update(partition)
        if dataset == before:
            break
    if dataset != given and not rules:
        rules.append("Stray slashes and separators are removed.")
    return Normalization(dataset, tuple(dict.fromkeys(rules)), tuple(sorted(values.items())))


def normalize_namespace(namespace: str) -> str:
    """A database is left out, since it belongs to a name. A warehouse's folder is kept."""
    return normalize(namespace, "*").namespace


def normalize_table(namespace: str, name: str) -> Dataset:
    """For a name that is known to be a table's, even where it looks like a file's."""
    if "/" in name or not in_filesystem(Dataset(namespace, name)):
        return normalize(namespace, name)
    return Dataset(normalize_namespace(namespace), without_credentials(name))


def locate(url: str) -> Dataset:
    """The dataset at a whole URL or an absolute path."""
    if in_filesystem(Dataset(url, "")):
        return normalize(url, "")
    scheme, separator, rest = without_credentials(url).partition("://")
    if not separator:
        return normalize("file", url)
    host, _, name = rest.partition("/")
    return normalize(f"{scheme}://{host}", name)


def folds_columns(dataset: Dataset) -> bool:
    """Whether the store keeps its columns' names in lower case."""
    return dataset.namespace.partition(":")[0] == "hive"


def _one_pass(given: Dataset, rules: list[str]) -> tuple[Dataset, PartitionValues]:
    dataset = Dataset(without_credentials(given.namespace), without_credentials(given.name))
    if dataset != given:
        rules.append("Credentials are removed.")
    if not (address := address_of(dataset.namespace, rules)):
        return dataset, ()
    if isinstance(address.store, Files):
        if is_local(dataset):
            return Dataset(folder_namespace(address, rules), dataset.name), ()
        return spell_in_files(address, dataset.name, rules)
    name = dataset.name if is_local(dataset) else _name(address, dataset.name, rules)
    return Dataset(address.namespace(address.path if address.store.keeps_path else ()), name), ()


def _name(address: Address, given: str, rules: list[str]) -> str:
    store = address.store
    if (name := rewritten(given, store.name_rewrites)) != given:
        rules.append(f"The name takes its usual form for {store.scheme}.")
    if isinstance(store, Tables):
        return table_name(store, address, name, rules)
    if isinstance(store, Folders):
        name = name.strip("/")
        if name and "/" not in name and (database := database_of(address)):
            rules.append("The database moves from the namespace to the name.")
            return f"{database}/{name}"
    return name
