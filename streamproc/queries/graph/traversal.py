"""Walks the graph a level at a time, by table or by column."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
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
from streamproc.queries.graph.patterns import Patterns
from streamproc.queries.graph.trace import Direction, Hop, Node, Trace
from streamproc.queries.graph.view import GraphView

HOPS_PER_NODE = 20
"""A dense graph has far more hops than nodes, so they need a bound of their own."""


class Route(NamedTuple):
    """Which way a column's trace goes on."""

    stop_at_masking: bool = False
    direct_only: bool = False
    by_table: bool = False
    """Where column lineage ends, go on with the table."""


_EVERY_LINK = Route()


class _Share(NamedTuple):
    jobs: tuple[Job, ...]
    links: tuple[Link, ...]


def traverse(
    graph: GraphView,
    root: Node,
    direction: Direction,
    max_nodes: int,
    depth: int | None = None,
    route: Route = _EVERY_LINK,
) -> Trace:
    """Everything upstream or downstream of a table, or of a column if the root names one.

    Columns match in any case, because engines differ in how they spell one column.
    """
    steps = _Steps(graph, direction)
    trace = _walk(steps, Trace(direction, root, {root: 0}), max_nodes, depth, route)
    datasets = {node.dataset for node in trace.depths}
    trace.dropped = set(filter(graph.is_dropped, datasets))
    trace.patterns = set(filter(steps.patterns.at, datasets))
    return trace


def _walk(steps: "_Steps", trace: Trace, max_nodes: int, depth: int | None, route: Route) -> Trace:
    root = trace.root
    spellings = {_folded(root): root}
    level, distance, unfolded = [root], 0, {root}
    while level:
        distance += 1
        hops, level = steps.hops_from(level), []
        if route.direct_only:
            hops = (hop for hop in hops if not hop.indirect)
        if depth is not None and distance > depth:
            trace.deeper = any(_folded(hop.end) not in spellings for hop in hops)
            break
        for hop in hops:
            end = spellings.get(_folded(hop.end))
            too_many_nodes = end is None and len(trace.depths) > max_nodes
            if too_many_nodes or len(trace.hops) >= max_nodes * HOPS_PER_NODE:
                trace.truncated = True
                return trace
            if end is None:
                end = spellings[_folded(hop.end)] = hop.end
                trace.depths[end] = distance
            stops = (hop.loses_column and not route.by_table) or (
                route.stop_at_masking and hop.masked
            )
            if not stops and end not in unfolded:
                unfolded.add(end)
                level.append(end)
            trace.hops.append(Hop(hop.start, end, hop.jobs, hop.links, hop.inferred))
    return trace


def _folded(node: Node) -> Node:
    return Node(node.dataset, node.column.casefold(), node.jobs) if node.column else node


class _Steps:
    def __init__(self, graph: GraphView, direction: Direction) -> None:
        self.patterns = Patterns(graph)
        self._graph = graph
        self._hops = self._up if direction == "upstream" else self._down

    def hops_from(self, level: Iterable[Node]) -> Iterator[Hop]:
        """Reads each edge once, however many of its dataset's columns are in the level."""
        by_dataset: dict[Dataset, list[Node]] = defaultdict(list)
        for node in level:
            by_dataset[node.dataset].append(node)
        for dataset, nodes in by_dataset.items():
            yield from self._hops(dataset, nodes)

    def _up(self, target: Dataset, nodes: list[Node]) -> Iterator[Hop]:
        for edge in self._graph.edges_into(target):
            for hop in _hops_over(self._shares(edge, nodes), nodes, edge.source, "upstream"):
                if jobs := _going_on(hop.start, hop.jobs):
                    yield Hop(hop.start, hop.end, jobs, hop.links)
        for pattern, jobs in self.patterns.writing(target):
            yield from (Hop(node, Node(pattern, jobs=jobs), jobs, inferred=True) for node in nodes)

    def _down(self, source: Dataset, nodes: list[Node]) -> Iterator[Hop]:
        for edge in self._graph.edges_out_of(source):
            if self.patterns.at(edge.target):
                end = Node(edge.target, jobs=edge.jobs)
                yield from (Hop(node, end, edge.jobs) for node in nodes)
            else:
                yield from _hops_over(self._shares(edge, nodes), nodes, edge.target, "downstream")
        pattern = self.patterns.at(source)
        for table, writers in pattern.tables() if pattern else ():
            for node in nodes:
                if jobs := _going_on(node, writers):
                    yield Hop(node, Node(table), jobs, inferred=True)

    def _shares(self, edge: Edge, nodes: list[Node]) -> list[_Share]:
        """The claims are read only where the edge alone cannot say which job made which link."""
        by_column = any(node.column is not None for node in nodes)
        if by_column and edge.columns and len(edge.jobs) > 1 and (parts := self._graph.parts(edge)):
            return [_Share((part.job,), part.links) for part in parts]
        return [_Share(edge.jobs, edge.columns)]


def _going_on(node: Node, jobs: tuple[Job, ...]) -> tuple[Job, ...]:
    return tuple(job for job in jobs if job in node.jobs) if node.jobs else jobs


def _hops_over(
    shares: list[_Share], nodes: list[Node], far: Dataset, direction: Direction
) -> Iterator[Hop]:
    """A hop has only the jobs that make it. One with no links may use any column."""
    if len(shares) == len(nodes) == 1 and nodes[0].column is None:  # as all through a table's trace
        yield Hop(nodes[0], Node(far), shares[0].jobs)
        return
    upstream = direction == "upstream"
    jobs: dict[tuple[Node, Node], set[Job]] = defaultdict(set)
    followed: dict[tuple[Node, Node], list[Link]] = defaultdict(list)
    for share in shares:
        columns = _Columns(share.links, upstream)
        for node in nodes:
            if node.column is None or not share.links:
                jobs[node, Node(far)].update(share.jobs)
                continue
            for link in columns.links_at(node.column):
                ends = node, Node(far, link.source if upstream else link.target)
                jobs[ends].update(share.jobs)
                followed[ends].append(link)
    for ends, makers in jobs.items():
        yield Hop(*ends, tuple(sorted(makers)), merge_links(followed[ends]))


class _Columns:
    """Links by their near column. A struct and a field of it, `a` and `a.b`, share their links."""

    def __init__(self, links: tuple[Link, ...], upstream: bool) -> None:
        self._links = links
        self._upstream = upstream

    def links_at(self, column: str) -> Iterable[Link]:
        if column == WHOLE_TABLE:
            return self._links
        near = self._by_outermost
        own = near.get(outermost(column), ())
        related = (link for name, link in own if columns_overlap(name, column))
        return (*related, *(link for any_ in (WHOLE_TABLE, "*") for _, link in near.get(any_, ())))

    @cached_property
    def _by_outermost(self) -> dict[str, list[tuple[str, Link]]]:
        near = defaultdict(list)
        for link in self._links:
            name = link.target if self._upstream else link.source
            near[outermost(name)].append((name, link))
        return near
