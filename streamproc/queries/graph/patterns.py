"""Matches table patterns, such as `ods.*`, to the graph's tables.

A job that syncs a whole database claims one pattern as its target. The hops from the pattern to its
tables are worked out for each query, and never stored.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain

from streamproc.model.datasets import Dataset, Job
from streamproc.model.reports import TablePattern
from streamproc.naming.canonical import locate, normalize
from streamproc.naming.paimon import may_write
from streamproc.naming.paths import in_filesystem, table_in_warehouse
from streamproc.queries.graph.view import GraphView


class PatternIndex:
    """Finds pattern nodes, and caches them for the length of one query."""

    def __init__(self, graph: GraphView) -> None:
        self._graph = graph
        self._cache: dict[Dataset, PatternNode | None] = {}

    def at(self, node: Dataset) -> "PatternNode | None":
        """Return the pattern that this node is, or None for an ordinary dataset."""
        if node.name.endswith("*") and node not in self._cache:
            rules = [(job, rule) for job, rule, _ in self._graph.patterns_of(node)]
            self._cache[node] = PatternNode(self._graph, node, rules) if rules else None
        return self._cache.get(node)

    def writing(self, table: Dataset) -> Iterator[tuple[Dataset, tuple[Job, ...]]]:
        """Each pattern that may match the table, with the jobs that may write the table."""
        names = "*", f"{table.name.partition('.')[0]}.*"
        in_namespace = filter(None, (self.at(Dataset(table.namespace, name)) for name in names))
        for pattern in dict.fromkeys((*in_namespace, *self._in_warehouses)):
            if jobs := pattern.jobs_writing(table):
                yield pattern.node, jobs

    @cached_property
    def _in_warehouses(self) -> list["PatternNode"]:
        """The patterns whose warehouse is a path. By symlinks, they can match in any namespace."""
        patterns = []
        for namespace in self._graph.namespaces():
            if not in_filesystem(Dataset(namespace, "")):
                continue
            for stem in self._graph.stems(namespace):
                name = f"{stem}*" if stem.endswith(".") else stem
                if pattern := self.at(Dataset(namespace, name)):
                    patterns.append(pattern)
        return patterns


class PatternNode:
    """A node that is a pattern, with each job's rule for it. Its namespace is the warehouse."""

    def __init__(
        self, graph: GraphView, node: Dataset, rules: list[tuple[Job, TablePattern]]
    ) -> None:
        self.node = node
        self._graph = graph
        self._database = node.name.removesuffix("*").removesuffix(".")
        self._rules = rules

    def jobs_writing(self, table: Dataset) -> tuple[Job, ...]:
        """The jobs whose rule allows that they write the table."""
        names = [
            bare
            for database, _, bare in (name.partition(".") for name in self._names_of(table))
            if bare and not bare.endswith("*") and self._database in ("", database)
        ]
        jobs = {job for job, rule in self._rules for name in names if may_write(rule, name)}
        return tuple(sorted(jobs))

    def tables(self) -> Iterator[tuple[Dataset, tuple[Job, ...]]]:
        """The graph's datasets that match, each with the jobs that may write it."""
        prefixes = [f"{self._database}." if self._database else ""]
        if self._folder and not self._folder.name.startswith(prefixes[0]):
            prefixes.append(f"{self._folder.name}/")
        listed = chain.from_iterable(map(self._graph.datasets_starting, prefixes))
        renamed = self._renamed_tables
        for table in chain(
            (table for table in listed if table not in renamed),
            filter(self._graph.has, renamed),
        ):
            if jobs := self.jobs_writing(table):
                yield table, jobs

    def _names_of(self, table: Dataset) -> Iterable[str]:
        """Each `db.table` by which this warehouse may know a dataset of the graph."""
        if table.namespace == self.node.namespace and not table.name.startswith("/"):
            yield table.name
        if not self._folder:
            return
        if name := table_in_warehouse(table, self._root):
            yield name
        database, _, bare = table.name.partition(".")
        if bare and self._database in ("", database):
            path = self._under_root(f"{database}.db/{bare}")
            if self._graph.node_of(path) == table:
                yield table.name
        yield from self._renamed_tables.get(table, ())

    @cached_property
    def _root(self) -> Dataset:
        return self._graph.located(locate(self.node.namespace))

    def _under_root(self, folders: str) -> Dataset:
        return normalize(self._root.namespace, f"{self._root.name}/{folders}")

    @cached_property
    def _folder(self) -> Dataset | None:
        """The parent of its tables' folders. None if the warehouse is not a path."""
        if not in_filesystem(self.node):
            return None
        return self._under_root(f"{self._database}.db") if self._database else self._root

    @cached_property
    def _renamed_tables(self) -> dict[Dataset, list[str]]:
        """The few tables whose name differs from that of their folder, with the latter."""
        names: dict[Dataset, list[str]] = defaultdict(list)
        if not self._folder:
            return names
        for path in self._graph.linked_paths(self._folder):
            name = table_in_warehouse(path, self._root)
            if not name:
                continue
            node = self._graph.node_of(path)
            if node.name != name and node != path:
                names[node].append(name)
        return names
