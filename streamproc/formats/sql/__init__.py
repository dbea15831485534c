"""SQL text, as a record of its own or for other formats. Only this package imports sqlglot.

Start at `reader` for the record, and at `scripts` for the text. A script goes through `splitting`,
`statements` (with `writes` and `definitions`) and `tracing`, which has `planner` plan each query.
"""

from collections.abc import Set

from streamproc.formats.format import Format
from streamproc.formats.sql.reader import RECORD_KEYS, SqlReader

_LOG_KEYS = {"level", "levelname", "log.level", "logger", "message", "msg", "severity"}


def _is_record(keys: Set[str]) -> bool:
    """Many programs log a `sql` key, so one with keys of its own must also name a dialect."""
    if "sql" not in keys:
        return False
    return keys <= RECORD_KEYS or ("dialect" in keys and keys.isdisjoint(_LOG_KEYS))


FORMAT = Format(name="SQL", markers=(), claims=_is_record, reader=SqlReader)
