"""Finding a dataset's namesakes: the nodes of its name on other servers.

A catalog whose names leave out the server needs them, to keep such datasets apart.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from streamproc.model.datasets import Dataset
from streamproc.naming.stores import scheme_of
from streamproc.naming.tables import dotted_parts
from streamproc.sinks.catalog import Namesakes
from streamproc.stages.graph.history import TargetChange
from streamproc.stages.graph.tables import ADDED, DOWNSTREAM, EDGES, NODES, node_key
from streamproc.state.keys import after_prefix, dataset_key, text_key, text_parts
from streamproc.state.tables import State, Table

_DATABASE_IS_SERVER = ("oracle", "awsathena")
"""The stores where catalogs take the first of a name's three parts for part of the server."""
_SHARD = re.compile(r"(.*?)_*(?:\d{8}|\d*\*|[$@].*)")
_MAX_SHARDS = 100
_MAX_EDGES_COMPARED = 10


class NamesakeFinder:
    """Looks namesakes up in one view of the graph lane."""

    def __init__(self, lane: State) -> None:
        self._lane = lane
        self._databases: dict[str, set[str]] = {}

    def of(self, dataset: Dataset) -> list[Dataset]:
        """The other nodes of this name, in any case. The dataset itself need not be a node."""
        names = {dataset.name}
        if (scheme := scheme_of(dataset.namespace)) in _DATABASE_IS_SERVER:
            has_database = len(dotted_parts(dataset.name)) == 3
            table = dataset.name.partition(".")[2] if has_database else dataset.name
            names |= {table, *(f"{each}.{table}" for each in self._databases_of(scheme))}
        prefixes = sorted({text_key(name.casefold()) for name in names})
        nodes = self._lane[NODES]
        return [node for prefix in prefixes for _, node in nodes.scan(prefix) if node != dataset]

    def of_each(self, datasets: Iterable[Dataset]) -> Namesakes:
        return {dataset: found for dataset in datasets if (found := self.of(dataset))}

    def shards_of(self, dataset: Dataset) -> list[Dataset]:
        """Of a BigQuery table with a date in its name, the same table's latest other dates."""
        if dataset.namespace != "bigquery":
            return []
        table = _without_shard(dataset.name)
        rows = self._lane[NODES].scan(text_key(table.casefold())[:-1], reverse=True)
        shards = (node for _, node in rows if _without_shard(node.name) == table)
        return list(islice((node for node in shards if node != dataset), _MAX_SHARDS))

    def came_or_went(self, change: TargetChange) -> set[Dataset]:
        """The nodes that a change may have brought into the graph or taken out of it.

        The graph may have moved on since. But a node that is in it has an oldest edge, and the
        change that added that edge gives the node.
        """
        found = set()
        for edge in change.edges:
            ends = (edge.source, change.target)
            if edge.op == "remove":
                found |= {end for end in ends if self._lane[NODES].get(node_key(end)) is None}
            elif edge.op == "add":
                added_ms = self._lane[ADDED].get(_edge_key(*ends)) or 0
                found |= {end for end in ends if not self._has_edge_before(end, added_ms)}
        return found

    def targets_with(self, node: Dataset) -> Iterator[Dataset]:
        """The targets whose lineage may name the node."""
        yield node
        yield from (end.target for _, end in self._lane[DOWNSTREAM].scan(dataset_key(node)))

    def _has_edge_before(self, node: Dataset, time_ms: int) -> bool:
        """Only a few edges are read, so it may miss one."""
        added = self._lane[ADDED]
        times = chain(
            (added_ms for _, added_ms in added.scan(dataset_key(node))),
            (added.get(_edge_key(node, target)) for target in self.targets_with(node)),
        )
        return any(each and each < time_ms for each in islice(times, _MAX_EDGES_COMPARED))

    def _databases_of(self, scheme: str) -> set[str]:
        """The first parts of a store's three-part names. It reads one key for each first part."""
        if scheme not in self._databases:
            found = self._databases[scheme] = set()
            tables: list[Table[Any]] = [EDGES, DOWNSTREAM]
            for table in tables:
                start = b""
                while key := next(self._lane.keys(table, scheme.encode(), start), None):
                    namespace, name, *_ = text_parts(key)
                    first, dot, _ = name.partition(".")
                    if len(dotted_parts(name)) == 3:
                        found.add(first)
                    prefix = text_key(namespace, first + dot)
                    start = after_prefix(prefix[:-1] if dot else prefix)
        return self._databases[scheme]


def _edge_key(source: Dataset, target: Dataset) -> bytes:
    return dataset_key(target) + dataset_key(source)


def _without_shard(name: str) -> str:
    found = _SHARD.fullmatch(name)
    return found[1] if found else name
