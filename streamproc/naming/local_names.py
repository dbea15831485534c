"""Names that mean something only within one job."""

import re

from streamproc.model.datasets import Dataset
from streamproc.naming.credentials import without_credentials
from streamproc.naming.stores import Tables, store_of

_QUERY = "COMPLEX"  # the name that these stores' connectors give any query
_QUERY_SCHEMES = ("mssql", "azurekusto")
_SCOPE = " (job "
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
    return Dataset(dataset.namespace, without_credentials(name))
