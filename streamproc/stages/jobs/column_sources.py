"""Corrects the column lineage of producers that take it from a statement's text.

They copy names as typed, and some give each output the lineage of the whole script.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from streamproc.model.datasets import Dataset, Link, merge_links, outermost
from streamproc.model.reports import ENGINES_WITH_PLANS, Facts, Input, Mention
from streamproc.naming.stores import Tables, store_of
from streamproc.naming.tables import dotted_parts, tables_named

_Lineage = tuple[Input, ...]


def with_true_sources(facts: Facts) -> Facts:
    """The facts with each output's column lineage about that output, and about real tables."""
    outputs = [each for each in facts.mentions if each.column_lineage]
    if not outputs:
        return facts
    listed = _ListedTables(facts)
    if len({each.column_lineage for each in outputs}) == len(outputs) and listed.has_all(outputs):
        return facts
    sharing: dict[_Lineage, list[Mention]] = defaultdict(list)
    for output in outputs:
        sharing[listed.lineage_of(output)].append(output)
    own = {
        output.dataset: replace(output, column_lineage=part)
        for lineage, group in sharing.items()
        for output, part in zip(group, _divided(lineage, group), strict=True)
    }
    mentions = tuple(own.get(each.dataset, each) for each in facts.mentions)
    return replace(facts, mentions=mentions, selected_only=facts.selected_only or listed.lost_links)


class _ListedTables:
    """Says which of a run's datasets a name in its column lineage means."""

    def __init__(self, facts: Facts) -> None:
        self._known = {each.dataset for each in facts.mentions}
        self._known.update(link.table for each in facts.mentions for link in each.symlinks or ())
        self._from_plan = facts.engine in ENGINES_WITH_PLANS
        self._read = {each.dataset for each in facts.mentions if each.read}
        self._mentions = facts.mentions
        # dbt writes each table's name in full, and leaves seeds out of its inputs.
        self._lists_bare_names = facts.engine == "dbt" or bool(self._read)
        self._listed: dict[Dataset, list[Dataset]] = {}
        self.lost_links = False
        """Some links were left out, as their table is not known."""

    def has_all(self, outputs: Iterable[Mention]) -> bool:
        return all(one.source in self._known for o in outputs for one in o.column_lineage or ())

    def lineage_of(self, output: Mention) -> _Lineage:
        links: dict[Dataset, list[Link]] = defaultdict(list)
        for each in output.column_lineage or ():
            if each.source not in self._listed:
                self._listed[each.source] = self._find(each.source)
            listed = self._listed[each.source]
            if len(listed) == 1:
                links[listed[0]] += each.links
            elif not listed and not self._is_alias(each.source, output.dataset):
                links[each.source] += each.links
            else:
                self.lost_links = True
        return tuple(Input(source, merge_links(links[source])) for source in sorted(links))

    @cached_property
    def _by_last_part(self) -> dict[tuple[str, str], list[Dataset]]:
        found = defaultdict(list)
        for each in self._mentions:
            found[_last_part(each.dataset)].append(each.dataset)
        return found

    def _find(self, source: Dataset) -> list[Dataset]:
        if source in self._known or not _is_table(source):
            return [source]
        namesakes = self._by_last_part.get(_last_part(source), [])
        inputs = [each for each in namesakes if each in self._read]
        outputs = [each for each in namesakes if each not in self._read]
        parts = dotted_parts(source.name)
        # A plan has names in full, except from a query that the engine passed to a database.
        if self._from_plan:
            inputs = [each for each in inputs if len(dotted_parts(each.name)) > len(parts)]
            outputs = []
        return (
            tables_named(parts, inputs)
            or tables_named(_as_typed(source), inputs)
            or (tables_named(parts, outputs) if len(_as_typed(source)) > 1 else [])
        )

    def _is_alias(self, source: Dataset, output: Dataset) -> bool:
        """A bare name, where the run's own tables have longer ones, is a CTE's or an alias."""
        return (
            self._lists_bare_names
            and not self._from_plan
            and source.namespace == output.namespace
            and len(_as_typed(source)) == 1
            and len(dotted_parts(source.name)) < len(dotted_parts(output.name))
        )


def _is_table(dataset: Dataset) -> bool:
    store = store_of(dataset.namespace)
    is_database = store is None or isinstance(store, Tables) or store.scheme == "bigquery"
    return is_database and "/" not in dataset.name


def _last_part(table: Dataset) -> tuple[str, str]:
    return table.namespace, dotted_parts(table.name)[-1].casefold()


def _as_typed(table: Dataset) -> list[str]:
    """Its name's parts, without the default schema that a bare name is given."""
    parts = dotted_parts(table.name)
    store = store_of(table.namespace)
    is_completed = isinstance(store, Tables) and parts[:-1] == [store.default_schema]
    return parts[-1:] if is_completed else parts


def _divided(lineage: _Lineage, outputs: Sequence[Mention]) -> Iterator[_Lineage]:
    """Each output's part of a lineage that they all carry, as far as their schemas tell."""
    schemas = [set(map(outermost, each.schema or ())) for each in outputs]
    if len(outputs) == 1 or not any(schemas):
        yield from [lineage] * len(outputs)
        return
    owners: dict[str, list[int]] = defaultdict(list)
    for number, schema in enumerate(schemas):
        for column in schema:
            owners[column].append(number)
    # The outputs that each source is sure to feed, by a column that only one of them has.
    feeds = {
        each.source: {owners[c][0] for c in _targets([each]) if len(owners.get(c, ())) == 1}
        for each in lineage
    }
    for number, schema in enumerate(schemas):
        others_columns = owners.keys() - schema if schema else set()
        explained = _targets(each for each in lineage if number in feeds[each.source])
        part = []
        for each in lineage:
            is_anothers = feeds[each.source] and number not in feeds[each.source]
            left_out = others_columns | explained if is_anothers else others_columns
            links = tuple(link for link in each.links if outermost(link.target) not in left_out)
            if links or not each.links:
                part.append(Input(each.source, links))
        yield tuple(part)


def _targets(inputs: Iterable[Input]) -> set[str]:
    return {outermost(link.target) for each in inputs for link in each.links}
