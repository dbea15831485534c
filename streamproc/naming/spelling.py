"""The fixed rules that every dataset's name goes through."""

from functools import lru_cache

from streamproc.model.datasets import Dataset
from streamproc.naming.credentials import without_credentials
from streamproc.naming.stores import scheme_of


@lru_cache(maxsize=16_384)
def spell(namespace: str, name: str) -> Dataset:
    namespace, name = without_credentials(namespace), without_credentials(name)
    match scheme_of(namespace):
        case "hive":
            name = name.lower()
        case "kafka" if "://" in namespace:
            namespace = f"kafka://{_lowest_broker(namespace)}"
    return Dataset(namespace, name)


def _lowest_broker(namespace: str) -> str:
    """Clients list a cluster's brokers in any order, and may put a protocol before each."""
    brokers = (member.rpartition("://")[2].strip() for member in namespace.split(","))
    return min(filter(None, brokers), default="")
