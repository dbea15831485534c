"""The tables as a change leaves them, laid over the stored ones in memory."""

from collections.abc import Iterable
from functools import cached_property

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.checks.recent_view import RecentView
from streamproc.checks.sql.change import ChangeKind
from streamproc.model.datasets import WHOLE_TABLE, Dataset, Ref, outermost
from streamproc.naming.servers import is_unnamed, may_be
from streamproc.stages.graph.resolver import Resolver

ROWS = WHOLE_TABLE
LAYOUT = "*"
"""Which columns there are, and their order."""
ANY_COLUMN = "?"
WRITES = "!"
"""What may be written to it."""

_HAS_DATABASES = ("postgres", "redshift", "snowflake", "duckdb", "mssql", "trino")


class Cause(Struct, frozen=True):
    """The statement that makes part of a table differ, and the tables by which it does."""

    kind: ChangeKind
    file: str
    line: int
    column: str | None
    path: tuple[Dataset, ...]
    doubt: str = ""
    """Why it may not differ after all."""

    def reaching(self, dataset: Dataset) -> "Cause":
        return self if dataset in self.path else replace(self, path=(*self.path, dataset))


Causes = dict[str, Cause]
"""By column, as `outermost` gives it, or by one of the keys above."""


def surest(causes: Iterable[Cause | None]) -> Cause | None:
    return min(
        filter(None, causes), key=lambda each: (bool(each.doubt), len(each.path)), default=None
    )


class Table(Struct):
    """One table. Its values are known by where they were before the change."""

    origin: Dataset
    names: tuple[str, ...] | None
    gone: Cause | None = None
    lost: Causes = field(default_factory=dict)
    """The columns that it no longer has, and with `LAYOUT`, any other change to their list."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The earlier name of each column that has another."""
    changed: dict[object, Causes] = field(default_factory=dict)
    """By what writes them: the values that differ."""

    def lacks(self, column: str) -> bool:
        if self.names is None:
            return outermost(column) in self.lost
        return outermost(column) not in map(outermost, self.names)

    def change_of(self, key: str) -> Cause | None:
        return surest(each.get(key) for each in self.changed.values())

    def causes(self) -> list[Cause]:
        changes = (cause for each in self.changed.values() for cause in each.values())
        return [*filter(None, [self.gone]), *self.lost.values(), *changes]

    def identity(self, column: str) -> tuple[Dataset, str, bool]:
        """Equal for two columns that hold the same values."""
        key = outermost(column)
        name = self.renamed.get(key, key) + column.casefold()[len(key) :]
        return self.origin, name, self.change_of(key) is not None


class Tables:
    """Finds each table under any of its names. Until it is changed, it is as stored."""

    def __init__(self, graph: RecentView, stored: "Tables | None" = None) -> None:
        self._graph = graph
        self._stored = stored
        self._resolver: Resolver = stored._resolver if stored else Resolver(graph.state())
        self._on_server: dict[Dataset, Dataset] = stored._on_server if stored else {}
        self.by_node: dict[Dataset, Table] = {}

    def node(self, name: Dataset | Ref) -> Dataset:
        """With no server or database named, it is the only table that it could be."""
        node = self._resolver.node(name if isinstance(name, Ref) else Ref(name))
        lacks_database = node.name.count(".") == 1 and node.namespace.startswith(_HAS_DATABASES)
        if not (lacks_database or is_unnamed(node.namespace)):
            return node
        if node not in self._on_server:
            named = list(self._graph.datasets_named(node.name))
            if lacks_database and not named:
                named = (self._stored or self)._without_database.get(node.name.casefold(), [])
            same = [
                each
                for each in named
                if each == node
                or may_be(node.namespace, each.namespace)
                or (each.namespace == node.namespace and each.name.count(".") == 2)
            ]
            self._on_server[node] = same[0] if len(same) == 1 else node
        return self._on_server[node]

    @cached_property
    def _without_database(self) -> dict[str, list[Dataset]]:
        found: dict[str, list[Dataset]] = {}
        for each in self._graph.datasets():
            found.setdefault(each.name.partition(".")[2].casefold(), []).append(each)
        return found

    def __getitem__(self, node: Dataset) -> Table:
        if node not in self.by_node:
            names = self._stored[node].names if self._stored else self._graph.schema(node)
            self.by_node[node] = Table(node, tuple(names) if names else None)
        return self.by_node[node]
