"""How the graph stage stores dataset facts, without knowing their kinds.

Each kind has a `FactHandler`, in the module that declares its tables and reads them. The module
lists it in `FACT_HANDLERS`, which `handler_types` looks for in every module of this package.
"""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any, Generic, TypeVar

from streamproc.config.settings import Limits
from streamproc.model.dataset_facts import DatasetFact
from streamproc.stages import graph
from streamproc.stages.graph.raw_names import RawNames
from streamproc.state.tables import State

F = TypeVar("F", bound=DatasetFact)


class FactHandler(Generic[F]):
    """Stores one kind of dataset fact, during one batch.

    Begin the key of each row with the key that `names.add(fact.dataset)` returns, and read the rows
    through `name_keys_of`. They then follow symlinks and naming rules with no work here.
    """

    fact_type: type[F]

    def __init__(self, state: State, names: RawNames, limits: Limits, now_ms: int) -> None:
        self.state = state
        self.names = names
        self.limits = limits
        self.now_ms = now_ms

    def store(self, fact: F) -> None:
        """Merge a fact into the stored rows. Neither order nor repeats may change the result."""
        raise NotImplementedError

    def forget(self, name_key: bytes) -> None:
        """Delete the rows of a raw name that has been forgotten, unless `expire` does that."""

    def expire(self, limit: int) -> bool:
        """Delete up to `limit` rows that have a retention of their own. True if more may be due."""
        return False


@cache
def handler_types() -> tuple[type[FactHandler[Any]], ...]:
    found: list[type[FactHandler[Any]]] = []
    for module in pkgutil.iter_modules(graph.__path__, f"{graph.__name__}."):
        found += getattr(import_module(module.name), "FACT_HANDLERS", ())
    return tuple(found)
