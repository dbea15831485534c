"""The export formats by name, for the commands and the HTTP views alike."""

from collections.abc import Iterable, Iterator
from typing import Literal

from streamproc.model.edges import Edge
from streamproc.queries.graph.paths import Paths
from streamproc.queries.graph.trace import Trace
from streamproc.render.csv_rows import csv_lines, edge_rows, path_rows, trace_rows
from streamproc.render.dot import dot_lines
from streamproc.render.drawing import draw_edges, draw_trace
from streamproc.render.mermaid import mermaid_lines

Format = Literal["csv", "mermaid", "dot"]

MEDIA_TYPES: dict[Format, str] = {
    "csv": "text/csv",
    "mermaid": "text/vnd.mermaid",
    "dot": "text/vnd.graphviz",
}
DIAGRAMS = {"mermaid": mermaid_lines, "dot": dot_lines}


def export_edges(form: Format, edges: Iterable[Edge], more: bool = False) -> Iterator[str]:
    """Reads `edges` as it writes. `more` says that they are only a part of the graph."""
    if form == "csv":
        return csv_lines(edge_rows(edges))
    return DIAGRAMS[form](draw_edges(edges, more))


def export_trace(form: Format, trace: Trace) -> Iterator[str]:
    if form == "csv":
        return csv_lines(trace_rows(trace))
    return DIAGRAMS[form](draw_trace(trace))


def export_paths(paths: Paths) -> Iterator[str]:
    """Always CSV: the diagram of a trace already shows every path."""
    return csv_lines(path_rows(paths))
