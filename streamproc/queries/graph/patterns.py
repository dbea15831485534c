"""The tables that a pattern such as `ods.*` may stand for. These links are never stored."""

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


class Patterns:
    """The patterns that one question meets."""

    def __init__(self, graph: GraphView) -> None:
        self._graph = graph
        self._known: dict[Dataset, Pattern | None] = {}

    def at(self, node: Dataset) -> "Pattern | None":
        if node.name.endswith("*") and node not in self._known:
            rules = [(job, rule) for job, rule, _ in self._graph.patterns_of(node)]
            self._known[node] = Pattern(self._graph, node, rules) if rules else None
        return self._known.get(node)

    def writing(self, table: Dataset) -> Iterator[tuple[Dataset, tuple[Job, ...]]]:
        """Each pattern that may stand for the table, with the jobs that may write it."""
        names = "*", f"{table.name.partition('.')[0]}.*"
        beside = filter(None, (self.at(Dataset(table.namespace, name)) for name in names))
        for pattern in dict.fromkeys((*beside, *self._in_warehouses)):
            if jobs := pattern.jobs_writing(table):
                yield pattern.node, jobs

    @cached_property
    def _in_warehouses(self) -> list["Pattern"]:
        """Through their folders, these can stand for a table of any namespace."""
        return [
            pattern
            for namespace in self._graph.namespaces()
            if in_filesystem(Dataset(namespace, ""))
            for stem in self._graph.stems(namespace)
            if (pattern := self.at(Dataset(namespace, f"{stem}*" if stem.endswith(".") else stem)))
        ]


class Pattern:
    """A pattern node. Its namespace is the warehouse."""

    def __init__(
        self, graph: GraphView, node: Dataset, rules: list[tuple[Job, TablePattern]]
    ) -> None:
        self.node = node
        self._graph = graph
        self._database = node.name.removesuffix("*").removesuffix(".")
        self._rules = rules

    def jobs_writing(self, table: Dataset) -> tuple[Job, ...]:
        names = [
            bare
            for database, _, bare in (name.partition(".") for name in self._names_of(table))
            if bare and not bare.endswith("*") and self._database in ("", database)
        ]
        jobs = {job for job, rule in self._rules for name in names if may_write(rule, name)}
        return tuple(sorted(jobs))

    def tables(self) -> Iterator[tuple[Dataset, tuple[Job, ...]]]:
        """The graph's datasets that it may stand for, each with the jobs that may write it."""
        prefixes = [f"{self._database}." if self._database else ""]
        if self._folder and not self._folder.name.startswith(prefixes[0]):
            prefixes.append(f"{self._folder.name}/")
        listed = chain.from_iterable(map(self._graph.datasets_starting, prefixes))
        named_otherwise = self._named_otherwise
        for table in chain(
            (table for table in listed if table not in named_otherwise),
            filter(self._graph.has, named_otherwise),
        ):
            if jobs := self.jobs_writing(table):
                yield table, jobs

    def _names_of(self, table: Dataset) -> Iterable[str]:
        """Each `db.table` that this node is in the warehouse."""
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
        yield from self._named_otherwise.get(table, ())

    @cached_property
    def _root(self) -> Dataset:
        return self._graph.located(locate(self.node.namespace))

    def _under_root(self, folders: str) -> Dataset:
        return normalize(self._root.namespace, f"{self._root.name}/{folders}")

    @cached_property
    def _folder(self) -> Dataset | None:
        """What holds its tables' folders. None where the warehouse is not a path."""
        if not in_filesystem(self.node):
            return None
        return self._under_root(f"{self._database}.db") if self._database else self._root

    @cached_property
    def _named_otherwise(self) -> dict[Dataset, list[str]]:
        """The few tables whose own name does not tell which of these folders they are in."""
        names = defaultdict(list)
        for path in self._graph.linked_paths(self._folder) if self._folder else ():
            name = table_in_warehouse(path, self._root)
            if name and (node := self._graph.node_of(path)).name != name and node != path:
                names[node].append(name)
        return names
