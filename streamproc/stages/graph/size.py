"""The size of the graph, kept as a running count so that a status need not read the graph.

State of an earlier format has no count. A pass then counts its rows in key order, a part in each
batch. A change to a row is counted only if the pass is beyond that row.
"""

from msgspec import Struct

from streamproc.stages.graph.tables import EDGES, NODES
from streamproc.state.tables import State, Table

_COUNTED_PER_BATCH = 20_000  # datasets, edges and column links together


class Count(Struct, array_like=True):
    """What has been counted. Each cursor is the first key that has not, or None at the end."""

    datasets: int = 0
    edges: int = 0
    column_links: int = 0
    next_node: bytes | None = b""
    next_edge: bytes | None = b""

    @property
    def is_complete(self) -> bool:
        return self.next_node is None and self.next_edge is None


_COUNT = Table("graph-size", Count, large=True, on_rebuild="keep")
"""One row, once the graph has had an edge. A rebuild keeps it with the edges."""


def count_node(state: State, key: bytes, change: int) -> None:
    """Call this when a row of `NODES` is added or deleted."""
    count = state[_COUNT].get(b"")
    if count and (count.next_node is None or key < count.next_node):
        count.datasets += change
        state[_COUNT].put(b"", count)


def count_edge(state: State, key: bytes, *, edges: int, column_links: int) -> None:
    """Call this when a row of `EDGES` changes, with the differences."""
    count = state[_COUNT].get(b"")
    if count and (edges or column_links) and (count.next_edge is None or key < count.next_edge):
        count.edges += edges
        count.column_links += column_links
        state[_COUNT].put(b"", count)


def continue_count(state: State) -> bool:
    """Count some of the rows that have not been. True if more remain."""
    count = state[_COUNT].get(b"") or Count()
    if count.is_complete:
        return False
    _count_further(state, count, _COUNTED_PER_BATCH)
    if count.datasets or state[_COUNT].get(b""):
        state[_COUNT].put(b"", count)
    return not count.is_complete


def whole_count(view: State) -> Count:
    """The exact size, for a query. It reads one row, and those that the pass has yet to count."""
    count = view[_COUNT].get(b"") or Count()
    _count_further(view, count, float("inf"))
    return count


def _count_further(state: State, count: Count, limit: float) -> None:
    if count.next_node is not None:
        for key, _ in state[NODES].scan(start=count.next_node):
            if limit <= 0:
                count.next_node = key
                return
            count.datasets += 1
            limit -= 1
        count.next_node = None
    if count.next_edge is not None:
        for key, edge in state[EDGES].scan(start=count.next_edge):
            if limit <= 0:
                count.next_edge = key
                return
            count.edges += 1
            count.column_links += len(edge.columns)
            limit -= 1 + len(edge.columns)
        count.next_edge = None
