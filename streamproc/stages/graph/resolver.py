"""Which node of the graph a name means, by symlinks and the operator's naming rules."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct

from streamproc.config.rules import Naming
from streamproc.model.datasets import Dataset, Ref
from streamproc.model.reports import Symlink
from streamproc.naming.joins import Joins, joined
from streamproc.naming.paths import is_path
from streamproc.naming.servers import in_metastore, in_query_engine, in_usual_spelling
from streamproc.naming.staging import may_be_staging
from streamproc.stages.graph.corrections import Corrections
from streamproc.stages.remembered_settings import DEFAULT_HIVE
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State, Table

RULES = Table("naming-rules", Naming, large=True, on_rebuild="keep")
"""One row: the rules that the stored claims were last resolved with. Queries use them too.

A rebuild keeps them, because no event brings them back, and the edges that it keeps follow them.
"""

JOINS = Table("joined-servers", Joins, large=True, on_rebuild="keep")
"""One row, if tables of unnamed servers were last resolved to named ones: to which."""

SYMLINKS = Table("symlink", Symlink, on_rebuild="clear")
"""By path, table and weakness: each symlink as its event gave it.

The set only grows, so the order of events cannot matter.
"""

SYMLINKS_AT = Table("symlinks-at", tuple[Symlink, ...], large=True, on_rebuild="clear")
"""By `dataset_key(path)`: the symlinks at a path, after the rules' mounts and aliases.

A query engine's table counts as a path here, and its symlinks give its name in a metastore.
It has at most `_MANY_TABLES` of each kind, which is enough to resolve the path.
"""

_MORE_SYMLINKS_AT = Table("more-symlinks-at", Symlink, on_rebuild="clear")
"""By path, table and weakness: those that `SYMLINKS_AT` has no room for."""

_PATHS_OF = Table("paths-of", Dataset, on_rebuild="clear")
"""By a query engine's table and a path: each path that follows if the table gets a symlink.

A row that old rules left is harmless: its path is only resolved once more.
"""

RESOLVER_TABLES = (RULES, JOINS, SYMLINKS_AT, _MORE_SYMLINKS_AT)
"""All that a `Resolver` reads."""

_MANY_TABLES = 8
"""A path with this many tables stays a path, whatever was renamed."""

_CACHED_NAMES = 16_384


class Resolution(Struct, frozen=True):
    """The node that a name means."""

    node: Dataset
    ignored: bool
    """The node is kept out of the graph, by `naming.ignore` or as a staging folder."""
    open_path: Dataset | None
    """The path whose symlinks decide the node, if a later one could change that."""
    steps: tuple[str, ...] = ()
    """From `Resolver.explain`: a phrase for each rule or symlink that applied."""


def stored_rules(state: State) -> Naming:
    return state[RULES].get(b"") or Naming()


def stored_corrections(state: State, rules: Naming | None = None) -> Corrections:
    """What the stored claims were last resolved with, or the same with other rules."""
    rules = stored_rules(state) if rules is None else rules
    return Corrections(rules, state[JOINS].get(b""))


class Resolver:
    """Resolves names to nodes, and remembers its answers. It changes no row."""

    def __init__(self, state: State, corrections: Corrections | None = None) -> None:
        """With no `corrections`, it uses the rules that the state stores."""
        self.corrections = corrections or stored_corrections(state)
        self._symlinks_at = state[SYMLINKS_AT]
        self._more_symlinks_at = state[_MORE_SYMLINKS_AT]
        self._resolved: dict[Ref, Resolution] = {}

    def node(self, ref: Ref) -> Dataset:
        return self.resolve(ref).node

    def explain(self, dataset: Dataset) -> Resolution:
        """Resolve a name that comes from no run, such as one that a user typed."""
        return self._resolve(Ref(dataset), explains=True)

    def resolve(self, ref: Ref) -> Resolution:
        resolved = self._resolved.get(ref)
        if resolved is None:
            if len(self._resolved) == _CACHED_NAMES:
                self.forget()
            resolved = self._resolved[ref] = self._resolve(ref)
        return resolved

    def forget(self) -> None:
        """Call it when a symlink has been indexed or unindexed."""
        self._resolved.clear()

    def _resolve(self, ref: Ref, *, explains: bool = False) -> Resolution:
        """Apply mounts, aliases, symlinks and rewrites, in that order.

        Rewrites come last, so that each dated path still finds its own dated table.
        """
        rules = self.corrections
        mounted = rules.mounted(ref.dataset)
        name = aliased = rules.aliased(mounted)
        why_table = open_path = None
        may_be_linked = is_path(aliased) or in_query_engine(aliased)
        if may_be_linked or ref.tables:
            own = self._own_tables(ref, aliased)
            table, why_table = self._table(ref, aliased, own)
            name = table or aliased
            if may_be_linked and len(own) != 1:
                open_path = aliased
            elif may_be_linked and in_query_engine(own[0]):
                open_path = own[0]
        node = rules.rewritten(name)
        is_read = may_be_staging(name) and bool(self._symlinks(name))
        ignored = rules.ignores(name, is_read=is_read) or (
            node != name and rules.ignores(node, is_read=is_read)
        )
        if not explains:
            return Resolution(node, ignored, open_path)
        steps = (
            mounted != ref.dataset and f"naming.mounts makes it {mounted}",
            aliased != mounted and f"{self._why_renamed(mounted, aliased)} makes it {aliased}",
            why_table,
            node != name and f"naming.rewrites makes it {node}",
            ignored and f"{rules.why_ignored(name)} keeps it out of the graph",
        )
        return Resolution(node, ignored, open_path, tuple(each for each in steps if each))

    def _why_renamed(self, given: Dataset, name: Dataset) -> str:
        if joined(given, self.corrections.joins) != given:
            is_hive = given.namespace == DEFAULT_HIVE
            return "the metastore of Hive's records" if is_hive else "the only server that fits"
        return "its usual spelling" if name == in_usual_spelling(given) else "naming.aliases"

    def tables_at(self, path: Dataset) -> tuple[Dataset, ...]:
        """The tables that symlinks put at a path. Weak ones count only where there is no other."""
        symlinks = self._symlinks(path)
        if len(symlinks) >= _MANY_TABLES:
            more = (link for _, link in self._more_symlinks_at.scan(dataset_key(path)))
            symlinks = sorted({*symlinks, *self._regarded(more)})
        strong = [symlink for symlink in symlinks if not symlink.weak]
        return tuple(self._shared_names(symlink.table for symlink in strong or symlinks))

    def ambiguous_paths(self) -> Iterator[tuple[Dataset, tuple[Dataset, ...]]]:
        """Each path that symlinks give several tables, with those tables."""
        for _, symlinks in self._symlinks_at.scan():
            if len(symlinks) > 1:
                path = symlinks[0].path
                tables = self.tables_at(path)
                if len(tables) > 1:
                    yield path, tables

    def _table(
        self, ref: Ref, path: Dataset, own: list[Dataset]
    ) -> tuple[Dataset | None, str | None]:
        """The one table at a path, if there is one, and a phrase that explains the result.

        The run's own symlink comes first, then other runs' strong symlinks, then
        `naming.warehouses`, then weak symlinks.
        """
        own = self._shared_names(own)
        if len(own) == 1:
            return own[0], f"its run says that it is the table {own[0]}"
        renamed_to = {self.corrections.aliased(table) for table in ref.renamed_to}
        symlinks = self._symlinks(path)
        tables = [link.table for link in symlinks if not link.weak]
        if len(tables) < _MANY_TABLES:
            tables = self._shared_names(table for table in tables if table not in renamed_to)
        if not tables:
            in_warehouse = self.corrections.table_in_a_warehouse(path)
            if in_warehouse and not self.corrections.disregards(path, in_warehouse):
                return in_warehouse, f"naming.warehouses makes it the table {in_warehouse}"
            tables = [link.table for link in symlinks if link.weak]
        if tables == [path]:
            return None, None
        if len(tables) == 1:
            return tables[0], f"a symlink makes it the table {tables[0]}"
        if len(tables) >= _MANY_TABLES:
            return None, f"it stays a path, as symlinks give it {_MANY_TABLES} or more tables"
        if tables:
            return None, f"it stays a path, as symlinks give it {len(tables)} tables"
        return None, None

    def _shared_names(self, tables: Iterable[Dataset]) -> list[Dataset]:
        """The distinct tables, with a query engine's under its one name in a metastore, if any."""
        names = []
        for table in tables:
            links = self._symlinks(table) if in_query_engine(table) else []
            names.append(links[0].table if len(links) == 1 else table)
        return list(dict.fromkeys(names))

    def _own_tables(self, ref: Ref, path: Dataset) -> list[Dataset]:
        tables = {self.corrections.aliased(table) for table in ref.tables}
        return [table for table in tables if not self.corrections.disregards(path, table)]

    def _symlinks(self, path: Dataset) -> list[Symlink]:
        return self._regarded(self._symlinks_at.get(dataset_key(path)) or ())

    def _regarded(self, links: Iterable[Symlink]) -> list[Symlink]:
        return [link for link in links if not self.corrections.disregards(link.path, link.table)]


def add_symlink(state: State, resolver: Resolver, symlink: Symlink) -> list[Dataset]:
    """Store a symlink. If it is new, returns the paths whose names must be resolved again."""
    symlinks = state[SYMLINKS]
    key = _symlink_key(symlink)
    if symlinks.get(key):
        return []
    symlinks.put(key, symlink)
    return index_symlink(state, resolver, symlink)


def index_symlink(state: State, resolver: Resolver, symlink: Symlink) -> list[Dataset]:
    """Add a symlink to `SYMLINKS_AT`. Returns the paths that may now resolve differently."""
    corrections = resolver.corrections
    path = corrections.located(symlink.path)
    located = Symlink(path, corrections.aliased(symlink.table), symlink.weak)
    if (path == located.table and not may_be_staging(path)) or not _add_to_row(
        state, corrections, located
    ):
        return []
    resolver.forget()
    if in_query_engine(located.table):
        state[_PATHS_OF].put(dataset_key(located.table) + dataset_key(path), path)
    moved = [path]
    for implied in _implied(corrections, state[SYMLINKS_AT].get(dataset_key(path)) or ()):
        if _add_to_row(state, corrections, implied):
            moved.append(implied.path)
    for table in list(filter(in_query_engine, moved)):
        moved += (each for _, each in state[_PATHS_OF].scan(dataset_key(table)))
    return list(dict.fromkeys(moved))


def _implied(corrections: Corrections, at_one_path: Iterable[Symlink]) -> Iterator[Symlink]:
    """An engine's table is the metastore's that has the same path, database and name."""
    tables = [
        each.table for each in at_one_path if not corrections.disregards(each.path, each.table)
    ]
    for own in filter(in_query_engine, tables):
        for shared in filter(in_metastore, tables):
            if re.split("[./]", own.name)[-2:] == re.split("[./]", shared.name)[-2:]:
                yield Symlink(own, shared)


def _add_to_row(state: State, corrections: Corrections, located: Symlink) -> bool:
    """True if its row of `SYMLINKS_AT` has changed."""
    key = dataset_key(located.path)
    known = state[SYMLINKS_AT].get(key) or ()
    if located in known:
        return False
    if len(known) < _MANY_TABLES:
        state[SYMLINKS_AT].put(key, tuple(sorted((*known, located))))
        return True
    listed = []
    counts: Counter[tuple[bool, bool]] = Counter()
    for link in (*known, located):
        kind = (link.weak, corrections.disregards(link.path, link.table))
        counts[kind] += 1
        if counts[kind] <= _MANY_TABLES:
            listed.append(link)
        else:
            state[_MORE_SYMLINKS_AT].put(_symlink_key(link), link)
    if tuple(listed) == known:
        return False
    state[SYMLINKS_AT].put(key, tuple(sorted(listed)))
    return True


def unindex_symlinks(state: State, resolver: Resolver, path_key: bytes) -> None:
    """Undo `index_symlink` for all the symlinks at a path."""
    resolver.forget()
    state[SYMLINKS_AT].delete(path_key)
    for key, _ in list(state[_MORE_SYMLINKS_AT].scan(path_key)):
        state[_MORE_SYMLINKS_AT].delete(key)


def _symlink_key(symlink: Symlink) -> bytes:
    return dataset_key(symlink.path) + dataset_key(symlink.table) + b"%d" % symlink.weak
