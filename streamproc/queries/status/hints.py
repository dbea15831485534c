"""Advice on common mistakes in a setup, and lines of TOML that an operator can paste."""

from collections.abc import Sequence
from glob import escape

from streamproc.model.datasets import Dataset
from streamproc.naming.environments import environment_of
from streamproc.naming.servers import GLUE, is_unnamed, may_be
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph.resolver import stored_corrections
from streamproc.stages.graph.servers import known_servers
from streamproc.stages.remembered_settings import DEFAULT_HIVE

_MAX_SERVERS_NAMED = 3


def empty_writes_hint(count: int) -> str:
    writes = "write" if count == 1 else "writes"
    return (
        f"{count:,} Hive {writes} came with empty lineage, and erased "
        "nothing. Either hive.lineage.statement.filter leaves out that kind of statement, or Hive "
        "could not match the query's columns to the table's."
    )


def unnamed_server_hints(graph: GraphView) -> list[str]:
    """Advice for each unnamed server that still has tables, beside servers that it could be."""
    servers = known_servers(graph.state())
    rules = stored_corrections(graph.state())
    hints = []
    for unnamed in filter(is_unnamed, servers):
        tables = (Dataset(unnamed, ".".join((*each, "table"))) for each in servers[unnamed])
        if all(rules.aliased(table).namespace != unnamed for table in tables):
            continue
        fitting = {rules.aliased_namespace(each) for each in servers if may_be(unnamed, each)}
        others = sorted(each for each in fitting if not (is_unnamed(each) or each.startswith(GLUE)))
        others.sort(key=lambda each: bool(environment_of(each)))  # the example is production
        named = " and ".join(others[:_MAX_SERVERS_NAMED])
        if others and unnamed == DEFAULT_HIVE:
            hints.append(
                f"Hive's records are under {DEFAULT_HIVE}, apart from the tables of {named}. "
                "Set hive.namespace to their metastore, which also joins those that are stored."
            )
        elif others:
            hints.append(
                f"Tables from SQL that names no server are under {unnamed}, apart from those of "
                f"{named}. Name their server under [naming], which also joins those that are "
                f"stored, as in: {alias_line(unnamed, others[0])}"
            )
    return hints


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
