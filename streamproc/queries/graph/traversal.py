"""Walks the graph breadth first, by table or by column, to make a trace."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from streamproc.model.datasets import (
    WHOLE_TABLE,
    Dataset,
    Job,
    Link,
    columns_overlap,
    merge_links,
    outermost,
)
from streamproc.model.edges import Edge
from streamproc.queries.graph.patterns import PatternIndex
from streamproc.queries.graph.reused_names import ReusedName
from streamproc.queries.graph.trace import Direction, Hop, Node, Trace
from streamproc.queries.graph.view import GraphView

MAX_HOPS_PER_NODE = 20
"""A dense graph has far more hops than nodes, so they need a bound of their own."""


class LinkRules(NamedTuple):
    """Which links a column's trace follows."""

    stop_at_masking: bool = False
    direct_only: bool = False
    """Leave out filters and joins."""
    by_table: bool = False
    """Where column lineage ends, go on with the table."""


_EVERY_LINK = LinkRules()


class _JobLinks(NamedTuple):
    """Some jobs of an edge, and the links that they make."""

    jobs: tuple[Job, ...]
    links: tuple[Link, ...]
    may_use_any_column: bool


def traverse(
    graph: GraphView,
    root: Node,
    direction: Direction,
    max_nodes: int,
    depth: int | None = None,
    rules: LinkRules = _EVERY_LINK,
    other_roots: Iterable[Node] = (),
) -> Trace:
    """Trace everything upstream or downstream of a table, or of a column if the root names one.

    Columns match in any case, because engines differ in how they write the same column.
    `other_roots` are further columns of the same table, which are traced with it.
    """
    reader = HopReader(graph, direction)
    roots = dict.fromkeys([root, *other_roots], 0)
    passes = _Passes(graph, direction, roots)
    trace = _walk(reader, passes, Trace(direction, root, roots), max_nodes, depth, rules)
    datasets = {node.dataset for node in trace.depths}
    trace.dropped = graph.dropped_among(datasets)
    trace.patterns = set(filter(reader.patterns.at, datasets))
    return trace


def _walk(
    reader: "HopReader",
    passes: "_Passes",
    trace: Trace,
    max_nodes: int,
    depth: int | None,
    rules: LinkRules,
) -> Trace:
    """Fill in a trace that has only its roots, a level at a time, until a limit is reached."""
    level = trace.roots
    # Each column is shown in the case in which it was first reached.
    nodes_by_key = {_case_key(root): root for root in level}
    # A node that was reached by a hop that stops is still expanded if another hop goes on.
    expanded = set(level)
    distance = 0
    while level or passes.released:
        distance += 1
        hops = passes.open_among(reader.hops_from(level))
        if rules.direct_only:
            hops = (hop for hop in hops if not hop.indirect)
        if depth is not None and distance > depth:
            trace.deeper = any(_case_key(hop.end) not in nodes_by_key for hop in hops)
            break
        next_level = []
        for hop in hops:
            key = _case_key(hop.end)
            end = nodes_by_key.get(key)
            too_many_nodes = end is None and len(trace.depths) > max_nodes
            if too_many_nodes or len(trace.hops) >= max_nodes * MAX_HOPS_PER_NODE:
                trace.truncated = True
                return trace
            if end is None:
                end = nodes_by_key[key] = hop.end
                trace.depths[end] = distance
            column_ends = hop.loses_column and not rules.by_table
            stops = column_ends or (rules.stop_at_masking and hop.masked)
            if not stops:
                passes.arrive(end, hop.start.dataset)
            if not stops and end not in expanded:
                expanded.add(end)
                next_level.append(end)
            trace.hops.append(Hop(hop.start, end, hop.jobs, hop.links, hop.inferred))
        level = next_level
    return trace


class _Passes:
    """Holds back the hops from a reused name until the trace reaches the table that they use."""

    def __init__(self, graph: GraphView, direction: Direction, roots: Iterable[Node]) -> None:
        self._graph = graph
        self._is_upstream = direction == "upstream"
        self._roots = set(roots)
        self._names: dict[Dataset, ReusedName] = {}
        self._came_from: dict[Node, set[Dataset]] = defaultdict(set)
        self._held: dict[Node, list[Hop]] = defaultdict(list)
        self.released: list[Hop] = []
        """Held hops from the nodes that have since been reached in another way."""

    def arrive(self, node: Node, came_from: Dataset) -> None:
        self._came_from[node].add(came_from)
        if self._held:
            self.released += self._held.pop(node, ())

    def open_among(self, hops: Iterable[Hop]) -> Iterator[Hop]:
        released, self.released = self.released, []
        start, is_all_open = None, False
        for hop in chain(released, hops):
            if hop.start is not start:  # the hops from one node mostly come together
                start = hop.start
                is_all_open = start in self._roots or not self._name(start.dataset).may_separate
            if is_all_open or self._is_open(hop):
                yield hop
            else:
                self._held[hop.start].append(hop)

    def _name(self, dataset: Dataset) -> ReusedName:
        if dataset not in self._names:
            self._names[dataset] = ReusedName(self._graph, dataset)
        return self._names[dataset]

    def _is_open(self, hop: Hop) -> bool:
        name, far = self._name(hop.start.dataset), hop.end.dataset
        return not all(
            name.separates(far, near) if self._is_upstream else name.separates(near, far)
            for near in self._came_from[hop.start]
        )


def _case_key(node: Node) -> Node:
    return Node(node.dataset, node.column.casefold(), node.jobs) if node.column else node


class HopReader:
    """Finds the hops from nodes in one direction, over stored edges and through table patterns."""

    def __init__(self, graph: GraphView, direction: Direction) -> None:
        self.patterns = PatternIndex(graph)
        self._graph = graph
        self._hops = self._hops_upstream if direction == "upstream" else self._hops_downstream

    def hops_from(self, level: Iterable[Node]) -> Iterator[Hop]:
        """Read each edge once, however many of its dataset's columns are in the level."""
        by_dataset: dict[Dataset, list[Node]] = defaultdict(list)
        for node in level:
            by_dataset[node.dataset].append(node)
        for dataset, nodes in by_dataset.items():
            yield from self._hops(dataset, nodes)

    def _hops_upstream(self, target: Dataset, nodes: list[Node]) -> Iterator[Hop]:
        for edge in self._graph.edges_into(target):
            for hop in _hops_over(self._job_links(edge, nodes), nodes, edge.source, "upstream"):
                if jobs := _jobs_continuing(hop.start, hop.jobs):
                    yield Hop(hop.start, hop.end, jobs, hop.links)
        for pattern, jobs in self.patterns.writing(target):
            yield from (Hop(node, Node(pattern, jobs=jobs), jobs, inferred=True) for node in nodes)

    def _hops_downstream(self, source: Dataset, nodes: list[Node]) -> Iterator[Hop]:
        by_column = _has_column(nodes)
        for edge in self._graph.edges_out_of(source, needs_links=by_column):
            is_pattern = self.patterns.at(edge.target) is not None
            if is_pattern or not by_column:
                end = Node(edge.target, None, edge.jobs if is_pattern else ())
                for node in nodes:
                    yield Hop(node, end, edge.jobs)
            else:
                yield from _hops_over(
                    self._job_links(edge, nodes), nodes, edge.target, "downstream"
                )
        pattern = self.patterns.at(source)
        if pattern is None:
            return
        for table, writers in pattern.tables():
            for node in nodes:
                if jobs := _jobs_continuing(node, writers):
                    yield Hop(node, Node(table), jobs, inferred=True)

    def _job_links(self, edge: Edge, nodes: list[Node]) -> list[_JobLinks]:
        """Say which job made which link. Claims are read only if the edge alone cannot tell."""
        if _has_column(nodes) and not self._graph.links_tell_all(edge):
            shares = self._graph.edge_jobs(edge)
            if shares:
                return [_JobLinks((s.job,), s.links, s.may_use_any_column) for s in shares]
        return [_JobLinks(edge.jobs, edge.columns, not edge.columns)]


def _has_column(nodes: list[Node]) -> bool:
    return any(node.column is not None for node in nodes)


def _jobs_continuing(node: Node, jobs: tuple[Job, ...]) -> tuple[Job, ...]:
    """A path that came to a pattern by certain jobs may leave it only by those."""
    return tuple(job for job in jobs if job in node.jobs) if node.jobs else jobs


def _hops_over(
    groups: list[_JobLinks], nodes: list[Node], far: Dataset, direction: Direction
) -> Iterator[Hop]:
    """Make the hops over one edge, from `nodes` to its `far` end.

    A hop has only the jobs that make it.
    """
    if len(groups) == len(nodes) == 1 and nodes[0].column is None:  # the usual case: by table
        yield Hop(nodes[0], Node(far), groups[0].jobs)
        return
    upstream = direction == "upstream"
    jobs: dict[tuple[Node, Node], set[Job]] = defaultdict(set)
    followed: dict[tuple[Node, Node], list[Link]] = defaultdict(list)
    for group in groups:
        columns = _LinksByColumn(group.links, upstream)
        for node in nodes:
            # A filter changes the rows that are counted, even if no column of them is used.
            changes_rows = node.column == WHOLE_TABLE and not group.links
            if node.column is None or group.may_use_any_column or changes_rows:
                jobs[node, Node(far)].update(group.jobs)
            for link in () if node.column is None else columns.links_at(node.column):
                ends = node, Node(far, link.source if upstream else link.target)
                jobs[ends].update(group.jobs)
                followed[ends].append(link)
    for ends, hop_jobs in jobs.items():
        yield Hop(*ends, tuple(sorted(hop_jobs)), merge_links(followed[ends]))


class _LinksByColumn:
    """An edge's links, by the column at the end that the trace comes from."""

    def __init__(self, links: tuple[Link, ...], upstream: bool) -> None:
        self._links = links
        self._upstream = upstream

    def links_at(self, column: str) -> Iterable[Link]:
        """The links of a column, of a struct that it is in, of its fields, and of every column."""
        if column == WHOLE_TABLE:
            return self._links
        near = self._by_outermost
        related = near.get(outermost(column), ())
        links = [link for name, link in related if columns_overlap(name, column)]
        for wildcard in (WHOLE_TABLE, "*"):
            links += [link for _, link in near.get(wildcard, ())]
        return links

    @cached_property
    def _by_outermost(self) -> dict[str, list[tuple[str, Link]]]:
        near = defaultdict(list)
        for link in self._links:
            name = link.target if self._upstream else link.source
            near[outermost(name)].append((name, link))
        return near
