"""A dbt snapshot's lineage is that of its own SELECT, whichever source tells of it."""

import re

_START = re.compile(r"with snapshot_query as \(|from \((?=.*\)\s*sbq\b)", re.DOTALL)
_END = re.compile(r"\)(?:,\s*snapshotted_data as|\s*sbq\b)")
_ADDED_COLUMNS = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")


def snapshot_query(select: str) -> str:
    """A snapshot's own SELECT, with the columns that dbt adds."""
    added = ", ".join(f"null as {name}" for name in _ADDED_COLUMNS)
    return f"select *, {added} from (\n{select.rstrip().rstrip(';')}\n) snapshot_query"


def snapshot_query_in(statement: str) -> str | None:
    """The same from a statement that dbt wrote around the SELECT, if this is one."""
    start = _START.search(statement, 0, 200_000)
    end = start and _END.search(statement, start.end())
    return snapshot_query(statement[start.end() : end.start()]) if start and end else None
