"""Every column that holds the data of some columns: their sources, and all that derives from them.

One of the given columns may derive from another, as `email_hash` does from `email`. So they are not
all taken to be clear: masking is worked out from the places where the data enters the set.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from streamproc.model.datasets import WHOLE_TABLE, Dataset, column_contains, columns_overlap
from streamproc.queries.graph.derived import (
    Derivation,
    Derived,
    Gap,
    column_key,
    derived_columns,
    why_unlinked,
)
from streamproc.queries.graph.trace import Node
from streamproc.queries.graph.traversal import HopReader
from streamproc.queries.graph.view import GraphView


class Holders(NamedTuple):
    derivation: Derivation
    upstream: set[tuple[Dataset, str]]
    """By `column_key`: those that give their values, in the clear, to a given column."""
    sources: dict[tuple[Dataset, str], list[Node]]
    """By `column_key`: the columns that each is made from, whether they hold the data or not."""


class _Inputs(NamedTuple):
    """What one column is made from."""

    links: dict[Node, bool]
    """Each direct source, and whether every link from it masks."""
    copied: set[Node]
    """The clear sources that give the table no other clear column."""
    gaps: list[Gap]


def holders_of(graph: GraphView, given: list[Node], also: list[Node], max_nodes: int) -> Holders:
    """Follow `given` and `also` both ways.

    A source is followed downstream too if it is a plain copy. One that is split or combined, as a
    JSON document is, is only listed, since its other uses are likely of other data. `also` has
    whole tables, most of whose columns are harmless, so there a copy must keep its name too.
    """
    inputs = _InputReader(graph)
    copies, others = _upstream(inputs, given, also, max_nodes)
    starts = list({column_key(each): each for each in (*given, *copies, *also)}.values())
    is_cut = len(starts) + len(others) > max_nodes
    starts = starts[:max_nodes]
    reach = derived_columns(graph, ((each, False) for each in starts), max_nodes)
    held: dict[Dataset, list[str]] = defaultdict(list)
    for each in reach.columns:
        held[each.node.dataset].append(each.node.column or WHOLE_TABLE)

    entries = [entry for node in starts for entry in _entries(node, inputs.of(node), held)]
    found = derived_columns(graph, entries, max_nodes)
    # What is left gets its values only from a cycle, or by a link that cannot be followed.
    reached = {column_key(each.node) for each in found.columns}
    if left := [(each, False) for each in starts if column_key(each) not in reached]:
        found = derived_columns(graph, entries + left, max_nodes)
        reached = {column_key(each.node) for each in found.columns}

    listed = [each for each in others if column_key(each) not in reached]
    found.columns += (Derived(each, each, None, 0, "none") for each in listed)
    del found.columns[max_nodes:]
    found.truncated |= is_cut or reach.truncated or len(reached) + len(listed) > max_nodes
    followed = {(gap.source, gap.target) for gap in found.gaps}
    gaps = {gap for node in starts for gap in inputs.of(node).gaps}
    found.gaps += sorted(gap for gap in gaps if (gap.source, gap.target) not in followed)
    nodes = (each.node for each in found.columns)
    sources = {column_key(node): sorted(inputs.of(node).links, key=column_key) for node in nodes}
    return Holders(found, set(map(column_key, (*copies, *others))), sources)


def _upstream(
    inputs: "_InputReader", given: list[Node], also: list[Node], limit: int
) -> tuple[list[Node], ...]:
    """The copies, and then the other clear sources."""
    copies: dict[tuple[Dataset, str], Node] = {}
    others: dict[tuple[Dataset, str], Node] = {}
    starts = set(map(column_key, given))
    # The last is taken first, so a source of both kinds is followed as one of `given`.
    waiting = [(each, True, False) for each in also] + [(each, True, True) for each in given]
    while waiting and len(copies) + len(others) <= limit:
        node, is_copy, may_rename = waiting.pop()
        made = inputs.of(node)
        for source in (each for each, masks in made.links.items() if not masks):
            key = column_key(source)
            is_whole = (may_rename and len(made.links) == 1) or key[1] == column_key(node)[1]
            found = copies if is_copy and is_whole and source in made.copied else others
            if not (key in starts or key in copies or key in found):
                found[key] = source
                waiting.append((source, found is copies, may_rename))
    rest = sorted(others.keys() - copies.keys())
    return [copies[key] for key in sorted(copies)], [others[key] for key in rest]


def _entries(
    node: Node, made: _Inputs, held: dict[Dataset, list[str]]
) -> Iterator[tuple[Node, bool]]:
    """Give the node, masked or clear, for each way in which it gets values from outside the set."""
    if made.gaps or not made.links:
        yield node, False
    for source, masks in made.links.items():
        columns = held.get(source.dataset, ())
        if not any(column_contains(each, source.column or WHOLE_TABLE) for each in columns):
            yield node, masks


class _InputReader:
    """Reads a table's edges once for all of its columns."""

    def __init__(self, graph: GraphView) -> None:
        self._graph = graph
        self._patterns = HopReader(graph, "upstream").patterns
        self._edges = lru_cache(maxsize=256)(lambda dataset: list(graph.edges_into(dataset)))
        self._known: dict[tuple[Dataset, str], _Inputs] = {}

    def of(self, node: Node) -> _Inputs:
        if column_key(node) not in self._known:
            self._known[column_key(node)] = self._read(node.dataset, node.column or WHOLE_TABLE)
        return self._known[column_key(node)]

    def _read(self, dataset: Dataset, column: str) -> _Inputs:
        made = _Inputs({}, set(), [])
        for pattern, jobs in self._patterns.writing(dataset):
            made.gaps.append(Gap(pattern, dataset, "table pattern", jobs))
        for edge in self._edges(dataset) if column else ():
            shares = self._graph.edge_jobs(edge)
            if reason := why_unlinked(shares):
                jobs = tuple(sorted({each.job for each in shares if each.may_use_any_column}))
                made.gaps.append(Gap(edge.source, dataset, reason, jobs or edge.jobs))
            for share in shares:
                if any(columns_overlap(column, each) for each in share.unexplained):
                    reason, names = "columns with no source", share.unexplained
                    made.gaps.append(Gap(edge.source, dataset, reason, (share.job,), names))
            direct = [link for link in edge.columns if link.kind == "direct"]
            for link in direct:
                is_star = link.source == link.target == "*"
                if not (is_star or columns_overlap(link.target, column)):
                    continue
                source = Node(edge.source, column if is_star else link.source)
                made.links[source] = made.links.get(source, True) and link.masking
                fed = {n.target for n in direct if n.source == link.source and not n.masking}
                if is_star or {name.casefold() for name in fed} == {column.casefold()}:
                    made.copied.add(source)
        return made
