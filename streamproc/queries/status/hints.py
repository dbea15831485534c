"""Advice on the two commonest faults in how Hive is set up."""

from collections.abc import Sequence
from glob import escape

from streamproc.config.settings import Hive
from streamproc.model.datasets import Dataset
from streamproc.queries.graph.view import GraphView

DEFAULT_HIVE = Hive().namespace


def empty_writes_hint(count: int) -> str:
    return (
        f"{count:,} Hive {'write' if count == 1 else 'writes'} came with empty lineage, and erased "
        "nothing. Either hive.lineage.statement.filter leaves out that kind of statement, or Hive "
        "could not match the query's columns to the table's."
    )


def metastore_beside_default(graph: GraphView) -> str | None:
    """Costs a few seeks, whatever the size of the graph."""
    if DEFAULT_HIVE not in graph.namespaces(DEFAULT_HIVE):
        return None
    return next((other for other in graph.namespaces("hive://") if other != DEFAULT_HIVE), None)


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
