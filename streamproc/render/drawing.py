"""Edges and traces as boxes and arrows, which each diagram language then writes in its syntax."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streamproc.model.datasets import Job
from streamproc.model.digests import digest_of
from streamproc.model.edges import Edge
from streamproc.queries.graph.trace import Node, Trace
from streamproc.queries.labels import EVERY_COLUMN, abridged, escape_unprintable, job_names

_MAX_BOXES_REMEMBERED = 10_000
_MAX_JOBS_NAMED = 3
_MAX_LINE_LENGTH = 500
"""Graphviz refuses very long strings. Boxes whose labels are cut alike still differ by id."""


class Box(NamedTuple):
    """A dataset or a column. `lines` is its label."""

    id: str
    lines: list[str]
    bold: bool = False


class Arrow(NamedTuple):
    """An edge or a hop, between the ids of two boxes. `lines` is its label."""

    source: str
    target: str
    lines: list[str]
    dashed: bool = False


Shape = Box | Arrow


def draw_edges(edges: Iterable[Edge], more: bool = False) -> Iterator[Shape]:
    """Draw a box for each table and an arrow for each edge.

    To bound memory, only the latest boxes are remembered. To declare one again does no harm.
    """
    drawn: set[str] = set()
    for edge in edges:
        if len(drawn) >= _MAX_BOXES_REMEMBERED:
            drawn.clear()
        source, target = _box(Node(edge.source)), _box(Node(edge.target))
        for box in source, target:
            if box.id not in drawn:
                drawn.add(box.id)
                yield box
        yield Arrow(source.id, target.id, _arrow_lines(edge.jobs))
    if more:
        yield Box("partial", ["One page: this is not the whole graph"], bold=True)


def draw_trace(trace: Trace) -> Iterator[Shape]:
    """Draw a trace. Arrows point the way that the data flows, in either direction of trace."""
    roots = trace.roots
    for node in *roots, *trace.reached():
        yield _box(node, trace.labels(node.dataset), bold=node in roots)
    for hop in trace.hops:
        source, target = map(_id, trace.source_and_target(hop))
        dashed = hop.indirect or hop.inferred or hop.loses_column
        yield Arrow(source, target, _arrow_lines(hop.jobs, hop.notes), dashed)
    if trace.truncated:
        yield Box("partial", ["Truncated: this is not the whole answer"], bold=True)


def _id(node: Node) -> str:
    """A digest and never a name, which could be a keyword of the language."""
    return "n" + digest_of((node.dataset, node.column)).hex()[:16]


def _box(node: Node, labels: Iterable[str] = (), bold: bool = False) -> Box:
    column = [] if node.column is None else [node.column or EVERY_COLUMN]
    lines = *column, node.dataset.name, node.dataset.namespace, *_note_line(labels)
    return Box(_id(node), [_visible(line) for line in lines], bold)


def _arrow_lines(jobs: Iterable[Job], notes: Iterable[str] = ()) -> list[str]:
    names = abridged(job_names(jobs), _MAX_JOBS_NAMED)
    return [_visible(name) for name in names if name] + _note_line(notes)


def _note_line(notes: Iterable[str]) -> list[str]:
    joined = ", ".join(notes)
    return [f"({joined})"] if joined else []


def _visible(text: str) -> str:
    if not text.isprintable():
        text = escape_unprintable(text)
    return text if len(text) <= _MAX_LINE_LENGTH else text[:_MAX_LINE_LENGTH] + "…"
