"""Names that mean something only within one job."""

import re

from streamproc.model.datasets import Dataset
from streamproc.naming.credentials import address_without_credentials, without_credentials
from streamproc.naming.stores import Tables, store_of

_QUERY = "COMPLEX"  # the name that these stores' connectors give any query
_QUERY_SCHEMES = ("mssql", "azurekusto")
_SCOPE = " (job "
_SCOPED = re.compile(r"(.*?) \(job (.*) in (.*)\)", re.DOTALL)
_FLINK_CATALOG = re.compile(r"`?default_catalog`?\.(`?default_database`?\.)?")


def is_local(dataset: Dataset) -> bool:
    """Whether the name is not global, before or after it was scoped."""
    if dataset.name.partition(_SCOPE)[0] == _QUERY:
        store = store_of(dataset.namespace)
        return store is not None and store.scheme in _QUERY_SCHEMES
    found = _FLINK_CATALOG.match(dataset.name)
    if not found:
        return False
    # A database may have a real catalog of that name, as StarRocks always does.
    is_database = isinstance(store_of(dataset.namespace), Tables)
    return bool(found[1]) or not (is_database or "starrocks" in dataset.namespace)


def scoped(dataset: Dataset, job_namespace: str, job_name: str) -> Dataset:
    """A name that is not global becomes the job's own. Any other is unchanged."""
    if not is_local(dataset) or _SCOPE in dataset.name:
        return dataset
    name = f"{dataset.name}{_SCOPE}{job_name} in {job_namespace})"
    return dataset_without_credentials(Dataset(dataset.namespace, name))


def dataset_without_credentials(dataset: Dataset) -> Dataset:
    """Reduce the addresses in a dataset's namespace and name, and in the job that scopes it."""
    namespace = address_without_credentials(dataset.namespace)
    if _SCOPE in dataset.name and (parts := _SCOPED.fullmatch(dataset.name)):
        name, job_name = map(without_credentials, parts.group(1, 2))
        job_namespace = address_without_credentials(parts[3])
        return Dataset(namespace, f"{name}{_SCOPE}{job_name} in {job_namespace})")
    name = without_credentials(dataset.name)
    # A table's name has no slash, so in a database `a/b@c` is a login.
    if "@" in name and "/" in name and isinstance(store_of(namespace), Tables):
        name = address_without_credentials(name)
    return Dataset(namespace, name)
