"""The operator's rules for datasets and edges, as functions of names."""

from streamproc.config.rules import Naming, Pattern, Suppressed, matches, rewritten
from streamproc.model.datasets import Dataset, Link
from streamproc.model.reports import Mount
from streamproc.naming.canonical import locate, normalize, normalize_namespace, normalize_table
from streamproc.naming.joins import Joins, joined, metastore_in
from streamproc.naming.mounts import mounted
from streamproc.naming.paths import is_path, table_in_warehouse
from streamproc.naming.servers import in_usual_spelling
from streamproc.naming.staging import is_staging, may_be_staging

_CACHED_NAMES = 8_192


class Corrections:
    """Applies the `[naming]` section, one rule at a time. `Resolver` decides their order."""

    def __init__(self, rules: Naming, joins: Joins | None = None) -> None:
        """`joins` act as aliases of the unnamed servers."""
        self.rules = rules
        self._mounts = [Mount(point, source) for point, source in rules.mounts.items()]
        self._aliases = {normalize_namespace(old): new for old, new in rules.aliases.items()}
        self.joins = joins or {}
        self.hive_metastore = metastore_in(self.joins)
        self._aliased: dict[Dataset, Dataset] = {}
        warehouses = [(self.aliased(locate(root)), to) for root, to in rules.warehouses.items()]
        # The longest root comes first, so that a warehouse inside another wins.
        self._warehouses = sorted(warehouses, key=lambda item: -len(item[0].name))

    def mounted(self, dataset: Dataset) -> Dataset:
        return mounted(dataset, self._mounts) if self._mounts else dataset

    def aliased(self, dataset: Dataset) -> Dataset:
        """The name under the server that it joins and after aliases, in its usual spelling."""
        name = self._aliased.get(dataset)
        if name is None:
            if len(self._aliased) == _CACHED_NAMES:
                self._aliased.clear()
            name = in_usual_spelling(self._last_alias(joined(dataset, self.joins)))
            self._aliased[dataset] = name
        return name

    def aliased_namespace(self, namespace: str) -> str:
        return self.aliased(Dataset(namespace, "db.table")).namespace

    def _last_alias(self, dataset: Dataset) -> Dataset:
        """Follow namespace aliases to their end. Those in a cycle all end at its lowest name."""
        seen: list[Dataset] = []
        while dataset not in seen:
            namespace = self._aliases.get(dataset.namespace)
            if not namespace or len(seen) > len(self._aliases):
                return dataset
            seen.append(dataset)
            if is_path(dataset):
                dataset = normalize(namespace, dataset.name)
            else:
                dataset = normalize_table(namespace, dataset.name)
        cycle = seen[seen.index(dataset) :]
        return min(cycle)

    def located(self, dataset: Dataset) -> Dataset:
        """The name after mounts and aliases, by which its symlinks are looked up."""
        return self.aliased(self.mounted(dataset))

    def table_in_a_warehouse(self, path: Dataset) -> Dataset | None:
        """The table that Hive's layout puts at a path under one of `naming.warehouses`."""
        for root, namespace in self._warehouses:
            if table := table_in_warehouse(path, root):
                return self.aliased(normalize(namespace, table))
        return None

    def rewritten(self, dataset: Dataset) -> Dataset:
        if not self.rules.rewrites:
            return dataset
        namespace, name = rewritten(self.rules.rewrites, dataset.namespace, dataset.name)
        if namespace != dataset.namespace:
            return self.aliased(normalize(namespace, name))
        return Dataset(namespace, name)

    @staticmethod
    def why_ignored(*names: Dataset) -> str:
        """What keeps out a dataset that `ignores` is true of, under one of these names."""
        is_folder = any(is_staging(each) or may_be_staging(each) for each in names)
        return "the rule for staging folders" if is_folder else "naming.ignore"

    def ignores(self, dataset: Dataset, *, is_read: bool = False) -> bool:
        """Whether `naming.ignore` lists it, or it is a staging folder."""
        if is_staging(dataset) or (not is_read and may_be_staging(dataset)):
            return True
        patterns = self.rules.ignore
        return bool(patterns) and any(_matches(each, dataset) for each in patterns)

    def disregards(self, path: Dataset, table: Dataset) -> bool:
        """Whether `naming.disregard_symlinks` rules out a symlink from this path to this table."""
        rules = self.rules.disregard_symlinks
        return bool(rules) and any(
            _matches(rule.path, path) and _matches(rule.table, table) for rule in rules
        )

    def unsuppressed(
        self, source: Dataset, target: Dataset, links: tuple[Link, ...]
    ) -> tuple[Link, ...] | None:
        """The links that stay, or None if the whole edge is suppressed."""
        for rule in self.rules.suppress:
            if _matches(rule.source, source) and _matches(rule.target, target):
                if rule.source_column is None and rule.target_column is None:
                    return None
                links = tuple(link for link in links if not _matches_link(rule, link))
        return links


def _matches(pattern: Pattern, dataset: Dataset) -> bool:
    return matches(pattern, dataset.namespace, dataset.name)


def _matches_link(rule: Suppressed, link: Link) -> bool:
    """Case is ignored, as it is when a query names a column."""
    pairs = ((rule.source_column, link.source), (rule.target_column, link.target))
    return all(
        pattern is None or matches(pattern.casefold(), "", column.casefold())
        for pattern, column in pairs
    )
