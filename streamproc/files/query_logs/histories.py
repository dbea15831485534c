"""Reading the query histories of Snowflake, BigQuery, Databricks and Trino."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from streamproc.files.file_readers import TextFile
from streamproc.files.items import Idle, Notice, Unreadable
from streamproc.files.query_logs.queries import Query
from streamproc.files.query_logs.rows import BadRow, csv_rows, first_keys, json_rows, split_csv
from streamproc.files.query_logs.times import AmbiguousDate, TimeReader
from streamproc.formats.error_text import safe_error

_MAX_TITLE_LINES = 10
_MAX_HEADER_BYTES = 16_384
_NULLS = ("", "null", "NULL", "\\N", "{}")
_SUCCEEDED = ("", "success", "finished", "done")
_HIDDEN = ("", "<redacted>", "<encrypted>")
_SPREADSHEET_CELL_CHARACTERS = 32_767
_SNOWFLAKE_CHARACTERS = 100_000
_ROUNDED = re.compile(r"\d(?:[.,]\d{1,9})?E\+\d+")
_NO_SESSIONS = (
    "a spreadsheet has rounded the session ids, so a user's temporary tables of the same name are "
    "taken for one; use the export as it was downloaded"
)
_TRINO_EVENT = re.compile(rb'"metadata"\s*:\s*\{[^{}]*?"queryId"\s*:')


class System(NamedTuple):
    """The columns of one kind of history. Of several, the first that has a value counts."""

    name: str
    dialect: str
    text: str
    id: str
    time: str
    end: str
    user: str
    status: str
    error: str
    session: str = ""
    database: str = ""
    schema: str = ""
    parent: str = ""

    def fits(self, columns: Collection[str]) -> bool:
        """Whether they have the text, and another column to show that this is no accident."""
        others = f"{self.id} {self.time} {self.end} {self.user} {self.status} {self.database}"
        known = set(others.split())
        if self.text == "query":  # Many files have one, beside a user or a time.
            known &= {"job_id", "creation_time", "user_email", "query_id", "created"}
        return self.text in columns and not known.isdisjoint(columns)


_MESSAGE = "error_message error_result_message failureinfo_failuremessage"
_ROWS_WRITTEN = "rows_inserted written_rows"

_EXPORTS = (
    System(
        "Snowflake's query history",
        "snowflake",
        text="query_text",
        id="query_id",
        time="start_time end_time",
        end="end_time",
        user="user_name",
        status="execution_status",
        error="error_code error_message",
        session="session_id",
        database="database_name",
        schema="schema_name",
    ),
    System(
        "Databricks' query history",
        "databricks",
        text="statement_text",
        id="statement_id",
        time="start_time end_time",
        end="end_time",
        user="executed_by executed_as",
        status="execution_status",
        error="error_message",
        session="session_id",
    ),
    System(
        "BigQuery's jobs",
        "bigquery",
        text="query",
        id="job_id",
        time="creation_time start_time end_time",
        end="end_time",
        user="user_email",
        status="state",
        error="error_result_reason error_result_message error_result",
        session="session_info_session_id parent_job_id",
        database="default_dataset_project_id project_id",
        schema="default_dataset_dataset_id",
        parent="parent_job_id",
    ),
    System(
        "Trino's queries",
        "trino",
        text="query",
        id="query_id",
        time="created started end",
        end="end",
        user="user",
        status="state",
        error="error_type error_code",
    ),
)
TRINO_EVENTS = System(
    "Trino's query events",
    "trino",
    text="metadata_preparedquery metadata_query",
    id="metadata_queryid",
    time="createtime",
    end="endtime",
    user="context_user",
    status="metadata_querystate",
    error="",
    database="context_catalog",
    schema="context_schema",
)
_NESTED = (
    *("metadata", "context"),
    *("destination_table", "default_dataset", "session_info", "error_result"),
)


class History(NamedTuple):
    """What kind of history a file is, and how it is laid out."""

    system: System
    delimiter: str = ""
    """Empty for JSON."""
    header_line: int = 0
    header: tuple[str, ...] = ()


def recognize(head: bytes) -> History | None:
    keys = first_keys(head)
    if keys is not None:
        if "metadata" in keys and _TRINO_EVENT.search(head):
            return History(TRINO_EVENTS)
        system = _system_with([_column(key) for key in keys])
        return History(system) if system else None
    for number, line in enumerate(head[:_MAX_HEADER_BYTES].splitlines()[:_MAX_TITLE_LINES], 1):
        for delimiter in ",;\t|":
            with suppress(csv.Error, ValueError, IndexError):
                header = tuple(map(_column, split_csv(line, delimiter)[0]))
                if system := _system_with(header):
                    return History(system, delimiter, number, header)
    return None


def _system_with(columns: Collection[str]) -> System | None:
    return next((system for system in _EXPORTS if system.fits(columns)), None)


@lru_cache(maxsize=1_024)
def _column(name: str) -> str:
    return re.sub(r"\W+", "_", name.lower()).strip("_")


def read_history(
    file: TextFile, history: History, max_bytes: int
) -> Iterator[Query | BadRow | Notice | Idle]:
    times = TimeReader()
    has_sessions = True
    for row in _rows(file, history, max_bytes):
        if isinstance(row, BadRow | Idle):
            yield row
            continue
        line, cells = row
        try:
            if query := _query(_flattened(cells), history.system, file.name, line, times):
                if _ROUNDED.fullmatch(query.session):
                    if has_sessions:
                        yield Notice(file.name, f"line {line}: {_NO_SESSIONS}", unreadable=False)
                    query.session, has_sessions = "", False
                yield query
        except AmbiguousDate as error:
            raise Unreadable(f"line {line}: {error}") from None
        except ValueError as error:
            yield BadRow(line, str(error))


def _rows(
    file: TextFile, history: History, max_bytes: int
) -> Iterator[tuple[int, Mapping[str, Any]] | BadRow | Idle]:
    if not history.delimiter:
        yield from json_rows(file.blocks, max_bytes)
        return
    header = history.header
    text_at = header.index(history.system.text)
    for row in csv_rows(file.blocks, max_bytes, history.delimiter):
        if isinstance(row, BadRow | Idle):
            yield row
            continue
        line, cells = row
        if line <= history.header_line:
            continue
        if len(cells) <= text_at or any(cells[len(header) :]):
            yield BadRow(line, f"the row has {len(cells)} columns, and the header {len(header)}")
        elif cells[text_at].strip().lower() != history.system.text:  # Joined files repeat it.
            yield line, dict(zip(header, cells, strict=False))


def _flattened(cells: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """The cells that have values. A record's fields are named as in `error_result_reason`."""
    flat: dict[str, str] = {}
    for key, value in cells.items():
        name = prefix + _column(key)
        if name in _NESTED and isinstance(value, str) and value.startswith("{"):
            with suppress(ValueError, RecursionError):
                value = msgspec.json.decode(value)
        if isinstance(value, dict):
            flat |= _flattened(value, f"{name}_") if name in _NESTED else {}
        elif isinstance(value, str | int | float) and (text := str(value)).strip() not in _NULLS:
            flat[name] = text
    return flat


def _query(
    row: Mapping[str, str], system: System, path: str, line: int, times: TimeReader
) -> Query | None:
    def cell(columns: str) -> str:
        return next((row[column] for column in columns.split() if column in row), "")

    def value(columns: str) -> str:
        return cell(columns).strip()

    text, status = cell(system.text), value(system.status).lower()
    if system is TRINO_EVENTS and status not in ("finished", "failed"):
        return None  # The same query has another event when it ends.
    failed = status not in _SUCCEEDED or bool(value(system.error))
    if text.strip().lower() in _HIDDEN:
        if failed or value("job_type").upper() not in ("", "QUERY"):
            return None
        raise ValueError("the query's text is empty or hidden; export as a role that may see it")
    if len(text) == _SPREADSHEET_CELL_CHARACTERS or (
        system.dialect == "snowflake" and len(text) == _SNOWFLAKE_CHARACTERS
    ):
        raise ValueError(f"the query's text was cut off at {len(text):,} characters")
    start, end, rows = value(system.time), value(system.end), value(_ROWS_WRITTEN)
    return Query(
        path,
        line,
        system.dialect,
        text,
        time_ms=times.read(start) if start else None,
        end_ms=times.read(end) if end else None,
        id=value(system.id),
        session=value(system.session),
        user=value(system.user),
        database=value(system.database),
        schema=value(system.schema),
        target=_destination(row),
        failed=failed,
        parent=value(system.parent),
        error=safe_error(value(_MESSAGE) or value(system.error) or status) if failed else "",
        rows=int(rows) if rows.isdecimal() and len(rows) < 19 else None,
    )


def _destination(row: Mapping[str, str]) -> str:
    """Where BigQuery put a SELECT's result, unless that is one of its hidden, anonymous tables."""
    project, dataset, table = (
        row.get(f"destination_table_{part}_id", "").strip()
        for part in ("project", "dataset", "table")
    )
    is_select = row.get("statement_type", "SELECT").strip().upper() == "SELECT"
    if not (is_select and dataset and table) or dataset.startswith("_"):
        return ""
    return ".".join(f"`{part}`" for part in (project, dataset, table.partition("$")[0]) if part)
