"""A trace for people: as a tree or path by path, and summed up."""

from collections.abc import Iterator

from click import style

from streamproc.cli.output.text import counted, dataset_label, faint, jobs_label, printable
from streamproc.model.datasets import WHOLE_TABLE
from streamproc.queries.graph.paths import PathEnding, PathListing
from streamproc.queries.graph.trace import Hop, Node, Trace

_MAX_INDENT = 24
"""Deeper lines state their depth instead, or a long chain would fill the screen with margins."""
TRUNCATED = "Truncated: this is not the whole answer. Raise limits.traversal_nodes for more."
TOO_MANY_PATHS = "Truncated: there are more paths. Narrow them with --depth, or leave out --paths."

_MAX_LOSSES = 5
_ENDINGS: dict[PathEnding, str] = {
    "cycle": "  (cycle)",
    "depth": "  (cut at --depth)",
    "masking": "  (stopped)",
}


def tree_lines(trace: Trace) -> Iterator[str]:
    """Draw a tree for each root. A node that several paths reach is expanded on a shortest one."""
    for root in trace.roots:
        yield from _tree_from(root, trace)


def _tree_from(root: Node, trace: Trace) -> Iterator[str]:
    hops_from = trace.hops_by_start()
    first_hop_to: dict[Node, Hop] = {}
    for hop in trace.hops:
        first_hop_to.setdefault(hop.end, hop)
    for hops in hops_from.values():
        hops.sort(key=lambda hop: hop.indirect)

    yield _node_label(root) + _notes(trace.labels(root.dataset))
    # The nodes from the root to here, each with the hops that are still to be drawn.
    path = {root: hops_from[root][::-1]}
    margins: list[str] = []
    while path:
        waiting = path[next(reversed(path))]
        if not waiting:
            path.popitem()
            del margins[-1:]
            continue
        hop = waiting.pop()
        margin = "".join(margins[:_MAX_INDENT]) + ("├─ " if waiting else "└─ ")
        if len(margins) > _MAX_INDENT:
            margin += f"(depth {len(path):,}) "
        line = faint(margin) + _hop_label(trace, hop)
        if hop.end in path:
            line += faint("  (cycle)")
        elif first_hop_to[hop.end] is hop:
            path[hop.end] = hops_from[hop.end][::-1]
            margins.append("│  " if waiting else "   ")
        elif hops_from[hop.end]:
            line += faint("  (continued elsewhere)")
        yield line


def path_lines(paths: PathListing) -> Iterator[str]:
    """List each path from the root, a hop a line."""
    trace = paths.trace
    arrow = faint("  → " if trace.direction == "downstream" else "  ← ")
    for path in paths.found:
        steps = [arrow + _hop_label(trace, hop) for hop in path.hops]
        if path.ending in _ENDINGS:
            steps[-1] += faint(_ENDINGS[path.ending])
        root = _node_label(path.root) + _notes(trace.labels(path.root.dataset))
        yield from (root, *steps, "")
    yield f"{counted(len(paths.found), 'path')}."
    if paths.truncated:
        yield style(TOO_MANY_PATHS, fg="yellow")


def summary_lines(trace: Trace) -> Iterator[str]:
    """Count what a trace reached, and say what it leaves out or only infers."""
    reached = trace.reached()
    if not trace.is_by_column:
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
        if trace.direction == "downstream" and trace.hops:
            yield from _audit_lines(trace)
    if any(hop.inferred for hop in trace.hops):
        yield "Inferred: the pattern's rule allows that its job writes the table; no event says so."
    if trace.deeper:
        yield "The lineage goes on beyond this --depth."
    if trace.truncated:
        yield style(TRUNCATED, fg="yellow")


def _audit_lines(trace: Trace) -> Iterator[str]:
    """Say where a column's value goes unmasked, and where column lineage loses it."""
    clear = trace.in_the_clear()
    masked = trace.always_masked()
    if columns := {node for node in trace.reached() if node.column}:
        line = f"The value reaches {counted(len(columns & clear), 'column')} in the clear"
        line += f" and {len(columns & masked):,} masked"
        if unknown := len(columns & trace.masking_unknown):
            line += f"; for {unknown:,} more, masking is unknown"
        others = len(columns - clear - masked - trace.masking_unknown)
        yield f"{line}; it bears on {others:,} more by a filter or join." if others else f"{line}."
    losses = [hop for hop in trace.hops if hop.loses_column]
    losses.sort(key=lambda hop: hop.start not in clear)
    for hop in losses[:_MAX_LOSSES]:
        if hop.start in clear:
            how = "in the clear"
        elif hop.start in masked:
            how = "masked"
        elif hop.start in trace.masking_unknown:
            how = "masking unknown"
        else:
            how = "indirect"
        ends = f"{_node_label(hop.start)} → {_node_label(hop.end)}"
        yield f"Lost from sight: {ends}{_notes([how])}"
    if len(losses) > _MAX_LOSSES:
        yield f"Lost from sight in {len(losses) - _MAX_LOSSES:,} more; --format csv lists all."


def _node_label(node: Node) -> str:
    if node.column is None:
        return dataset_label(node.dataset)
    column = style(printable(node.column or "every column"), fg="green", bold=True)
    return f"{column} of {dataset_label(node.dataset)}"


def _hop_label(trace: Trace, hop: Hop) -> str:
    notes = [*trace.labels(hop.end.dataset), *hop.notes]
    if hop.end in trace.masking_unknown:
        notes.append("unknown on another path")
    return f"{_node_label(hop.end)}{_notes(notes)}  {jobs_label(hop.jobs)}"


def _notes(notes: list[str]) -> str:
    return style(f"  ({', '.join(notes)})", fg="yellow") if notes else ""
