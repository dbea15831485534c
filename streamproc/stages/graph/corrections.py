"""The operator's rules for datasets and edges, as functions of names."""

from streamproc.config.rules import Naming, Pattern, Suppressed, matches, rewritten
from streamproc.model.datasets import Dataset, Link
from streamproc.model.reports import Mount
from streamproc.naming.canonical import locate, normalize, normalize_namespace, normalize_table
from streamproc.naming.mounts import mounted
from streamproc.naming.paths import is_path, table_in_warehouse


class Corrections:
    def __init__(self, rules: Naming) -> None:
        self.rules = rules
        self._mounts = [Mount(point, source) for point, source in rules.mounts.items()]
        self._aliases = {normalize_namespace(old): new for old, new in rules.aliases.items()}
        warehouses = [(self.aliased(locate(root)), to) for root, to in rules.warehouses.items()]
        self._warehouses = sorted(warehouses, key=lambda item: -len(item[0].name))

    def mounted(self, dataset: Dataset) -> Dataset:
        return mounted(dataset, self._mounts) if self._mounts else dataset

    def aliased(self, dataset: Dataset) -> Dataset:
        """An alias may lead to another. Those that go round in a circle all end at its lowest."""
        seen: list[Dataset] = []
        while dataset not in seen and (namespace := self._aliases.get(dataset.namespace)):
            if len(seen) > len(self._aliases):
                break
            seen.append(dataset)
            dataset = (normalize if is_path(dataset) else normalize_table)(namespace, dataset.name)
        return min(seen[seen.index(dataset) :]) if dataset in seen else dataset

    def located(self, dataset: Dataset) -> Dataset:
        return self.aliased(self.mounted(dataset))

    def table_in_a_warehouse(self, path: Dataset) -> Dataset | None:
        for root, namespace in self._warehouses:
            if table := table_in_warehouse(path, root):
                return self.aliased(normalize(namespace, table))
        return None

    def rewritten(self, dataset: Dataset) -> Dataset:
        namespace, name = rewritten(self.rules.rewrites, dataset.namespace, dataset.name)
        if namespace != dataset.namespace:
            return self.aliased(normalize(namespace, name))
        return Dataset(namespace, name)

    def ignores(self, dataset: Dataset) -> bool:
        return any(_is(pattern, dataset) for pattern in self.rules.ignore)

    def disregards(self, path: Dataset, table: Dataset) -> bool:
        return any(
            _is(rule.path, path) and _is(rule.table, table)
            for rule in self.rules.disregard_symlinks
        )

    def unsuppressed(
        self, source: Dataset, target: Dataset, links: tuple[Link, ...]
    ) -> tuple[Link, ...] | None:
        """The links that stay, or None if the whole edge is suppressed."""
        for rule in self.rules.suppress:
            if _is(rule.source, source) and _is(rule.target, target):
                if rule.source_column is None and rule.target_column is None:
                    return None
                links = tuple(link for link in links if not _names_link(rule, link))
        return links


def _is(pattern: Pattern, dataset: Dataset) -> bool:
    return matches(pattern, dataset.namespace, dataset.name)


def _names_link(rule: Suppressed, link: Link) -> bool:
    """In any case, as queries match columns."""
    pairs = ((rule.source_column, link.source), (rule.target_column, link.target))
    return all(text is None or matches(text.casefold(), "", c.casefold()) for text, c in pairs)
