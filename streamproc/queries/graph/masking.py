"""Finds the columns of a trace that a value may reach unmasked, by a path that the trace lacks."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from streamproc.model.datasets import WHOLE_TABLE, Dataset, columns_overlap
from streamproc.queries.graph.trace import Direction, Hop, Node, Trace
from streamproc.queries.graph.traversal import MAX_HOPS_PER_NODE, HopReader
from streamproc.queries.graph.view import GraphView


def not_surely_masked(
    graph: GraphView, trace: Trace, max_nodes: int, *, direct_only: bool
) -> set[Node]:
    """Of the nodes that every path of the trace masks, those that some other path may not.

    This walks every hop that is not known to mask, to any depth. Where a job has no column lineage,
    the value may be in any column of the table. A walk that is cut off rules nothing out.
    """
    masked = trace.always_masked()
    if not masked:
        return set()
    reader = HopReader(graph, trace.direction)
    reached = set(trace.roots)
    level = trace.roots
    hops = 0
    while level:
        next_level = []
        for hop in chain(reader.hops_from(level), _unexplained_hops(graph, trace.direction, level)):
            hops += 1
            if len(reached) > max_nodes or hops > max_nodes * MAX_HOPS_PER_NODE:
                return masked
            end = Node(hop.end.dataset, hop.end.column or WHOLE_TABLE, hop.end.jobs)
            if not (hop.masked or (direct_only and hop.indirect) or end in reached):
                reached.add(end)
                next_level.append(end)
        level = next_level

    columns: dict[Dataset, set[str]] = {}
    for node in reached:
        columns.setdefault(node.dataset, set()).add(node.column or WHOLE_TABLE)
    return {node for node in masked if _overlaps(node, columns.get(node.dataset, set()))}


def _unexplained_hops(graph: GraphView, direction: Direction, level: list[Node]) -> Iterator[Hop]:
    """A job that writes a column and gives it no source may copy the column of the same name."""
    upstream = direction == "upstream"
    by_dataset: dict[Dataset, list[Node]] = defaultdict(list)
    for node in level:
        by_dataset[node.dataset].append(node)
    for dataset, nodes in by_dataset.items():
        for edge in graph.edges_into(dataset) if upstream else graph.edges_out_of(dataset):
            far = edge.source if upstream else edge.target
            for name in {name for share in graph.edge_jobs(edge) for name in share.unexplained}:
                for node in nodes:
                    if _overlaps(Node(far, name), {node.column or WHOLE_TABLE}):
                        yield Hop(node, Node(far, name), ())


def _overlaps(node: Node, columns: set[str]) -> bool:
    if WHOLE_TABLE in columns or not node.column:
        return bool(columns)
    return any(columns_overlap(node.column, column) for column in columns)
