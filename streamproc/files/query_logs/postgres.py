"""Reading the entries of PostgreSQL's `jsonlog` and `csvlog`."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from streamproc.files.file_readers import TextFile
from streamproc.files.items import Idle
from streamproc.files.query_logs.queries import Query
from streamproc.files.query_logs.rows import BadRow, csv_rows, first_keys, json_rows
from streamproc.formats.error_text import safe_error

_CSV_ROW = re.compile(
    rb"^(?:\xef\xbb\xbf)?\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} [^\s,]+,.{0,400}?,"
    rb"[0-9a-f]{8}\.[0-9a-f]+,\d+,",
    re.MULTILINE,
)
_CSV_COLUMNS = (
    *("timestamp", "user", "dbname", "pid", "remote_host", "session_id", "line_num", "ps"),
    *("session_start", "vxid", "txid", "error_severity", "state_code", "message", "detail", "hint"),
    *("internal_query", "internal_position", "context", "statement", "cursor_position"),
    *("location", "application_name"),
)
"""Those of version 12, by their names in `jsonlog`. Later versions add theirs at the end."""

# `parse`, `bind` and `execute fetch from` are further steps of a statement that `execute` logs.
_STATEMENT = re.compile(r"(?:duration: [\d.]+ ms  )?(?:statement|execute (?!fetch from ).*?): ")
_PREPARED = re.compile(r"prepare: .*?\bprepare\s.*?\bas\b", re.IGNORECASE | re.DOTALL)
_RAISED = "P0001"
_SYNTAX_ERROR = "42601"
_EPOCH = datetime(1970, 1, 1)


def is_log(head: bytes) -> bool:
    keys = first_keys(head)
    if keys is None:
        return _CSV_ROW.search(head) is not None
    return {"session_id", "line_num", "error_severity"} <= set(keys)


def read_log(file: TextFile, max_bytes: int) -> Iterator[Query | BadRow | Idle]:
    """Yield each statement, error and end of a session. An error is a query that has `failed`."""
    if first_keys(file.head) is None:
        rows = csv_rows(file.blocks, max_bytes, ",", _CSV_ROW)
    else:
        rows = json_rows(file.blocks, max_bytes)
    offsets: dict[str, int] = {}
    for row in rows:
        if isinstance(row, BadRow | Idle):
            yield row
            continue
        line, cells = row
        if isinstance(cells, list) and len(cells) < len(_CSV_COLUMNS):
            yield BadRow(line, f"the row has {len(cells)} columns, and csvlog has at least 23")
            continue
        entry = dict(zip(_CSV_COLUMNS, cells, strict=False)) if isinstance(cells, list) else cells
        try:
            if query := _query(entry, file.name, line):
                query.time_ms = _time_ms(entry, offsets)
                yield query
        except KeyError as error:
            yield BadRow(line, f"the entry has no {error}")
        except (ValueError, TypeError, AttributeError, OverflowError):
            yield BadRow(
                line, "the entry's time, session or message is not as PostgreSQL writes it"
            )


def _query(entry: dict[str, Any], path: str, line: int) -> Query | None:
    severity, message = entry["error_severity"], entry.get("message") or ""
    query = Query(path, line, "postgres", "")
    query.failed = severity in ("ERROR", "FATAL", "PANIC")
    query.ends_session = severity == "FATAL" or message.startswith(
        ("disconnection: ", "unexpected EOF on client connection")
    )
    if query.failed:
        # The message of a RAISE is a program's own, which may have any value in it.
        is_raised = entry.get("state_code") == _RAISED
        query.error = (
            not is_raised and safe_error(message)
        ) or f"{severity} {entry.get('state_code') or ''}".strip()
        if entry.get("state_code") != _SYNTAX_ERROR:
            query.text = str(entry.get("statement") or "")
    elif severity == "LOG" and (prefix := _STATEMENT.match(message)):
        query.text = message[prefix.end() :]
        detail = entry.get("detail") or ""
        if prepared := _PREPARED.match(detail):
            query.text = detail[prepared.end() :].partition(";")[0]
    elif not query.ends_session:
        return None
    query.session = entry["session_id"]
    query.id = f"{query.session} {entry['line_num']} {entry['timestamp']}"
    query.user = str(entry.get("user") or "")
    query.database = str(entry.get("dbname") or "")
    query.transaction = str(entry.get("vxid") or "")
    return query


def _time_ms(entry: dict[str, Any], offsets: dict[str, int]) -> int:
    """A zone's abbreviation may mean several zones, so the offset comes from the session.

    Its id begins with its start in seconds since 1970, and `session_start` is that in local time.
    """
    local, _, zone = entry["timestamp"].rpartition(" ")
    offset = 0 if zone in ("UTC", "GMT") else offsets.get(zone)
    if offset is None:
        start, _, start_zone = entry["session_start"].rpartition(" ")
        start_ms = int(entry["session_id"].partition(".")[0], 16) * 1000
        offset = offsets[start_zone] = _as_if_utc_ms(start) - start_ms
    return _as_if_utc_ms(local) - offset


def _as_if_utc_ms(text: str) -> int:
    return round((datetime.fromisoformat(text) - _EPOCH).total_seconds() * 1000)
