"""Advice on common mistakes in a setup, and lines of TOML that an operator can paste."""

from collections.abc import Sequence
from glob import escape
from itertools import islice

from streamproc.model.datasets import Dataset
from streamproc.queries.graph.view import GraphView
from streamproc.stages.remembered_settings import DEFAULT_HIVE

_MAX_METASTORES_NAMED = 3


def empty_writes_hint(count: int) -> str:
    writes = "write" if count == 1 else "writes"
    return (
        f"{count:,} Hive {writes} came with empty lineage, and erased "
        "nothing. Either hive.lineage.statement.filter leaves out that kind of statement, or Hive "
        "could not match the query's columns to the table's."
    )


def hive_split_hint(graph: GraphView) -> str | None:
    """Advice if Hive's tables have joined none of the graph's metastores. It costs a few seeks."""
    if DEFAULT_HIVE not in graph.namespaces(DEFAULT_HIVE):
        return None
    others = (other for other in graph.namespaces("hive://") if other != DEFAULT_HIVE)
    if named := list(islice(others, _MAX_METASTORES_NAMED)):
        return (
            f"Hive's records are under {DEFAULT_HIVE}, apart from the tables of "
            f"{' and '.join(named)}. Set hive.namespace to their metastore, which also joins "
            "those that are stored."
        )
    return None


def alias_line(namespace: str, same_as: str) -> str:
    """An alias for [naming]. It uses a dotted key, so that several can be pasted together."""
    return f"aliases.{_toml_string(namespace)} = {_toml_string(same_as)}"


def disregard_lines(symlinks: Sequence[tuple[Dataset, Dataset]]) -> list[str]:
    """The `disregard_symlinks` setting of [naming] for these pairs of a path and a table."""
    entries = [
        f"{{ path = {_exact_pattern(path)}, table = {_exact_pattern(table)} }}"
        for path, table in symlinks
    ]
    if len(entries) == 1:
        return [f"disregard_symlinks = [{entries[0]}]"]
    return ["disregard_symlinks = [", *(f"  {entry}," for entry in entries), "]"]


def _exact_pattern(dataset: Dataset) -> str:
    """A pattern that matches only this dataset, even if its name contains wildcards."""
    namespace = _toml_string(escape(dataset.namespace))
    name = _toml_string(escape(dataset.name))
    return f"{{ namespace = {namespace}, name = {name} }}"


def _toml_string(text: str) -> str:
    """Quote text so that it is printable, and the configuration expands no `${...}` in it."""
    text = text.replace("\\", "\\\\").replace('"', '\\"').replace("${", "$${")
    printable = "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)
    return f'"{printable}"'
