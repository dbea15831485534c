"""A Mermaid flowchart."""

import re
from collections.abc import Iterable, Iterator

from streamproc.render.drawing import Box, Shape

# Even in quotes, Mermaid reads directives, HTML, Markdown, icons and formulas.
_UNSAFE = re.compile(
    r"""
    [^\w ./,()-]                    # all but the harmless
    | ^[ \d-]                       # a list or a code block
    | (?<![^\W_])_ | _(?![^\W_])    # emphasis
    | (?<=www)\.                    # a link
    | (?<=direction)[ ]             # "direction TB" takes over its whole line
    """,
    re.VERBOSE | re.IGNORECASE,
)


def mermaid_lines(shapes: Iterable[Shape]) -> Iterator[str]:
    yield "flowchart LR"
    for shape in shapes:
        label = "<br>".join(map(_escaped, shape.lines))
        if isinstance(shape, Box):
            yield f'  {shape.id}["{label}"]'
            if shape.bold:
                yield f"  style {shape.id} stroke-width:3px"
        else:
            arrow = "-.->" if shape.dashed else "-->"
            if label:
                arrow += f'|"{label}"|'
            yield f"  {shape.source} {arrow} {shape.target}"


def _escaped(text: str) -> str:
    return _UNSAFE.sub(lambda found: f"#{ord(found[0])};", text)
