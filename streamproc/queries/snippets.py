"""Lines to paste under `[naming]`. The configuration reads each name back exactly."""

from collections.abc import Sequence
from glob import escape

from streamproc.model.datasets import Dataset


def alias_line(namespace: str, same_as: str) -> str:
    """A dotted key, so that several of these can stand together."""
    return f"aliases.{_text(namespace)} = {_text(same_as)}"


def disregard_lines(symlinks: Sequence[tuple[Dataset, Dataset]]) -> list[str]:
    """One setting for these pairs of a path and a table."""
    entries = [f"{{ path = {_only(path)}, table = {_only(table)} }}" for path, table in symlinks]
    if len(entries) == 1:
        return [f"disregard_symlinks = [{entries[0]}]"]
    return ["disregard_symlinks = [", *(f"  {entry}," for entry in entries), "]"]


def _only(dataset: Dataset) -> str:
    namespace, name = _text(escape(dataset.namespace)), _text(escape(dataset.name))
    return f"{{ namespace = {namespace}, name = {name} }}"


def _text(text: str) -> str:
    text = text.replace("\\", "\\\\").replace('"', '\\"').replace("${", "$${")
    return '"' + "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text) + '"'
