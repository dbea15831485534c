"""Which node of the graph a name stands for, by symlinks and the operator's rules."""

from collections.abc import Iterator

from msgspec import Struct

from streamproc.config.rules import Naming
from streamproc.model.datasets import Dataset, Ref
from streamproc.model.reports import Symlink
from streamproc.naming.paths import is_path
from streamproc.stages.graph.corrections import Corrections
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State, Table

RULES = Table("naming-rules", Naming, large=True, on_rebuild="keep")
"""Those that the stored claims were last resolved with."""

SYMLINKS = Table("symlink", Symlink, on_rebuild="clear")
"""As engines spelled them. The set only grows, so the order of events cannot matter."""

SYMLINKS_AT = Table("symlinks-at", tuple[Symlink, ...], large=True, on_rebuild="clear")
"""The same after mounts and aliases, by path."""


class Resolution(Struct, frozen=True):
    node: Dataset
    steps: tuple[str, ...]
    ignored: bool


def stored_rules(state: State) -> Naming:
    return state[RULES].get(b"") or Naming()


class Resolver:
    def __init__(self, state: State, corrections: Corrections | None = None) -> None:
        self.corrections = corrections or Corrections(stored_rules(state))
        self._symlinks = state[SYMLINKS]
        self._at = state[SYMLINKS_AT]

    def node(self, ref: Ref) -> Dataset:
        return self.resolve(ref).node

    def explain(self, dataset: Dataset) -> Resolution:
        return self.resolve(Ref(dataset))

    def resolve(self, ref: Ref) -> Resolution:
        """Rewrites come last, so that each dated path still finds its own dated table."""
        rules, name, steps = self.corrections, ref.dataset, []
        for setting, step in (("naming.mounts", rules.mounted), ("naming.aliases", rules.aliased)):
            if (changed := step(name)) != name:
                steps.append(f"{setting} makes it {changed}")
                name = changed
        if is_path(name) or ref.tables:
            table, why = self._table(ref, name)
            steps += [why] if why else []
            name = table or name
        if (node := rules.rewritten(name)) != name:
            steps.append(f"naming.rewrites makes it {node}")
        if ignored := rules.ignores(name) or rules.ignores(node):
            steps.append("naming.ignore keeps it out of the graph")
        return Resolution(node, tuple(steps), ignored)

    def open_path(self, ref: Ref) -> Dataset | None:
        """The path whose symlinks decide this name's node, if a later one could change that."""
        path = self.corrections.located(ref.dataset)
        return path if is_path(path) and len(self._own_tables(ref, path)) != 1 else None

    def tables_at(self, path: Dataset) -> tuple[Dataset, ...]:
        """Weak symlinks count only where there is no other."""
        symlinks = self._heeded(self._at.get(dataset_key(path)) or ())
        strong = [symlink for symlink in symlinks if not symlink.weak]
        return tuple(symlink.table for symlink in strong or symlinks)

    def ambiguous_paths(self) -> Iterator[tuple[Dataset, tuple[Dataset, ...]]]:
        for _, symlinks in self._at.scan():
            if len(symlinks) > 1 and len(tables := self.tables_at(symlinks[0].path)) > 1:
                yield symlinks[0].path, tables

    def learn(self, symlink: Symlink) -> Dataset | None:
        """Gives the path, if its claims must now be resolved again."""
        key = dataset_key(symlink.path) + dataset_key(symlink.table) + b"%d" % symlink.weak
        if self._symlinks.get(key):
            return None
        self._symlinks.put(key, symlink)
        return self.index(symlink)

    def index(self, symlink: Symlink) -> Dataset | None:
        rules = self.corrections
        located = Symlink(rules.located(symlink.path), rules.aliased(symlink.table), symlink.weak)
        known = self._at.get(key := dataset_key(located.path)) or ()
        if located in known:
            return None
        self._at.put(key, tuple(sorted((*known, located))))
        return located.path

    def _table(self, ref: Ref, path: Dataset) -> tuple[Dataset | None, str | None]:
        """The run's own word wins. A bare path is a table only while it is exactly one."""
        if len(own := self._own_tables(ref, path)) == 1:
            return own[0], f"its run says that it is the table {own[0]}"
        others = {self.corrections.aliased(table) for table in ref.renamed_to}
        symlinks = self._heeded(self._at.get(dataset_key(path)) or ())
        strong = [link.table for link in symlinks if not link.weak and link.table not in others]
        laid_out = None if strong else self.corrections.table_in_a_warehouse(path)
        if laid_out and not self.corrections.disregards(path, laid_out):
            return laid_out, f"naming.warehouses makes it the table {laid_out}"
        tables = strong or [link.table for link in symlinks if link.weak]
        if len(tables) == 1:
            return tables[0], f"a symlink makes it the table {tables[0]}"
        return (
            None,
            f"it stays a path, as symlinks give it {len(tables)} tables" if tables else None,
        )

    def _own_tables(self, ref: Ref, path: Dataset) -> list[Dataset]:
        tables = {self.corrections.aliased(table) for table in ref.tables}
        return [table for table in tables if not self.corrections.disregards(path, table)]

    def _heeded(self, symlinks: tuple[Symlink, ...]) -> list[Symlink]:
        return [link for link in symlinks if not self.corrections.disregards(link.path, link.table)]
