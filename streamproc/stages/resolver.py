"""Which node of the graph a name stands for."""

from streamproc.model.claims import Ref
from streamproc.model.datasets import Dataset
from streamproc.model.reports import Symlink
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State, Table

SYMLINKS = Table("symlink", tuple[Symlink, ...], large=True)
"""By path. A path's set only grows, so the order of events cannot matter."""


class Resolver:
    def __init__(self, state: State) -> None:
        self._symlinks = state[SYMLINKS]

    def node(self, ref: Ref) -> Dataset:
        """The run's own word wins. A bare path is a table only while it is exactly one."""
        tables = ref.tables if len(ref.tables) == 1 else self.tables_at(ref.dataset)
        return tables[0] if len(tables) == 1 else ref.dataset

    def tables_at(self, path: Dataset) -> tuple[Dataset, ...]:
        symlinks = self._symlinks.get(dataset_key(path)) or ()
        strong = [symlink for symlink in symlinks if not symlink.weak]
        return tuple(symlink.table for symlink in strong or symlinks)

    def learn(self, symlink: Symlink) -> bool:
        """True if the path now stands for another node."""
        key = dataset_key(symlink.path)
        known = self._symlinks.get(key) or ()
        if symlink in known:
            return False
        before = self.node(Ref(symlink.path))
        self._symlinks.put(key, tuple(sorted((*known, symlink))))
        return self.node(Ref(symlink.path)) != before
