"""The tables that only an event's `sql` facet tells of, because it lists no dataset.

Trino lists none for a rename, a drop or a view, and Airflow none if it cannot ask the database.
"""

import re

from msgspec.structs import replace

from streamproc.formats.openlineage.sql_facet import TEMPLATE, SqlFacet, SqlFacetReader, code_of
from streamproc.formats.sql.dialects import dialect_named, find_dialect
from streamproc.formats.sql.script import Session
from streamproc.model.reports import Facts, Lifecycle, Mention
from streamproc.naming.canonical import normalize_namespace
from streamproc.naming.joins import qualifier_of
from streamproc.naming.servers import is_bare_address, is_web_address, kind_of, unnamed_server

_RENAME = re.compile(r"rename table |alter (?:\w+ )?(?:table|view) .*\brename to\b", re.IGNORECASE)
_HAVE_TEMPORARY_NAMES = ("dbt", "flink", "spark")
"""Their other statements may name views and stand-ins that are no datasets."""


def with_unlisted_tables(
    reader: SqlFacetReader, facts: Facts, sql: SqlFacet, job_namespace: str
) -> Facts:
    """Add the statements and drops of a run's last event, if it has no datasets."""
    if facts.mentions or facts.declared is not None:
        return facts
    only_renames = facts.engine in _HAVE_TEMPORARY_NAMES
    if only_renames and "rename" not in sql.query.lower():
        return facts
    kind = kind_of(job_namespace) or ""
    own = find_dialect(sql.dialect or "") or find_dialect(facts.engine) or find_dialect(kind)
    dialect = own or dialect_named(None)
    code = code_of(sql.query, dialect)
    if TEMPLATE.search(code) or (only_renames and not all(map(_RENAME.match, code.split("; ")))):
        return facts
    session = Session(dialect, unnamed_server(dialect.name), keeps_stand_ins=True)
    script = reader.scripts.read(sql.query, session)
    # Trino's jobs are in its server's namespace by default. Only an unnamed server's names are
    # completed with what the session knew.
    is_address = ":" in job_namespace and (
        is_bare_address(job_namespace) or is_web_address(job_namespace)
    )
    is_server = find_dialect(kind) is dialect or (facts.engine == "trino" and is_address)
    tables = [t for each in script.statements for t in (*each.sources, each.target) if t]
    tables += script.dropped
    is_full = all(len(qualifier_of(table.name)) == 2 for table in tables)
    # Hive's are in that of HiveServer2, and its tables in that of the metastore.
    if is_server and facts.engine != "hive" and (is_full or not dialect.has_catalogs):
        session = replace(session, namespace=normalize_namespace(job_namespace))
        script = reader.scripts.read(sql.query, session)
    dropped = sorted(script.dropped)
    drops = tuple(Mention(each, written=True, lifecycle=Lifecycle("DROP")) for each in dropped)
    return replace(facts, mentions=drops, statements=script.statements)
