"""The lineage in an event's `sql` facet.

Most producers parse the same text, less fully, so what is read here replaces their links. Spark and
Hive give links from their plans, and there the text only adds the columns that choose rows.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Raw, Struct
from msgspec.structs import replace

from streamproc.formats.format import Context
from streamproc.formats.openlineage.decoding import Facet, lenient
from streamproc.formats.sql.dialects import Dialect, dialect_named, find_dialect
from streamproc.formats.sql.row_columns import row_columns, with_hashes
from streamproc.formats.sql.script import Script, Session
from streamproc.formats.sql.splitting import split
from streamproc.model.datasets import Dataset
from streamproc.model.plan_editing import using_columns
from streamproc.model.reports import ANY_NAMESPACE, ENGINES_WITH_PLANS, Facts, Lifecycle, Mention
from streamproc.model.schemas import Schema
from streamproc.naming.paths import is_path
from streamproc.naming.stores import Tables, store_of
from streamproc.naming.tables import dotted_parts, tables_named

if TYPE_CHECKING:
    from streamproc.formats.sql.scripts import ScriptReader

_ENGINES_THAT_PARSE = ("dbt", "airflow")
TEMPLATE = re.compile(r"\{[{%]|\$\{")
_WORD = r"""["`\[]?([\w$#-]+)["`\]]?"""
_COMMON_TABLE = re.compile(
    rf"(?:\bwith|\brecursive|,) ?{_WORD} ?(?:\([^()]*\))? ?as ?(?:(?:not )?materialized ?)?\("
)
_MADE_HERE = re.compile(
    rf"{_COMMON_TABLE.pattern}"
    rf"|\bcreate (?:\w+ ){{0,4}}?(?:table|view) (?:if not exists )?(?:[^ .(]+\.){{0,2}}{_WORD}"
)
"""The names of CTEs and of new tables. Those that the script's result lacks are no datasets."""
_AFTER_FROM = re.compile(r"""\b(?:from|join) ((?:["`]?[\w$-]+["`]?\.){2}["`]?[\w$-]+["`]?)""", re.I)


class SqlFacet(Facet):
    query: str
    dialect: str | None = None


_decode = lenient(SqlFacet)


def sql_of(facet: Raw) -> SqlFacet | None:
    sql = _decode(facet)
    return sql if sql and not sql.deleted and sql.query.strip() else None


class _EventTables(Struct, frozen=True):
    """Resolves a name in an event's SQL. One that stays uncertain gets `ANY_NAMESPACE`."""

    tables: tuple[Dataset, ...]
    qualified: tuple[Dataset, ...]
    """The inputs that the text names with their schema, so that a bare name means another."""

    def __call__(self, parts: tuple[str, ...], usual: Dataset) -> Dataset:
        listed = tables_named(parts, self.tables)
        if len(parts) == 1:
            listed = [each for each in listed if each not in self.qualified]
        if usual in listed:
            return usual
        if len(listed) == 1:
            return listed[0]
        levels = min(len(dotted_parts(each.name)) for each in self.tables)
        is_sure = not listed and len(parts) > 1 and len(dotted_parts(usual.name)) >= levels
        return usual if is_sure else Dataset(ANY_NAMESPACE, ".".join(parts))


class Completed(Struct, frozen=True):
    """An event's facts with what its SQL adds, and the schemas that the SQL declares."""

    facts: Facts
    schemas: tuple[Schema, ...] = ()


class SqlFacetReader:
    """Completes the facts of events from their SQL."""

    def __init__(self, context: Context) -> None:
        self._context = context

    @cached_property
    def scripts(self) -> "ScriptReader":
        from streamproc.formats.sql.scripts import ScriptReader  # sqlglot is slow to import

        return ScriptReader(self._context)

    def completed(self, facts: Facts, sql: SqlFacet, *, is_running: bool = False) -> Completed:
        if facts.declared is not None or not facts.mentions:
            return Completed(facts)
        if facts.engine in ENGINES_WITH_PLANS:
            if is_running or any(each.read or each.column_lineage for each in facts.mentions):
                return Completed(self._with_row_columns(facts, sql))
            # The plan gave no source, so the text is all that tells of one.
            if facts.engine not in ("hive", "trino"):
                return Completed(self._with_reads(facts, sql))
        outputs = [each for each in facts.mentions if each.written]
        server = _server(facts.mentions, sql)
        if not server or (is_running and not outputs):  # a table is listed only once it exists
            return Completed(facts)
        dialect = dialect_of(sql, server)
        code = code_of(sql.query, dialect)
        script = None if TEMPLATE.search(code) else self._read(facts, sql, server, code)
        if script is None or script.problems:
            named = self.tables_in(code, server) if facts.engine == "dbt" else []
            return Completed(_in_doubt(_without_common_tables(facts, code), named))
        if any(table.namespace == ANY_NAMESPACE for table in _tables(script)):
            return Completed(facts if is_running else _in_doubt(facts, []))
        schemas = tuple(each for each in script.schemas if each.dataset.namespace != ANY_NAMESPACE)
        return Completed(_corrected(facts, script, code), schemas)

    def tables_in(self, code: str, namespace: str) -> list[Dataset]:
        """For dbt's SQL that cannot be read. It writes every table's name in full."""
        names = (re.sub('["`]', "", name) for name in _AFTER_FROM.findall(code))
        return [self._context.table(namespace, name) for name in names]

    def tables_read(self, query: str, tested: Dataset) -> set[Dataset]:
        """By a dbt test of a table. Empty unless its SQL is read whole."""
        dialect = dialect_of(SqlFacet(query=query), tested.namespace)
        if TEMPLATE.search(code_of(query, dialect)):
            return set()
        session = Session(dialect, tested.namespace, ".".join(dotted_parts(tested.name)[:-2]))
        script = self.scripts.read(query, session, _EventTables((tested,), ()))
        tables = {table for each in script.statements for table in each.sources}
        is_unsure = script.problems or any(each.namespace == ANY_NAMESPACE for each in tables)
        return set() if is_unsure else tables

    def _read(self, facts: Facts, sql: SqlFacet, server: str, code: str) -> Script:
        own = [each for each in facts.mentions if each.dataset.namespace == server]
        outputs = [each for each in own if each.written]
        databases = {".".join(dotted_parts(each.dataset.name)[:-2]) for each in own}
        # A bare SELECT beside an output is its definition only if the producer says so.
        defines = len(outputs) == 1 and (facts.engine == "dbt" or outputs[0].column_lineage)
        session = Session(
            dialect_of(sql, server),
            server,
            database=databases.pop() if len(databases) == 1 else "",
            target=outputs[0].dataset if defines else None,
        )
        plain = re.sub(r'["`\[\]]', "", code.lower())
        qualified = (
            each.dataset
            for each in own
            if not each.written
            and len(parts := dotted_parts(each.dataset.name.lower())) > 1
            and re.search(rf"\b{re.escape('.'.join(parts[-2:]))}\b", plain)
        )
        tables = _EventTables(tuple(each.dataset for each in own), tuple(qualified))
        return self.scripts.read(sql.query, session, tables)

    def _with_reads(self, facts: Facts, sql: SqlFacet) -> Facts:
        """Makes no edge, as the run's other events may have the plan. A bare name may be a view."""
        tables = [link.table for each in facts.mentions for link in each.symlinks or ()]
        server = _server([*facts.mentions, *map(Mention, tables)], sql)
        if not server or "from" not in sql.query.lower():
            return facts
        dialect = find_dialect(sql.dialect or "") or dialect_named(facts.engine)
        script = self.scripts.read(sql.query, Session(dialect, server), _if_qualified)
        read = {
            table: None
            for each in script.statements
            for table in each.sources
            if table.namespace == server and table != each.target
        }
        if not read:
            return facts
        return replace(facts, statements=(using_columns(None, read),), from_plan=True)

    def _with_row_columns(self, facts: Facts, sql: SqlFacet) -> Facts:
        linked = {
            each.dataset: each.column_lineage for each in facts.mentions if each.column_lineage
        }
        if not linked:
            return facts
        tables = {
            each.dataset: each.dataset for each in facts.mentions if not is_path(each.dataset)
        }
        tables |= {
            link.table: each.dataset for each in facts.mentions for link in each.symlinks or ()
        }
        dialect = find_dialect(sql.dialect or "") or dialect_named(facts.engine)
        script = self.scripts.read(sql.query, Session(dialect, ANY_NAMESPACE), _as_typed)
        columns = {each.dataset: each.schema for each in facts.mentions if each.schema}
        if hashed := with_hashes(script, linked, tables, columns):
            mentions = (
                replace(each, column_lineage=hashed[each.dataset])
                if each.column_lineage and each.dataset in hashed
                else each
                for each in facts.mentions
            )
            facts = replace(facts, mentions=tuple(mentions))
        added = row_columns(script, linked, tables, columns)
        return replace(facts, statements=added, from_plan=True) if added else facts


def dialect_of(sql: SqlFacet, namespace: str) -> Dialect:
    scheme = namespace.partition(":")[0]
    return find_dialect(sql.dialect or "") or find_dialect(scheme) or dialect_named(None)


def code_of(text: str, dialect: Dialect) -> str:
    """The text without comments and strings."""
    return "; ".join(piece.skeleton for piece in split(text, dialect))


def _if_qualified(parts: tuple[str, ...], usual: Dataset) -> Dataset:
    return usual if len(parts) > 1 and parts[0] != "global_temp" else _as_typed(parts, usual)


def _as_typed(parts: tuple[str, ...], _: Dataset) -> Dataset:
    return Dataset(ANY_NAMESPACE, ".".join(parts))


def _server(mentions: Sequence[Mention], sql: SqlFacet) -> str | None:
    """The namespace in which the SQL ran: the only database, or the only one of its dialect."""
    found = {each.dataset.namespace for each in mentions if not is_path(each.dataset)}
    dialects = {namespace: find_dialect(namespace.partition(":")[0]) for namespace in found}
    found = {each for each in found if dialects[each] or isinstance(store_of(each), Tables)} or {
        each for each in found if store_of(each) is None
    }
    if len(found) > 1 and sql.dialect:
        found = {each for each in found if dialects[each] is find_dialect(sql.dialect)}
    return found.pop() if len(found) == 1 else None


def _tables(script: Script) -> set[Dataset]:
    return {table for each in script.statements for table in (*each.sources, each.target) if table}


def _without_common_tables(facts: Facts, code: str) -> Facts:
    """For SQL that cannot be read: its CTEs are no sources, unless a table has the same name."""
    code = code.lower()
    names = set(_COMMON_TABLE.findall(code)) - set(re.findall(rf"\.{_WORD}", code))
    names -= {dotted_parts(each.dataset.name.lower())[-1] for each in facts.mentions}
    mentions = []
    for each in facts.mentions:
        if names and each.column_lineage:
            kept = (
                one
                for one in each.column_lineage
                if dotted_parts(one.source.name.lower())[-1] not in names
            )
            each = replace(each, column_lineage=tuple(kept))
        mentions.append(each)
    return replace(facts, mentions=tuple(mentions))


def _in_doubt(facts: Facts, named: Iterable[Dataset]) -> Facts:
    """The producer's links stay, but may not be all."""
    linked = {source.source for each in facts.mentions for source in each.column_lineage or ()}
    listed = {each.dataset for each in facts.mentions if each.read}
    # A shorter name than the event's own is an input's, or no table's.
    levels = min(len(dotted_parts(each.dataset.name)) for each in facts.mentions)
    in_full = {each for each in linked if len(dotted_parts(each.name)) >= levels}
    tables = in_full | listed if linked else set()
    tables |= set(named) - listed - {each.dataset for each in facts.mentions}
    if not tables:
        return facts
    return replace(facts, statements=(using_columns(None, dict.fromkeys(tables)),))


def _corrected(facts: Facts, script: Script, code: str) -> Facts:
    tables = _tables(script)
    targets = {each.target for each in script.statements}
    changed = targets | {each.dataset for each in script.cleared}
    changed |= {each.dataset for each in script.schemas}
    made_here = {a or b for a, b in _MADE_HERE.findall(code.lower())}
    kept = [
        each
        for each in facts.mentions
        if each.dataset in tables
        or each.dataset in changed
        or dotted_parts(each.dataset.name.lower())[-1] not in made_here
    ]
    outputs = {each.dataset for each in kept if each.written}
    explained = changed.union(script.dropped)
    mentions = []
    for each in kept:
        if each.dataset in explained and facts.engine in _ENGINES_THAT_PARSE:
            each = replace(each, column_lineage=())
        # A table that is only emptied, or filled with constants, must not get every input.
        if each.dataset in tables and outputs and outputs <= explained:
            each = replace(each, read=False)
        if each.dataset in script.dropped and each.written:
            each = replace(each, lifecycle=Lifecycle("DROP"))
        mentions.append(each)

    statements = script.statements
    unnamed = {each.dataset for each in mentions if each.read} - tables
    if unnamed and facts.engine != "dbt":  # where they only order the runs
        # The text may be cut short, or load a file: the event's own edges stay.
        unknown = dict.fromkeys(unnamed)
        written = (each.dataset for each in mentions if each.written and each.dataset in targets)
        statements += tuple(using_columns(target, unknown) for target in written)
    return replace(facts, mentions=tuple(mentions), statements=statements)
