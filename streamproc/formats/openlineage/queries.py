"""Events that each report one query of a run, from dbt's structured logs and Airflow's hooks.

Their statements go in `Facts.queries`, which the jobs stage joins with the run's other events.
"""

import re

from msgspec.structs import replace

from streamproc.formats.openlineage.sql_facet import SqlFacet, SqlFacetReader, code_of, dialect_of
from streamproc.formats.sql.dbt_snapshots import snapshot_query_in
from streamproc.formats.sql.script import Session
from streamproc.formats.sql.splitting import split
from streamproc.model.datasets import Dataset
from streamproc.model.plan_editing import as_read, using_columns
from streamproc.model.plans import Statement
from streamproc.model.reports import ANY_NAMESPACE, RUN_OUTPUT, TEMPORARY, Facts, Mention
from streamproc.naming.jobs import holds_dbt_failures

_TEMPORARY = re.compile(r"(?i)\A(create\s+(?:or\s+replace\s+)?)(?:local\s+)?temp(?:orary)?\s+")
_STAND_IN = re.compile(r"(?i)(__dbt_(?:tmp|backup))\w*")
_FILLS_STAND_IN = re.compile(r"(?i)(?:create|insert) (?:\w+ ){1,8}?\S*__dbt_tmp")


def dbt_query_facts(reader: SqlFacetReader, sql: SqlFacet, kind: str) -> Facts:
    """`kind` is that of the node that ran the query, such as "model". The event has no datasets.

    dbt builds a model as `x__dbt_tmp`, and then renames or merges that. Only the first step counts.
    """
    dialect = dialect_of(sql, "")
    queries: list[Statement] = []
    for piece in split(sql.query, dialect):
        text, target = piece.text, None
        if kind == "snapshot" and (own_select := snapshot_query_in(text)):
            text, target = own_select, RUN_OUTPUT
        elif _FILLS_STAND_IN.match(piece.skeleton):
            text = _STAND_IN.sub(r"\1", _TEMPORARY.sub(r"\1", text))
        elif _STAND_IN.search(piece.skeleton):
            continue
        session = Session(dialect, ANY_NAMESPACE, target=target)
        script = reader.scripts.read(text, session, _with_stand_in)
        if not script.problems:
            # A model with a contract is created empty, and then filled.
            queries += (
                replace(each, effect="defines") if each.target == RUN_OUTPUT else each
                for each in script.statements
            )
        elif named := reader.tables_in(piece.skeleton, ANY_NAMESPACE):
            queries.append(using_columns(None, dict.fromkeys(named)))
    if kind == "test":
        own = (q for q in queries if not any(holds_dbt_failures(each.name) for each in q.sources))
        queries = list(map(as_read, own))
    return Facts("dbt", queries=tuple(each for each in queries if each.sources or each.target))


def hook_query_facts(reader: SqlFacetReader, facts: Facts, sql: SqlFacet) -> Facts | None:
    """Of a query that an Airflow task ran. None if its SQL does not account for its datasets."""
    outputs = [each.dataset for each in facts.mentions if each.written]
    lasting = _TEMPORARY.sub(r"\1", sql.query.lstrip())
    is_one = ";" not in code_of(sql.query, dialect_of(sql, outputs[0].namespace if outputs else ""))
    is_temporary = is_one and lasting != sql.query.lstrip()
    found = reader.completed(facts, replace(sql, query=lasting) if is_temporary else sql).facts
    if is_temporary:
        mentions = tuple(Mention(each, lifecycle=TEMPORARY) for each in outputs)
    else:
        mentions = tuple(each for each in found.mentions if each.lifecycle)
    targets = {each.target for each in found.statements}
    if any(each.read for each in facts.mentions) and not (targets and targets >= set(outputs)):
        return None
    return Facts(facts.engine, mentions, queries=found.statements)


def _with_stand_in(parts: tuple[str, ...], usual: Dataset) -> Dataset:
    return RUN_OUTPUT if _STAND_IN.search(parts[-1]) else usual
