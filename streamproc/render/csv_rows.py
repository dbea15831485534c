"""Edges, traces and paths as rows for CSV. The first row of each is its header."""

from collections.abc import Iterable, Iterator, Sequence

from streamproc.model.datasets import Dataset, Job, Link
from streamproc.model.edges import Edge
from streamproc.queries.graph.paths import PathListing
from streamproc.queries.graph.trace import Hop, Node, Trace
from streamproc.queries.labels import job_names, node_name

Row = Sequence[object]


def _node_headings(role: str) -> Row:
    return f"{role}_namespace", f"{role}_name", f"{role}_column"


_LINK_HEADINGS = (*_node_headings("source"), *_node_headings("target"), "kind", "masking", "jobs")


def edge_rows(edges: Iterable[Edge]) -> Iterator[Row]:
    """A row for each column link, or one for an edge that has none."""
    yield _LINK_HEADINGS
    for edge in edges:
        jobs = _jobs_cell(edge.jobs)
        for link in edge.columns:
            yield *_link_cells(edge.source, edge.target, link), jobs
        if not edge.columns:
            yield *_node_cells(Node(edge.source)), *_node_cells(Node(edge.target)), None, None, jobs


def trace_rows(trace: Trace) -> Iterator[Row]:
    """A row for each link that the trace followed, or one for a hop that has none."""
    flags = "inferred", "masked_on_every_path", "column_lineage_ends", "truncated"
    yield *_LINK_HEADINGS, "depth", *flags
    masked = trace.always_masked()
    # A link is followed twice where both its column and its whole table were reached.
    seen: set[Row] = set()
    for hop in trace.hops:
        jobs = _jobs_cell(hop.jobs)
        depth = trace.depths[hop.start] + 1
        audit = (
            _masking_cell(trace, hop.end, masked),
            hop.loses_column if trace.is_by_column else None,
        )
        for cells in _hop_cells(trace, hop):
            key = (*cells, jobs, hop.inferred)
            if key not in seen:
                seen.add(key)
                yield *cells, jobs, depth, hop.inferred, *audit, trace.truncated


def path_rows(paths: PathListing) -> Iterator[Row]:
    """A row for each path."""
    flags = "masked", "masked_at", "indirect", "column_lineage_ends", "ending"
    yield (
        *_node_headings("root"),
        *_node_headings("end"),
        "depth",
        *flags,
        "jobs",
        "path",
        "masked_on_every_path",
        "truncated",
    )
    masked = paths.trace.always_masked()
    arrow = " -> " if paths.trace.direction == "downstream" else " <- "
    for path in paths.found:
        last = path.hops[-1]
        yield (
            *_node_cells(path.root),
            *_node_cells(last.end),
            len(path.hops),
            path.masked,
            "; ".join(node_name(hop.end) for hop in path.hops if hop.masked),
            path.indirect,
            last.loses_column,
            path.ending,
            arrow.join(_jobs_cell(hop.jobs) for hop in path.hops),
            arrow.join([node_name(path.root), *(_step_text(hop) for hop in path.hops)]),
            _masking_cell(paths.trace, last.end, masked),
            paths.truncated or paths.trace.truncated,
        )


def _masking_cell(trace: Trace, node: Node, masked: set[Node]) -> bool | str | None:
    if not trace.is_by_column:
        return None
    return "unknown" if node in trace.masking_unknown else node in masked


def _hop_cells(trace: Trace, hop: Hop) -> list[Row]:
    source, target = trace.source_and_target(hop)
    if not hop.links:
        return [(*_node_cells(source), *_node_cells(target), None, None)]
    return [_link_cells(source.dataset, target.dataset, link) for link in hop.links]


def _link_cells(source: Dataset, target: Dataset, link: Link) -> Row:
    ends = *_node_cells(Node(source, link.source)), *_node_cells(Node(target, link.target))
    return *ends, link.kind, link.masking


def _node_cells(node: Node) -> Row:
    return node.dataset.namespace, node.dataset.name, node.column


def _jobs_cell(jobs: Iterable[Job]) -> str:
    return "; ".join(job_names(jobs))


def _step_text(hop: Hop) -> str:
    return node_name(hop.end) + (f" [{', '.join(hop.notes)}]" if hop.notes else "")
