"""The reader of query logs, which turns their scripts into records."""

from collections import Counter
from collections.abc import Iterable, Iterator

from streamproc.files.classifier import FileItem
from streamproc.files.file_readers import Reading, TextFile, sql_record
from streamproc.files.items import Idle, Notice
from streamproc.files.query_logs import histories, postgres
from streamproc.files.query_logs.dbt_nodes import missing_drops, node_in
from streamproc.files.query_logs.outline import Action, outline
from streamproc.files.query_logs.queries import Query, Script
from streamproc.files.query_logs.rows import BadRow
from streamproc.files.query_logs.sessions import Sessions
from streamproc.files.query_logs.spool import Spool
from streamproc.files.query_logs.transactions import Transactions
from streamproc.model.records import FILE_PARTITION, DeadLetter, Record
from streamproc.naming.jobs import DBT_NAMESPACE, dbt_job_name

_POSTGRES = "PostgreSQL's log"
_NO_STATEMENTS = "it has no statements; set log_statement = 'all' and lc_messages = 'C'"


class QueryLogReader:
    """Reads all the query logs of one command as one, since a session may span several files."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._spool: Spool | None = None
        self._transactions = Transactions()
        self._sessions = Sessions()
        self._kinds: dict[str, str] = {}
        """By file."""
        self._counts: Counter[tuple[str, str]] = Counter()
        """By file and outcome."""

    def claims(self, name: str, head: bytes) -> bool:
        if name.lower().endswith(".sql"):
            return False
        return postgres.is_log(head) or histories.recognize(head) is not None

    def read(self, file: TextFile) -> Iterator[FileItem]:
        max_bytes = self._reading.limits.event_bytes
        history = None if postgres.is_log(file.head) else histories.recognize(file.head)
        entries = (
            histories.read_history(file, history, max_bytes)
            if history
            else postgres.read_log(file, max_bytes)
        )
        self._kinds[file.name] = history.system.name if history else _POSTGRES
        # A log is in order, and may never end. Exports, and rotated files, come in any order.
        is_log = history is None or history.system is histories.TRINO_EVENTS
        is_alone = len(self._reading.paths) == 1 and file.name in (*self._reading.paths, "<stdin>")
        spool = None
        if not (is_log and (is_alone or file.name == "<stdin>")):
            spool = self._spool = self._spool or Spool()
            spool.begin_file()
        try:
            for entry in entries:
                if isinstance(entry, Idle | Notice):
                    yield entry
                elif isinstance(entry, BadRow):
                    record = Record(file.name, FILE_PARTITION, entry.line, None, None, None)
                    yield DeadLetter(record, "bad log entry", entry.message)
                else:
                    entry.node = node_in(entry.text)
                    if spool:
                        spool.add(entry)
                    else:
                        yield from self._add(entry)
        finally:
            if spool:
                spool.end_file()

    def finish(self) -> Iterator[FileItem]:
        for query in self._spool.drain() if self._spool else ():
            yield from self._add(query)
        yield from self._group(self._transactions.finish())
        yield from map(self._record, self._sessions.finish())
        for path, kind in self._kinds.items():
            yield Notice(path, f"read as {kind}: {self._summary(path, kind)}", unreadable=False)

    def _add(self, query: Query) -> Iterator[FileItem]:
        is_settled = query.dialect != "postgres"
        return self._group([query] if is_settled else self._transactions.add(query))

    def _group(self, queries: Iterable[Query]) -> Iterator[FileItem]:
        for query in queries:
            shape = outline(query.text, query.dialect)
            if not query.ends_session:
                if shape.action is Action.NONE:
                    continue
                self._counts[query.path, "read"] += 1
                self._counts[query.path, "failed"] += query.failed
            for each in self._sessions.add(query, shape):
                yield self._record(each) if isinstance(each, Script) else each

    def _summary(self, path: str, kind: str) -> str:
        read, failed = self._counts[path, "read"], self._counts[path, "failed"]
        if not read and kind == _POSTGRES and not self._counts:
            return _NO_STATEMENTS
        summary = f"{read:,} statement{'' if read == 1 else 's'} besides BEGIN, SET and the like"
        return summary + (f"; {failed:,} failed or rolled back" if failed else "")

    def _record(self, script: Script) -> Record:
        first, last = script.queries[0], script.queries[-1]
        texts: list[str] = []
        lines = []
        line = 1
        before = first.database, first.schema, ""
        for query in script.queries:
            place = query.database, query.schema, query.setting
            text = query.text if place == before else f"{_setting(query)}\n;{query.text}"
            before = place
            if query.path == last.path:
                lines.append((line, query.line))
            texts.append(text)
            line += text.count("\n") + 1
        texts += missing_drops(script.queries)
        error = next((query.error for query in script.queries if query.error), "")
        return sql_record(
            last.path,
            lines[0][1] if script.node else last.line,
            self._reading.sql,
            sql="\n;".join(texts),  # A statement may end in a comment.
            dialect=last.dialect,
            database=first.database,
            schema=first.schema,
            job=script.node and dbt_job_name(script.node),
            job_namespace=script.node and DBT_NAMESPACE,
            engine=script.node and "dbt",
            user=last.user,
            time=last.time_ms,
            failed=script.failed or None,
            error=error,
            rolled_back=(script.failed and not error) or None,
            started=last.end_ms and first.time_ms,
            ended=last.end_ms,
            rows=last.rows,
            whole_job=script.is_whole or None,
            target=last.target,
            lines=lines,
        )


def _setting(query: Query) -> str:
    if query.setting:
        return query.setting
    if query.dialect == "postgres":
        return "SET search_path TO public"
    quote = "`" if query.dialect in ("bigquery", "databricks") else '"'
    names = [f"{quote}{name}{quote}" for name in (query.database, query.schema) if name]
    return f"USE {'' if query.schema else 'DATABASE '}{'.'.join(names)}" if names else ""
