"""Files of SQL, each as one record that is all that its job does."""

import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from streamproc.files.classifier import FileItem
from streamproc.files.file_readers import Reading, TextFile, sql_record, whole
from streamproc.files.items import Notice, Unreadable
from streamproc.model.records import Record
from streamproc.model.text import decode_file

JOB_NAMESPACE = "sql-files"

_NAME = re.compile(r"\.(?:sql|ddl|hql)(?:\.(?:gz|bz2|xz|zst))?\Z", re.IGNORECASE)
_STREAM = re.compile(r"(?:<stdin>|/dev/stdin|/dev/fd/\d+)\Z")
_FIRST_STATEMENT = re.compile(
    rb"""(?:\xef\xbb\xbf)? (?:\s|--.*\n|/\*(?s:.*?)\*/)*+
    (?:select|with|insert|create|merge|update|delete|alter|drop|truncate|use|set|begin|copy)[\s;]""",
    re.IGNORECASE | re.VERBOSE,
)
_LOG_TEXT = re.compile(rb'\{"|\s(?:DEBUG|INFO|WARN|ERROR)\s')
DBT_TEMPLATE = re.compile(
    r"^(?:(?!--).)*?(?:\{\{-?\s*(?:ref|source|config)\s*\(|\{%-?\s*(?:macro|snapshot|test)\s)",
    re.MULTILINE,
)
_VERSION = re.compile(r"[Vv]?(\d+(?:[._]\d+)*)")
UNDO_FILE = re.compile(r"(?:/U\d[\d._]*__[^/]*|\d[^/]*[/._-]down\.sql)\Z")
UNDO_SECTION = re.compile(
    r"^--\s*(?:\+goose |\+migrate |migrate:)down\b.*", re.IGNORECASE | re.MULTILINE | re.DOTALL
)


class SqlFileReader:
    """Stamps each file with the time of reading, so that it replaces what it said before.

    A file's own time would not do, since a checkout or a copy sets it. Migrations wait until the
    last file, and get earlier times than the other files, in the order of their versions.
    """

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._now = datetime.now(UTC)
        self._migrations: list[tuple[str, str]] = []
        self._first_template: str | None = None

    def claims(self, name: str, head: bytes) -> bool:
        if _STREAM.match(name) and _FIRST_STATEMENT.match(head):
            return not _LOG_TEXT.search(head)  # the tail of a log may begin inside a query
        return bool(_NAME.search(name))

    def read(self, file: TextFile) -> Iterator[FileItem]:
        if UNDO_FILE.search(f"/{file.name}"):
            return
        content = yield from whole(file, self._reading.limits.event_bytes)
        try:
            sql = UNDO_SECTION.sub("", decode_file(content))
        except UnicodeDecodeError as error:
            raise Unreadable(f"it is not UTF-8 text: {error.reason}") from None
        if ("{{" in sql or "{%" in sql) and DBT_TEMPLATE.search(sql):
            self._first_template = self._first_template or file.name
        elif is_migration(file.name):
            self._migrations.append((file.name, sql))
        else:
            yield self._record(file.name, sql, self._now)

    def finish(self) -> Iterator[FileItem]:
        self._migrations.sort(key=lambda migration: version_order(migration[0]))
        for place, (name, sql) in enumerate(self._migrations, -len(self._migrations)):
            yield self._record(name, sql, self._now + timedelta(milliseconds=place))
        if self._first_template:
            message = "this and other dbt templates are skipped; their SQL is in the target folder"
            is_missed = self._first_template in self._reading.paths
            yield Notice(self._first_template, message, unreadable=is_missed)

    def _record(self, name: str, sql: str, time: datetime) -> Record:
        # An empty file still replaces what it said before.
        fields: dict[str, object] = {"sql": sql or "\n", "time": time.isoformat(), "line": 1}
        if not _STREAM.match(name):
            fields |= {"job": _job_name(name), "job_namespace": JOB_NAMESPACE, "whole_job": True}
        record = sql_record(name, 1, self._reading.sql, declared=True, **fields)
        return replace(record, timestamp=int(self._now.timestamp() * 1000))


def is_migration(name: str) -> bool:
    return any(map(_VERSION.match, Path(name).parts[-2:])) and bool(_NAME.search(name))


def _job_name(name: str) -> str:
    """The path from its Git repository's folder on, so that it is the same in every clone."""
    path = Path(os.path.realpath(name))
    for folder in path.parents:
        if os.path.exists(folder / ".git"):
            return str(path.relative_to(folder.parent))
    return str(path)


def version_order(name: str) -> list[tuple[list[float], str]]:
    """A sort key by which V1 comes before V1.1, V2 and V10, and those before a name with none."""
    key = []
    for part in Path(name).parts:
        found = _VERSION.match(part)
        numbers = re.findall(r"\d+", found[1]) if found else ["inf"]
        key.append(([float(number) for number in numbers], part))
    return key
