"""What names suggest about environments, for where no configuration tells them apart."""

import re
from collections.abc import Iterable
from functools import lru_cache

from streamproc.model.datasets import Dataset
from streamproc.naming.paths import in_filesystem, is_path

_WORDS = {
    "staging": "staging|stage|stg",
    "dev": "development|develop|devel|dev",
    "test": "testing|test|tst",
    "qa": "qa",
    "uat": "uat",
    "sandbox": "sandbox|sbx",
    "preprod": "(?:pre|non)[-_]?(?:production|prod|prd)",
}
_STORE = "(?:db|pg|sql|dwh?)?"
_ENVIRONMENT = re.compile(
    f"(?<![a-z]){_STORE}(?:{'|'.join(f'(?P<{k}>{v})' for k, v in _WORDS.items())}){_STORE}(?![a-z])"
)


@lru_cache(maxsize=4_096)
def environment_of(namespace: str) -> str:
    """Such as "staging" for `postgres://stg-db:5432`. Empty for production, or if none is named."""
    address = namespace.lower().rpartition("://")[2]
    return "+".join(sorted({str(found.lastgroup) for found in _ENVIRONMENT.finditer(address)}))


@lru_cache(maxsize=4_096)
def _server_environment(namespace: str) -> str | None:
    """None for storage, where "staging" is usually a step of production."""
    return None if in_filesystem(Dataset(namespace, "")) else environment_of(namespace)


def foreign_environment(target: Dataset, sources: Iterable[Dataset]) -> str:
    """The one environment of all the servers that feed a target, unless the target is in it."""
    found = ""
    for source in sources:
        environment = _server_environment(source.namespace)
        if environment is not None:
            if not environment or found not in ("", environment):
                return ""
            found = environment
    return "" if found == environment_of(target.namespace) else found


def table_environment(table: Dataset) -> str:
    """That of its server, or else of its schema. A schema named "staging" is a step of any."""
    of_schema = "" if is_path(table) else environment_of(qualifiers_of(table))
    return _server_environment(table.namespace) or ("" if of_schema == "staging" else of_schema)


def qualifiers_of(table: Dataset) -> str:
    return table.name.rpartition(".")[0]


def name_in_any_environment(dataset: Dataset) -> str:
    """What stays the same if a job writes the dataset on another server or in another schema."""
    return dataset.name if is_path(dataset) else dataset.name.rpartition(".")[2]
