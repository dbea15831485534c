"""Walks the graph a level at a time, by table or by column."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from streamproc.model.datasets import WHOLE_TABLE, Dataset, Job, Link
from streamproc.model.edges import Edge
from streamproc.queries.graph import GraphView
from streamproc.queries.patterns import Patterns
from streamproc.queries.trace import Direction, Hop, Node, Trace

HOPS_PER_NODE = 20
"""A dense graph has far more hops than nodes, so they need a bound of their own."""


def traverse(
    graph: GraphView, root: Node, direction: Direction, max_nodes: int, depth: int | None = None
) -> Trace:
    """Everything upstream or downstream of a table, or of a column if the root names one.

    Columns match in any case, because engines differ in how they spell one column.
    """
    steps = _Steps(graph, direction)
    trace = _walk(steps, Trace(direction, root, {root: 0}), max_nodes, depth)
    datasets = {node.dataset for node in trace.depths}
    trace.dropped = set(filter(graph.is_dropped, datasets))
    trace.patterns = set(filter(steps.patterns.at, datasets))
    return trace


def _walk(steps: "_Steps", trace: Trace, max_nodes: int, depth: int | None) -> Trace:
    root = trace.root
    spellings = {_folded(root): root}
    level, distance = [root], 0
    while level:
        distance += 1
        hops, level = steps.hops_from(level), []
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
                if not hop.loses_column:
                    level.append(end)
            trace.hops.append(Hop(hop.start, end, hop.jobs, hop.links, hop.inferred))
    return trace


def _folded(node: Node) -> Node:
    return Node(node.dataset, node.column and node.column.casefold(), node.jobs)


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
            for hop in _hops_over(edge, nodes, edge.source, "upstream"):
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
                yield from _hops_over(edge, nodes, edge.target, "downstream")
        pattern = self.patterns.at(source)
        for table, writers in pattern.tables() if pattern else ():
            for node in nodes:
                if jobs := _going_on(node, writers):
                    yield Hop(node, Node(table), jobs, inferred=True)


def _going_on(node: Node, jobs: tuple[Job, ...]) -> tuple[Job, ...]:
    return tuple(job for job in jobs if job in node.jobs) if node.jobs else jobs


def _hops_over(edge: Edge, nodes: list[Node], far: Dataset, direction: Direction) -> Iterator[Hop]:
    if nodes[0].column is None or not edge.columns:
        yield from (Hop(node, Node(far), edge.jobs) for node in nodes)
        return
    upstream = direction == "upstream"
    by_near_column: dict[str, list[Link]] = defaultdict(list)
    for link in edge.columns:
        by_near_column[(link.target if upstream else link.source).casefold()].append(link)
    for node in nodes:
        links: Iterable[Link] = edge.columns
        if node.column:
            links = [*by_near_column[node.column.casefold()], *by_near_column[WHOLE_TABLE]]
        by_far_column: dict[str, list[Link]] = defaultdict(list)
        for link in links:
            by_far_column[link.source if upstream else link.target].append(link)
        for column, followed in by_far_column.items():
            yield Hop(node, Node(far, column), edge.jobs, tuple(followed))
