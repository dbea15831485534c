"""A trace as a tree for people."""

from collections import defaultdict
from collections.abc import Iterator

from click import style

from streamproc.cli.text import counted, dataset_label, faint, jobs_label, printable
from streamproc.model.datasets import WHOLE_TABLE
from streamproc.queries.trace import Hop, Node, Trace

_MAX_INDENT = 24
"""Deeper lines state their depth instead, or a long chain would fill the screen with margins."""


def tree_lines(trace: Trace) -> Iterator[str]:
    """A node that several paths reach is unfolded once, on a shortest one."""
    hops_from: dict[Node, list[Hop]] = defaultdict(list)
    unfolded_at: dict[Node, Hop] = {}
    for hop in trace.hops:
        hops_from[hop.start].append(hop)
        unfolded_at.setdefault(hop.end, hop)
    for hops in hops_from.values():
        hops.sort(key=lambda hop: hop.indirect)

    yield _node_label(trace.root) + _notes(trace.marks(trace.root.dataset))
    # The nodes from the root to here, each with the hops that are still to be drawn.
    path = {trace.root: hops_from[trace.root][::-1]}
    margins: list[str] = []
    while path:
        if not (waiting := path[next(reversed(path))]):
            path.popitem()
            del margins[-1:]
            continue
        hop = waiting.pop()
        margin = "".join(margins[:_MAX_INDENT]) + ("├─ " if waiting else "└─ ")
        if len(margins) > _MAX_INDENT:
            margin += f"(depth {len(path):,}) "
        line = faint(margin) + _hop_label(hop, trace.marks(hop.end.dataset))
        if hop.end in path:
            line += faint("  (cycle)")
        elif unfolded_at[hop.end] is hop:
            path[hop.end] = hops_from[hop.end][::-1]
            margins.append("│  " if waiting else "   ")
        elif hops_from[hop.end]:
            line += faint("  (continued elsewhere)")
        yield line


def summary_lines(trace: Trace) -> Iterator[str]:
    reached = trace.reached()
    if trace.root.column is None:
        yield f"{counted(len(reached), 'dataset')} {trace.direction}."
    else:
        columns = sum(bool(node.column) for node in reached)
        tables = sum(node.column == WHOLE_TABLE for node in reached)
        whole = f" and {counted(tables, 'whole table')}" if tables else ""
        yield f"{counted(columns, 'column')}{whole} {trace.direction}."
        if lost := sum(node.column is None for node in reached):
            yield (
                f"Table lineage goes on to {counted(lost, 'dataset')} with no column links; "
                "leave out --column to follow it."
            )
    if any(hop.inferred for hop in trace.hops):
        yield "Inferred: the pattern's rule allows that its job writes the table; no event says so."
    if trace.deeper:
        yield "The lineage goes on beyond this --depth."
    if trace.truncated:
        warning = "Truncated: this is not the whole answer. Raise limits.traversal_nodes for more."
        yield style(warning, fg="yellow")


def _node_label(node: Node) -> str:
    if node.column is None:
        return dataset_label(node.dataset)
    column = style(printable(node.column or "every column"), fg="green", bold=True)
    return f"{column} of {dataset_label(node.dataset)}"


def _hop_label(hop: Hop, marks: list[str]) -> str:
    notes = [*marks]
    if hop.inferred:
        notes.append("inferred")
    if hop.loses_column:
        notes.append("column lineage ends")
    if hop.indirect:
        notes.append("indirect")
    if hop.masked:
        notes.append("masked")
    return f"{_node_label(hop.end)}{_notes(notes)}  {jobs_label(hop.jobs)}"


def _notes(notes: list[str]) -> str:
    return style(f"  ({', '.join(notes)})", fg="yellow") if notes else ""
