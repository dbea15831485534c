"""Edges, traces and paths as CSV."""

import re
from collections.abc import Iterable, Iterator, Sequence

from streamproc.model.datasets import Dataset, Job, Link
from streamproc.model.edges import Edge
from streamproc.queries.graph.paths import Paths
from streamproc.queries.graph.trace import Hop, Node, Trace
from streamproc.render.labels import job_names, node_name

Row = Sequence[object]


def _place(role: str) -> Row:
    return f"{role}_namespace", f"{role}_name", f"{role}_column"


_LINK = (*_place("source"), *_place("target"), "kind", "masking", "jobs")


def edge_rows(edges: Iterable[Edge]) -> Iterator[Row]:
    yield _LINK
    for edge in edges:
        jobs = _jobs(edge.jobs)
        for link in edge.columns:
            yield *_link_cells(edge.source, edge.target, link), jobs
        if not edge.columns:
            yield *_cells(Node(edge.source)), *_cells(Node(edge.target)), None, None, jobs


def trace_rows(trace: Trace) -> Iterator[Row]:
    yield *_LINK, "depth", "inferred", "masked_on_every_path", "column_lineage_ends"
    masked, by_column = trace.always_masked(), trace.root.column is not None
    # A link is followed twice where both its column and its whole table were reached.
    seen: set[Row] = set()
    for hop in trace.hops:
        jobs, depth = _jobs(hop.jobs), trace.depths[hop.start] + 1
        audit = (hop.end in masked, hop.loses_column) if by_column else (None, None)
        for cells in _hop_cells(trace, hop):
            if (key := (*cells, jobs, hop.inferred)) not in seen:
                seen.add(key)
                yield *cells, jobs, depth, hop.inferred, *audit


def path_rows(paths: Paths) -> Iterator[Row]:
    marks = "masked", "masked_at", "indirect", "column_lineage_ends", "ending"
    yield *_place("root"), *_place("end"), "depth", *marks, "jobs", "path"
    root = paths.trace.root
    arrow = " -> " if paths.trace.direction == "downstream" else " <- "
    for path in paths.found:
        last = path.hops[-1]
        yield (
            *_cells(root),
            *_cells(last.end),
            len(path.hops),
            path.masked,
            "; ".join(node_name(hop.end) for hop in path.hops if hop.masked),
            path.indirect,
            last.loses_column,
            path.ending,
            arrow.join(_jobs(hop.jobs) for hop in path.hops),
            arrow.join([node_name(root), *map(_step, path.hops)]),
        )


def _hop_cells(trace: Trace, hop: Hop) -> list[Row]:
    source, target = trace.source_and_target(hop)
    if not hop.links:
        return [(*_cells(source), *_cells(target), None, None)]
    return [_link_cells(source.dataset, target.dataset, link) for link in hop.links]


def _link_cells(source: Dataset, target: Dataset, link: Link) -> Row:
    ends = *_cells(Node(source, link.source)), *_cells(Node(target, link.target))
    return *ends, link.kind, link.masking


def _cells(node: Node) -> Row:
    return node.dataset.namespace, node.dataset.name, node.column


def _jobs(jobs: Iterable[Job]) -> str:
    return "; ".join(job_names(jobs))


def _step(hop: Hop) -> str:
    return node_name(hop.end) + (f" [{', '.join(hop.notes)}]" if hop.notes else "")


# A spreadsheet may trim a cell before it looks, and some take full-width signs for the plain ones.
_STARTS_FORMULA = re.compile(r"[\s\ufeff\u200b]*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20]")

# Where the locale separates by semicolons, what follows one is the start of a cell.
_HIDES_FORMULA = re.compile(r"(?<=[;\t\r\n])(?=[ \"]*[=+\-@])")

_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def csv_lines(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """One record a row, with no line end. None is an empty cell, and a bool is true or false."""
    for row in rows:
        # A lone empty cell would be a blank line, which readers skip.
        yield ",".join(map(_cell, row)) or '""'


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return str(value)
    # Importers drop control characters, which could bare a formula, and terminals obey them.
    text = _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", str(value))
    text = _HIDES_FORMULA.sub("'", text)
    if _STARTS_FORMULA.match(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
