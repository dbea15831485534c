"""Walks the graph a level at a time, by table or by column."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from streamproc.model.datasets import WHOLE_TABLE, Dataset, Link
from streamproc.model.edges import Edge
from streamproc.queries.graph import GraphView
from streamproc.queries.trace import Direction, Hop, Node, Trace

HOPS_PER_NODE = 20
"""A dense graph has far more hops than nodes, so they need a bound of their own."""


def traverse(
    graph: GraphView, root: Node, direction: Direction, max_nodes: int, depth: int | None = None
) -> Trace:
    """Everything upstream or downstream of a table, or of a column if the root names one.

    Columns match in any case, because engines differ in how they spell one column.
    """
    trace = Trace(direction, root, {root: 0})
    spellings = {_folded(root): root}
    level, distance = [root], 0
    while level:
        distance += 1
        hops, level = _hops_from(graph, level, direction), []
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
            trace.hops.append(Hop(hop.start, end, hop.jobs, hop.links))
    return trace


def _folded(node: Node) -> Node:
    return Node(node.dataset, node.column and node.column.casefold())


def _hops_from(graph: GraphView, level: Iterable[Node], direction: Direction) -> Iterator[Hop]:
    """Reads each edge once, however many of its dataset's columns are in the level."""
    by_dataset: dict[Dataset, list[Node]] = defaultdict(list)
    for node in level:
        by_dataset[node.dataset].append(node)
    for dataset, nodes in by_dataset.items():
        if direction == "upstream":
            for edge in graph.edges_into(dataset):
                yield from _hops_over(edge, nodes, edge.source, direction)
        else:
            for edge in graph.edges_out_of(dataset):
                yield from _hops_over(edge, nodes, edge.target, direction)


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
