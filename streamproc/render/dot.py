"""A diagram in Graphviz's DOT language."""

from collections.abc import Iterable, Iterator

from streamproc.render.drawing import Box, Shape

# In a label, Graphviz expands both \N and HTML entities.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def dot_lines(shapes: Iterable[Shape]) -> Iterator[str]:
    yield from ("digraph lineage {", "  rankdir=LR;", "  node [shape=box];")
    for shape in shapes:
        label = "\\n".join(line.translate(_ESCAPES) for line in shape.lines)
        if isinstance(shape, Box):
            subject = shape.id
            style = ", style=bold" if shape.bold else ""
        else:
            subject = f"{shape.source} -> {shape.target}"
            style = ", style=dashed" if shape.dashed else ""
        yield f'  {subject} [label="{label}"{style}];'
    yield "}"
