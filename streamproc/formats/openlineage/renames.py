"""The renames that only an event's `sql` facet tells of. Trino lists no dataset for them."""

import re

from msgspec.structs import replace

from streamproc.formats.openlineage.sql_facet import SqlFacet, SqlFacetReader, code_of
from streamproc.formats.sql.dialects import find_dialect
from streamproc.formats.sql.script import Session
from streamproc.model.reports import Facts
from streamproc.naming.canonical import normalize_namespace
from streamproc.naming.joins import qualifier_of
from streamproc.naming.servers import is_bare_address, kind_of, unnamed_server

_RENAME = re.compile(r"rename table |alter (?:\w+ )?(?:table|view) .*\brename to\b", re.IGNORECASE)


def with_renames(reader: SqlFacetReader, facts: Facts, sql: SqlFacet, job_namespace: str) -> Facts:
    """Add the statement of an event that has no datasets, if it only renames tables."""
    if facts.mentions or facts.declared is not None or "rename" not in sql.query.lower():
        return facts
    kind = kind_of(job_namespace) or ""
    dialect = find_dialect(sql.dialect or "") or find_dialect(facts.engine) or find_dialect(kind)
    if not dialect or not all(map(_RENAME.match, code_of(sql.query, dialect).split("; "))):
        return facts
    session = Session(dialect, unnamed_server(dialect.name), keeps_stand_ins=True)
    statements = reader.scripts.read(sql.query, session).statements
    # Trino's jobs are in its server's namespace by default. Only an unnamed server's names are
    # completed with what the session knew.
    is_server = find_dialect(kind) is dialect or (
        facts.engine == "trino" and is_bare_address(job_namespace) and ":" in job_namespace
    )
    is_full = all(len(qualifier_of(t.name)) == 2 for each in statements for t in each.sources)
    if is_server and (is_full or not dialect.has_catalogs):
        session = replace(session, namespace=normalize_namespace(job_namespace))
        statements = reader.scripts.read(sql.query, session).statements
    return replace(facts, statements=statements)
