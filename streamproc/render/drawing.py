"""Edges and traces as boxes and arrows, for any diagram language to spell."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streamproc.model.datasets import Job
from streamproc.model.digests import digest_of
from streamproc.model.edges import Edge
from streamproc.queries.graph.trace import Node, Trace
from streamproc.render.labels import EVERY_COLUMN, job_names

_BOXES_REMEMBERED = 10_000
_JOBS_NAMED = 3
_LONGEST_LINE = 500
"""Graphviz refuses very long strings. Boxes whose labels are cut alike still differ by id."""


class Box(NamedTuple):
    id: str
    lines: list[str]
    bold: bool = False


class Arrow(NamedTuple):
    source: str
    target: str
    lines: list[str]
    dashed: bool = False


Shape = Box | Arrow


def draw_edges(edges: Iterable[Edge], more: bool = False) -> Iterator[Shape]:
    """A box for each table. Holds only the latest boxes: to declare one again does no harm."""
    drawn: set[str] = set()
    for edge in edges:
        if len(drawn) >= _BOXES_REMEMBERED:
            drawn.clear()
        source, target = _box(Node(edge.source)), _box(Node(edge.target))
        for box in source, target:
            if box.id not in drawn:
                drawn.add(box.id)
                yield box
        yield Arrow(source.id, target.id, _label(edge.jobs))
    if more:
        yield Box("partial", ["One page: this is not the whole graph"], bold=True)


def draw_trace(trace: Trace) -> Iterator[Shape]:
    """Arrows point the way that the data flows, in either direction of trace."""
    for node in trace.root, *trace.reached():
        yield _box(node, trace.marks(node.dataset), bold=node == trace.root)
    for hop in trace.hops:
        source, target = map(_id, trace.source_and_target(hop))
        dashed = hop.indirect or hop.inferred or hop.loses_column
        yield Arrow(source, target, _label(hop.jobs, hop.notes), dashed)
    if trace.truncated:
        yield Box("partial", ["Truncated: this is not the whole answer"], bold=True)


def _id(node: Node) -> str:
    """Never a name, which could be a keyword of the language."""
    return "n" + digest_of((node.dataset, node.column)).hex()[:16]


def _box(node: Node, marks: Iterable[str] = (), bold: bool = False) -> Box:
    column = [] if node.column is None else [node.column or EVERY_COLUMN]
    lines = *column, node.dataset.name, node.dataset.namespace, *_noted(marks)
    return Box(_id(node), [*map(_visible, lines)], bold)


def _label(jobs: Iterable[Job], notes: Iterable[str] = ()) -> list[str]:
    names = job_names(jobs)
    if len(names) > _JOBS_NAMED:
        names[_JOBS_NAMED:] = [f"{len(names) - _JOBS_NAMED:,} more"]
    return [*map(_visible, filter(None, names)), *_noted(notes)]


def _noted(notes: Iterable[str]) -> list[str]:
    return [f"({joined})"] if (joined := ", ".join(notes)) else []


def _visible(text: str) -> str:
    if not text.isprintable():
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "…"
