"""Gives the names that formats 1 and 2 stored, which may have credentials, today's form."""

from functools import lru_cache
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from streamproc.model.dataset_facts import Cleared, Wrote
from streamproc.model.datasets import Dataset, Job, Link
from streamproc.model.partitions import PartitionValues
from streamproc.model.reports import Mount, Partition
from streamproc.naming.canonical import normalize, normalize_table
from streamproc.naming.credentials import (
    address_without_credentials,
    has_secret,
    partition_without_credentials,
    without_credentials,
)
from streamproc.naming.jobs import job_identity
from streamproc.naming.local_names import dataset_without_credentials
from streamproc.naming.paths import in_filesystem, is_path

T = TypeVar("T")

_DECLARED = "#declared"  # ends the name of the job that a dataset event gets


def scrubbed(value: T) -> T:
    """A copy in which every dataset, job, mount and partition is named as a parser now would."""
    result: Any = value
    if isinstance(value, Dataset):
        result = _dataset(value)
    elif isinstance(value, Job):
        result = Job(*scrubbed_job(value.namespace, value.name), value.engine)
    elif isinstance(value, Mount):
        result = Mount(*map(address_without_credentials, (value.point, value.source)))
    elif isinstance(value, Partition):
        result = Partition(_dataset(value.dataset), partition_without_credentials(value.values))
    elif isinstance(value, Wrote | Cleared):
        partitions = scrubbed_partitions(value.partitions)
        result = replace(value, dataset=scrubbed(value.dataset), partitions=partitions)
    elif isinstance(value, Struct) and not isinstance(value, Link):
        result = type(value)(*map(scrubbed, astuple(value)))
    elif isinstance(value, tuple | list):
        result = type(value)(map(scrubbed, value))
    return result  # type: ignore[no-any-return]


def is_scrubbed(value: object) -> bool:
    return scrubbed(value) == value


def shows_credentials(answer: object) -> bool:
    """Unlike `is_scrubbed`, this looks into any value, and into plain text too."""
    if isinstance(answer, str):
        return has_secret(answer)
    if isinstance(answer, Dataset | Job):
        return not is_scrubbed(answer)
    if isinstance(answer, Struct) and not isinstance(answer, Link):
        namespace = getattr(answer, "namespace", None)
        if isinstance(namespace, str) and address_without_credentials(namespace) != namespace:
            return True
        return shows_credentials(astuple(answer))
    if isinstance(answer, dict):
        return any(map(shows_credentials, answer.items()))
    is_collection = isinstance(answer, tuple | list | set | frozenset)
    return is_collection and any(map(shows_credentials, answer))  # type: ignore[call-overload]


def scrubbed_witness(text: str) -> str:
    """A goal's witness, such as `db=shop,dt=20260301`, as its mark is stored."""
    pairs = (pair.partition("=") for pair in text.split(","))
    return ",".join(name + sign + without_credentials(value) for name, sign, value in pairs)


def scrubbed_partitions(partitions: tuple[PartitionValues, ...]) -> tuple[PartitionValues, ...]:
    return tuple(map(partition_without_credentials, partitions))


@lru_cache(maxsize=4_096)
def scrubbed_job(namespace: str, name: str) -> tuple[str, str]:
    if name.endswith(_DECLARED):
        dataset = _dataset(Dataset(namespace, name.removesuffix(_DECLARED)))
        return dataset.namespace, dataset.name + _DECLARED
    clean = address_without_credentials(namespace), without_credentials(name)
    return clean if clean == (namespace, name) else job_identity(*clean)


@lru_cache(maxsize=4_096)
def _dataset(stored: Dataset) -> Dataset:
    if dataset_without_credentials(stored) == stored:
        return stored
    # What is dropped may have hidden a host or a partition's folder from the other rules.
    is_table = in_filesystem(stored) and not is_path(stored)
    return (normalize_table if is_table else normalize)(stored.namespace, stored.name)
