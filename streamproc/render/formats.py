"""The export formats by name, for the commands and the endpoints alike."""

from collections.abc import Iterable, Iterator
from typing import Literal

from streamproc.model.edges import Edge
from streamproc.queries.graph.paths import PathListing
from streamproc.queries.graph.trace import Trace
from streamproc.render.csv_rows import edge_rows, path_rows, trace_rows
from streamproc.render.csv_text import csv_lines
from streamproc.render.dot import dot_lines
from streamproc.render.drawing import draw_edges, draw_trace
from streamproc.render.mermaid import mermaid_lines

ExportFormat = Literal["csv", "mermaid", "dot"]

MEDIA_TYPES: dict[ExportFormat, str] = {
    "csv": "text/csv",
    "mermaid": "text/vnd.mermaid",
    "dot": "text/vnd.graphviz",
}
DIAGRAMS = {"mermaid": mermaid_lines, "dot": dot_lines}


def export_edges(form: ExportFormat, edges: Iterable[Edge], more: bool = False) -> Iterator[str]:
    """Yield lines, reading `edges` as it goes. `more` says that they are only part of the graph."""
    if form == "csv":
        return csv_lines(edge_rows(edges))
    return DIAGRAMS[form](draw_edges(edges, more))


def export_trace(form: ExportFormat, trace: Trace) -> Iterator[str]:
    if form == "csv":
        return csv_lines(trace_rows(trace))
    return DIAGRAMS[form](draw_trace(trace))


def export_paths(paths: PathListing) -> Iterator[str]:
    """Always CSV: the diagram of a trace already shows every path."""
    return csv_lines(path_rows(paths))
