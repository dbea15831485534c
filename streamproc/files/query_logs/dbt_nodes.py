"""What one run of a dbt node says, out of all the statements that dbt sent for it."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from streamproc.files.query_logs.outline import CREATES, Action, Outline, outline
from streamproc.files.query_logs.queries import Query, Script
from streamproc.formats.sql.dbt_snapshots import snapshot_query_in

WORKING_NAME = re.compile(r"__dbt_(?:tmp|backup)")

_NODE = re.compile(r'/\*\s*\{[^*]*?"node_id"\s*:\s*"(\w+\.[^"]+)"')
_BEFORE_QUERY = re.compile(r"create\b.*?\bas\b(?=[\s(]*(?:select|with)\b)", re.I | re.S)


def node_in(text: str) -> str:
    """The unique id in dbt's query comment, or nothing."""
    found = _NODE.search(text) if "node_id" in text else None
    return found[1] if found else ""


def node_scripts(node: str, queries: list[Query]) -> Iterator[Script]:
    kind = node.partition(".")[0]
    if kind in ("test", "unit_test"):
        queries = list(_as_reads(queries))
    done = [query for query in queries if not query.failed]
    if len(done) < len(queries):
        yield Script(queries, node, failed=True)
        # A hook may fail after the model is built.
        if not any(_has_lasting_effect(_outline(query)) for query in done):
            return
    if done:
        # PostgreSQL logs no end times, so a slow hook may come apart from its model.
        is_whole = done[0].dialect != "postgres" or any(_outline(q).action in CREATES for q in done)
        yield Script(_as_snapshot(done) if kind == "snapshot" else done, node, is_whole=is_whole)


def missing_drops(queries: list[Query]) -> Iterator[str]:
    """Statements that drop the working tables that were merged. dbt may do that through an API."""
    merged: dict[str, Outline] = {}
    made: dict[str, Outline] = {}
    for shape in map(_outline, queries if len(queries) > 1 else ()):
        name = shape.tables[0][-1] if shape.tables else ""
        if shape.action is Action.CREATE and WORKING_NAME.search(name):
            made[name] = shape
        elif shape.action in (Action.DROP, Action.RENAME):
            made.pop(name, None)
            merged.pop(name, None)
        elif made and _has_lasting_effect(shape):
            merged |= {word: made[word] for word in shape.words() if word in made}
    return (f"DROP TABLE {shape.table_as_written()}" for shape in merged.values())


def _as_reads(queries: list[Query]) -> Iterator[Query]:
    """A test is a reader, even if it keeps the rows that fail in a table."""
    made: set[str] = set()
    for query in queries:
        shape = _outline(query)
        if shape.action in CREATES and (before := _BEFORE_QUERY.match(shape.source)):
            made.add(shape.tables[0][-1])
            yield replace(query, text=shape.source[before.end() :])
        elif not shape.tables and made.isdisjoint(shape.words()):
            yield query


def _as_snapshot(queries: list[Query]) -> list[Query]:
    """Its own SELECT, last, in place of dbt's bookkeeping. Hooks stay."""
    shapes = [_outline(query) for query in queries]
    builds = (shape.source for shape in shapes if shape.action in CREATES)
    select = next(filter(None, map(snapshot_query_in, builds)), None)
    writes = [s for s in shapes if _has_lasting_effect(s) and "dbt_scd_id" in s.text]
    if not (select and writes):
        return queries
    last = queries[shapes.index(writes[-1])]
    hooks = [
        query
        for query, shape in zip(queries, shapes, strict=True)
        if "dbt_scd_id" not in shape.text and not WORKING_NAME.search(shape.text)
    ]
    return [*hooks, replace(last, text=select, target=writes[-1].table_as_written())]


def _has_lasting_effect(shape: Outline) -> bool:
    writes = shape.action in (Action.CREATE, Action.WRITE, Action.RENAME)
    return writes and not WORKING_NAME.search(shape.tables[-1][-1])


def _outline(query: Query) -> Outline:
    return outline(query.text, query.dialect)
