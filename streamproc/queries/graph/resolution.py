"""Which dataset a name stands for, and why."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from streamproc.config.rules import Naming
from streamproc.model.datasets import Dataset
from streamproc.model.edges import dataset_as_json
from streamproc.naming.canonical import normalization_of
from streamproc.naming.credentials import without_credentials
from streamproc.naming.local_names import is_local
from streamproc.stages.graph.corrections import Corrections
from streamproc.stages.graph.resolver import Resolver
from streamproc.state.store import Store
from streamproc.state.tables import State


class Resolved(Struct):
    dataset: Dataset
    partition: tuple[tuple[str, str], ...]
    rules: list[str]
    ignored: bool

    def as_json(self) -> dict[str, Any]:
        return {
            **dataset_as_json(self.dataset),
            "partition": dict(self.partition),
            "rules": self.rules,
            "ignored": self.ignored,
        }


class _NoRows:
    def get(self, key: bytes) -> bytes | None:
        return None

    def scan(
        self, start: bytes, stop: bytes, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        return iter(())


def resolve_name(
    namespace: str, name: str, naming: Naming | None = None, graph_lane: Store | None = None
) -> Resolved:
    """With no `naming`, the lane's stored rules apply."""
    spelling = normalization_of(namespace, name)
    corrections = None if naming is None else Corrections(naming)
    resolution = Resolver(State(graph_lane or _NoRows()), corrections).explain(spelling.dataset)
    # A step may quote a rule, and a rule may have been written with a password in it.
    rules = [*spelling.rules, *map(without_credentials, resolution.steps)]
    if is_local(spelling.dataset):
        rules.append("This name is not global: each job that uses it gets a dataset of its own.")
    return Resolved(resolution.node, spelling.partition, rules, resolution.ignored)
